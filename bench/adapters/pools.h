/* SPDX-License-Identifier: BSD-3-Clause */
/* How a program serves many sizes from fixed-size pools: one for each power of two. A workload
 * of one size gets a pool of that size. */
#ifndef BENCH_ADAPTERS_POOLS_H
#define BENCH_ADAPTERS_POOLS_H

#include "adapter.h"

#define POOL_CACHE 512
#define POOLS 32

/* Pool i holds objects of 2 << i bytes, and the smallest a cache line. */
INLINE unsigned pool_index(size_t size)
{
    return 31 ^ __builtin_clz((unsigned)(size - 1) | (CACHE_LINE - 1));
}

/*
 * Calls `create` for each pool that the workload needs. Pools are as small as is safe, since a ring
 * that cycles through spare objects would miss the cache for nothing.
 */
void pools_create(const struct plan *plan,
                  void (*create)(unsigned index, size_t size, size_t count, unsigned cache));

#endif
