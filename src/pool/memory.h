/* SPDX-License-Identifier: BSD-3-Clause */
/* The slabs that a pool owns, for its objects and its bookkeeping. Any thread may add to them. */
#ifndef HSL_POOL_MEMORY_H
#define HSL_POOL_MEMORY_H

#include "pool/pool.h"

/* A zeroed pool that owns its own slab, or NULL. */
struct pool *hsl_pool_begin(struct shared_heap *shared, struct node *node);

/* `align` is in slabs. */
struct run hsl_pool_claim(struct pool *pool, size_t slabs, size_t align);

/* A carver whose context is the pool. */
void *hsl_pool_carve(void *context, size_t bytes);

/* Returns every slab, and so the pool itself, to the heap. */
void hsl_pool_end(struct pool *pool);

#endif
