/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where an lcore's stacks lie: in one block, back to back in class order, each a NULL and then as
 * many slots as its limit. A class whose limit is 0 takes no room.
 */
#ifndef HSL_LCORE_STACKS_H
#define HSL_LCORE_STACKS_H

#include "lcore/lcore.h"

/* Makes every limit 0. */
void hsl_stacks_reset(struct lcore *lcore);

/* Looks for a block, which the node may not be able to spare. */
void hsl_stacks_find_block(struct lcore *lcore);
void hsl_stacks_release_block(struct lcore *lcore);

/* By how much a limit can rise. */
size_t hsl_stacks_spare(const struct lcore *lcore);

/* The stack holds no more than `limit`. Moves the stacks of the higher classes. */
void hsl_stack_set_limit(struct lcore *lcore, unsigned size_class, size_t limit);

static inline void **stack_bottom(const struct lcore *lcore, unsigned size_class)
{
    return (void **)((uintptr_t)PEEK(lcore->stack_block) +
                     PEEK(lcore->bottom[size_class]) * sizeof(void *));
}

/* These two are for its own thread only. */
static inline size_t stack_room(const struct lcore *lcore, size_t size_class)
{
    return (size_t)(lcore->end[size_class] - lcore->hot.top[size_class]);
}

static inline size_t stack_size(const struct lcore *lcore, size_t size_class)
{
    return PEEK(lcore->limit[size_class]) - stack_room(lcore, size_class);
}

/* Holds for a thread that was killed; from another thread it is a fair guess. */
static inline size_t stack_size_seen(const struct lcore *lcore, unsigned size_class)
{
    uintptr_t top = (uintptr_t)__atomic_load_n(&lcore->hot.top[size_class], __ATOMIC_RELAXED);
    size_t size = (top - (uintptr_t)stack_bottom(lcore, size_class)) / sizeof(void *);

    return size <= PEEK(lcore->limit[size_class]) ? size : 0;
}

#endif
