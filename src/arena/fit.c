/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A bound is lowered in three steps, as hint.c clears a bit: set HINT_DOUBT, measure the room, and
 * swap in the result unless a raiser has changed the word meanwhile.
 */
#include "arena/fit.h"

#include "arena/hint.h"

#define FAN_OUT 16

size_t hsl_fit_format(struct fit_tree *tree, void *memory, size_t indices)
{
    size_t bytes = 0;

    *tree = (struct fit_tree){0};
    for (;; tree->top++, indices = divide_up(indices, FAN_OUT)) {
        tree->words[tree->top] = (void *)((uintptr_t)memory + bytes);
        tree->width[tree->top] = (uint32_t)indices;
        bytes += align_up(indices, FAN_OUT) * sizeof(uint64_t);
        if (indices <= FAN_OUT)
            return bytes;
    }
}

void hsl_fit_raise(const struct fit_tree *tree, size_t index, uint32_t room)
{
    /* Inner nodes are shared by many, so they get a round figure that seldom has to rise again. */
    uint32_t bound = room, rounded = UINT32_MAX >> __builtin_clz(room | 1);

    /* Every level, even above a bound that was high enough: its raiser may have stalled. */
    for (unsigned level = 0; level <= tree->top; level++, index /= FAN_OUT, bound = rounded) {
        _Atomic uint64_t *word = &tree->words[level][index];
        uint64_t seen = atomic_load(word);

        while (((uint32_t)seen < room || seen & HINT_DOUBT) &&
               !atomic_compare_exchange_weak(word, &seen,
                                             (seen & -HINT_VERSION) + HINT_VERSION +
                                                 ((uint32_t)seen < room ? bound : (uint32_t)seen)))
            continue;
    }
}

static void lower(_Atomic uint64_t *word, size_t index, fit_truth *truth, const void *context)
{
    uint64_t seen = atomic_load(word);

    /* Doubting costs two swaps, so not before a first look has shown that there is cause. */
    while ((uint32_t)seen != 0) {
        size_t room = truth(context, index, (uint32_t)seen);

        if (room >= (uint32_t)seen)
            return;
        if (!(seen & HINT_DOUBT)) {
            if (atomic_compare_exchange_weak(word, &seen, seen | HINT_DOUBT))
                seen |= HINT_DOUBT;
        } else if (atomic_compare_exchange_weak(word, &seen,
                                                (seen & -HINT_DOUBT) + HINT_VERSION + room)) {
            return;
        }
    }
}

void hsl_fit_lower(const struct fit_tree *tree, size_t index, fit_truth *truth, const void *context)
{
    lower(&tree->words[0][index], index, truth, context);
}

static size_t highest_child(const void *level, size_t parent, __attribute__((unused)) size_t enough)
{
    const _Atomic uint64_t *children = (const _Atomic uint64_t *)level + parent * FAN_OUT;
    size_t highest = 0;

    for (size_t child = 0; child < FAN_OUT; child++)
        highest = max_size(highest, (uint32_t)atomic_load(&children[child]));
    return highest;
}

size_t hsl_fit_next(const struct fit_tree *tree, size_t from, size_t wanted)
{
    unsigned level = from == 0 ? tree->top : 0;
    size_t index = from;

    while (index < tree->width[level]) {
        const _Atomic uint64_t *words = tree->words[level];
        size_t start = index, parent = index / FAN_OUT, end = (parent + 1) * FAN_OUT;

        while (index < end && (uint32_t)atomic_load(&words[index]) < wanted)
            index++;
        if (index < end) {
            if (level == 0)
                return index;
            level--;
            index *= FAN_OUT;
        } else if (level == tree->top) {
            break;
        } else {
            level++;
            if (start % FAN_OUT == 0)
                lower(&tree->words[level][parent], parent, highest_child, (const void *)words);
            index = parent + 1;
        }
    }
    return FIT_NONE;
}
