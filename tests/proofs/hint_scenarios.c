/* SPDX-License-Identifier: BSD-3-Clause */
/* A hint tree never lacks an index whose setter has returned, wherever the others have stopped. */
#include "arena/hint.h"
#include "scenarios.h"

#define INDICES 2048 /* three levels */
#define OLD 33       /* set at the start */
#define NEIGHBOUR 34 /* in the same leaf */
#define COUSIN 70    /* in another leaf, under the same word */

static struct tree {
    struct hints hints;
    _Atomic bool truth[INDICES];
    alignas(CACHE_LINE) char words[];
} * tree;

static bool is_true(const void *context, UNUSED unsigned set, size_t index)
{
    return atomic_load(&((const struct tree *)context)->truth[index]);
}

static void set(UNUSED unsigned thread, size_t index)
{
    atomic_store(&tree->truth[index], true);
    hsl_hint_set(&tree->hints, 0, index);
}

static void clear(UNUSED unsigned thread, size_t index)
{
    hsl_hint_clear(&tree->hints, 0, index, is_true, tree);
}

/* From the root, as the heap searches. */
static void find(UNUSED unsigned thread, size_t index)
{
    size_t found = hsl_hint_next(&tree->hints, 0, 0);

    while (found < index)
        found = hsl_hint_next(&tree->hints, 0, found + 1);
    verify(found == index, "index %zu is hidden", index);
}

static void one_stale_hint(void)
{
    tree = world_map(MIB);
    hsl_hints_format(&tree->hints, tree->words, 1, INDICES);
    hsl_hint_set(&tree->hints, 0, OLD);
}

static void all_are_found(void)
{
    for (size_t index = OLD; index <= COUSIN; index++) {
        if (is_true(tree, 0, index))
            find(0, index);
    }
}

const struct scenario hint_scenarios[] = {
    {"hint: set against two clears of one index",
     one_stale_hint,
     {{{set, OLD}, {find, OLD}}, {{clear, OLD}}, {{clear, OLD}}},
     all_are_found,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"hint: two sets against the clear that empties their leaf",
     one_stale_hint,
     {{{set, NEIGHBOUR}, {find, NEIGHBOUR}}, {{set, OLD}, {find, OLD}}, {{clear, OLD}}},
     all_are_found,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"hint: a search tidies up after a late setter",
     one_stale_hint,
     {{{set, COUSIN}, {find, COUSIN}}, {{set, NEIGHBOUR}, {find, NEIGHBOUR}}, {{clear, OLD}}},
     all_are_found,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {0},
};
