/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/cache.h"

#include "lcore/outbound.h"
#include "lcore/queue.h"
#include "lcore/supply.h"
#include "slab/span.h"

#define FIRST_LIMIT_BYTES (32 * KIB)
/* Over budget, a class takes room from another once in this many misses. */
#define DENIALS_PER_CUT 16
#define DENIALS_PER_BLOCK_SEARCH 1024
#define DEPTH_MAX 8192

/* To the ring of the lcore that last took from the first object's span, or else to the spans. */
static void send(struct lcore *lcore, unsigned size_class, void *const *objects, size_t count)
{
    const struct shared_heap *shared = lcore->heap->shared;
    uint32_t taker = PEEK(run_descriptor(span_of(&shared->regions, objects[0]))->taker);

    if (taker != 0 && taker != lcore->number) {
        const struct lcore *receiver = lcore_by_id(shared, taker - 1);

        if (PEEK(receiver->owner) != 0) {
            if (hsl_ring_send(receiver->ring, lcore->number, size_class, objects, count)) {
                hsl_tally_held(lcore->node, lcore, size_class, -(int64_t)count);
                hsl_tally(lcore->node, lcore, size_class, TALLY_REMOTE_FREES, (int64_t)count);
                return;
            }
            hsl_tally(lcore->node, lcore, size_class, TALLY_RING_OVERFLOWS, 1);
        }
    } else {
        /* Not for another lcore's objects: a prefetch would take the lines that it is filling. */
        hsl_queue_note_order(lcore, size_class, objects, count);
    }
    hsl_supply_give(shared, lcore->node, lcore, size_class, objects, count);
}

/* How many objects enter or leave a stack at a time. */
static size_t batch_of(const struct lcore *lcore, unsigned size_class)
{
    return min_size(divide_up(PEEK(lcore->limit[size_class]), 2), RING_BATCH);
}

/* Sends away `count` objects from below a stack's newest batch. */
static void shed(struct lcore *lcore, unsigned size_class, size_t count)
{
    size_t kept = min_size(stack_size(lcore, size_class) - count, RING_BATCH);
    void **first = lcore->hot.top[size_class] - kept - count;

    HSL_PUBLISH(lcore->hot.top[size_class], first);
    send(lcore, size_class, first, count);
    memmove(first, first + count, kept * sizeof(*first));
    HSL_PUBLISH(lcore->hot.top[size_class], first + kept);
}

/* Lowers a limit by a batch. */
static void cut_limit(struct lcore *lcore, unsigned size_class)
{
    size_t limit = PEEK(lcore->limit[size_class]) - batch_of(lcore, size_class);
    size_t size = stack_size(lcore, size_class);

    if (size > limit)
        shed(lcore, size_class, size - limit);
    hsl_stack_set_limit(lcore, size_class, limit);
}

/* The same for the next class that has one. granted > 0. */
static void cut_a_limit(struct lcore *lcore)
{
    do {
        lcore->victim = (lcore->victim + 1) % HSL_CLASSES;
    } while (PEEK(lcore->limit[lcore->victim]) == 0);
    cut_limit(lcore, lcore->victim);
}

/*
 * Called on each miss of a class, by an empty stack or a full one. Its limit doubles up to `depth`
 * while the budget lasts, so the classes that a program uses get the room.
 */
static void adapt(struct lcore *lcore, unsigned size_class, size_t depth)
{
    size_t budget = cache_budget(lcore->node), for_stacks = budget / 8 * 6;
    size_t charge = hsl_classes[size_class].charge;

    hsl_queue_fit(lcore, budget / 8);
    while (lcore->granted > for_stacks)
        cut_a_limit(lcore);
    if (PEEK(lcore->stack_block) == NULL) {
        if (lcore->denials++ % DENIALS_PER_BLOCK_SEARCH == 0)
            hsl_stacks_find_block(lcore);
        return;
    }
    size_t limit = PEEK(lcore->limit[size_class]);

    if (limit >= depth)
        return;
    size_t wanted = min_size(max_size(FIRST_LIMIT_BYTES / charge, max_size(2 * limit, 2)), depth);
    size_t spare = min_size((for_stacks - lcore->granted) / charge, hsl_stacks_spare(lcore));

    if (spare != 0)
        hsl_stack_set_limit(lcore, size_class, min_size(wanted, limit + spare));
    else if (4 * (limit + 1) * charge <= for_stacks && ++lcore->denials % DENIALS_PER_CUT == 0)
        cut_a_limit(lcore);
}

void hsl_cache_make_room(struct lcore *lcore, unsigned size_class, size_t wanted)
{
    size_t depth = hsl_classes[size_class].depth;

    /* Objects that flow one way gain nothing by a deep stack, and would pin their slabs. */
    if (lcore->surplus[size_class] > DEPTH_MAX && PEEK(lcore->limit[size_class]) > depth)
        cut_limit(lcore, size_class);
    adapt(lcore, size_class, depth);

    size_t batch = batch_of(lcore, size_class);

    if (stack_room(lcore, size_class) < wanted && batch != 0 &&
        stack_size(lcore, size_class) >= batch) {
        shed(lcore, size_class, batch);
        if (lcore->surplus[size_class] <= DEPTH_MAX)
            lcore->surplus[size_class] += (uint16_t)batch;
    }
}

void hsl_cache_overflow(struct lcore *lcore, unsigned size_class, void *object)
{
    hsl_cache_make_room(lcore, size_class, 1);
    if (!cache_try_put(lcore, size_class, object))
        hsl_supply_give(lcore->heap->shared, lcore->node, lcore, size_class, &object, 1);
}

/* Moves every batch of the ring that fits onto its stack. */
static void receive(struct lcore *lcore)
{
    struct ring *ring = lcore->ring;
    unsigned left = 0;

    for (unsigned slot = 0; slot < RING_SLOTS; slot++) {
        unsigned state = PEEK(ring->state[slot]), size_class = ring_class(state);
        size_t count = ring_count(state);

        if (count == 0)
            continue;
        void **top = lcore->hot.top[size_class];

        if (count > stack_room(lcore, size_class)) {
            left++;
        } else if (hsl_ring_receive(ring, lcore->number, slot, state, top)) {
            hsl_tally_held(lcore->node, lcore, size_class, (int64_t)count);
            HSL_PUBLISH(lcore->hot.top[size_class], top + count);
        }
    }
    /* Batches of classes that this lcore has stopped using must not keep the ring full. */
    if (left > RING_SLOTS / 2)
        hsl_supply_drain_slot(lcore->heap->shared, lcore, ring, lcore->evictions++ % RING_SLOTS);
}

/* Adds a batch from spans, with the lowest address on top. Its memory is likely to be cold. */
static void refill(struct lcore *lcore, unsigned size_class)
{
    void *objects[RING_BATCH];
    size_t count =
        hsl_supply_take(lcore->node, lcore, size_class, objects, batch_of(lcore, size_class));
    void **top = lcore->hot.top[size_class];

    for (size_t i = 0; i < count; i++) {
        prefetch_to_write(objects[i]);
        top[count - 1 - i] = objects[i];
    }
    HSL_PUBLISH(lcore->hot.top[size_class], top + count);
}

/* Nearly empty: too little to keep the next calls off the slow path. */
static bool is_low(const struct lcore *lcore, unsigned size_class)
{
    return stack_size(lcore, size_class) * 4 < batch_of(lcore, size_class);
}

/* For a stack that has run empty: enough to keep what it shed since the last time, if that fits. */
static size_t depth_for_swing(struct lcore *lcore, unsigned size_class)
{
    size_t swing = (size_t)PEEK(lcore->limit[size_class]) + lcore->surplus[size_class];

    lcore->surplus[size_class] = 0;
    return max_size(swing <= DEPTH_MAX ? swing : 0, hsl_classes[size_class].depth);
}

void *hsl_cache_get(struct lcore *lcore, unsigned size_class)
{
    void *object = hsl_stack_pop(&lcore->hot.top[size_class]);

    if (object != NULL)
        return object;
    HSL_FOR_LAYOUT(hsl_queue_file)(&lcore->hot);
    adapt(lcore, size_class, depth_for_swing(lcore, size_class));
    if (PEEK(lcore->limit[size_class]) == 0)
        return hsl_supply_take(lcore->node, lcore, size_class, &object, 1) ? object : NULL;
    if (is_low(lcore, size_class))
        receive(lcore);
    if (is_low(lcore, size_class))
        refill(lcore, size_class);
    return hsl_stack_pop(&lcore->hot.top[size_class]);
}

void hsl_cache_flush(struct lcore *lcore)
{
    const struct shared_heap *shared = lcore->heap->shared;

    for (size_t slot = queue_start(lcore), end = queue_clear(lcore); slot < end; slot++)
        hsl_supply_give(shared, lcore->node, lcore, lcore->hot.queue_class[slot],
                        &lcore->hot.queue[slot], 1);
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        size_t count = stack_size_seen(lcore, size_class);

        if (count != 0) {
            HSL_PUBLISH(lcore->hot.top[size_class], stack_bottom(lcore, size_class));
            hsl_supply_give(shared, lcore->node, lcore, size_class, stack_bottom(lcore, size_class),
                            count);
        }
    }
    hsl_outbound_flush(lcore);
    hsl_tally_report(lcore);
}

void hsl_cache_open(struct lcore *lcore)
{
    memset(lcore->surplus, 0, sizeof(lcore->surplus));
    hsl_stacks_reset(lcore);
    hsl_queue_fit(lcore, cache_budget(lcore->node) / 8);
    hsl_stacks_find_block(lcore);
}

void hsl_cache_count(const struct lcore *lcore, const struct node *node, int64_t *counts)
{
    for (size_t i = 0, count = PEEK(lcore->outbound_count); i < count; i++) {
        unsigned key = PEEK(lcore->outbound_key[i]);

        counts[outbound_class(key)] += node == NULL || node->id == outbound_node(key);
    }
    if (node != NULL && node != lcore->node)
        return;
    for (size_t slot = queue_start(lcore), end = queue_end(lcore); slot < end; slot++)
        counts[__atomic_load_n(&lcore->hot.queue_class[slot], __ATOMIC_RELAXED)]++;
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++)
        counts[size_class] += (int64_t)stack_size_seen(lcore, size_class);
}

void hsl_cache_visit(const struct lcore *lcore, void (*visit)(void *, unsigned, void *),
                     void *context)
{
    for (size_t i = 0; i < PEEK(lcore->outbound_count); i++)
        visit(lcore->outbound[i], outbound_class(PEEK(lcore->outbound_key[i])), context);
    for (size_t slot = queue_start(lcore); slot < queue_end(lcore); slot++)
        visit(lcore->hot.queue[slot], lcore->hot.queue_class[slot], context);
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        for (size_t i = 0; i < stack_size_seen(lcore, size_class); i++)
            visit(stack_bottom(lcore, size_class)[i], size_class, context);
    }
}
