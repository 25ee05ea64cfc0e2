/* SPDX-License-Identifier: BSD-3-Clause */
#include "heap/survey.h"

#include <inttypes.h>

#include <hugeslab/debug.h>
#include <hugeslab/pool.h>

#include "lcore/cache.h"
#include "lcore/supply.h"

void hsl_survey_cached(const struct shared_heap *shared, void (*visit)(void *, unsigned, void *),
                       void *context)
{
    const struct lcore *lcore;

    for (size_t id = 0; (lcore = lcore_by_id(shared, id)) != NULL; id++) {
        if (PEEK(lcore->owner) != 0)
            hsl_cache_visit(lcore, visit, context);
    }
    for (int id = 0; id < HSL_MAX_NODES; id++) {
        const struct node *node = node_by_id(shared, id);

        for (size_t ring = 0; node != NULL && ring < node_rings_in_use(node); ring++)
            hsl_ring_visit(&node->rings[ring], visit, context);
    }
}

static void flip(void *pointer, __attribute__((unused)) unsigned size_class, void *shared)
{
    survey_flip(shared, pointer);
}

void hsl_survey_flip_cached(const struct shared_heap *shared)
{
    hsl_survey_cached(shared, flip, (void *)shared);
}

static void visit_live(const struct shared_heap *shared, void *pointer, hsl_object_visitor *visit,
                       void *context)
{
    struct object object;

    if (visit != NULL) {
        hsl_object_inspect(shared, pointer, &object);
        visit(pointer, object.room, context);
    }
}

static size_t walk_run(const struct shared_heap *shared, struct run run, hsl_object_visitor *visit,
                       void *context)
{
    struct slab_use use = PEEK(run.region->uses[run.slab]);
    size_t live = 0;

    if (use.kind == SLAB_LARGE) {
        visit_live(shared, run_address(run), visit, context);
        return 1;
    }
    /* Only the first slab of a span has a state. */
    for (size_t slot = 0; slot < span_capacity(PEEK(run_descriptor(run)->state)); slot++) {
        if (!slot_is_free(run_descriptor(run), slot)) {
            visit_live(shared, span_slot(run, use.size_class, slot), visit, context);
            live++;
        }
    }
    return live;
}

size_t hsl_heap_walk(const struct hsl_heap *heap, hsl_object_visitor *visit, void *context)
{
    struct region *region;
    size_t live = 0;

    hsl_survey_flip_cached(heap->shared);
    for (size_t index = 0; (region = survey_region(heap->shared, index)) != NULL; index++) {
        for (size_t slab = region->first_slab; slab < region->end_slab; slab++)
            live += walk_run(heap->shared, (struct run){region, slab}, visit, context);
    }
    hsl_survey_flip_cached(heap->shared);
    return live;
}

struct leaks {
    const struct shared_heap *shared;
    struct leak {
        size_t objects, bytes, largest;
        void *example;
    } by_class[HSL_CLASSES + 1];
};

static void note_leak(void *pointer, size_t size, void *context)
{
    struct leaks *leaks = context;
    struct object object;

    object_locate(leaks->shared, pointer, &object);

    struct leak *leak = &leaks->by_class[object.size_class];

    leak->objects++;
    leak->bytes += size;
    if (size >= leak->largest) {
        leak->largest = size;
        leak->example = pointer;
    }
}

size_t hsl_heap_print_leaks(const struct hsl_heap *heap, FILE *stream)
{
    struct leaks leaks = {.shared = heap->shared};
    size_t live = hsl_heap_walk(heap, note_leak, &leaks);
    struct hsl_pool_stats pool;

    for (const struct leak *leak = leaks.by_class; leak <= &leaks.by_class[CLASS_LARGE]; leak++) {
        if (leak->objects != 0)
            fprintf(stream, "hugeslab: %zu live of up to %zu bytes, %zu in all, such as %p\n",
                    leak->objects, leak->largest, leak->bytes, leak->example);
    }
    for (unsigned id = 0; id < HSL_MAX_POOLS; id++) {
        if (hsl_stats_pool(heap, id, &pool) == 0 && pool.in_use != 0) {
            fprintf(stream, "hugeslab: %" PRIu64 " live of %" PRIu64 " bytes in pool %u \"%s\"\n",
                    pool.in_use, pool.object_size, id, pool.name);
            live += pool.in_use;
        }
    }
    fprintf(stream, "hugeslab: %zu live objects\n", live);
    return live;
}
