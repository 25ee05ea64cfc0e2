/* SPDX-License-Identifier: BSD-3-Clause */
/* Getting and putting, behind the inline path. */
#include "pool/cache.h"

#include "base/caller.h"
#include "debug/misuse.h"
#include "pool/elastic.h"
#include "pool/memory.h"
#include "pool/registry.h"

/* NULL if the heap is full: the lcore then works as a thread without one does. */
__attribute__((cold)) static struct pool_cache *make_cache(struct lcore *lcore, struct pool *pool)
{
    size_t slots = pool->checked ? 0 : min_size(pool->cache_size, pool->max_count);
    size_t bytes = align_up(sizeof(struct pool_cache) + slots * sizeof(void *), CACHE_LINE);
    struct pool_cache *cache;

    while ((cache = hsl_pool_carve_head(pool, bytes + depot_shelf_bytes(&pool->depot))) == NULL) {
        if (!hsl_pools_give_back(lcore->heap, lcore, pool->node))
            return NULL;
    }
    memset(cache, 0, sizeof(*cache));
    cache->shelf = hsl_depot_add_shelf(&pool->depot, (char *)cache + bytes);
    cache->shelf->owner = &lcore->hot;
    if (pool_is_elastic(pool))
        POKE(cache->shelf->limit, 0);
    cache->slots = (uint32_t)slots;
    cache->stack.top = cache->stack.bottom = cache->objects;
    cache->stack.end = cache->objects + slots;
    lcore->pools_used[pool->id / 64] |= (uint64_t)1 << pool->id % 64;
    /* Release: the cache. Pairs with pool_cache_of(). */
    __atomic_store_n(&pool->hot.caches[lcore->hot.id], &cache->stack, __ATOMIC_RELEASE);
    return cache;
}

static struct pool_cache *find_cache(struct lcore *lcore, struct pool *pool)
{
    struct pool_cache *cache = lcore != NULL ? pool_cache_of(pool, lcore->hot.id) : NULL;

    return cache != NULL || lcore == NULL ? cache : make_cache(lcore, pool);
}

/* Takes from `least` to `most` objects from behind the cache, if any; or takes none. */
static size_t fetch(struct pool_user *user, struct pool *pool, struct pool_cache *cache,
                    void **objects, size_t least, size_t most)
{
    return pool_is_elastic(pool) ? hsl_elastic_fetch(user, pool, cache, objects, least, most)
                                 : hsl_depot_get(&pool->depot, cache != NULL ? cache->shelf : NULL,
                                                 objects, least, most);
}

static void store(struct pool_user *user, struct pool *pool, struct pool_cache *cache,
                  void *const *objects, size_t count)
{
    if (pool_is_elastic(pool))
        hsl_elastic_store(user, pool, cache, objects, count);
    else
        hsl_depot_put(&pool->depot, cache != NULL ? cache->shelf : NULL, objects, count);
}

/* The cache has fewer than `count`. Afterwards it is up to half full. */
static bool refill(struct pool_user *user, struct pool *pool, struct pool_cache *cache,
                   void **objects, size_t count)
{
    size_t cached = pool_cache_count(cache), missing = count - cached, half = cache->slots / 2;

    hsl_pool_cache_take(&cache->stack, objects + missing, cached);
    cache->stack.end = cache->objects + cache->slots;
    if (missing > half) {
        if (fetch(user, pool, cache, objects, missing, missing) != 0)
            return true;
    } else {
        size_t got = fetch(user, pool, cache, cache->objects, missing, missing + half);

        if (got != 0) {
            memcpy(objects, cache->objects + got - missing, missing * sizeof(*objects));
            HSL_PUBLISH(cache->stack.top, cache->objects + got - missing);
            return true;
        }
    }
    hsl_pool_cache_add(&cache->stack, objects + missing, cached);
    return false;
}

void hsl_pool_cache_empty(struct pool_user *user, struct pool *pool, struct pool_cache *cache)
{
    size_t cached = pool_cache_count(cache);

    HSL_PUBLISH(cache->stack.top, cache->objects);
    if (cached != 0)
        store(user, pool, cache, cache->objects, cached);
}

__attribute__((noinline)) static int get(const struct hsl_heap *heap, struct lcore *lcore,
                                         struct pool *pool, void **objects, size_t count,
                                         const void *site)
{
    if (count == 0)
        return 0;
    if (!lcore_enter(lcore))
        return -ENOMEM;
    struct pool_user user = {
        .heap = heap, .lcore = lcore, .caller = CALLER_AT(site, pool->item.name)};
    struct pool_cache *cache = find_cache(lcore, pool);
    bool found = cache != NULL ? refill(&user, pool, cache, objects, count)
                               : fetch(&user, pool, NULL, objects, count, count) != 0;

    if (!found)
        count_add(cache != NULL ? &cache->failed_gets : &pool->failed_gets, 1);
    for (size_t i = 0; found && pool->checked && i < count; i++)
        hsl_watch_unseal(heap,
                         POOL_WATCHED(pool, objects[i], hsl_pool_index(&pool->hot, objects[i])));
    lcore_leave(lcore);
    return found ? 0 : -ENOMEM;
}

/* In the checked mode. False after a report of misuse. */
static bool accept(const struct hsl_heap *heap, const struct pool *pool, void *object)
{
    size_t index = hsl_pool_index(&pool->hot, object);
    int misuse = index == SIZE_MAX ? HSL_MISUSE_FOREIGN_POINTER
                 : hsl_pool_at(&pool->hot, index) != object
                     ? HSL_MISUSE_INNER_POINTER
                     : hsl_watch_reseal(POOL_WATCHED(pool, object, index));

    if (misuse != NO_MISUSE)
        hsl_misuse_report(heap, misuse, object, index != SIZE_MAX ? pool->object_size : 0);
    return misuse == NO_MISUSE;
}

__attribute__((noinline)) static void put(const struct hsl_heap *heap, struct lcore *lcore,
                                          struct pool *pool, void *const *objects, size_t count)
{
    if (count == 0 || !lcore_enter(lcore))
        return;
    struct pool_user user = {.heap = heap, .lcore = lcore};
    struct pool_cache *cache = find_cache(lcore, pool);
    size_t room = 0;

    if (cache != NULL) {
        hsl_pool_cache_empty(&user, pool, cache);
        room = pool_is_draining(pool) ? 0 : cache->slots;
        cache->stack.end = cache->objects + room;
    }
    if (pool->checked) {
        for (size_t i = 0; i < count; i++) {
            if (accept(heap, pool, objects[i]))
                store(&user, pool, cache, &objects[i], 1);
        }
    } else if (count <= room) {
        hsl_pool_cache_add(&cache->stack, objects, count);
    } else {
        store(&user, pool, cache, objects, count);
    }
    lcore_leave(lcore);
}

static struct shelf *bare_shelf(const struct hsl_lcore *hot, const struct pool *pool)
{
    return pool->cache_size == 0 ? pool_bare_shelf(pool, hot) : NULL;
}

int HSL_FOR_LAYOUT(hsl_pool_get_slow)(struct hsl_lcore *hot, struct hsl_pool *pool, void **objects,
                                      size_t count)
{
    struct shelf *shelf = bare_shelf(hot, pool_of(pool));

    if (shelf != NULL && depot_get_shelved(shelf, objects, count))
        return 0;
    return get(lcore_of(hot)->heap, lcore_of(hot), pool_of(pool), objects, count, RETURN_ADDRESS);
}

void HSL_FOR_LAYOUT(hsl_pool_put_slow)(struct hsl_lcore *hot, struct hsl_pool *pool,
                                       void *const *objects, size_t count)
{
    struct shelf *shelf = bare_shelf(hot, pool_of(pool));

    if (shelf == NULL || !depot_put_shelved(shelf, objects, count))
        put(lcore_of(hot)->heap, lcore_of(hot), pool_of(pool), objects, count);
}

int hsl_heap_pool_get(struct hsl_heap *heap, struct hsl_pool *pool, void **objects, size_t count)
{
    return get(heap, NULL, pool_of(pool), objects, count, RETURN_ADDRESS);
}

void hsl_heap_pool_put(struct hsl_heap *heap, struct hsl_pool *pool, void *const *objects,
                       size_t count)
{
    put(heap, NULL, pool_of(pool), objects, count);
}

/* Most flushes find nothing to move, and so need not keep a destroyed pool's objects. */
static void flush(const struct registrar *registrar, struct lcore *lcore, unsigned id)
{
    struct pin reading = hsl_registry_pin(registrar, id, PIN_TO_READ);

    if (reading.item == NULL)
        return;
    struct pool *pool = pool_of_item(reading.item);
    struct pool_cache *cache = pool_cache_of(pool, lcore->hot.id);

    /* The handle may have been taken from a thread that was killed. */
    if (cache != NULL) {
        shelf_pop(cache->shelf, cache->objects, 0);
        cache->refilling = false;
    }
    if (cache != NULL && (pool_cache_count(cache) != 0 ||
                          (pool_is_elastic(pool) && shelf_size(cache->shelf) != 0))) {
        struct pin working = hsl_registry_pin(registrar, id, PIN_TO_WORK);

        if (working.item != NULL) {
            struct pool_user user = {.heap = lcore->heap, .lcore = lcore};

            hsl_pool_cache_empty(&user, pool, cache);
            if (pool_is_elastic(pool))
                hsl_elastic_trim(&user, pool, cache->shelf, 0);
            hsl_registry_unpin(registrar, working);
        }
    }
    hsl_registry_unpin(registrar, reading);
}

void hsl_pools_flush(struct lcore *lcore)
{
    struct registrar registrar = hsl_pool_registrar(lcore->heap->shared, lcore->heap->pid);

    for (unsigned word = 0; word < COUNT_OF(lcore->pools_used); word++) {
        for (uint64_t bits = lcore->pools_used[word]; bits != 0; bits &= bits - 1)
            flush(&registrar, lcore, word * 64 + (unsigned)__builtin_ctzll(bits));
    }
}
