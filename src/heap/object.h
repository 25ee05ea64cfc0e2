/* SPDX-License-Identifier: BSD-3-Clause */
/* From a caller's pointer to the object that it names, or to what is wrong with it. */
#ifndef HSL_HEAP_OBJECT_H
#define HSL_HEAP_OBJECT_H

#include "lcore/misuse.h"
#include "slab/span.h"

struct object {
    struct run run; /* its span, or its own slabs */
    unsigned size_class;
    size_t room; /* usable bytes; 0 if the pointer is in no object */
};

static inline uint64_t free_mark(const struct shared_heap *shared, const void *pointer)
{
    return shared->free_mark ^ (uintptr_t)pointer;
}

/* Whether a slot that is not free begins `offset` bytes after the span's first. */
HSL_PRIVATE int slot_check(const struct descriptor *span, size_t size_class, uint32_t offset)
{
    size_t slot = slot_index(size_class, offset);

    if (HSL_UNLIKELY((uint32_t)slot * hsl_classes[size_class].stride != offset ||
                     slot >= span_capacity(PEEK(span->state))))
        return HSL_MISUSE_INNER_POINTER;
    return HSL_UNLIKELY(slot_is_free(span, slot)) ? HSL_MISUSE_DOUBLE_FREE : NO_MISUSE;
}

/* By the descriptors alone, so any pointer is safe. Cached objects pass for live. */
HSL_PRIVATE int object_locate(const struct shared_heap *shared, const void *pointer,
                              struct object *object)
{
    struct region *region = region_find(&shared->regions, pointer);

    *object = (struct object){0};
    if (HSL_UNLIKELY(region == NULL))
        return HSL_MISUSE_FOREIGN_POINTER;
    size_t slab = slab_of(region, pointer);
    struct slab_use use = PEEK(region->uses[slab]);

    object->run = (struct run){region, slab - use.position};
    if (HSL_LIKELY(use.kind == SLAB_SPAN)) {
        object->size_class = use.size_class;
        object->room = class_usable(use.size_class);
        return slot_check(run_descriptor(object->run), use.size_class,
                          (uint32_t)((const char *)pointer - span_first(object->run)));
    }
    if (use.kind == SLAB_LARGE) {
        object->size_class = CLASS_LARGE;
        object->room = run_descriptor(object->run)->slabs * SLAB_BYTES;
        return pointer == run_address(object->run) ? NO_MISUSE : HSL_MISUSE_INNER_POINTER;
    }
    if (use.kind == SLAB_POOL)
        return HSL_MISUSE_POOL_POINTER;
    if (use.kind == SLAB_METADATA || slab < region->first_slab || slab >= region->end_slab)
        return HSL_MISUSE_FOREIGN_POINTER;
    return slab_is_free(region, slab) ? HSL_MISUSE_DOUBLE_FREE : HSL_MISUSE_INNER_POINTER;
}

/* By the tag or mark of a located object, in a heap that is not watched. */
HSL_PRIVATE int object_check(const struct shared_heap *shared, const void *pointer,
                             const struct object *object)
{
    if (class_is_tagged(object->size_class)) {
        uint32_t tag = *hsl_tag_of(pointer);

        if (tag == node_tag(node_of(object->run.region), object->size_class))
            return NO_MISUSE;
        return tag == 0 ? HSL_MISUSE_DOUBLE_FREE : HSL_MISUSE_SMASHED_TAG;
    }
    return *(const object_word *)pointer == free_mark(shared, pointer) ? HSL_MISUSE_DOUBLE_FREE
                                                                       : NO_MISUSE;
}

/* Locates and checks, in any heap, and sets `room` to what the caller may use. */
int hsl_object_inspect(const struct shared_heap *shared, const void *pointer,
                       struct object *object);

/*
 * The slow path of every allocation and free. `lcore` may be NULL; `align` is a power of two up to
 * HSL_MAX_ALIGN; `node` is a node's id or HSL_NODE_ANY.
 */
void *hsl_object_allocate(struct hsl_heap *heap, struct lcore *lcore, size_t size, size_t spare,
                          size_t align, int node);
void hsl_object_free(struct hsl_heap *heap, struct lcore *lcore, void *pointer);

/* Returns to the spans all that can be had without another lcore's help. */
void hsl_reclaim(const struct shared_heap *shared, struct node *node, struct lcore *lcore);

#endif
