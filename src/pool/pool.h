/* SPDX-License-Identifier: BSD-3-Clause */
/* The whole of a pool. It lives in the heap's memory, at the start of a slab. */
#ifndef HSL_POOL_POOL_H
#define HSL_POOL_POOL_H

#include <hugeslab/pool.h>

#include "arena/run.h"
#include "lcore/lcore.h"
#include "pool/depot.h"

/* A pool's slabs are released in two steps, so that a reader of statistics holds up very few. */
enum pool_part {
    POOL_BODY, /* the objects and their tables */
    POOL_HEAD, /* struct pool and the lcores' caches */
    POOL_PARTS,
};

struct pool {
    struct hsl_pool hot;
    struct shared_heap *shared;
    struct node *node;
    unsigned id;
    bool watched;
    struct registry_item item;
    size_t count, object_size, stride, cache_size;
    size_t range_count;
    struct table ranges; /* struct hsl_pool_range *, each in the descriptor of its run */
    struct table states; /* in a watched heap; see watch.c */

    alignas(CACHE_LINE) _Atomic uintptr_t carved; /* where the next piece of bookkeeping goes */
    _Atomic(char *) runs[POOL_PARTS];             /* all that it has claimed, by next_run */
    _Atomic int64_t slabs;
    _Atomic int64_t failed_gets; /* of callers without a seat */
    struct depot depot;
};

/* An lcore's part of a pool. It is made at the first call, and serves the handle's later owners. */
struct seat {
    alignas(CACHE_LINE) struct shelf *shelf;
    _Atomic int64_t failed_gets;
    struct hsl_stack cache;
    void *floor[2]; /* NULL. The cached objects follow, on a cache line */
};

/* For the fingerprint of a heap's layout. */
#define POOL_SIZES sizeof(struct pool), sizeof(struct seat), sizeof(struct shelf)

static inline struct pool *pool_of(const struct hsl_pool *hot)
{
    return (struct pool *)hot;
}

/* NULL before the lcore's first call. From any thread. */
static inline struct seat *seat_of(const struct pool *pool, size_t lcore_id)
{
    char *cache = (char *)__atomic_load_n(&pool->hot.caches[lcore_id], __ATOMIC_ACQUIRE);

    return cache != NULL ? (struct seat *)(cache - offsetof(struct seat, cache)) : NULL;
}

/* From any thread. */
static inline size_t seat_cached(struct seat *seat)
{
    return (size_t)(__atomic_load_n(&seat->cache.top, __ATOMIC_RELAXED) - seat->cache.bottom);
}

/* Moves what the lcore caches, of every pool, to where all can get it. */
void hsl_pools_flush(struct lcore *lcore);

/* Undoes or finishes the creation and destruction of pools that a dead process had begun. */
void hsl_pools_recover(const struct hsl_heap *heap, int dead_pid);

/* Returns 0 or -EUCLEAN. The pools are idle. */
int hsl_pools_check(const struct hsl_heap *heap, struct hsl_error *error);

#endif
