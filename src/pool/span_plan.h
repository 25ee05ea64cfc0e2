/* SPDX-License-Identifier: BSD-3-Clause */
/* How long an elastic pool's spans are, and how many it can have. */
#ifndef HSL_POOL_SPAN_PLAN_H
#define HSL_POOL_SPAN_PLAN_H

#include "node/heap.h"
#include "pool/room.h"

/* The hints that a pool keeps of its spans' numbers. */
enum number_set {
    SET_VACANT,
    SET_OPEN, /* has a free slot */
    SET_IDLE, /* has nothing else, and waits for a process with a destructor */
    SETS,
};

struct span_plan {
    size_t numbers, capacity; /* 0 for a fixed pool */
    size_t max_count;         /* what the pool can reach */
    size_t table_words, hint_bytes;
};

struct span_plan hsl_pool_spans_plan(const struct node *node, bool checked,
                                     const struct pool_shape *shape, size_t header,
                                     size_t max_count);

static inline size_t span_objects(size_t slabs, size_t stride, size_t header)
{
    return min_size((slabs * SLAB_BYTES - header) / stride, SPAN_WORDS * 64);
}

static inline size_t span_hint_bytes(size_t numbers)
{
    return hsl_hints_format(&(struct hints){0}, NULL, SETS, numbers);
}

#endif
