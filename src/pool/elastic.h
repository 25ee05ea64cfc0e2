/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What lies behind the caches of an elastic pool. Objects that go round stay in the depot, as in a
 * fixed pool; what a shelf has no room for goes home, to the pile or to its span.
 */
#ifndef HSL_POOL_ELASTIC_H
#define HSL_POOL_ELASTIC_H

#include "pool/cache.h"

/* Objects that go back to their spans, with no refill between, before a pool counts as draining. */
#define DRAIN_AFTER 512

/*
 * A peak is being freed, so lcores keep nothing until the next refill: each scattered object that
 * they kept would hold a whole span back from the heap.
 */
static inline bool pool_is_draining(const struct pool *pool)
{
    return PEEK(pool->spans.shed) >= DRAIN_AFTER;
}

/* As hsl_depot_get(), but grows the pool if it must. `cache` is the caller's, or NULL. */
size_t hsl_elastic_fetch(struct pool_user *user, struct pool *pool, struct pool_cache *cache,
                         void **objects, size_t least, size_t most);

/* As hsl_depot_put(). */
void hsl_elastic_store(struct pool_user *user, struct pool *pool, struct pool_cache *cache,
                       void *const *objects, size_t count);

/* Sends a shelf's oldest home until at most `keep` are left. Returns how many went to spans. */
size_t hsl_elastic_trim(struct pool_user *user, struct pool *pool, struct shelf *shelf,
                        size_t keep);

/* One more step of the heap's long path, from `*step` 0 on. False when nothing is left to try. */
bool hsl_pools_make_room(const struct hsl_heap *heap, struct lcore *lcore, struct node *node,
                         unsigned *step);

/* Divides anew what may wait on shelves, after their number has changed. */
void hsl_elastic_share_shelves(const struct hsl_heap *heap, struct lcore *lcore);

#endif
