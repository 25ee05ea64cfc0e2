/* SPDX-License-Identifier: BSD-3-Clause */
/* Going through all of an idle heap. */
#ifndef HSL_HEAP_SURVEY_H
#define HSL_HEAP_SURVEY_H

#include "heap/object.h"

/* Calls `visit` with each object in a cache or a ring, and its class. */
void hsl_survey_cached(const struct shared_heap *shared, void (*visit)(void *, unsigned, void *),
                       void *context);

/*
 * Flips the free bit of every cached object, so that the clear bits are the live objects. A second
 * call restores them.
 */
void hsl_survey_flip_cached(const struct shared_heap *shared);

/* NULL past the last. */
static inline struct region *survey_region(const struct shared_heap *shared, size_t index)
{
    return index < HSL_MAX_REGIONS ? atomic_load(&shared->regions.regions[index]) : NULL;
}

static inline char *span_slot(struct run span, unsigned size_class, size_t slot)
{
    return span_first(span) + slot * hsl_classes[size_class].stride;
}

/* Flips the bit of an object that lies on a slot, and says whether it was set. */
static inline bool survey_flip(const struct shared_heap *shared, const void *pointer)
{
    struct run span = span_of(&shared->regions, pointer);
    size_t slot = slot_index(span_class(PEEK(run_descriptor(span)->state)),
                             (size_t)((const char *)pointer - span_first(span)));
    uint64_t bit = (uint64_t)1 << slot % 64;

    return atomic_fetch_xor(&run_descriptor(span)->free_slots[slot / 64], bit) & bit;
}

#endif
