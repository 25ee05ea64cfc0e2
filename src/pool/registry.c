/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An entry is 0, or a pool's address with its state and a count of pins in the low bits. Being
 * listed is one pin, and whoever drops the last releases the pool, so nobody waits.
 */
#include "pool/registry.h"

#include "base/error.h"
#include "pool/memory.h"

#define BUILDING ((uint64_t)1 << 15)
#define DESTROYED ((uint64_t)1 << 14)
#define PINS (DESTROYED - 1)

static struct pool *pin_unless(struct shared_heap *shared, size_t id, uint64_t states)
{
    uint64_t entry = atomic_load(&shared->pools[id]);

    do {
        if (entry == 0 || entry & states || (entry & PINS) == PINS)
            return NULL;
    } while (!atomic_compare_exchange_weak(&shared->pools[id], &entry, entry + 1));
    return (struct pool *)align_down(entry, SLAB_BYTES);
}

struct pool *hsl_pool_pin(struct shared_heap *shared, size_t id)
{
    return pin_unless(shared, id, BUILDING | DESTROYED);
}

void hsl_pool_unpin(struct pool *pool)
{
    _Atomic uint64_t *entry = &pool->shared->pools[pool->id];

    if ((atomic_fetch_sub(entry, 1) & PINS) == 1) {
        atomic_store(entry, 0);
        hsl_pool_end(pool);
    }
}

static struct pool *find(struct shared_heap *shared, const char *name, uint64_t unless,
                         const struct pool *except)
{
    for (size_t id = 0; name[0] != '\0' && id < HSL_MAX_POOLS; id++) {
        struct pool *pool = pin_unless(shared, id, unless);

        if (pool == NULL)
            continue;
        bool found = pool != except && strcmp(pool->name, name) == 0;

        hsl_pool_unpin(pool);
        if (found)
            return pool;
    }
    return NULL;
}

int hsl_pool_enlist(struct pool *pool, struct hsl_error *error)
{
    for (pool->id = 0; pool->id < HSL_MAX_POOLS; pool->id++) {
        if (!atomic_compare_exchange_strong(&pool->shared->pools[pool->id], &(uint64_t){0},
                                            (uintptr_t)pool | BUILDING | 1))
            continue;
        /* Of two pools that take a name at once, at least one sees the other. */
        if (find(pool->shared, pool->name, DESTROYED, pool) != NULL)
            return hsl_error_set(error, EEXIST, "the heap already has a pool named \"%s\"",
                                 pool->name);
        return 0;
    }
    return hsl_error_set(error, EMFILE, "a heap has at most %d pools", HSL_MAX_POOLS);
}

void hsl_pool_publish(struct pool *pool)
{
    atomic_fetch_sub(&pool->shared->pools[pool->id], BUILDING);
}

void hsl_pool_destroy(struct hsl_pool *hot)
{
    struct pool *pool = pool_of(hot);

    if (pool == NULL)
        return;
    if (pool->id == HSL_MAX_POOLS) {
        hsl_pool_end(pool);
    } else {
        atomic_fetch_or(&pool->shared->pools[pool->id], DESTROYED);
        hsl_pool_unpin(pool);
    }
}

struct hsl_pool *hsl_pool_find(const struct hsl_heap *heap, const char *name)
{
    return name != NULL ? (struct hsl_pool *)find(heap->shared, name, BUILDING | DESTROYED, NULL)
                        : NULL;
}
