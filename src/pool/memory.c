/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/memory.h"

#include "node/supply.h"

_Static_assert(HEAD_BYTES < SLAB_BYTES, "a pool outgrew its slab");

static void own(struct pool *pool, enum pool_part part, struct run run)
{
    struct descriptor *descriptor = run_descriptor(run);

    count_add(&pool->slabs, descriptor->slabs);
    descriptor->range = (struct hsl_pool_range){0};
    descriptor->next_run = NULL;
    while (
        !atomic_compare_exchange_weak(&pool->runs[part], &descriptor->next_run, run_address(run)))
        continue;
}

struct pool *hsl_pool_begin(struct shared_heap *shared, struct node *node)
{
    struct run run = hsl_supply_claim(node, NULL, SLAB_POOL, 1, 1);

    if (run.region == NULL)
        return NULL;
    size_t colour = run_colour(run, HEAD_COLOURS);
    struct pool *pool = memset(run_address(run) + colour * CACHE_LINE, 0, sizeof(*pool));

    pool->shared = shared;
    pool->node = node;
    pool->checked = shared->checked;
    POKE(pool->carved, (uintptr_t)(pool + 1));
    own(pool, POOL_HEAD, run);
    return pool;
}

struct run hsl_pool_claim(struct pool *pool, enum pool_part part, size_t slabs, size_t align)
{
    struct run run = hsl_supply_claim(pool->node, NULL, SLAB_POOL, slabs, align);

    if (run.region != NULL)
        own(pool, part, run);
    return run;
}

/* The bytes from `address` to the next slab boundary. */
static size_t room_at(uintptr_t address)
{
    return -address % SLAB_BYTES;
}

/* From what is left of the head's last slab, or NULL. */
static void *carve(struct pool *pool, size_t bytes)
{
    uintptr_t start = atomic_load(&pool->carved);

    while (bytes <= room_at(start)) {
        if (atomic_compare_exchange_weak(&pool->carved, &start, start + bytes))
            return (void *)start;
    }
    return NULL;
}

static void *carve_or_claim(struct pool *pool, enum pool_part part, size_t bytes)
{
    void *piece = carve(pool, bytes = align_up(bytes, CACHE_LINE));

    if (piece != NULL)
        return piece;
    struct run run = hsl_pool_claim(pool, part, divide_up(bytes, SLAB_BYTES), 1);

    if (run.region == NULL)
        return NULL;
    uintptr_t end = (uintptr_t)run_address(run) + bytes;

    if (part == POOL_HEAD && room_at(end) > room_at(atomic_load(&pool->carved)))
        atomic_store(&pool->carved, end);
    return run_address(run);
}

void *hsl_pool_carve_head(struct pool *pool, size_t bytes)
{
    return carve_or_claim(pool, POOL_HEAD, bytes);
}

void *hsl_pool_carve_body(void *context, size_t bytes)
{
    return carve_or_claim(context, POOL_BODY, bytes);
}

/* From its end, a superslab at a time, so that a kill in here loses no more than that. */
static void shorten(struct run run)
{
    for (size_t slabs = run_slabs(run); slabs > SUPERSLAB_SLABS; slabs = run_slabs(run)) {
        struct run tail = {run.region, align_down(run.slab + slabs - 1, SUPERSLAB_SLABS)};

        atomic_store(&run_descriptor(run)->slabs, (uint32_t)(tail.slab - run.slab));
        atomic_store(&run_descriptor(tail)->slabs, (uint32_t)(run.slab + slabs - tail.slab));
        hsl_supply_release(NULL, tail);
    }
}

void hsl_pool_release(struct pool *pool, enum pool_part part)
{
    const struct region_table *regions = &pool->shared->regions;

    for (char *next = atomic_load(&pool->runs[part]); next != NULL;) {
        struct run run = run_at(regions, next);

        shorten(run);
        next = run_descriptor(run)->next_run;
        /* Off the list first, so that whoever goes on after a kill releases no run twice. */
        atomic_store(&pool->runs[part], next);
        hsl_supply_release(NULL, run);
    }
}

bool hsl_pool_charge(const struct pool_user *user, const struct pool *pool, size_t granules)
{
    return pool->budget == NULL ||
           hsl_pools_charge(user->heap, user->lcore, pool->budget, granules);
}

void hsl_pool_repay(const struct pool *pool, size_t granules)
{
    if (pool->budget != NULL && granules != 0)
        hsl_budget_repay(pool->budget, NULL, granules);
}
