/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lock-free sets of indices, each a tree of 32-bit masks, that say where to look for something.
 *
 * The truth lives elsewhere. Whoever makes it true calls hsl_hint_set() afterwards, and whoever
 * sees it false calls hsl_hint_clear(). A set may then hold too much, but never lacks an index
 * whose hsl_hint_set() has returned, wherever other threads have stopped.
 */
#ifndef HSL_ARENA_HINT_H
#define HSL_ARENA_HINT_H

#include "base/atomic.h"
#include "base/util.h"

#define HINT_LEVELS 6 /* up to 2^30 indices */
#define HINT_NONE SIZE_MAX

/* Above the 32 bits of a word that hold its value. */
#define HINT_DOUBT ((uint64_t)1 << 32)
#define HINT_VERSION ((uint64_t)1 << 33) /* counts in the bits from here up */

struct hints {
    _Atomic uint64_t *words[HINT_LEVELS]; /* leaves first; the sets are interleaved */
    uint32_t width[HINT_LEVELS];          /* words per set */
    uint32_t top;                         /* the level of the roots */
    uint32_t sets;
};

/* The truth: whether `index` belongs in `set` now. */
typedef bool hint_truth(const void *context, unsigned set, size_t index);

/* Lays empty sets out in zeroed `memory` and returns its size. With NULL memory, only measures. */
size_t hsl_hints_format(struct hints *hints, void *memory, unsigned sets, size_t indices);

void hsl_hint_set(const struct hints *hints, unsigned set, size_t index);

/* Removes `index`, unless `truth` holds for it. */
void hsl_hint_clear(const struct hints *hints, unsigned set, size_t index, hint_truth *truth,
                    const void *context);

/* The lowest index of `set` that is at least `from`, or HINT_NONE. */
size_t hsl_hint_next(const struct hints *hints, unsigned set, size_t from);

#endif
