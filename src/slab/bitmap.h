/* SPDX-License-Identifier: BSD-3-Clause */
/* Bitmaps in which a set bit stands for something free, and that any thread takes from. */
#ifndef HSL_SLAB_BITMAP_H
#define HSL_SLAB_BITMAP_H

#include <hugeslab/api.h>

#include "base/atomic.h"
#include "base/util.h"

/* The lowest `count` of the set bits, or all of them. */
static inline uint64_t lowest_bits(uint64_t bits, size_t count)
{
    if (count >= 64 || bits == 0)
        return bits;
    uint64_t rest = bits, row = (((uint64_t)1 << count) - 1) << __builtin_ctzll(bits);

    if ((bits & row) == row)
        return row;
    while (count-- > 0 && rest != 0)
        rest &= rest - 1;
    return bits ^ rest;
}

/*
 * Clears up to `wanted` bits of a word, and returns them. Pairs with the atomic that set each bit,
 * after its object's last use.
 */
static inline uint64_t bitmap_take(_Atomic uint64_t *word, size_t wanted)
{
    uint64_t seen = atomic_load(word), bits;

    do {
        bits = lowest_bits(seen, wanted);
    } while (bits != 0 && !atomic_compare_exchange_weak(word, &seen, seen & ~bits));
    return bits;
}

/* The bits of word `word` that stand for the indices from `from` up to `end`. */
static inline uint64_t bitmap_range(size_t word, size_t from, size_t end)
{
    size_t low = clamp_size(from, word * 64, word * 64 + 64) - word * 64;
    size_t high = clamp_size(end, word * 64, word * 64 + 64) - word * 64;

    return low >= high ? 0 : UINT64_MAX >> (64 - (high - low)) << low;
}

/* A view for finding runs of set bits. `read` gives 64 of them at a time. */
struct bitmap {
    const _Atomic uint64_t *words;
    size_t bits;
    uint64_t (*read)(const _Atomic uint64_t *words, size_t index);
};

struct extent {
    size_t from, end;
};

/* The first bit from `from` on that has that value. If none is below `end`, `end` or more. */
HSL_PRIVATE size_t bitmap_find(struct bitmap map, bool value, size_t from, size_t end)
{
    for (; from < end; from = align_down(from, 64) + 64) {
        uint64_t rest = (map.read(map.words, from / 64) ^ (value ? 0 : UINT64_MAX)) >> from % 64;

        if (rest != 0)
            return from + (size_t)__builtin_ctzll(rest);
    }
    return from;
}

/* The run of set bits that holds `bit`, which is taken to be set. */
HSL_PRIVATE struct extent bitmap_run_around(struct bitmap map, size_t bit)
{
    struct extent run = {bit, bitmap_find(map, false, bit + 1, map.bits)};

    while (run.from > 0) {
        size_t last = run.from - 1;
        uint64_t clear = ~map.read(map.words, last / 64) << (63 - last % 64);

        if (clear != 0) {
            run.from -= (size_t)__builtin_clzll(clear);
            break;
        }
        run.from = align_down(last, 64);
    }
    return run;
}

/* The length of the longest run, or of the first that is long enough. */
HSL_PRIVATE size_t bitmap_longest_run(struct bitmap map, size_t enough)
{
    size_t longest = 0;

    for (size_t from = 0;
         longest < enough && (from = bitmap_find(map, true, from, map.bits)) < map.bits;) {
        size_t end = bitmap_find(map, false, from + 1, min_size(map.bits, from + enough));

        longest = max_size(longest, end - from);
        from = end;
    }
    return longest;
}

#endif
