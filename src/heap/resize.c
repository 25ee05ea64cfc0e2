/* SPDX-License-Identifier: BSD-3-Clause */
/* The size of a live object, and changing it. */
#include "heap/object.h"
#include "lcore/supply.h"

/* False after a report of misuse. */
static bool inspect(const struct hsl_heap *heap, const void *pointer, struct object *object)
{
    int misuse = hsl_object_inspect(heap->shared, pointer, object);

    if (misuse != NO_MISUSE)
        hsl_misuse_report(heap, misuse, pointer, object->room);
    return misuse == NO_MISUSE;
}

size_t hsl_heap_usable_size(const struct hsl_heap *heap, const void *pointer)
{
    struct object object;

    return pointer != NULL && inspect(heap, pointer, &object) ? object.room : 0;
}

size_t hsl_usable_size(const struct hsl_lcore *hot, const void *pointer)
{
    uint32_t size_class = hsl_own_class(hot, pointer);

    return class_is_tagged(size_class) ? class_usable(size_class)
                                       : hsl_heap_usable_size(lcore_of(hot)->heap, pointer);
}

/* A slot is kept unless that would waste most of it. */
static bool slot_suits(size_t room, size_t size)
{
    return size <= room && size + 64 >= room / 2;
}

/* A long run may start anywhere, so what is left of it may cross a hugepage that it would fit in.
 */
static bool run_suits(const void *pointer, size_t size)
{
    return size > SUPERSLAB_BYTES ||
           (size > SLAB_BYTES / 2 &&
            (uintptr_t)pointer % SUPERSLAB_BYTES + size <= SUPERSLAB_BYTES);
}

static bool resize_run(struct lcore *lcore, const struct object *object, size_t size)
{
    return object->size_class == CLASS_LARGE && size <= object->run.region->memory.bytes &&
           hsl_supply_resize(lcore, object->run, divide_up(max_size(size, 1), SLAB_BYTES));
}

__attribute__((noinline)) static void *reallocate(struct hsl_heap *heap, struct lcore *lcore,
                                                  void *pointer, size_t size, size_t spare,
                                                  size_t align, int node)
{
    struct object object;

    if (!align_is_valid(align))
        return NULL;
    if (pointer == NULL)
        return hsl_object_allocate(heap, lcore, size, spare, align, node);
    if (!inspect(heap, pointer, &object))
        return NULL;

    /* Watched objects always move, so that a stale pointer is caught. */
    bool may_stay = (uintptr_t)pointer % align == 0 && !heap->shared->watched &&
                    (node < 0 || node == object.run.region->memory.node);

    if (may_stay && (object.size_class == CLASS_LARGE
                         ? run_suits(pointer, size) && resize_run(lcore, &object, size)
                         : slot_suits(object.room, size)))
        return pointer;

    void *moved = hsl_object_allocate(heap, lcore, size, spare, align, node);

    if (moved != NULL) {
        memcpy(moved, pointer, min_size(size, object.room));
        hsl_object_free(heap, lcore, pointer);
        return moved;
    }
    /* No room to move. Shrinking needs none, and the search may have freed the slabs that follow.
     */
    return may_stay && (resize_run(lcore, &object, size) || size <= object.room) ? pointer : NULL;
}

void *hsl_realloc_aligned(struct hsl_lcore *hot, void *pointer, size_t size, size_t align)
{
    uint32_t size_class = hsl_own_class(hot, pointer);

    if (HSL_LIKELY(class_is_tagged(size_class) && align == TAGGED_ALIGN)) {
        size_t room = class_usable(size_class);

        if (slot_suits(room, size))
            return pointer;
        void *moved = hsl_alloc_cached(hot, size);

        if (HSL_LIKELY(moved != NULL)) {
            memcpy(moved, pointer, min_size(size, room));
            hsl_free(hot, pointer);
            return moved;
        }
    }
    return reallocate(lcore_of(hot)->heap, lcore_of(hot), pointer, size, 0, align, HSL_NODE_ANY);
}

void *HSL_FOR_LAYOUT(hsl_resize)(struct hsl_heap *heap, struct hsl_lcore *hot, void *pointer,
                                 size_t size, size_t spare, size_t align, int node)
{
    return reallocate(heap, lcore_of(hot), pointer, size, spare, align, node);
}

void *hsl_heap_realloc(struct hsl_heap *heap, void *pointer, size_t size, size_t align, int node)
{
    return node >= HSL_NODE_ANY ? reallocate(heap, NULL, pointer, size, 0, align, node) : NULL;
}
