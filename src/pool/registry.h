/* SPDX-License-Identifier: BSD-3-Clause */
/* A heap's pools by id and name, for threads that use a pool without having been given it. */
#ifndef HSL_POOL_REGISTRY_H
#define HSL_POOL_REGISTRY_H

#include "pool/pool.h"

/* A pin to read covers struct pool and the lcores' caches; one to work, all of the pool. */
struct registrar hsl_pool_registrar(struct shared_heap *shared, int pid);

/* NULL for NULL. */
static inline struct pool *pool_of_item(struct registry_item *item)
{
    return item != NULL ? (struct pool *)((char *)item - offsetof(struct pool, item)) : NULL;
}

/* hsl_pool_destroy(), by that process, but without waiting for its other threads. */
void hsl_pool_close(const struct hsl_heap *heap, struct hsl_pool *pool);

/* hsl_pool_walk(), by that process. */
void hsl_pool_visit_all(const struct hsl_heap *heap, const struct hsl_pool *pool,
                        hsl_pool_visitor *visit, void *context);

#endif
