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
    else if (object->size_class != CLASS_LARGE)
        *(object_word *)pointer = free_mark(shared, pointer);
    return NO_MISUSE;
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
        cache_put(lcore, object->size_class, pointer);
    else
        hsl_outbound_put(lcore, home, object->size_class, pointer);
}

void hsl_object_free(struct hsl_heap *heap, struct lcore *lcore, void *pointer)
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

void HSL_FOR_LAYOUT(hsl_free_slow)(struct hsl_lcore *hot, void *object)
{
    hsl_object_free(lcore_of(hot)->heap, lcore_of(hot), object);
}

void hsl_heap_free(struct hsl_heap *heap, void *object)
{
    hsl_object_free(heap, NULL, object);
}
