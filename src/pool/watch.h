/* SPDX-License-Identifier: BSD-3-Clause */
/* Pools of a watched heap: they cache nothing, and keep a state for each object. */
#ifndef HSL_POOL_WATCH_H
#define HSL_POOL_WATCH_H

#include "pool/pool.h"

/* Makes an object free, with its contents as they are now. */
void hsl_pool_watch_seal(const struct pool *pool, size_t index);

/* Makes a free object live. */
void hsl_pool_watch_open(const struct hsl_heap *heap, const struct pool *pool, void *object);

/* Makes a live object free. False after a report of misuse. */
bool hsl_pool_watch_close(const struct hsl_heap *heap, const struct pool *pool, void *object);

/* Lets the caller use a free object until it is sealed again. False if it is live. */
bool hsl_pool_watch_lend(const struct pool *pool, size_t index);

/* Whether a free object, or the padding of any, has been written. */
bool hsl_pool_watch_is_damaged(const struct pool *pool, size_t index);

#endif
