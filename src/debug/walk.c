/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/walk.h"

#include <inttypes.h>

#include <hugeslab/debug.h>
#include <hugeslab/pool.h>

#include "lcore/cache.h"

void hsl_walk_cached(const struct shared_heap *shared, void (*visit)(void *, unsigned, void *),
                     void *context)
{
    FOR_EACH_LCORE(lcore, shared) {
        if (PEEK(lcore->owner) != 0)
            hsl_cache_visit(lcore, visit, context);
    }
    for (int id = 0; id < HSL_MAX_NODES; id++) {
        const struct node *node = node_by_id(shared, id);

        for (size_t ring = 0; node != NULL && ring < node_rings_in_use(node); ring++)
            hsl_ring_visit(node_ring(node, ring), visit, context);
    }
}

/*
 * A slot has its own free bit. A guest borrows the one for its granule from the descriptor of its
 * slab: in an idle, mixed span they are all spare, and hsl_walk_begin() has cleared them.
 */
static _Atomic uint64_t *bit_for(struct run span, const void *pointer, uint64_t *bit)
{
    size_t offset = (size_t)((const char *)pointer - run_address(span));
    struct descriptor *descriptor = run_descriptor(span);
    size_t index;

    if (span_phase(span_state(span)) == SPAN_MIXED) {
        descriptor += offset / SLAB_BYTES;
        index = offset / GRANULE % SLAB_GRANULES;
    } else {
        index = slot_index(descriptor, offset - descriptor->first_offset);
    }
    *bit = (uint64_t)1 << index % 64;
    return &descriptor->free_slots[index / 64];
}

void hsl_walk_begin(const struct shared_heap *shared)
{
    struct region *region;

    for (size_t index = 0; (region = region_by_index(&shared->regions, index)) != NULL; index++) {
        for (size_t slab = region->first_slab; slab < region->end_slab; slab++) {
            uint64_t state = span_state((struct run){region, slab});
            size_t words = span_phase(state) == SPAN_MIXED ? span_slabs(state) * SPAN_WORDS : 0;

            for (size_t word = 0; word < words; word++)
                POKE(region->descriptors[slab + word / SPAN_WORDS].free_slots[word % SPAN_WORDS],
                     0);
        }
    }
}

bool hsl_walk_flip(const struct shared_heap *shared, const void *pointer)
{
    uint64_t bit;
    _Atomic uint64_t *word = bit_for(span_of(&shared->regions, pointer), pointer, &bit);

    return atomic_fetch_xor(word, bit) & bit;
}

static void flip(void *pointer, __attribute__((unused)) unsigned size_class, void *shared)
{
    hsl_walk_flip(shared, pointer);
}

void hsl_walk_flip_cached(const struct shared_heap *shared)
{
    hsl_walk_cached(shared, flip, (void *)shared);
}

static bool is_live(struct run span, const void *pointer)
{
    uint64_t bit;
    const _Atomic uint64_t *word = bit_for(span, pointer, &bit);

    return !(PEEK(*word) & bit);
}

void hsl_walk_run(struct run run, run_visitor *visit, void *context)
{
    uint64_t state = span_state(run);

    if (slab_kind(run.region, run.slab) == SLAB_LARGE) {
        visit(run_address(run), CLASS_LARGE, true, context);
    } else if (span_phase(state) == SPAN_MIXED) {
        unsigned size_class;

        for (void *guest = NULL; (guest = hsl_mixed_next(run, state, guest)) != NULL;) {
            if (hsl_mixed_locate(run, state, guest, &size_class) == NO_MISUSE)
                visit(guest, size_class, is_live(run, guest), context);
        }
    } else if (span_class(state) != CLASS_PRIVATE) {
        /* Only the first slab of a span has a state, and so a capacity. */
        for (size_t slot = 0; slot < span_capacity(state); slot++)
            visit(span_slot(run, slot), span_class(state), is_live(run, span_slot(run, slot)),
                  context);
    }
}

/* A lost object has the tag or mark of a free one or, if it was never used, any tag at all. */
bool hsl_walk_may_be_lost(const struct shared_heap *shared, int misuse)
{
    return PEEK(shared->deaths) != 0 &&
           (misuse == HSL_MISUSE_DOUBLE_FREE || misuse == HSL_MISUSE_SMASHED_TAG);
}

struct walk {
    const struct shared_heap *shared;
    hsl_object_visitor *visit;
    void *context;
    size_t live;
};

static void visit_if_live(void *pointer, __attribute__((unused)) unsigned size_class, bool live,
                          void *context)
{
    struct walk *walk = context;
    struct object object;

    if (!live ||
        hsl_walk_may_be_lost(walk->shared, hsl_object_inspect(walk->shared, pointer, &object)))
        return;
    walk->live++;
    if (walk->visit != NULL)
        walk->visit(pointer, object.room, walk->context);
}

size_t hsl_heap_walk(const struct hsl_heap *heap, hsl_object_visitor *visit, void *context)
{
    struct walk walk = {heap->shared, visit, context, 0};
    struct region *region;

    hsl_walk_begin(heap->shared);
    hsl_walk_flip_cached(heap->shared);
    for (size_t index = 0; (region = region_by_index(&heap->shared->regions, index)) != NULL;
         index++) {
        for (size_t slab = region->first_slab; slab < region->end_slab; slab++)
            hsl_walk_run((struct run){region, slab}, visit_if_live, &walk);
    }
    hsl_walk_flip_cached(heap->shared);
    return walk.live;
}

struct leaks {
    const struct shared_heap *shared;
    struct leak {
        size_t objects, bytes, largest;
        void *example;
    } by_class[CLASSES + 1];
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
