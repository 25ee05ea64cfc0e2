/* SPDX-License-Identifier: BSD-3-Clause */
/* A heap's pools by id, for threads that use a pool without having been given it. */
#ifndef HSL_POOL_REGISTRY_H
#define HSL_POOL_REGISTRY_H

#include "pool/pool.h"

/* Gives the pool an id and reserves its name. Returns 0, -EMFILE or -EEXIST. */
int hsl_pool_enlist(struct pool *pool, struct hsl_error *error);

/* Makes an enlisted pool, now complete, visible. */
void hsl_pool_publish(struct pool *pool);

/* The pool with that id, or NULL. Its memory stays until hsl_pool_unpin(), even if destroyed. */
struct pool *hsl_pool_pin(struct shared_heap *shared, size_t id);
void hsl_pool_unpin(struct pool *pool);

#endif
