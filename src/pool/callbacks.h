/* SPDX-License-Identifier: BSD-3-Clause */
/* The beginning and end of a pool's objects, by the callbacks of the process that is calling. */
#ifndef HSL_POOL_CALLBACKS_H
#define HSL_POOL_CALLBACKS_H

#include "pool/embedding.h"
#include "pool/pool.h"

/* NULL if this process has none for the pool. */
const struct pool_callbacks *hsl_pool_callbacks(const struct hsl_heap *heap,
                                                const struct pool *pool);

/* Makes free objects of new memory. `callbacks` may be NULL. */
void hsl_pool_construct(const struct pool *pool, struct hsl_pool_range range,
                        const struct pool_callbacks *callbacks);

/* Ends objects whose memory is about to go back. */
void hsl_pool_destruct(const struct hsl_heap *heap, const struct pool *pool,
                       struct hsl_pool_range range);

/* The same for every object of a pool. */
void hsl_pool_destruct_all(const struct hsl_heap *heap, struct pool *pool);

#endif
