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

/* Returns those slabs to the heap. The head holds the pool itself, and goes last. */
void hsl_pool_release(struct pool *pool, enum pool_part part);

#endif
