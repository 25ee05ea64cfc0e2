/* SPDX-License-Identifier: BSD-3-Clause */
/* From a caller's pointer to the object that it names, or to what is wrong with it. */
#ifndef HSL_DEBUG_OBJECT_H
#define HSL_DEBUG_OBJECT_H

#include "debug/misuse.h"
#include "lcore/budget.h"
#include "node/owners.h"
#include "slab/mixed.h"

struct object {
    struct run run; /* its span, or its own slabs */
    unsigned size_class;
    unsigned budget; /* its budget's number, or 0, once it has been checked */
    size_t room;     /* usable bytes; 0 if the pointer is in no object */
};

static inline uint64_t free_mark(const struct shared_heap *shared, const void *pointer)
{
    return shared->free_mark ^ (uintptr_t)pointer;
}

/* Above the class and the budget in the tag of a profiler's sample, whose free must not be inline.
 */
#define TAG_SAMPLED (1u << 19)

HSL_PRIVATE int object_locate_in_span(const void *pointer, struct object *object)
{
    const struct descriptor *span = run_descriptor(object->run);
    uint64_t state = span_state(object->run);

    if (HSL_UNLIKELY(span_phase(state) == SPAN_NONE || span_class(state) == CLASS_PRIVATE))
        return HSL_MISUSE_DOUBLE_FREE; /* the span has just ended */
    if (HSL_UNLIKELY(span_phase(state) == SPAN_MIXED)) {
        int misuse = hsl_mixed_locate(object->run, state, pointer, &object->size_class);

        object->room = misuse == NO_MISUSE ? class_usable(object->size_class) : 0;
        return misuse;
    }
    uint32_t offset = (uint32_t)((const char *)pointer - span_first(object->run));
    size_t slot = slot_index(span, offset);

    object->size_class = span_class(state);
    object->room = class_usable(object->size_class);
    if (HSL_UNLIKELY((uint32_t)slot * span->stride != offset || slot >= span_capacity(state)))
        return HSL_MISUSE_INNER_POINTER;
    return HSL_UNLIKELY(slot_is_free(span, slot)) ? HSL_MISUSE_DOUBLE_FREE : NO_MISUSE;
}

/* By the tables alone, so any pointer is safe. Cached small objects pass for live. */
HSL_PRIVATE int object_locate(const struct shared_heap *shared, const void *pointer,
                              struct object *object)
{
    struct region *region = region_find(&shared->regions, pointer);

    *object = (struct object){0};
    if (HSL_UNLIKELY(region == NULL))
        return HSL_MISUSE_FOREIGN_POINTER;
    size_t slab = slab_of(region, pointer);
    enum slab_kind kind = slab_kind(region, slab);

    object->run = (struct run){region, slab};
    if (HSL_LIKELY(kind == SLAB_SPAN)) {
        object->run = span_at(object->run);
        return object_locate_in_span(pointer, object);
    }
    if (kind == SLAB_LARGE) {
        object->size_class = CLASS_LARGE;
        object->room = run_slabs(object->run) * SLAB_BYTES;
        return pointer == run_address(object->run) ? NO_MISUSE : HSL_MISUSE_INNER_POINTER;
    }
    if (kind == SLAB_POOL)
        return HSL_MISUSE_POOL_POINTER;
    if (kind == SLAB_METADATA || slab < region->first_slab || slab >= region->end_slab)
        return HSL_MISUSE_FOREIGN_POINTER;
    if (slab_is_free(region, slab))
        return HSL_MISUSE_DOUBLE_FREE;
    while (slab > region->first_slab && slab_kind(region, slab) == SLAB_NONE)
        slab--;
    return slab_kind(region, slab) == SLAB_CACHED ? HSL_MISUSE_DOUBLE_FREE
                                                  : HSL_MISUSE_INNER_POINTER;
}

/* What a located object is charged at. */
static inline size_t object_granules(const struct object *object)
{
    return object->size_class != CLASS_LARGE ? class_granules(object->size_class)
                                             : run_slabs(object->run) * SLAB_GRANULES;
}

/* Where a located object's budget is entered; NULL if its tag says, or it can have none. */
static inline uint16_t *object_owner(const struct shared_heap *shared, const void *pointer,
                                     const struct object *object)
{
    if (hsl_classes[object->size_class].stride < CACHE_LINE ||
        (class_is_tagged(object->size_class) && !shared->checked))
        return NULL;
    return owner_entry(object->run.region, pointer);
}

/* Sets `budget`, for an object that is live. */
static inline void object_find_budget(const struct shared_heap *shared, const void *pointer,
                                      struct object *object)
{
    const uint16_t *entry = object_owner(shared, pointer, object);

    if (entry != NULL)
        object->budget = *entry;
}

/* By the tag or mark of a located object. */
HSL_PRIVATE int object_check(const struct shared_heap *shared, const void *pointer,
                             struct object *object)
{
    if (class_is_tagged(object->size_class)) {
        uint32_t tag = *hsl_tag_of(pointer);

        uint32_t rest =
            (tag - node_tag(node_of(object->run.region), object->size_class)) * HSL_TAG_INVERSE &
            ~TAG_SAMPLED;

        if (HSL_LIKELY(rest == 0))
            return NO_MISUSE;
        if (tag != 0 && rest % (1 << TAG_BUDGET_SHIFT) == 0 &&
            rest >> TAG_BUDGET_SHIFT <= budget_numbers(shared)) {
            object->budget = rest >> TAG_BUDGET_SHIFT;
            return NO_MISUSE;
        }
        return tag == 0 ? HSL_MISUSE_DOUBLE_FREE : HSL_MISUSE_SMASHED_TAG;
    }
    return object->size_class != CLASS_LARGE &&
                   *(const hsl_word *)pointer == free_mark(shared, pointer)
               ? HSL_MISUSE_DOUBLE_FREE
               : NO_MISUSE;
}

/* Locates and checks, in any heap, and sets `room` to what the caller may use. */
int hsl_object_inspect(const struct shared_heap *shared, const void *pointer,
                       struct object *object);

#endif
