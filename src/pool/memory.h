/* SPDX-License-Identifier: BSD-3-Clause */
/* The slabs that a pool owns, for its objects and its bookkeeping. Any thread may add to them. */
#ifndef HSL_POOL_MEMORY_H
#define HSL_POOL_MEMORY_H

#include "pool/pool.h"

/* A zeroed pool that owns its own slab, or NULL. */
struct pool *hsl_pool_begin(struct shared_heap *shared, struct node *node);

/* `align` is in slabs. */
struct run hsl_pool_claim(struct pool *pool, enum pool_part part, size_t slabs, size_t align);

/* Bookkeeping that stays as long as struct pool, or NULL. */
void *hsl_pool_carve_head(struct pool *pool, size_t bytes);

/* A carver for tables, whose context is the pool. */
void *hsl_pool_carve_body(void *context, size_t bytes);

/* Heads begin on varied lines, or the hot lines of all pools would share their cache sets. */
#define HEAD_COLOURS 61
#define HEAD_BYTES (HEAD_COLOURS * CACHE_LINE + sizeof(struct pool)) /* at most */

/* Foresees what hsl_pool_carve_body() will take. */
struct carving {
    size_t slabs;
    size_t left; /* bytes, in the head's slab */
};

static inline void carving_add(struct carving *carving, size_t bytes)
{
    bytes = align_up(bytes, CACHE_LINE);
    if (bytes <= carving->left)
        carving->left -= bytes;
    else
        carving->slabs += divide_up(bytes, SLAB_BYTES);
}

/* Says in every slab of a run which range it is. Spans are numbered after the guaranteed ranges. */
static inline void pool_number_run(struct run run, size_t number)
{
    for (size_t i = 0, slabs = run_slabs(run); i < slabs; i++)
        POKE(run.region->descriptors[run.slab + i].range_index, (uint32_t)number);
}

/* What so many objects are charged to a budget. */
static inline size_t pool_granules(const struct pool *pool, size_t objects)
{
    return divide_up(objects * pool->stride, GRANULE);
}

/* To and from the pool's budget, if it has one. */
bool hsl_pool_charge(const struct pool_user *user, const struct pool *pool, size_t granules);
void hsl_pool_repay(const struct pool *pool, size_t granules);

/* Returns those slabs to the heap. The head holds the pool itself, and goes last. */
void hsl_pool_release(struct pool *pool, enum pool_part part);

#endif
