/* SPDX-License-Identifier: BSD-3-Clause */
/* An lcore's cache of a pool: a stack as those of the heap's classes, over its shelf in the depot.
 */
#ifndef HSL_POOL_CACHE_H
#define HSL_POOL_CACHE_H

#include "pool/pool.h"

/* NULL before the lcore's first call. From any thread. */
static inline struct pool_cache *pool_cache_of(const struct pool *pool, size_t lcore_id)
{
    /* Acquire: the cache. Pairs with the release in make_cache(). */
    return (struct pool_cache *)__atomic_load_n(&pool->hot.caches[lcore_id], __ATOMIC_ACQUIRE);
}

/* From any thread, for which it orders nothing. */
static inline size_t pool_cache_count(const struct pool_cache *cache)
{
    return (size_t)(__atomic_load_n(&cache->stack.top, __ATOMIC_RELAXED) - cache->objects);
}

/* The lcore's shelf, or NULL, in a pool that has no cache in front of it. */
static inline struct shelf *pool_bare_shelf(const struct pool *pool, const struct hsl_lcore *lcore)
{
    const struct pool_cache *cache = pool_cache_of(pool, lcore->id);

    return cache != NULL && !pool->checked ? cache->shelf : NULL;
}

/* Moves the cached objects to where all can get them. */
void hsl_pool_cache_empty(struct pool_user *user, struct pool *pool, struct pool_cache *cache);

#endif
