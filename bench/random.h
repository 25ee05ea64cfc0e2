/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Knuth's 64-bit linear congruence: two instructions a step, no table to evict the allocator's data
 * from the cache, and no repetition for a branch predictor to learn. One step yields both a slot,
 * from the top of its high half, and a size, from the top of its low half.
 */
#ifndef BENCH_RANDOM_H
#define BENCH_RANDOM_H

#include "adapter.h"

INLINE uint64_t random_next(uint64_t random)
{
    return random * 6364136223846793005u + 1;
}

INLINE size_t random_slot(uint64_t random, size_t count)
{
    return (random >> 32) * count >> 32;
}

struct sizes {
    size_t min;
    size_t count;
};

INLINE struct sizes sizes_between(size_t min, size_t max)
{
    struct sizes sizes = {min, max - min + 1};

    return sizes;
}

INLINE struct sizes sizes_of(const struct lane *lane)
{
    return sizes_between(lane->workload->min_size, lane->workload->max_size);
}

INLINE size_t random_size(uint64_t random, struct sizes sizes)
{
    return sizes.min + ((uint32_t)random * sizes.count >> 32);
}

#endif
