/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/memory.h"

#include "lcore/supply.h"

_Static_assert(sizeof(struct pool) < SLAB_BYTES, "a pool outgrew its slab");

static void own(struct pool *pool, struct run run)
{
    struct descriptor *descriptor = run_descriptor(run);

    count_add(&pool->slabs, descriptor->slabs);
    descriptor->range = (struct hsl_pool_range){0};
    descriptor->next_run = NULL;
    while (!atomic_compare_exchange_weak(&pool->runs, &descriptor->next_run, run_address(run)))
        continue;
}

struct pool *hsl_pool_begin(struct shared_heap *shared, struct node *node)
{
    struct run run = hsl_supply_claim(node, NULL, SLAB_POOL, 1, 1);

    if (run.region == NULL)
        return NULL;
    struct pool *pool = memset(run_address(run), 0, sizeof(*pool));

    pool->shared = shared;
    pool->node = node;
    pool->watched = shared->watched;
    POKE(pool->carved, (uintptr_t)(pool + 1));
    own(pool, run);
    return pool;
}

struct run hsl_pool_claim(struct pool *pool, size_t slabs, size_t align)
{
    struct run run = hsl_supply_claim(pool->node, NULL, SLAB_POOL, slabs, align);

    if (run.region != NULL)
        own(pool, run);
    return run;
}

/* The bytes from `address` to the next slab boundary. */
static size_t room_at(uintptr_t address)
{
    return -address % SLAB_BYTES;
}

void *hsl_pool_carve(void *context, size_t bytes)
{
    struct pool *pool = context;
    uintptr_t start = atomic_load(&pool->carved);

    bytes = align_up(bytes, CACHE_LINE);
    while (bytes <= room_at(start)) {
        if (atomic_compare_exchange_weak(&pool->carved, &start, start + bytes))
            return (void *)start;
    }
    struct run run = hsl_pool_claim(pool, divide_up(bytes, SLAB_BYTES), 1);

    if (run.region == NULL)
        return NULL;
    if (room_at((uintptr_t)run_address(run) + bytes) > room_at(start))
        atomic_store(&pool->carved, (uintptr_t)run_address(run) + bytes);
    return run_address(run);
}

void hsl_pool_end(struct pool *pool)
{
    const struct region_table *regions = &pool->shared->regions;

    for (char *next = atomic_load(&pool->runs); next != NULL;) {
        struct run run = run_at(regions, next);

        next = run_descriptor(run)->next_run;
        hsl_supply_release(NULL, run);
    }
}
