/* SPDX-License-Identifier: BSD-3-Clause */
/* Getting and putting, behind the inline path. */
#include "debug/misuse.h"
#include "pool/memory.h"
#include "pool/registry.h"
#include "pool/watch.h"

/* NULL if the heap is full: the lcore then works as a thread without one does. */
__attribute__((cold)) static struct seat *make_seat(struct lcore *lcore, struct pool *pool)
{
    size_t slots = pool->watched ? 0 : min_size(pool->cache_size, pool->count);
    size_t bytes = align_up(sizeof(struct seat) + slots * sizeof(void *), CACHE_LINE);
    struct seat *seat = hsl_pool_carve_head(pool, bytes + depot_shelf_bytes(&pool->depot));

    if (seat == NULL)
        return NULL;
    memset(seat, 0, sizeof(*seat));
    seat->shelf = hsl_depot_add_shelf(&pool->depot, (char *)seat + bytes);
    seat->cache.top = seat->cache.bottom = (void **)(seat + 1);
    seat->cache.end = seat->cache.top + slots;
    lcore->pools_used[pool->id / 64] |= (uint64_t)1 << pool->id % 64;
    /* Release: the seat. Pairs with seat_of(). */
    __atomic_store_n(&pool->hot.caches[lcore->hot.id], &seat->cache, __ATOMIC_RELEASE);
    return seat;
}

static struct seat *find_seat(struct lcore *lcore, struct pool *pool)
{
    struct seat *seat = lcore != NULL ? seat_of(pool, lcore->hot.id) : NULL;

    return seat != NULL || lcore == NULL ? seat : make_seat(lcore, pool);
}

static size_t cache_slots(struct seat *seat)
{
    return (size_t)(seat->cache.end - seat->cache.bottom);
}

/* The cache has fewer than `count`. Afterwards it is up to half full. */
static bool get_seated(struct pool *pool, struct seat *seat, void **objects, size_t count)
{
    void **bottom = seat->cache.bottom;
    size_t cached = seat_cached(seat), missing = count - cached, slots = cache_slots(seat);

    hsl_pool_cache_take(&seat->cache, objects + missing, cached);
    if (missing > slots / 2) {
        if (hsl_depot_get(&pool->depot, seat->shelf, objects, missing, missing) != 0)
            return true;
    } else {
        size_t got = hsl_depot_get(&pool->depot, seat->shelf, bottom, missing, missing + slots / 2);

        if (got != 0) {
            memcpy(objects, bottom + got - missing, missing * sizeof(*objects));
            HSL_PUBLISH(seat->cache.top, bottom + got - missing);
            return true;
        }
    }
    hsl_pool_cache_add(&seat->cache, objects + missing, cached);
    return false;
}

static void empty_cache(struct pool *pool, struct seat *seat)
{
    void **bottom = seat->cache.bottom;
    size_t cached = seat_cached(seat);

    HSL_PUBLISH(seat->cache.top, bottom);
    if (cached != 0)
        hsl_depot_put(&pool->depot, seat->shelf, bottom, cached);
}

__attribute__((noinline)) static int get(const struct hsl_heap *heap, struct lcore *lcore,
                                         struct pool *pool, void **objects, size_t count)
{
    if (count == 0)
        return 0;
    if (!lcore_enter(lcore))
        return -ENOMEM;
    struct seat *seat = find_seat(lcore, pool);
    bool found = seat != NULL ? get_seated(pool, seat, objects, count)
                              : hsl_depot_get(&pool->depot, NULL, objects, count, count) != 0;

    if (!found)
        count_add(seat != NULL ? &seat->failed_gets : &pool->failed_gets, 1);
    for (size_t i = 0; found && pool->watched && i < count; i++)
        hsl_pool_watch_open(heap, pool, objects[i]);
    lcore_leave(lcore);
    return found ? 0 : -ENOMEM;
}

__attribute__((noinline)) static void put(const struct hsl_heap *heap, struct lcore *lcore,
                                          struct pool *pool, void *const *objects, size_t count)
{
    if (count == 0 || !lcore_enter(lcore))
        return;
    struct seat *seat = find_seat(lcore, pool);
    struct shelf *shelf = seat != NULL ? seat->shelf : NULL;

    if (seat != NULL)
        empty_cache(pool, seat);
    if (pool->watched) {
        for (size_t i = 0; i < count; i++) {
            if (hsl_pool_watch_close(heap, pool, objects[i]))
                hsl_depot_put(&pool->depot, shelf, &objects[i], 1);
        }
    } else if (seat != NULL && count <= cache_slots(seat)) {
        hsl_pool_cache_add(&seat->cache, objects, count);
    } else {
        hsl_depot_put(&pool->depot, shelf, objects, count);
    }
    lcore_leave(lcore);
}

/* The shelf of an lcore that has nothing in front of it, or NULL. */
static struct shelf *bare_shelf(const struct hsl_lcore *hot, const struct pool *pool)
{
    struct seat *seat = seat_of(pool, hot->id);

    return seat != NULL && pool->cache_size == 0 && !pool->watched ? seat->shelf : NULL;
}

int HSL_FOR_LAYOUT(hsl_pool_get_slow)(struct hsl_lcore *hot, struct hsl_pool *pool, void **objects,
                                      size_t count)
{
    struct shelf *shelf = bare_shelf(hot, pool_of(pool));

    if (shelf != NULL && depot_get_shelved(shelf, objects, count))
        return 0;
    return get(lcore_of(hot)->heap, lcore_of(hot), pool_of(pool), objects, count);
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
    return get(heap, NULL, pool_of(pool), objects, count);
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
    struct seat *seat = seat_of(pool, lcore->hot.id);

    /* The handle may have been taken from a thread that was killed. */
    if (seat != NULL)
        shelf_pop(seat->shelf, seat->cache.end, 0);
    if (seat != NULL && seat_cached(seat) != 0) {
        struct pin working = hsl_registry_pin(registrar, id, PIN_TO_WORK);

        if (working.item != NULL) {
            empty_cache(pool, seat);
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
