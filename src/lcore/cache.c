/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/cache.h"

#include "lcore/outbound.h"
#include "lcore/supply.h"
#include "slab/span.h"

/* Holds every class's stack at full depth. */
#define BLOCK_SLABS 2
/* hsl_stack_pop() reads this far below a stack's bottom. */
#define UNDERHANG 4
#define FIRST_LIMIT_BYTES (32 * KIB)
/* Over budget, a class takes room from another once in this many misses. */
#define DENIALS_PER_CUT 16
#define DENIALS_PER_BLOCK_SEARCH 1024

static void **bottom_of(const struct lcore *lcore, unsigned size_class)
{
    return (void **)((uintptr_t)PEEK(lcore->stack_block) +
                     PEEK(lcore->bottom[size_class]) * sizeof(void *));
}

/* Holds for a thread that was killed; from another thread it is a fair guess. */
static size_t stacked(const struct lcore *lcore, unsigned size_class)
{
    uintptr_t top = (uintptr_t)__atomic_load_n(&lcore->hot.top[size_class], __ATOMIC_RELAXED);
    size_t size = (top - (uintptr_t)bottom_of(lcore, size_class)) / sizeof(void *);

    return size <= PEEK(lcore->limit[size_class]) ? size : 0;
}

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
    }
    hsl_supply_give(shared, lcore->node, lcore, size_class, objects, count);
}

/* Sends away the oldest `count` objects of a stack. */
static void shed(struct lcore *lcore, unsigned size_class, size_t count)
{
    void **bottom = bottom_of(lcore, size_class);
    size_t kept = stack_size(lcore, size_class) - count;

    HSL_PUBLISH(lcore->hot.top[size_class], bottom);
    send(lcore, size_class, bottom, count);
    memmove(bottom, bottom + count, kept * sizeof(*bottom));
    HSL_PUBLISH(lcore->hot.top[size_class], bottom + kept);
}

static void set_limit(struct lcore *lcore, unsigned size_class, size_t limit)
{
    if (PEEK(lcore->bottom[size_class]) == 0) {
        POKE(lcore->bottom[size_class], (uint16_t)lcore->block_used);
        lcore->block_used += hsl_classes[size_class].depth + 1u;
        bottom_of(lcore, size_class)[-1] = NULL;
        HSL_PUBLISH(lcore->hot.top[size_class], bottom_of(lcore, size_class));
    }
    lcore->granted += (limit - PEEK(lcore->limit[size_class])) * hsl_classes[size_class].charge;
    lcore->end[size_class] = bottom_of(lcore, size_class) + limit;
    POKE_IN_ORDER(lcore->limit[size_class], (uint16_t)limit);
}

/* Halves the limit of the next class that has one. granted > 0. */
static void cut_a_limit(struct lcore *lcore)
{
    do {
        lcore->victim = (lcore->victim + 1) % HSL_CLASSES;
    } while (PEEK(lcore->limit[lcore->victim]) == 0);

    size_t limit = PEEK(lcore->limit[lcore->victim]) / 2u, size = stack_size(lcore, lcore->victim);

    if (size > limit)
        shed(lcore, lcore->victim, size - limit);
    set_limit(lcore, lcore->victim, limit);
}

/* All blocks together take at most 1/8 of a node; further lcores go without, and cache nothing. */
static void find_block(struct lcore *lcore)
{
    struct node *node = lcore->node;
    size_t allowed = max_size((size_t)PEEK(node->arena.slabs) / 8 / BLOCK_SLABS, 2);
    struct run run = {0};

    if ((size_t)count_add(&node->stack_blocks, 1) <= allowed)
        run = hsl_supply_claim(node, lcore, SLAB_METADATA, BLOCK_SLABS, 1);
    if (run.region != NULL)
        POKE_IN_ORDER(lcore->stack_block, (void **)run_address(run));
    else
        count_add(&node->stack_blocks, -1);
}

static void fit_queue(struct lcore *lcore, size_t budget)
{
    size_t depth =
        clamp_size(budget / 4 / hsl_classes[HSL_TAGGED_CLASSES - 1].charge, 1, HSL_QUEUE_SLOTS);

    if (depth != PEEK(lcore->queue_depth) && lcore->hot.queue_room == PEEK(lcore->queue_depth)) {
        POKE_IN_ORDER(lcore->queue_depth, 0);
        HSL_PUBLISH(lcore->hot.queue_room, depth);
        POKE_IN_ORDER(lcore->queue_depth, depth);
    }
}

/*
 * Called on each miss of a class, by an empty stack or a full one. Its limit doubles while the
 * budget lasts, so the classes that a program uses get the room.
 */
static void adapt(struct lcore *lcore, unsigned size_class)
{
    const struct size_class *info = &hsl_classes[size_class];
    size_t budget = cache_budget(lcore->node), for_stacks = budget / 8 * 5;

    fit_queue(lcore, budget);
    while (lcore->granted > for_stacks)
        cut_a_limit(lcore);
    if (PEEK(lcore->stack_block) == NULL) {
        if (lcore->denials++ % DENIALS_PER_BLOCK_SEARCH == 0)
            find_block(lcore);
        return;
    }
    size_t limit = PEEK(lcore->limit[size_class]);
    size_t wanted = clamp_size(FIRST_LIMIT_BYTES / info->charge, max_size(2 * limit, 2), SIZE_MAX);

    wanted = min_size(min_size(wanted, info->depth),
                      limit + (for_stacks - lcore->granted) / info->charge);
    if (wanted > limit)
        set_limit(lcore, size_class, wanted);
    else if (limit < info->depth && 4 * (limit + 1) * info->charge <= for_stacks &&
             ++lcore->denials % DENIALS_PER_CUT == 0)
        cut_a_limit(lcore);
}

void hsl_cache_overflow(struct lcore *lcore, unsigned size_class, void *object)
{
    adapt(lcore, size_class);

    size_t limit = PEEK(lcore->limit[size_class]);

    if (limit == 0) {
        hsl_supply_give(lcore->heap->shared, lcore->node, lcore, size_class, &object, 1);
        return;
    }
    if (stack_size(lcore, size_class) == limit)
        shed(lcore, size_class, divide_up(limit, 2));
    *lcore->hot.top[size_class] = object;
    HSL_PUBLISH(lcore->hot.top[size_class], lcore->hot.top[size_class] + 1);
}

void HSL_FOR_LAYOUT(hsl_queue_file)(struct hsl_lcore *hot)
{
    struct lcore *lcore = lcore_of(hot);
    size_t newest = hot->queue_room, slot = PEEK(lcore->queue_depth);

    HSL_PUBLISH(hot->queue_room, slot);
    while (slot-- > newest)
        cache_put(lcore, hot->queue_class[slot], hot->queue[slot]);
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

        if (count > (size_t)(lcore->end[size_class] - top)) {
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

/* Fills a stack half-way from spans, with the lowest address on top. */
static void refill(struct lcore *lcore, unsigned size_class)
{
    void *objects[STACK_DEPTH_MAX / 2];
    size_t count = hsl_supply_take(lcore->node, lcore, size_class, objects,
                                   divide_up(PEEK(lcore->limit[size_class]), 2));
    void **top = lcore->hot.top[size_class];

    for (size_t i = 0; i < count; i++)
        top[i] = objects[count - 1 - i];
    HSL_PUBLISH(lcore->hot.top[size_class], top + count);
}

/* Nearly empty: too little to keep the next calls off the slow path. */
static bool is_low(const struct lcore *lcore, unsigned size_class)
{
    return stack_size(lcore, size_class) * 8 < PEEK(lcore->limit[size_class]);
}

void *hsl_cache_get(struct lcore *lcore, unsigned size_class)
{
    void *object = hsl_stack_pop(&lcore->hot.top[size_class]);

    if (object != NULL)
        return object;
    HSL_FOR_LAYOUT(hsl_queue_file)(&lcore->hot);
    adapt(lcore, size_class);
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
    size_t slot = lcore->hot.queue_room, depth = PEEK(lcore->queue_depth);

    HSL_PUBLISH(lcore->hot.queue_room, depth);
    for (; slot < depth; slot++)
        hsl_supply_give(shared, lcore->node, lcore, lcore->hot.queue_class[slot],
                        &lcore->hot.queue[slot], 1);
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        size_t count = stacked(lcore, size_class);

        if (count != 0) {
            HSL_PUBLISH(lcore->hot.top[size_class], bottom_of(lcore, size_class));
            hsl_supply_give(shared, lcore->node, lcore, size_class, bottom_of(lcore, size_class),
                            count);
        }
    }
    hsl_outbound_flush(lcore);
    hsl_tally_report(lcore);
}

void hsl_cache_open(struct lcore *lcore)
{
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        POKE(lcore->limit[size_class], 0);
        POKE(lcore->bottom[size_class], 0);
        lcore->end[size_class] = lcore->no_stack + UNDERHANG;
    }
    for (unsigned size_class = 0; size_class <= HSL_CLASSES; size_class++)
        HSL_PUBLISH(lcore->hot.top[size_class], lcore->no_stack + UNDERHANG);
    lcore->block_used = UNDERHANG;
    lcore->granted = 0;
    fit_queue(lcore, cache_budget(lcore->node));
    find_block(lcore);
}

void hsl_cache_close(struct lcore *lcore)
{
    void **block = PEEK(lcore->stack_block);

    if (block != NULL) {
        POKE_IN_ORDER(lcore->stack_block, NULL);
        count_add(&lcore->node->stack_blocks, -1);
        hsl_supply_release(lcore, run_at(&lcore->heap->shared->regions, block));
    }
}

void hsl_cache_count(const struct lcore *lcore, const struct node *node, int64_t *counts)
{
    for (size_t i = 0, count = PEEK(lcore->outbound_count); i < count; i++) {
        unsigned key = PEEK(lcore->outbound_key[i]);

        counts[outbound_class(key)] += node == NULL || node->id == outbound_node(key);
    }
    if (node != NULL && node != lcore->node)
        return;
    for (size_t slot = __atomic_load_n(&lcore->hot.queue_room, __ATOMIC_RELAXED);
         slot < PEEK(lcore->queue_depth); slot++)
        counts[__atomic_load_n(&lcore->hot.queue_class[slot], __ATOMIC_RELAXED)]++;
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++)
        counts[size_class] += (int64_t)stacked(lcore, size_class);
}

void hsl_cache_visit(const struct lcore *lcore, void (*visit)(void *, unsigned, void *),
                     void *context)
{
    for (size_t i = 0; i < PEEK(lcore->outbound_count); i++)
        visit(lcore->outbound[i], outbound_class(PEEK(lcore->outbound_key[i])), context);
    for (size_t slot = lcore->hot.queue_room; slot < PEEK(lcore->queue_depth); slot++)
        visit(lcore->hot.queue[slot], lcore->hot.queue_class[slot], context);
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        for (size_t i = 0; i < stacked(lcore, size_class); i++)
            visit(bottom_of(lcore, size_class)[i], size_class, context);
    }
}
