/* SPDX-License-Identifier: BSD-3-Clause */
/* A first-fit tree never hides room whose raiser has returned, wherever the others have stopped. */
#include "arena/fit.h"
#include "scenarios.h"

#define INDICES 32   /* two levels; a search reads every word of each that it passes */
#define OLD 16       /* has a bound of STALE at the start, and no room */
#define NEIGHBOUR 17 /* under the same word */
#define STALE 7
#define ROOM 5 /* within the stale bound, so that a raiser finds nothing to raise */

static struct tree {
    struct fit_tree fit;
    _Atomic uint32_t room[INDICES];
    alignas(CACHE_LINE) char words[];
} * tree;

static size_t room_at(const void *context, size_t index, UNUSED size_t enough)
{
    return atomic_load(&((const struct tree *)context)->room[index]);
}

static void make_room(UNUSED unsigned thread, size_t index)
{
    atomic_store(&tree->room[index], ROOM);
    hsl_fit_raise(&tree->fit, index, ROOM);
}

static void lower(UNUSED unsigned thread, size_t index)
{
    hsl_fit_lower(&tree->fit, index, room_at, tree);
}

/* A search that is disappointed lowers the inner words. */
static void search(UNUSED unsigned thread, size_t wanted)
{
    hsl_fit_next(&tree->fit, 0, wanted);
}

/* From the root, as the heap searches. */
static void find(UNUSED unsigned thread, size_t index)
{
    size_t found = hsl_fit_next(&tree->fit, 0, ROOM);

    while (found < index)
        found = hsl_fit_next(&tree->fit, found + 1, ROOM);
    verify(found == index, "the room at %zu is hidden", index);
}

static void empty_tree(void)
{
    tree = world_map(MIB);
    hsl_fit_format(&tree->fit, tree->words, INDICES);
}

static void one_stale_bound(void)
{
    empty_tree();
    hsl_fit_raise(&tree->fit, OLD, STALE);
}

static void stale_root(void)
{
    one_stale_bound();
    lower(0, OLD);
}

static void all_is_found(void)
{
    for (size_t index = OLD; index <= NEIGHBOUR; index++) {
        if (room_at(tree, index, 0) != 0)
            find(0, index);
    }
}

const struct scenario fit_scenarios[] = {
    {"fit: a raise against two lowerings of one leaf",
     one_stale_bound,
     {{{make_room, OLD}, {find, OLD}}, {{lower, OLD}}, {{lower, OLD}}},
     all_is_found,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"fit: a raise against two searches that lower its parent",
     stale_root,
     {{{make_room, NEIGHBOUR}, {find, NEIGHBOUR}}, {{search, STALE}}, {{search, 1}}},
     all_is_found,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"fit: a raise of one leaf while an earlier raiser stalls",
     empty_tree,
     {{{make_room, OLD}}, {{make_room, OLD}, {find, OLD}}, {{search, STALE}}},
     all_is_found,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {0},
};
