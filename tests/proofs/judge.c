/* SPDX-License-Identifier: BSD-3-Clause */
#include "judge.h"

#include "heap/format.h"
#include "lcore/large.h"
#include "slab/mixed.h"

#define GUARD_BYTES 32 /* the most that a watched heap adds to a request */

int node_of_object(const void *object)
{
    return hsl_heap_region_of(model.heap, object)->node;
}

struct live *accept(void *object, size_t size, size_t align, int node)
{
    struct hsl_lcore *lcore = model.lcores[model.serial % COUNT_OF(model.lcores)];
    size_t usable = hsl_heap_usable_size(model.heap, object);
    struct live *live = shadow_add(&model.objects, object, usable, max_size(align, 16));

    verify(usable >= size && (lcore == NULL || hsl_usable_size(lcore, object) == usable),
           "%p has %zu usable bytes of %zu", object, usable, size);
    verify(node == HSL_NODE_ANY || node_of_object(object) == node, "%p is not on node %d", object,
           node);
    live->size = size;
    return live;
}

void verify_within_hugepage(const struct live *live)
{
    verify(live->size > 2 * MIB || (uintptr_t)live->item.at % (2 * MIB) + live->size <= 2 * MIB,
           "the %zu bytes at %p cross a hugepage", live->size, (void *)live->item.at);
}

/* In granules, by the maps and not by the tree. */
static size_t longest_hole(const struct node *node)
{
    size_t longest = 0;

    FOR_EACH_REGION(region, &node->arena) {
        for (size_t slab = region->first_slab; slab < region->end_slab; slab++)
            longest = max_size(longest, hsl_longest_hole(region, slab, UINT32_MAX));
    }
    return longest;
}

/* No hole would have done, and no lcore has anything that could have been taken from it. */
static void verify_nothing_left(const struct node *node, size_t size, size_t align)
{
    unsigned size_class = hsl_class_for(size + (node->shared->checked ? GUARD_BYTES : 0), align);

    verify(size_class == CLASS_LARGE ||
               longest_hole(node) < guest_room_at_most(size_class, max_size(align, CACHE_LINE)),
           "%zu bytes aligned to %zu were refused, and a hole has %zu", size, align,
           longest_hole(node) * GRANULE);
    FOR_EACH_LCORE(lcore, node->shared) {
        struct hsl_lcore_stats stats = {0};

        if (lcore->node != node)
            continue;
        if (&lcore->hot == model.sleeper)
            verify(hsl_stats_lcore(model.heap, hsl_lcore_id(model.sleeper), &stats) == 0,
                   "a parked lcore has no statistics");
        verify(stats.cached == 0 && hsl_large_kept_slabs(lcore) == 0,
               "%zu bytes were refused, and lcore %zu has memory on offer", size, lcore->hot.id);
    }
}

/* A class is up to a quarter above the size, in whole slabs. */
void verify_no_room(size_t size, size_t align, int node)
{
    size_t room = rig_stats(model.heap, node).largest_free_run, needed = size + GUARD_BYTES;

    for (int id = 0; id < MODEL_NODES; id++) {
        const struct node *each = node_by_id(model.heap->shared, id);

        if ((node == id || node == HSL_NODE_ANY) && size < node_capacity(each) - GUARD_BYTES)
            verify_nothing_left(each, size, align);
    }
    /* A run of less than two superslabs may hold less of one than a smaller object needs. */
    if (size <= 2 * MIB && room > 2 * MIB && room < 4 * MIB)
        room /= 2;
    if (size > room)
        return;
    if (size <= 256 * KIB)
        needed = align_up(needed, align) * 5 / 4;
    verify(needed + (align > SLAB_BYTES ? align : 0) > room,
           "%zu bytes aligned to %zu were refused, and %zu are free in one run", size, align, room);
}

int node_for(const struct hsl_lcore *lcore)
{
    return model.spill ? HSL_NODE_ANY : hsl_lcore_node(lcore);
}

void verify_zero(const char *object, size_t size)
{
    verify(size == 0 || (object[0] == 0 && memcmp(object, object + 1, size - 1) == 0),
           "the %zu bytes at %p are not zero", size, (const void *)object);
}

void verify_fresh_part(const char *object, size_t size)
{
    if (size > UNTAGGED_MAX && object >= hsl_heap_dirty_end(model.heap, object))
        verify_zero(object, KIB);
}

void release(struct hsl_lcore *lcore, void *object)
{
    if (lcore != NULL)
        hsl_free(lcore, object);
    else
        hsl_heap_free(model.heap, object);
}
