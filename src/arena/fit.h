/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A first-fit tree: a lock-free tree of maxima that finds the lowest index with at least so much
 * room. Its values are upper bounds on a truth that lives elsewhere. Whoever makes more room calls
 * hsl_fit_raise() afterwards, and whoever finds less than was promised calls hsl_fit_lower(). A
 * search never misses room whose hsl_fit_raise() has returned, wherever other threads have stopped.
 */
#ifndef HSL_ARENA_FIT_H
#define HSL_ARENA_FIT_H

#include "base/atomic.h"
#include "base/util.h"

#define FIT_LEVELS 8 /* up to 2^32 indices */
#define FIT_NONE SIZE_MAX
#define FIT_UNKNOWN UINT32_MAX /* the bound of whoever has not measured */

struct fit_tree {
    _Atomic uint64_t *words[FIT_LEVELS]; /* leaves first */
    uint32_t width[FIT_LEVELS];
    uint32_t top;
};

/* The room at `index` now. It may stop measuring once it has found `enough`. */
typedef size_t fit_truth(const void *context, size_t index, size_t enough);

/* Lays a tree out in zeroed `memory` and returns its size. With NULL memory, only measures. */
size_t hsl_fit_format(struct fit_tree *tree, void *memory, size_t indices);

void hsl_fit_raise(const struct fit_tree *tree, size_t index, uint32_t room);

/* Lowers the bound of `index` to the truth. */
void hsl_fit_lower(const struct fit_tree *tree, size_t index, fit_truth *truth,
                   const void *context);

/* The lowest index from `from` on whose bound is at least `wanted` > 0, or FIT_NONE. */
size_t hsl_fit_next(const struct fit_tree *tree, size_t from, size_t wanted);

static inline uint32_t fit_bound(const struct fit_tree *tree, size_t index)
{
    return (uint32_t)atomic_load(&tree->words[0][index]);
}

#endif
