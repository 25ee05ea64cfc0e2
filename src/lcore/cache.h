/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An lcore's cache: the free queue, and a stack for each class.
 *
 * Its thread may be killed at any instruction, and another may then flush the cache. So an object
 * leaves the cache before it goes anywhere else, and enters only after it has left there.
 */
#ifndef HSL_LCORE_CACHE_H
#define HSL_LCORE_CACHE_H

#include "lcore/stacks.h"

/* Makes a new handle's cache empty. */
void hsl_cache_open(struct lcore *lcore);

/* An object of the lcore's node, still tagged or marked as free; NULL if none is to be had. */
void *hsl_cache_get(struct lcore *lcore, unsigned size_class, size_t align);

/* For a stack with room for fewer than `wanted`: raises its limit, or sends away one batch. */
void hsl_cache_make_room(struct lcore *lcore, unsigned size_class, size_t wanted);

/* Takes an object of the lcore's node onto a stack that is at its limit. */
void hsl_cache_overflow(struct lcore *lcore, unsigned size_class, void *object);

/* A small step toward a cache that fits its allowance and pins no span needlessly. Run now and
 * then.
 */
void hsl_cache_do_chores(struct lcore *lcore);

/* Returns every object to its span, and settles the lcore's account. */
void hsl_cache_flush(struct lcore *lcore);

/* Adds the cached objects of `node` (NULL: of any), by class, to `counts`. From any thread. */
void hsl_cache_count(const struct lcore *lcore, const struct node *node, int64_t *counts);

/* Calls `visit` on every cached object. The lcore must be idle. */
void hsl_cache_visit(const struct lcore *lcore, void (*visit)(void *, unsigned, void *),
                     void *context);

/* A free of an object of the lcore's node that passes by the queue. */
static inline void cache_put(struct lcore *lcore, unsigned size_class, void *object)
{
    count_add_alone(&lcore->account.frees, 1);
    if (!stack_try_push(&lcore->stacks[size_class], object))
        hsl_cache_overflow(lcore, size_class, object);
}

#endif
