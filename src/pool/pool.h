/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The whole of a pool. It lives in the heap's memory, at the start of a slab.
 *
 * Its guaranteed objects lie in ranges, and its depot keeps those that are free. An elastic pool is
 * also a private size class: it grows and shrinks by spans, whose objects pass through the same
 * caches and shelves.
 */
#ifndef HSL_POOL_POOL_H
#define HSL_POOL_POOL_H

#include <hugeslab/pool.h>

#include "arena/run.h"
#include "debug/watch.h"
#include "lcore/budget.h"
#include "pool/depot.h"

/* A pool's slabs are released in two steps, so that a reader of statistics holds up very few. */
enum pool_part {
    POOL_BODY, /* the guaranteed objects, and the tables */
    POOL_HEAD, /* struct pool and the lcores' caches */
    POOL_PARTS,
};

/* The spans of an elastic pool, by number. Span n has the indices from count + n * capacity on. */
struct pool_spans {
    size_t numbers;                   /* 0 in a fixed pool */
    size_t capacity;                  /* the most objects in one */
    size_t align;                     /* in slabs */
    struct table table;               /* see spans.c */
    struct hints hints;               /* sets of numbers */
    const struct region *last_region; /* of the node's that it may use; NULL: all */

    alignas(CACHE_LINE) struct gauge objects;
    _Atomic int64_t free_objects; /* never too high */
    _Atomic int64_t shed;         /* objects that puts have sent back since the last refill */
    _Atomic int64_t shelves;      /* that lcores put on */
    _Atomic size_t shelf_limit;
};

struct pool {
    struct hsl_pool hot;
    struct shared_heap *shared;
    struct node *node;
    unsigned id;
    bool checked;
    bool constructed, destructed; /* a process needs that callback to grow it, or to shrink it */
    uint64_t serial;              /* no other pool of the heap ever has it */
    struct registry_item item;
    size_t count, max_count, object_size, stride, cache_size;
    size_t header; /* bytes of the stride that lie before the object */
    void *embedder;
    struct budget *budget;
    size_t range_count;
    struct table ranges; /* struct hsl_pool_range *, each in the descriptor of its run */
    struct table states; /* by index, in the checked mode */

    alignas(CACHE_LINE) _Atomic uintptr_t carved; /* where the next piece of bookkeeping goes */
    _Atomic(char *) runs[POOL_PARTS];             /* all that it has claimed, by next_run */
    _Atomic int64_t slabs;
    _Atomic size_t charged;      /* granules, for the guaranteed objects */
    _Atomic int64_t failed_gets; /* of callers without a cache */
    struct depot depot;
    struct pool_spans spans;
};

/* An lcore's part of a pool. It is made at the first call, and serves the handle's later owners. */
struct pool_cache {
    alignas(CACHE_LINE) struct hsl_stack stack;
    struct shelf *shelf;
    _Atomic int64_t failed_gets;
    uint32_t slots;
    bool refilling; /* a get is under way, so nothing in front of the pool may be flushed */
    bool shelving;  /* it is counted in spans.shelves */
    void *floor;    /* NULL, which ends a pop from the empty stack */
    void *objects[];
};

_Static_assert(offsetof(struct pool_cache, objects) == CACHE_LINE, "objects start on a line");

/* For the fingerprint of a heap's layout. */
#define POOL_SIZES sizeof(struct pool), sizeof(struct pool_cache), sizeof(struct shelf)

/* Who is calling. */
struct pool_user {
    const struct hsl_heap *heap;
    struct lcore *lcore;             /* or NULL */
    size_t released;                 /* slabs that this call has given back */
    const struct hsl_caller *caller; /* of a get, or NULL */
};

static inline struct pool *pool_of(const struct hsl_pool *hot)
{
    return (struct pool *)hot;
}

static inline bool pool_is_elastic(const struct pool *pool)
{
    return pool->spans.numbers != 0;
}

/* The free objects that any thread can get. From any thread; exact while the pool is idle. */
static inline size_t pool_available(const struct pool *pool)
{
    int64_t in_spans = PEEK(pool->spans.free_objects);

    return hsl_depot_count(&pool->depot) + (in_spans > 0 ? (size_t)in_spans : 0);
}

/* An object as the checked mode sees it. Its guard zone is what its stride has to spare. */
#define POOL_WATCHED(pool, address, index)                                                         \
    (&(struct constructed){(address), (pool)->object_size,                                         \
                           (pool)->stride - (pool)->header - (pool)->object_size,                  \
                           table_word(&(pool)->states, index), (pool)->embedder != NULL})

/* Moves what the lcore caches, of every pool, to where all can get it. */
void hsl_pools_flush(struct lcore *lcore);

/* Makes the node's elastic pools give back what they do not need. If true, they may have more. */
bool hsl_pools_give_back(const struct hsl_heap *heap, struct lcore *lcore, const struct node *node);

/* hsl_budget_charge(), but before it refuses the budget's elastic pools give back the same way. */
bool hsl_pools_charge(const struct hsl_heap *heap, struct lcore *lcore, struct budget *budget,
                      size_t granules);

/* Undoes or finishes what a dead process had begun: making and ending pools and their spans. */
void hsl_pools_recover(const struct hsl_heap *heap, int dead_pid);

/* Returns 0 or -EUCLEAN. The pools are idle. */
int hsl_pools_check(const struct hsl_heap *heap, struct hsl_error *error);

#endif
