/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Pools: objects of one size, cut from a heap. Their count is fixed, or in an elastic pool grows
 * and shrinks between two bounds. A free object's contents are left alone, the newest is reused
 * first, and any lcore of any node, or any thread, may get and put. No get or put enters the
 * kernel, and a stalled thread holds up no other.
 */
#ifndef HUGESLAB_POOL_H
#define HUGESLAB_POOL_H

#include <errno.h>
#include <string.h>

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HSL_MAX_POOLS 1024 /* per heap */
#define HSL_POOL_MAX_COUNT ((size_t)1 << 30)
#define HSL_POOL_MAX_CACHE 4096
#define HSL_POOL_MAX_ELASTIC_SIZE ((size_t)2 << 20) /* the stride of an elastic pool */
#define HSL_POOL_NAME_SIZE 32

struct hsl_budget;
struct hsl_pool;

typedef void hsl_pool_visitor(void *object, size_t index, void *context);

/* A zero field means its default. */
struct hsl_pool_config {
    const char *name; /* optional; for statistics and hsl_pool_find() */
    size_t count;     /* objects that are guaranteed */
    size_t object_size;
    /* A power of two up to HSL_MAX_ALIGN; default 64. The stride is object_size rounded up to it.
     */
    size_t align;
    /* The most objects that each lcore keeps to itself. At 0, any thread can get every free one. */
    size_t cache_size;
    /* One range with no gaps, starting on a 64 KiB boundary. Otherwise only where there is room. */
    bool dense;
    /* No object crosses a hugepage, for DMA where the pages' bus addresses are not consecutive. */
    bool within_page;
    /* Runs once on each new object. Without it, contents start undefined. */
    hsl_pool_visitor *construct;
    void *context;
    /* Above `count`, which may then be 0, makes the pool elastic. Default `count`. */
    size_t max_count;
    /*
     * Runs before an object's memory goes back to the heap. In an elastic pool any thread may run
     * this and `construct`, beside others and inside any call; they must not block or allocate.
     */
    hsl_pool_visitor *destruct;
    /* Is charged one stride for each object that exists. */
    struct hsl_budget *budget;
};

/* count = available + cached + in_use. Exact while the pool is idle; `available` is never too high.
 */
struct hsl_pool_stats {
    char name[HSL_POOL_NAME_SIZE];
    int node;
    uint64_t count; /* objects that exist */
    uint64_t object_size;
    uint64_t stride;
    uint64_t cache_size;
    uint64_t ranges;
    uint64_t reserved;  /* bytes of the heap, bookkeeping included */
    uint64_t available; /* to any thread */
    uint64_t cached;
    uint64_t in_use;
    uint64_t failed_gets;
    uint64_t min_count, max_count, peak_count;
};

/* `count` objects, one stride apart, with indices from `first_index`. */
struct hsl_pool_range {
    void *address;
    size_t count;
    size_t first_index;
};

/*
 * `node` may be HSL_NODE_ANY. Fails with EINVAL, E2BIG, ENODEV, EEXIST (the name), EMFILE, EDQUOT
 * (the budget) or ENOMEM, and then takes nothing. A caller that has an lcore flushes it first if
 * the heap is nearly full.
 */
HSL_SIZED struct hsl_pool *hsl_pool_create(struct hsl_heap *heap, int node,
                                           const struct hsl_pool_config *config,
                                           struct hsl_error *error);

/*
 * Returns the pool's memory to the heap, free objects and others alike. NULL is fine. Once it
 * returns, no callback of the pool runs in this process.
 */
HSL_API void hsl_pool_destroy(struct hsl_pool *pool);

/* NULL if there is none. Works in a process that joined the heap. */
HSL_API struct hsl_pool *hsl_pool_find(const struct hsl_heap *heap, const char *name);

/*
 * Gives this process its counterparts of the callbacks that another made the pool with. Until then
 * it cannot grow a pool that has a constructor, or shrink one that has a destructor. Returns 0,
 * -EINVAL if they are not the same kinds, or -EEXIST.
 */
HSL_API int hsl_pool_set_callbacks(struct hsl_heap *heap, struct hsl_pool *pool,
                                   hsl_pool_visitor *construct, hsl_pool_visitor *destruct,
                                   void *context, struct hsl_error *error);

/* `lcore` is the caller's, of the pool's heap. NULL when the pool is empty and cannot grow. */
HSL_INLINE HSL_NODISCARD void *hsl_pool_get(struct hsl_lcore *lcore, struct hsl_pool *pool);

/* Cannot fail. `object` is not NULL; only the checked build verifies it. */
HSL_INLINE void hsl_pool_put(struct hsl_lcore *lcore, struct hsl_pool *pool, void *object);

/* All or nothing: 0 or -ENOMEM. The newest object comes last. */
HSL_INLINE HSL_NODISCARD int hsl_pool_get_bulk(struct hsl_lcore *lcore, struct hsl_pool *pool,
                                               void **objects, size_t count);
HSL_INLINE void hsl_pool_put_bulk(struct hsl_lcore *lcore, struct hsl_pool *pool,
                                  void *const *objects, size_t count);

/* The same for threads that have no lcore: slower, as nothing is cached. */
HSL_API HSL_NODISCARD int hsl_heap_pool_get(struct hsl_heap *heap, struct hsl_pool *pool,
                                            void **objects, size_t count);
HSL_API void hsl_heap_pool_put(struct hsl_heap *heap, struct hsl_pool *pool, void *const *objects,
                               size_t count);

/* The index of the object that holds `address`, or SIZE_MAX. Safe on any address; constant time. */
HSL_API size_t hsl_pool_index(const struct hsl_pool *pool, const void *address);

/* The object at `index`, or NULL. Those that a pool grows by have indices from `count` up. */
HSL_API void *hsl_pool_at(const struct hsl_pool *pool, size_t index);

/* The object that holds `address`, or NULL. */
HSL_INLINE void *hsl_pool_object_of(const struct hsl_pool *pool, const void *address);

/* Visits every object, free or not, in the order of their indices. No get or put may run beside it.
 */
HSL_API void hsl_pool_walk(const struct hsl_pool *pool, hsl_pool_visitor *visit, void *context);

/* The ranges of the guaranteed objects, in the order of their indices; NULL past the last. */
HSL_API const struct hsl_pool_range *hsl_pool_range(const struct hsl_pool *pool, size_t index);

/* From any thread. Time grows with the lcores that have used the pool. */
HSL_SIZED void hsl_pool_read_stats(const struct hsl_pool *pool, struct hsl_pool_stats *stats);

/*
 * Lists a heap's pools, safely beside their creation and destruction. Ids count from 0. Returns 0,
 * -ENOENT if no pool has that id, or -ERANGE past the last.
 */
HSL_SIZED int hsl_stats_pool(const struct hsl_heap *heap, unsigned id,
                             struct hsl_pool_stats *stats);

/* ---- The bodies of the inline functions. Nothing below is part of the interface. ---- */

struct hsl_pool {
    struct hsl_stack *caches[HSL_MAX_LCORES]; /* by lcore; NULL before its first call */
};

HSL_API int HSL_FOR_LAYOUT(hsl_pool_get_slow)(struct hsl_lcore *lcore, struct hsl_pool *pool,
                                              void **objects, size_t count);
HSL_API void HSL_FOR_LAYOUT(hsl_pool_put_slow)(struct hsl_lcore *lcore, struct hsl_pool *pool,
                                               void *const *objects, size_t count);
HSL_API struct hsl_pool *hsl_pool_create_sized(struct hsl_heap *heap, int node,
                                               const struct hsl_pool_config *config, size_t size,
                                               struct hsl_error *error);
HSL_API void hsl_pool_read_stats_sized(const struct hsl_pool *pool, struct hsl_pool_stats *stats,
                                       size_t size);
HSL_API int hsl_stats_pool_sized(const struct hsl_heap *heap, unsigned id,
                                 struct hsl_pool_stats *stats, size_t size);

/* The cache holds that many. */
HSL_PRIVATE void hsl_pool_cache_take(struct hsl_stack *cache, void **objects, size_t count)
{
    void **top = cache->top - count;

    memcpy(objects, top, count * sizeof(*objects));
    HSL_PUBLISH(cache->top, top);
}

/* The cache has room for that many. */
HSL_PRIVATE void hsl_pool_cache_add(struct hsl_stack *cache, void *const *objects, size_t count)
{
    void **top = cache->top;

    memcpy(top, objects, count * sizeof(*objects));
    HSL_PUBLISH(cache->top, top + count);
}

HSL_INLINE void *hsl_pool_get(struct hsl_lcore *lcore, struct hsl_pool *pool)
{
    struct hsl_stack *cache = pool->caches[lcore->id];
    void *object = HSL_LIKELY(cache != NULL) ? hsl_stack_pop(cache) : NULL;
    void *fetched;

    if (HSL_LIKELY(object != NULL))
        return object;
    return HSL_FOR_LAYOUT(hsl_pool_get_slow)(lcore, pool, &fetched, 1) == 0 ? fetched : NULL;
}

HSL_INLINE void hsl_pool_put(struct hsl_lcore *lcore, struct hsl_pool *pool, void *object)
{
    struct hsl_stack *cache = pool->caches[lcore->id];

    if (HSL_LIKELY(cache != NULL && cache->top != cache->end)) {
        hsl_pool_cache_add(cache, &object, 1);
    } else {
        void *in_memory = object;

        HSL_FOR_LAYOUT(hsl_pool_put_slow)(lcore, pool, &in_memory, 1);
    }
}

HSL_INLINE int hsl_pool_get_bulk(struct hsl_lcore *lcore, struct hsl_pool *pool, void **objects,
                                 size_t count)
{
    struct hsl_stack *cache = pool->caches[lcore->id];

    if (HSL_UNLIKELY(cache == NULL || count > (size_t)(cache->top - cache->bottom)))
        return HSL_FOR_LAYOUT(hsl_pool_get_slow)(lcore, pool, objects, count);
    hsl_pool_cache_take(cache, objects, count);
    return 0;
}

HSL_INLINE void hsl_pool_put_bulk(struct hsl_lcore *lcore, struct hsl_pool *pool,
                                  void *const *objects, size_t count)
{
    struct hsl_stack *cache = pool->caches[lcore->id];

    if (HSL_UNLIKELY(cache == NULL || count > (size_t)(cache->end - cache->top)))
        HSL_FOR_LAYOUT(hsl_pool_put_slow)(lcore, pool, objects, count);
    else
        hsl_pool_cache_add(cache, objects, count);
}

HSL_INLINE void *hsl_pool_object_of(const struct hsl_pool *pool, const void *address)
{
    return hsl_pool_at(pool, hsl_pool_index(pool, address));
}

HSL_SIZED struct hsl_pool *hsl_pool_create(struct hsl_heap *heap, int node,
                                           const struct hsl_pool_config *config,
                                           struct hsl_error *error)
{
    return hsl_pool_create_sized(heap, node, config, sizeof(*config), error);
}

HSL_SIZED void hsl_pool_read_stats(const struct hsl_pool *pool, struct hsl_pool_stats *stats)
{
    hsl_pool_read_stats_sized(pool, stats, sizeof(*stats));
}

HSL_SIZED int hsl_stats_pool(const struct hsl_heap *heap, unsigned id, struct hsl_pool_stats *stats)
{
    return hsl_stats_pool_sized(heap, id, stats, sizeof(*stats));
}

#ifdef __cplusplus
}
#endif

#endif
