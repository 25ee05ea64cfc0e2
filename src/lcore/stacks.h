/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where an lcore's stacks lie: in one block, back to back in class order, each a NULL and then as
 * many slots as its limit. A class whose limit is 0 takes no room.
 */
#ifndef HSL_LCORE_STACKS_H
#define HSL_LCORE_STACKS_H

#include "lcore/lcore.h"

/*
 * A cached object splits the free space around it, however small it is. So against the allowance it
 * weighs this much at least, which keeps a sleeping lcore's objects far apart.
 */
#define LEAST_WEIGHT 1536

static inline size_t class_weight(unsigned size_class)
{
    return max_size(hsl_classes[size_class].charge, LEAST_WEIGHT);
}

/* Makes every limit 0. */
void hsl_stacks_reset(struct lcore *lcore);

/* Looks for a block, which the node may not be able to spare. */
void hsl_stacks_find_block(struct lcore *lcore);
void hsl_stacks_release_block(struct lcore *lcore);

/* By how much a limit can rise. */
size_t hsl_stacks_spare(const struct lcore *lcore);

/* The stack holds no more than `limit`. Moves the stacks of the higher classes. */
void hsl_stack_set_limit(struct lcore *lcore, unsigned size_class, size_t limit);

/* These are for its own thread only. */
static inline size_t stack_room(const struct hsl_stack *stack)
{
    return (size_t)(stack->end - stack->top);
}

static inline size_t stack_size(const struct hsl_stack *stack)
{
    return (size_t)(stack->top - stack->bottom);
}

/* Takes an object, unless the stack is at its limit. */
static inline bool stack_try_push(struct hsl_stack *stack, void *object)
{
    void **top = stack->top;

    if (HSL_UNLIKELY(top == stack->end))
        return false;
    *top = object;
    HSL_PUBLISH(stack->top, top + 1);
    return true;
}

/* Holds for a thread that was killed; from another thread it is a fair guess, and orders nothing.
 */
static inline size_t stack_size_seen(const struct lcore *lcore, unsigned size_class)
{
    const struct hsl_stack *stack = &lcore->stacks[size_class];
    size_t size = ((uintptr_t)__atomic_load_n(&stack->top, __ATOMIC_RELAXED) -
                   (uintptr_t)__atomic_load_n(&stack->bottom, __ATOMIC_RELAXED)) /
                  sizeof(void *);

    return size <= PEEK(lcore->limit[size_class]) ? size : 0;
}

#endif
