/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocation, behind the inline path. */
#include <hugeslab/debug.h>

#include "heap/watch.h"
#include "lcore/cache.h"
#include "lcore/supply.h"

struct request {
    size_t size; /* with any guard zone */
    size_t align;
    unsigned size_class; /* where the object came from, once it is found */
};

static void *take(struct node *node, struct lcore *lcore, const struct request *request)
{
    void *object = NULL;

    if (request->size_class == CLASS_LARGE) {
        if (request->size > node_capacity(node))
            return NULL;
        struct run run = hsl_supply_claim(node, lcore, SLAB_LARGE,
                                          divide_up(max_size(request->size, 1), SLAB_BYTES),
                                          divide_up(request->align, SLAB_BYTES));

        return run.region != NULL ? run_address(run) : NULL;
    }
    if (lcore != NULL && lcore->node == node)
        return hsl_cache_get(lcore, request->size_class);
    hsl_supply_take(node, lcore, request->size_class, &object, 1);
    return object;
}

static bool class_serves(unsigned size_class, const struct request *request)
{
    size_t align = class_is_tagged(size_class)
                       ? TAGGED_ALIGN
                       : min_size(hsl_classes[size_class].stride & -hsl_classes[size_class].stride,
                                  SLAB_BYTES);

    return class_usable(size_class) >= request->size && align >= request->align;
}

static void *take_from_other_class(struct node *node, struct lcore *lcore, struct request *request)
{
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        void *object;

        if (spans_have_free(&node->arena, size_class) && class_serves(size_class, request) &&
            hsl_supply_take(node, lcore, size_class, &object, 1) != 0) {
            request->size_class = size_class;
            return object;
        }
    }
    return NULL;
}

void hsl_reclaim(const struct shared_heap *shared, struct node *node, struct lcore *lcore)
{
    if (lcore != NULL)
        hsl_cache_flush(lcore);
    hsl_supply_drain(shared, node, lcore);
}

/* The one long path. Its time is bounded by the cache, the rings and one pass over the masks. */
__attribute__((noinline)) static void *take_last_resort(const struct shared_heap *shared,
                                                        struct node *node, struct lcore *lcore,
                                                        struct request *request)
{
    hsl_reclaim(shared, node, lcore);

    void *object = take(node, lcore, request);

    return object != NULL ? object : take_from_other_class(node, lcore, request);
}

static void *take_on(const struct shared_heap *shared, struct node *node, struct lcore *lcore,
                     struct request *request)
{
    void *object = take(node, lcore, request);

    return object != NULL ? object : take_last_resort(shared, node, lcore, request);
}

/* From the other nodes in turn. Sets `*node` to the one that served. */
static void *spill(const struct shared_heap *shared, struct node **node, struct lcore *lcore,
                   struct request *request)
{
    for (int step = 1; step < HSL_MAX_NODES; step++) {
        struct node *other = node_by_id(shared, ((*node)->id + step) % HSL_MAX_NODES);
        void *object = other != NULL ? take_on(shared, other, lcore, request) : NULL;

        if (object != NULL) {
            *node = other;
            return object;
        }
    }
    return NULL;
}

static bool failure_is_due(struct shared_heap *shared, struct lcore *lcore)
{
    if (lcore == NULL)
        return PEEK(shared->fail_countdown) > 0 && count_add(&shared->fail_countdown, -1) == 0;
    if (lcore->fail_countdown == 0 || --lcore->fail_countdown != 0)
        return false;
    hsl_handle_route(lcore);
    return true;
}

void hsl_lcore_fail_nth(struct hsl_lcore *hot, unsigned nth)
{
    lcore_of(hot)->fail_countdown = nth;
    hsl_handle_route(lcore_of(hot));
}

void hsl_heap_fail_nth(struct hsl_heap *heap, unsigned nth)
{
    POKE(heap->shared->fail_countdown, nth);
}

void *hsl_object_allocate(struct hsl_heap *heap, struct lcore *lcore, size_t size, size_t spare,
                          size_t align, int node_id)
{
    struct shared_heap *shared = heap->shared;
    struct node *node =
        hsl_node_choose(shared, lcore, node_id == HSL_NODE_NEAREST ? HSL_NODE_ANY : node_id);
    struct request request = {.size = size, .align = align};
    void *object = NULL;

    if (node == NULL || !lcore_enter(lcore))
        return NULL;
    if (shared->watched)
        request.size = min_size(size, SIZE_MAX - WATCH_GUARD_BYTES) + WATCH_GUARD_BYTES;
    request.size_class = class_for(request.size, align);
    if (!failure_is_due(shared, lcore)) {
        if (spare != 0 && !shared->watched && size + spare > size) {
            struct request ample = {size + spare, align, class_for(size + spare, align)};

            if ((object = take(node, lcore, &ample)) != NULL)
                request = ample;
        }
        if (object == NULL)
            object = take_on(shared, node, lcore, &request);
        if (object == NULL &&
            (node_id == HSL_NODE_NEAREST || (shared->spill && node_id == HSL_NODE_ANY)))
            object = spill(shared, &node, lcore, &request);
    }
    if (object == NULL)
        hsl_tally(node, lcore, request.size_class, TALLY_FAILURES, 1);
    else if (shared->watched)
        hsl_watch_open(heap, object, size);
    else if (class_is_tagged(request.size_class))
        *hsl_tag_of(object) = node_tag(node, request.size_class);
    else
        *(object_word *)object = 0;
    lcore_leave(lcore);
    return object;
}

void *HSL_FOR_LAYOUT(hsl_alloc_slow)(struct hsl_lcore *hot, size_t size, size_t align)
{
    if (!align_is_valid(align))
        return NULL;
    /* The inline path leaves the sizes that are too big for a tag to this one. */
    void *object = size > HSL_TAGGED_MAX && align <= TAGGED_ALIGN
                       ? hsl_alloc_aligned_cached(hot, size, 2 * TAGGED_ALIGN)
                       : NULL;

    if (object != NULL)
        return object;
    return hsl_object_allocate(lcore_of(hot)->heap, lcore_of(hot), size, 0, align, HSL_NODE_ANY);
}

void *hsl_zalloc(struct hsl_lcore *hot, size_t size)
{
    void *object = hsl_alloc(hot, size);

    return object != NULL ? memset(object, 0, size) : NULL;
}

void *hsl_heap_alloc_on(struct hsl_heap *heap, size_t size, size_t align, int node)
{
    return align_is_valid(align) && node >= HSL_NODE_ANY
               ? hsl_object_allocate(heap, NULL, size, 0, align, node)
               : NULL;
}
