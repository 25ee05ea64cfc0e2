/* SPDX-License-Identifier: BSD-3-Clause */
/* Words of free bits that any thread takes from. */
#ifndef HSL_SLAB_BITMAP_H
#define HSL_SLAB_BITMAP_H

#include "base/atomic.h"
#include "base/util.h"

/* The lowest `count` of the set bits, or all of them. */
static inline uint64_t lowest_bits(uint64_t bits, size_t count)
{
    if (count >= 64)
        return bits;
    uint64_t rest = bits;

    while (count-- > 0 && rest != 0)
        rest &= rest - 1;
    return bits ^ rest;
}

/*
 * Clears up to `wanted` bits of a word, and writes out the objects that they stand for: bit 0 is at
 * `first`. Returns how many. Pairs with the atomic that set each bit, after its object's last use.
 */
static inline size_t bitmap_take(_Atomic uint64_t *word, char *first, size_t stride, void **objects,
                                 size_t wanted)
{
    uint64_t seen = atomic_load(word), bits;
    size_t taken = 0;

    do {
        bits = lowest_bits(seen, wanted);
    } while (bits != 0 && !atomic_compare_exchange_weak(word, &seen, seen & ~bits));
    for (; bits != 0; bits &= bits - 1)
        objects[taken++] = first + (size_t)__builtin_ctzll(bits) * stride;
    return taken;
}

/* The bits of word `word` that stand for the indices from `from` up to `end`. */
static inline uint64_t bitmap_range(size_t word, size_t from, size_t end)
{
    size_t low = clamp_size(from, word * 64, word * 64 + 64) - word * 64;
    size_t high = clamp_size(end, word * 64, word * 64 + 64) - word * 64;

    return low >= high ? 0 : UINT64_MAX >> (64 - (high - low)) << low;
}

#endif
