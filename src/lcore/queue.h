/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The free queue. An object's class comes from memory that may be cold, and a store whose address
 * waits for that holds up later allocations. So frees are queued, and filed into the stacks
 * together. Other nodes' objects wait here too, and go home in groups.
 */
#ifndef HSL_LCORE_QUEUE_H
#define HSL_LCORE_QUEUE_H

#include "lcore/lcore.h"

/* The largest charge of a class whose objects go through the queue. */
#define QUEUED_MAX (35 * KIB)

/* Shortens or lengthens an empty queue. */
void hsl_queue_fit(struct lcore *lcore, size_t depth);

void hsl_queue_add_foreign(struct lcore *lcore, const struct node *home, unsigned size_class,
                           void *object);

/* Returns what the queue holds to the spans. */
void hsl_queue_flush(struct lcore *lcore);

/* Learns from a batch that leaves a stack whether frees come in address order. */
void hsl_queue_note_order(struct lcore *lcore, unsigned size_class, void *const *objects,
                          size_t count);

/* The queue's objects lie from here up to queue_end(). Its loads order nothing. */
static inline size_t queue_start(const struct lcore *lcore)
{
    return HSL_QUEUE_SLOTS - PEEK(lcore->queue_depth);
}

static inline size_t queue_end(const struct lcore *lcore)
{
    return (size_t)(HSL_QUEUE_SLOTS + __atomic_load_n(&lcore->hot.queue_next, __ATOMIC_RELAXED));
}

static inline size_t queue_length(const struct lcore *lcore)
{
    size_t start = queue_start(lcore), end = queue_end(lcore);

    return end > start ? end - start : 0;
}

/* node << 8 | class, of the object in a slot. */
static inline unsigned queue_key(const struct lcore *lcore, size_t slot)
{
    unsigned size_class = (uint8_t)__atomic_load_n(&lcore->hot.queue_class[slot], __ATOMIC_RELAXED);

    return size_class == CLASS_FOREIGN ? PEEK(lcore->foreign[slot])
                                       : (unsigned)lcore->node->id << 8 | size_class;
}

#endif
