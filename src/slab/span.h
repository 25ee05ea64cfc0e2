/* SPDX-License-Identifier: BSD-3-Clause */
/* A span is a few slabs cut into slots of one class. It has no owner: any thread takes and gives.
 */
#ifndef HSL_SLAB_SPAN_H
#define HSL_SLAB_SPAN_H

#include "arena/run.h"
#include "slab/class.h"

/*
 * A descriptor's state: class << 24 | capacity << 12 | free, or 0 if it heads no span.
 * free <= the set bits of free_slots, and free < capacity: a span that would be all free is
 * recycled.
 */
static inline unsigned span_free(uint32_t state)
{
    return state & 0xfff;
}

static inline unsigned span_capacity(uint32_t state)
{
    return state >> 12 & 0xfff;
}

static inline unsigned span_class(uint32_t state)
{
    return state >> 24;
}

/* The span of an object that the caller holds. */
static inline struct run span_of(const struct region_table *table, const void *object)
{
    struct run span = run_at(table, object);
    struct slab_use use = PEEK(span.region->uses[span.slab]);

    span.slab -= use.position;
    return span;
}

static inline char *span_first(struct run span)
{
    return run_address(span) + run_descriptor(span)->first_offset;
}

/* Exact where `offset` is a multiple of the stride. */
static inline size_t slot_index(size_t size_class, size_t offset)
{
    return offset * hsl_classes[size_class].reciprocal >> 32;
}

static inline bool slot_is_free(const struct descriptor *span, size_t slot)
{
    return PEEK(span->free_slots[slot / 64]) >> slot % 64 & 1;
}

static inline bool spans_have_free(const struct arena *arena, unsigned size_class)
{
    FOR_EACH_REGION(region, arena) {
        if (hint_any(&region->partial_spans, size_class))
            return true;
    }
    return false;
}

/* Up to `wanted` free slots of existing spans, lowest first. `taker` is noted in each span. */
size_t hsl_spans_take(struct arena *arena, unsigned size_class, void **objects, size_t wanted,
                      uint32_t taker);

/* The same from a new span, which is shorter than usual if it has to be. */
size_t hsl_span_create(struct arena *arena, unsigned size_class, void **objects, size_t wanted,
                       uint32_t taker);

/* Frees slots of one class. Needs no memory. */
void hsl_spans_give(const struct region_table *table, unsigned size_class, void *const *objects,
                    size_t count);

#endif
