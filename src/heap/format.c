/* SPDX-License-Identifier: BSD-3-Clause */
#include "heap/format.h"

#include <errno.h>

#include "arena/run.h"
#include "base/error.h"
#include "base/tools.h"
#include "debug/history.h"
#include "lcore/budget.h"
#include "node/owners.h"
#include "pool/pool.h"

#define MAGIC 0x62616c7365677568 /* "hugeslab" */
/* Raise it when shared state changes in a way that the sizes below do not show. */
#define SHARED_VERSION 1
#define BYTES_PER_RING (8 * MIB)

/* SplitMix64's finalizer. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static uint64_t layout_of_this_build(void)
{
    const size_t facts[] = {
        HSL_LAYOUT,
        SHARED_VERSION,
        HSL_CHECKED,
        sizeof(struct lcore),
        sizeof(struct region),
        sizeof(struct shared_heap),
        sizeof(struct node),
        sizeof(struct ring),
        sizeof(struct descriptor),
        sizeof(struct budgets),
        POOL_SIZES,
    };
    uint64_t layout = 0;

    for (unsigned size_class = 0; size_class < CLASSES; size_class++)
        layout = mix(layout + hsl_classes[size_class].stride);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        layout = mix(layout + facts[i]);
    return layout;
}

/* Whether common data would pass for a tag: a repeated byte, a small number or ASCII text. */
static bool is_weak_key(uint32_t key)
{
    for (uint32_t size_class = 0; size_class < TAGGED_CLASSES; size_class++) {
        uint32_t tag = (key + size_class) * HSL_TAG_FACTOR;

        if (tag == (tag & 0xff) * 0x01010101 || tag + 0x100000 < 0x200000 || !(tag & 0x80808080))
            return true;
    }
    return false;
}

static uint32_t key_for(uint64_t seed, int node)
{
    uint32_t key;

    /* The node's id in the top bits keeps the tags of two nodes apart. */
    do {
        seed = mix(seed + 0x9e3779b97f4a7c15);
        key = (uint32_t)node << 26 | (uint32_t)(seed >> 39);
    } while (is_weak_key(key));
    return key;
}

/* A node's first region begins with the node and its first handles. */
struct node_head {
    struct node node;
    alignas(CACHE_LINE) char handles[HANDLES_PER_SLAB * HANDLE_BYTES];
};

static void add_rings(struct node *node, struct ring *rings, size_t count)
{
    for (size_t index = 0; count > 0 && index < MAX_RINGS; index++) {
        if (atomic_compare_exchange_strong(&node->rings[index], &(struct ring *){NULL}, rings)) {
            rings++;
            count--;
        }
        /* This ring is there now, and so are those before it. */
        atomic_compare_exchange_strong(&node->ring_count, &(size_t){index}, index + 1);
    }
}

/* Another thread may be adding the same node. This head then stays unused, with its first ring. */
static struct node *join_node(struct shared_heap *shared, struct node_head *head, int id,
                              struct ring *ring)
{
    struct node *node = NULL;

    head->node.shared = shared;
    head->node.id = id;
    head->node.key = key_for(shared->seed, id);
    head->node.free_mark = shared->checked ? 0 : shared->free_mark;
    add_rings(&head->node, ring, 1);
    if (!atomic_compare_exchange_strong(&shared->nodes[id], &node, &head->node))
        return node;
    atomic_fetch_or(&shared->node_mask, (uint64_t)1 << id);
    hsl_handles_add(&head->node, head->handles);
    return &head->node;
}

/* One for each BYTES_PER_RING of the node, however many regions that comes in. */
static size_t rings_lacking(const struct node *node, size_t more_bytes)
{
    size_t bytes = more_bytes, rings = node != NULL ? atomic_load(&node->ring_count) : 0;

    if (node != NULL) {
        FOR_EACH_REGION(region, &node->arena)
            bytes += region->memory.bytes;
    }
    return max_size(clamp_size(bytes / BYTES_PER_RING, 1, MAX_RINGS), rings) - rings;
}

static bool add_region(struct shared_heap *shared, const struct hsl_region *memory, uintptr_t start)
{
    struct node *node = node_by_id(shared, memory->node);
    struct node_head *head = (void *)align_up(start, CACHE_LINE);
    struct ring *rings = node != NULL ? (void *)head : (void *)(head + 1);
    size_t ring_count = min_size(rings_lacking(node, memory->bytes), memory->bytes / MIB);
    struct region *region = hsl_region_format(
        memory, (uintptr_t)&rings[ring_count] - (uintptr_t)memory->address, CLASSES);

    if (!hsl_region_register(&shared->regions, region))
        return false;
    hsl_tools_range_begin(memory->address, memory->bytes);
    hsl_tools_vacate(slab_address(region, region->first_slab),
                     (region->end_slab - region->first_slab) * SLAB_BYTES);
    if (shared->checked)
        POKE(region->dirty_end, region->end_slab);
    if (node == NULL) {
        node = join_node(shared, head, memory->node, rings++);
        ring_count--;
    }
    add_rings(node, rings, ring_count);
    hsl_arena_add(&node->arena, region);
    hsl_node_review(node);
    if (atomic_load(&shared->budgets) != NULL)
        hsl_owners_provide_all(shared);
    return true;
}

static struct shared_heap *shared_at(void *address)
{
    return (void *)align_up((uintptr_t)address, CACHE_LINE);
}

void hsl_heap_format(struct hsl_heap *heap, const struct hsl_region *first, uint64_t seed,
                     bool spill)
{
    struct shared_heap *shared = shared_at(first->address);

    shared->layout = layout_of_this_build();
    shared->self = shared;
    shared->seed = seed;
    shared->free_mark = mix(~seed) | (uint64_t)1 << 63; /* never 0, nor a pointer */
    shared->spill = spill;
    shared->checked = HSL_CHECKED || hsl_tools_present();
    shared->first_node = first->node;
    for (size_t step = HSL_ALIGNED_MAX / BIG_STEP; step < COUNT_OF(shared->big_class); step++)
        shared->big_class[step] = (uint8_t)hsl_class_for((step + 1) * BIG_STEP, HSL_LINE);
    hsl_routes_fill(&shared->routes);
    if (HSL_CHECKED)
        hsl_history_prepare();
    hsl_tools_heap_begin(shared);
    add_region(shared, first, (uintptr_t)(shared + 1));
    /* Publishes the heap to hsl_heap_open(). */
    atomic_store(&shared->magic, MAGIC);
    heap->shared = shared;
}

int hsl_heap_add_region(struct hsl_heap *heap, const struct hsl_region *memory,
                        struct hsl_error *error)
{
    uintptr_t start = (uintptr_t)memory->address;
    const struct hsl_region *other;

    for (unsigned index = 0; (other = hsl_heap_region(heap, index)) != NULL; index++) {
        if (start < (uintptr_t)other->address + other->bytes &&
            (uintptr_t)other->address < start + memory->bytes)
            return hsl_error_set(error, EEXIST, "the memory at %p overlaps the heap's region at %p",
                                 memory->address, other->address);
    }
    if (!add_region(heap->shared, memory, start))
        return hsl_error_set(
            error, EMFILE, "a heap has at most %d regions and 20 TiB; add memory in larger pieces",
            HSL_MAX_REGIONS);
    return 0;
}

int hsl_heap_open(struct hsl_heap *heap, void *address, struct hsl_error *error)
{
    struct shared_heap *shared = shared_at(address);

    if (atomic_load(&shared->magic) != MAGIC)
        return hsl_error_set(error, EINVAL, "there is no heap at %p", address);
    if (shared->layout != layout_of_this_build())
        return hsl_error_set(error, EPROTO,
                             "the heap at %p was made by a build of hugeslab with another layout; "
                             "run both processes on the same library",
                             address);
    if (shared->self != shared)
        return hsl_error_set(error, EINVAL,
                             "the heap at %p was made at another address; map it there", address);
    heap->shared = shared;
    return 0;
}

void hsl_heap_close(struct hsl_heap *heap, bool creator)
{
    const struct hsl_region *region;
    struct lcore *lcore;

    if (creator) {
        atomic_store(&heap->shared->magic, 0);
        hsl_tools_heap_end(heap->shared);
        for (unsigned index = 0; (region = hsl_heap_region(heap, index)) != NULL; index++)
            hsl_tools_range_end(region->address, region->bytes);
        return;
    }
    for (size_t id = 0; (lcore = lcore_by_id(heap->shared, id)) != NULL; id++) {
        if (atomic_load(&lcore->owner) == heap->pid && lcore->heap == heap)
            hsl_lcore_detach(&lcore->hot);
    }
}

void hsl_heap_map_cpu(struct hsl_heap *heap, unsigned cpu, int node)
{
    heap->shared->cpu_node[cpu] = (uint8_t)(node + 2);
}

const char *hsl_heap_dirty_end(const struct hsl_heap *heap, const void *address)
{
    const struct region *region = region_find(&heap->shared->regions, address);

    return slab_address(region, atomic_load(&region->dirty_end));
}

const struct hsl_region *hsl_heap_region(const struct hsl_heap *heap, unsigned index)
{
    const struct region *region = region_by_index(&heap->shared->regions, index);

    return region != NULL ? &region->memory : NULL;
}

const struct hsl_region *hsl_heap_region_of(const struct hsl_heap *heap, const void *address)
{
    const struct region *region = region_find(&heap->shared->regions, address);

    return region != NULL ? &region->memory : NULL;
}
