/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The free queue. An object's class comes from memory that may be cold, and a store whose address
 * waits for that holds up later allocations. So frees are queued, and filed into the stacks
 * together.
 */
#ifndef HSL_LCORE_QUEUE_H
#define HSL_LCORE_QUEUE_H

#include "lcore/lcore.h"

/* Shortens or lengthens an empty queue, so that it never holds more than `bytes`. */
void hsl_queue_fit(struct lcore *lcore, size_t bytes);

/* Learns from a batch that leaves a stack whether frees come in address order. */
void hsl_queue_note_order(struct lcore *lcore, unsigned size_class, void *const *objects,
                          size_t count);

/* The queue's objects lie from here up to queue_end(). */
static inline size_t queue_start(const struct lcore *lcore)
{
    return HSL_QUEUE_SLOTS - PEEK(lcore->queue_depth);
}

static inline size_t queue_end(const struct lcore *lcore)
{
    return (size_t)(HSL_QUEUE_SLOTS + __atomic_load_n(&lcore->hot.queue_next, __ATOMIC_RELAXED));
}

/* Returns the former queue_end(). */
static inline size_t queue_clear(struct lcore *lcore)
{
    size_t end = queue_end(lcore);

    HSL_PUBLISH(lcore->hot.queue_next, -(ptrdiff_t)PEEK(lcore->queue_depth));
    return end;
}

#endif
