/* SPDX-License-Identifier: BSD-3-Clause */
/* Freeing, behind the inline path. */
#include "heap/watch.h"
#include "lcore/cache.h"
#include "lcore/outbound.h"
#include "lcore/supply.h"

int hsl_object_inspect(const struct shared_heap *shared, const void *pointer, struct object *object)
{
    int misuse = object_locate(shared, pointer, object);

    if (misuse != NO_MISUSE)
        return misuse;
    return shared->watched ? hsl_watch_check(shared, pointer, object)
                           : object_check(shared, pointer, object);
}

/* Checks a located object and marks it free. */
HSL_PRIVATE int retire(const struct shared_heap *shared, void *pointer, struct object *object)
{
    if (HSL_UNLIKELY(shared->watched))
        return hsl_watch_close(shared, pointer, object);
    int misuse = object_check(shared, pointer, object);

    if (HSL_UNLIKELY(misuse != NO_MISUSE))
        return misuse;
    if (class_is_tagged(object->size_class))
        *hsl_tag_of(pointer) = 0;
    else /* A large one too: its slab may become a slot in a cache. */
        *(object_word *)pointer = free_mark(shared, pointer);
    return NO_MISUSE;
}

__attribute__((noinline)) static void put_unqueued(struct lcore *lcore, unsigned size_class,
                                                   void *pointer)
{
    cache_put(lcore, size_class, pointer);
}

static void keep(struct lcore *lcore, void *pointer, const struct object *object)
{
    const struct region *region = object->run.region;

    if (!lcore_is_diverted(&lcore->hot))
        lcore->window = (struct window){region->base, region->end_slab * SLAB_BYTES, region->uses,
                                        region->descriptors, lcore->heap->shared->free_mark};
    put_unqueued(lcore, object->size_class, pointer);
}

HSL_PRIVATE void give(const struct shared_heap *shared, struct lcore *lcore, void *pointer,
                      const struct object *object)
{
    struct node *home = node_of(object->run.region);

    if (object->size_class == CLASS_LARGE)
        hsl_supply_release(lcore, object->run);
    else if (lcore == NULL)
        hsl_supply_give(shared, home, NULL, object->size_class, &(void *){pointer}, 1);
    else if (HSL_LIKELY(lcore->node == home))
        keep(lcore, pointer, object);
    else
        hsl_outbound_put(lcore, home, object->size_class, pointer);
}

__attribute__((noinline)) void hsl_object_free(struct hsl_heap *heap, struct lcore *lcore,
                                               void *pointer)
{
    struct object object;

    if (pointer == NULL || !lcore_enter(lcore))
        return;
    int misuse = object_locate(heap->shared, pointer, &object);

    if (HSL_LIKELY(misuse == NO_MISUSE))
        misuse = retire(heap->shared, pointer, &object);
    if (HSL_LIKELY(misuse == NO_MISUSE))
        give(heap->shared, lcore, pointer, &object);
    lcore_leave(lcore);
    if (HSL_UNLIKELY(misuse != NO_MISUSE))
        hsl_misuse_report(heap, misuse, pointer, object.room);
}

/* Caches a live, untagged slot in the window; for anything else says no. */
HSL_PRIVATE bool free_untagged(struct lcore *lcore, void *pointer)
{
    const struct window *window = &lcore->window;
    size_t offset = (uintptr_t)pointer - window->base;

    if (HSL_UNLIKELY(offset >= window->bytes))
        return false;
    /* Only a span's slabs have a class other than 0, and an untagged span begins with a slot. */
    struct slab_use use = PEEK(window->uses[offset / SLAB_BYTES]);
    uint64_t mark = window->free_mark ^ (uintptr_t)pointer;

    if (HSL_UNLIKELY(
            class_is_tagged(use.size_class) ||
            slot_check(&window->descriptors[offset / SLAB_BYTES - use.position], use.size_class,
                       (uint32_t)use.position * SLAB_BYTES + offset % SLAB_BYTES) != NO_MISUSE ||
            *(object_word *)pointer == mark))
        return false;
    *(object_word *)pointer = mark;
    if (HSL_LIKELY(use.size_class < FIRST_BIG_CLASS))
        hsl_queue_add(&lcore->hot, pointer, use.size_class);
    else
        put_unqueued(lcore, use.size_class, pointer);
    return true;
}

void HSL_FOR_LAYOUT(hsl_free_slow)(struct hsl_lcore *hot, void *object)
{
    if (HSL_UNLIKELY(!free_untagged(lcore_of(hot), object)))
        hsl_object_free(lcore_of(hot)->heap, lcore_of(hot), object);
}

void hsl_heap_free(struct hsl_heap *heap, void *object)
{
    hsl_object_free(heap, NULL, object);
}
