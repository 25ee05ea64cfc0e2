/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An lcore's cache: the free queue, a stack per class, and other nodes' objects on their way home.
 *
 * Its thread may be killed at any instruction, and another may then flush the cache. So an object
 * leaves the cache before it goes anywhere else, and enters only after it has left there.
 */
#ifndef HSL_LCORE_CACHE_H
#define HSL_LCORE_CACHE_H

#include "lcore/stacks.h"

/* Makes a new handle's cache empty. */
void hsl_cache_open(struct lcore *lcore);

/* An object of the lcore's node, with no tag or mark yet; NULL if its spans and ring have none. */
void *hsl_cache_get(struct lcore *lcore, unsigned size_class);

/* For a stack with room for fewer than `wanted`: raises its limit, or sends away one batch. */
void hsl_cache_make_room(struct lcore *lcore, unsigned size_class, size_t wanted);

/* Takes an object of the lcore's node onto a stack that is at its limit. */
void hsl_cache_overflow(struct lcore *lcore, unsigned size_class, void *object);

/* Returns every object to its span. */
void hsl_cache_flush(struct lcore *lcore);

/* Adds the cached objects of `node` (NULL: of any), by class, to `counts`. From any thread. */
void hsl_cache_count(const struct lcore *lcore, const struct node *node, int64_t *counts);

/* Calls `visit` on every cached object. The lcore must be idle. */
void hsl_cache_visit(const struct lcore *lcore, void (*visit)(void *, unsigned, void *),
                     void *context);

/* Takes an object of the lcore's node, unless its stack is at its limit. */
static inline bool cache_try_put(struct lcore *lcore, size_t size_class, void *object)
{
    void **top = lcore->hot.top[size_class];

    if (HSL_UNLIKELY(top == lcore->end[size_class]))
        return false;
    *top = object;
    HSL_PUBLISH(lcore->hot.top[size_class], top + 1);
    return true;
}

static inline void cache_put(struct lcore *lcore, unsigned size_class, void *object)
{
    if (!cache_try_put(lcore, size_class, object))
        hsl_cache_overflow(lcore, size_class, object);
}

#endif
