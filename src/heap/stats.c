/* SPDX-License-Identifier: BSD-3-Clause */
/* Statistics are summed when they are read, from counters that only slow paths write. */
#include <errno.h>

#include "arena/run.h"
#include "lcore/cache.h"
#include "lcore/large.h"
#include "lcore/queue.h"

/* Counters read at different moments can disagree a little. */
static uint64_t at_least_zero(int64_t value)
{
    return value > 0 ? (uint64_t)value : 0;
}

static void add_events(struct hsl_events *events, const _Atomic int64_t *tallies)
{
    events->remote_frees += (uint64_t)PEEK(tallies[TALLY_REMOTE_FREES]);
    events->ring_overflows += (uint64_t)PEEK(tallies[TALLY_RING_OVERFLOWS]);
    events->failed_allocations += (uint64_t)PEEK(tallies[TALLY_FAILURES]);
}

/* Objects of one node, by class. */
struct census {
    int64_t held[ROWS];
    int64_t slabs[ROWS];
    int64_t in_caches[ROWS];
    int64_t held_by_none[ROWS]; /* in rings, or large and kept for reuse */
    struct hsl_events events[ROWS];
    int64_t allocations, frees;
};

/* Since the handle was made. Allocations are not counted as they happen, but follow from the rest.
 */
static int64_t frees_of(const struct lcore *lcore)
{
    return PEEK(lcore->account.frees) + (int64_t)queue_length(lcore);
}

static int64_t allocations_of(const struct lcore *lcore)
{
    int64_t cached[ROWS] = {0}, allocations = frees_of(lcore) + PEEK(lcore->account.objects);

    hsl_cache_count(lcore, NULL, cached);
    for (unsigned size_class = 0; size_class < CLASSES; size_class++)
        allocations -= cached[size_class];
    return allocations;
}

static void count_lcore(struct census *census, const struct lcore *lcore)
{
    for (unsigned row = 0; row <= CLASS_LARGE; row++) {
        census->held[row] += PEEK(lcore->account.ledger[row][TALLY_HELD]);
        census->slabs[row] += PEEK(lcore->account.unreported_class_slabs[row]);
        census->events[row].remote_frees +=
            (uint64_t)PEEK(lcore->account.ledger[row][TALLY_REMOTE_FREES]);
    }
    census->held_by_none[CLASS_LARGE] += (int64_t)hsl_large_kept_slabs(lcore);
    census->allocations += allocations_of(lcore);
    census->frees += frees_of(lcore);
}

static void take_census(const struct node *node, struct census *census)
{
    *census = (struct census){0};
    for (unsigned row = 0; row < ROWS; row++) {
        const _Atomic int64_t *tallies = node->ledger[row];
        int64_t given = PEEK(tallies[TALLY_GIVEN]), taken = PEEK(tallies[TALLY_TAKEN]);

        census->held[row] = PEEK(tallies[TALLY_HELD]) + taken - given;
        census->slabs[row] = row <= CLASS_LARGE ? PEEK(node->class_slabs[row].now) : 0;
        add_events(&census->events[row], tallies);
        census->allocations += row != CLASS_LARGE ? taken : 0;
        census->frees += row != CLASS_LARGE ? given : 0;
    }
    FOR_EACH_LCORE(lcore, node->shared) {
        if (lcore->node == node)
            count_lcore(census, lcore);
        if (PEEK(lcore->owner) != 0)
            hsl_cache_count(lcore, node, census->in_caches);
    }
    for (size_t ring = 0; ring < node_rings_in_use(node); ring++) {
        for (unsigned slot = 0; slot < RING_SLOTS; slot++) {
            unsigned state = PEEK(node_ring(node, ring)->state[slot]);

            if (ring_count(state) != 0)
                census->held_by_none[ring_class(state)] += (int64_t)ring_count(state);
        }
    }
}

static void add_class(struct hsl_class_stats *sum, const struct node *node,
                      const struct census *census, unsigned size_class)
{
    uint64_t charge = hsl_classes[size_class].charge,
             span = hsl_classes[size_class].slabs * SLAB_BYTES;
    uint64_t reserved = at_least_zero(census->slabs[size_class]) * SLAB_BYTES;
    uint64_t live = at_least_zero(census->held[size_class] - census->in_caches[size_class]);
    uint64_t cached = (uint64_t)(census->in_caches[size_class] + census->held_by_none[size_class]);
    uint64_t needed = divide_up(live * charge, span) * span;

    sum->objects += size_class != CLASS_LARGE ? live : 0;
    sum->reserved += reserved;
    sum->in_use += live * charge;
    sum->cached += cached * charge;
    sum->free += at_least_zero((int64_t)(reserved - (live + cached) * charge));
    sum->pinned += min_size(cached * span, at_least_zero((int64_t)(reserved - needed)));
    sum->high_water +=
        max_size((uint64_t)PEEK(node->class_slabs[size_class].peak) * SLAB_BYTES, reserved);
    sum->events.remote_frees += census->events[size_class].remote_frees;
    sum->events.ring_overflows += census->events[size_class].ring_overflows;
    sum->events.failed_allocations += census->events[size_class].failed_allocations;
}

/* The nodes that `id` stands for, as a mask. */
static uint64_t nodes_named(const struct shared_heap *shared, int id)
{
    if (id == HSL_NODE_ANY)
        return atomic_load(&shared->node_mask);
    return node_by_id(shared, id) != NULL ? (uint64_t)1 << id : 0;
}

int hsl_stats_node_sized(const struct hsl_heap *heap, int id, struct hsl_node_stats *stats,
                         size_t size)
{
    struct hsl_node_stats sum = {0};
    struct hsl_class_stats classes = {0};
    uint64_t nodes = nodes_named(heap->shared, id), capacity = 0;

    if (nodes == 0)
        return -ENODEV;
    for (; nodes != 0; nodes &= nodes - 1) {
        const struct node *node = node_by_id(heap->shared, __builtin_ctzll(nodes));
        struct census census;

        take_census(node, &census);
        for (unsigned size_class = 0; size_class <= CLASSES; size_class++)
            add_class(&classes, node, &census, size_class);
        capacity += node_capacity(node);
        FOR_EACH_REGION(region, &node->arena)
            sum.reserved += region->memory.bytes;
        sum.high_water += (uint64_t)PEEK(node->used.peak);
        sum.largest_free_run =
            max_size(sum.largest_free_run, hsl_arena_longest_run(&node->arena) * SLAB_BYTES);
        sum.allocations += at_least_zero(census.allocations);
        sum.frees += at_least_zero(census.frees);
        sum.lcores += at_least_zero(PEEK(node->attached));
    }
    capacity = min_size(capacity, sum.reserved);
    sum.metadata = sum.reserved - capacity;
    sum.in_use = min_size(classes.in_use, capacity);
    sum.cached = min_size(classes.cached, capacity - sum.in_use);
    sum.free = capacity - sum.in_use - sum.cached;
    sum.pinned = classes.pinned;
    sum.high_water = max_size(sum.high_water, sum.in_use);
    sum.events = classes.events;
    copy_sized(stats, size, &sum, sizeof(sum));
    return 0;
}

int hsl_stats_class_sized(const struct hsl_heap *heap, int id, unsigned index,
                          struct hsl_class_stats *stats, size_t size)
{
    uint64_t nodes = nodes_named(heap->shared, id);

    if (nodes == 0)
        return -ENODEV;
    if (index > CLASS_LARGE)
        return -ERANGE;
    struct hsl_class_stats sum = {
        .object_size = index != CLASS_LARGE ? class_usable(index) : 0,
        .tagged = class_is_tagged(index),
    };

    for (; nodes != 0; nodes &= nodes - 1) {
        const struct node *node = node_by_id(heap->shared, __builtin_ctzll(nodes));
        struct census census;

        take_census(node, &census);
        add_class(&sum, node, &census, index);
    }
    copy_sized(stats, size, &sum, sizeof(sum));
    return 0;
}

int hsl_stats_lcore_sized(const struct hsl_heap *heap, unsigned id, struct hsl_lcore_stats *stats,
                          size_t size)
{
    const struct lcore *lcore = lcore_by_id(heap->shared, id);
    int64_t cached[CLASSES + 1] = {0};

    if (lcore == NULL)
        return -ERANGE;
    struct hsl_lcore_stats sum = {
        .cpu = PEEK(lcore->cpu),
        .node = lcore->node->id,
        .pid = PEEK(lcore->owner),
        .dpdk_id = PEEK(lcore->dpdk_id),
        .cache_limit = cache_allowance(lcore->node),
        .high_water = (uint64_t)PEEK(lcore->account.held.peak),
    };

    if (sum.pid == 0)
        return -ENOENT;
    hsl_cache_count(lcore, NULL, cached);
    for (unsigned size_class = 0; size_class < CLASSES; size_class++)
        sum.cached += (uint64_t)cached[size_class] * hsl_classes[size_class].charge;
    sum.in_use = PEEK(lcore->account.held.now) - (int64_t)sum.cached;
    sum.frees = at_least_zero(frees_of(lcore) - PEEK(lcore->frees_before));
    sum.allocations = at_least_zero(allocations_of(lcore) - PEEK(lcore->frees_before) -
                                    PEEK(lcore->objects_before));
    add_events(&sum.events, lcore->account.since);
    copy_sized(stats, size, &sum, sizeof(sum));
    return 0;
}

struct hsl_fill hsl_lcore_fill(const struct hsl_lcore *hot)
{
    const struct lcore *lcore = lcore_of(hot);
    const struct node *node = lcore->node;

    return (struct hsl_fill){
        .capacity = node_capacity(node),
        .used = at_least_zero(PEEK(node->used.now) + PEEK(lcore->account.unreported_bytes)),
        .unassigned =
            at_least_zero((int64_t)node_free_slabs(node) - PEEK(lcore->account.unreported_slabs)) *
            SLAB_BYTES,
    };
}
