/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/cache.h"

#include "lcore/large.h"
#include "lcore/queue.h"
#include "lcore/reclaim.h"
#include "node/supply.h"
#include "slab/span.h"

#define FIRST_LIMIT_BYTES (32 * KIB)
/* Over its allowance, a class takes room from another once in this many misses. */
#define DENIALS_PER_CUT 16
#define DENIALS_PER_BLOCK_SEARCH 1024
#define DEPTH_MAX 6144
#define REFILLS_PER_RECLAIM 16
/* The most objects that one call sends away to fit a smaller allowance. */
#define CUTS_PER_CALL 256

/*
 * When a peak of traffic ends, objects die in no order, and the last few of each class would pin as
 * many spans. So an lcore that has given back more scattered objects than it could cache, and taken
 * few, drains: it caches nothing, behind a short queue, until it allocates again.
 */
#define DRAIN_LEVEL_MAX (16384 * LEAST_WEIGHT)
#define DRAINING_QUEUE 4
#define TAKEN_FACTOR 4 /* one object taken makes up for this many given */

static size_t drain_level(const struct lcore *lcore)
{
    return min_size(cache_allowance(lcore->node) / 2, DRAIN_LEVEL_MAX);
}

static void set_draining(struct lcore *lcore, bool draining)
{
    lcore->draining = draining;
    POKE(lcore->refuses_batches, draining);
}

static void raise_given_back(struct lcore *lcore, size_t weight)
{
    size_t level = drain_level(lcore);

    lcore->given_back = min_size(lcore->given_back + weight, 2 * level);
    if (lcore->given_back > level && !lcore->draining) {
        set_draining(lcore, true);
        lcore->chore_countdown = 0;
    }
}

static void lower_given_back(struct lcore *lcore, size_t weight)
{
    lcore->given_back -= min_size(weight, lcore->given_back);
    if (lcore->draining && lcore->given_back <= drain_level(lcore))
        set_draining(lcore, false);
}

/* By a sample: whether many of the objects lie far from the one before. */
static bool is_scattered(void *const *objects, size_t count)
{
    size_t jumps = 0;

    for (size_t i = 1; i < count; i += 8)
        jumps += ((uintptr_t)objects[i] ^ (uintptr_t)objects[i - 1]) >= SLAB_BYTES;
    return jumps * 32 > count;
}

/* To the ring of the lcore that last took from the first object's span. False if that is none. */
static bool send_to_ring(struct lcore *lcore, unsigned size_class, void *const *objects,
                         size_t count)
{
    struct account *account = &lcore->account;
    struct node *node = lcore->node;
    uint32_t taker = PEEK(run_descriptor(span_of(&node->shared->regions, objects[0]))->taker);

    if (taker == 0 || taker == account->number) {
        /* Not for another lcore's objects: a prefetch would take the lines that it is filling. */
        hsl_queue_note_order(lcore, size_class, objects, count);
        return false;
    }
    const struct lcore *receiver = lcore_by_id(node->shared, taker - 1);

    /* `taker` orders nothing, so the table need not show that handle yet. */
    if (receiver == NULL || PEEK(receiver->owner) == 0 || PEEK(receiver->refuses_batches))
        return false;
    unsigned slots = node_ring_slots(node, true);

    if (slots < RING_SLOTS && !is_scattered(objects, count))
        slots = node_ring_slots(node, false);
    if (!hsl_ring_send(lcore_ring(receiver), slots, account->number, size_class, objects, count)) {
        hsl_tally(node, account, size_class, TALLY_RING_OVERFLOWS, 1);
        return false;
    }
    hsl_tally_held(node, account, size_class, -(int64_t)count);
    hsl_tally(node, account, size_class, TALLY_REMOTE_FREES, (int64_t)count);
    return true;
}

static void send(struct lcore *lcore, unsigned size_class, void *const *objects, size_t count)
{
    size_t weight = count * class_weight(size_class);

    /*
     * A draining lcore tries a ring only now and then, to notice if it has become a pipeline's
     * consumer.
     */
    if ((!lcore->draining || ++lcore->evictions % 16 == 0) &&
        send_to_ring(lcore, size_class, objects, count))
        lower_given_back(lcore, lcore->draining ? drain_level(lcore) / 64 : weight);
    else if (hsl_supply_give(lcore->node, &lcore->account, size_class, objects, count) * 2 > count)
        raise_given_back(lcore, weight);
    else if (!lcore->draining)
        lower_given_back(lcore, weight);
}

/* How many objects enter or leave a stack at a time. */
static size_t batch_of(const struct lcore *lcore, unsigned size_class)
{
    return min_size(divide_up(PEEK(lcore->limit[size_class]), 2), RING_BATCH);
}

/* Sends away `count` objects from below a stack's newest batch. */
static void shed(struct lcore *lcore, unsigned size_class, size_t count)
{
    struct hsl_stack *stack = &lcore->stacks[size_class];
    size_t kept = min_size(stack_size(stack) - count, RING_BATCH);
    void **first = stack->top - kept - count;

    HSL_PUBLISH(stack->top, first);
    send(lcore, size_class, first, count);
    memmove(first, first + count, kept * sizeof(*first));
    HSL_PUBLISH(stack->top, first + kept);
}

/* Returns the newest `count` objects of a stack to their spans. */
static void give_newest(struct lcore *lcore, unsigned size_class, size_t count)
{
    struct hsl_stack *stack = &lcore->stacks[size_class];
    void **first = stack->top - count;

    HSL_PUBLISH(stack->top, first);
    hsl_supply_give(lcore->node, &lcore->account, size_class, first, count);
}

/* Lowers a limit by a batch, and returns by how much. */
static size_t cut_limit(struct lcore *lcore, unsigned size_class)
{
    size_t cut = min_size(PEEK(lcore->limit[size_class]), RING_BATCH);
    size_t size = stack_size(&lcore->stacks[size_class]), limit;

    cut = lcore->draining ? cut : batch_of(lcore, size_class);
    limit = PEEK(lcore->limit[size_class]) - cut;
    if (size > limit)
        shed(lcore, size_class, size - limit);
    hsl_stack_set_limit(lcore, size_class, limit);
    return cut;
}

/* The class after `size_class` that has a limit. granted > 0. */
static unsigned next_in_use(const struct lcore *lcore, unsigned size_class)
{
    do {
        size_class = size_class + 1 < lcore->classes_placed ? size_class + 1 : 0;
    } while (PEEK(lcore->limit[size_class]) == 0);
    return size_class;
}

static size_t cut_a_limit(struct lcore *lcore)
{
    lcore->victim = next_in_use(lcore, lcore->victim);
    return cut_limit(lcore, lcore->victim);
}

/* Moves toward the allowance, which changes with the node. Returns the stacks' part of it. */
static size_t fit_allowance(struct lcore *lcore)
{
    size_t allowance = cache_allowance(lcore->node);
    size_t depth = clamp_size(allowance / 4 / QUEUED_MAX, 1, HSL_QUEUE_SLOTS);
    size_t for_stacks = allowance - min_size(depth * QUEUED_MAX, allowance / 4);

    if (lcore->draining) {
        for_stacks = 0;
        depth = min_size(depth, DRAINING_QUEUE);
    } else if (PEEK(lcore->node->tight)) {
        for_stacks /= 4;
    }
    hsl_queue_fit(lcore, depth);
    for (size_t cut = 0; lcore->granted > for_stacks && cut < CUTS_PER_CALL;)
        cut += max_size(cut_a_limit(lcore), CUTS_PER_CALL / 16);
    if (lcore->granted > for_stacks)
        lcore->chore_countdown = 0;
    return for_stacks;
}

/*
 * Called on each miss of a class, by an empty stack or a full one. Its limit doubles up to `depth`
 * while the allowance lasts, so the classes that a program uses get the room.
 */
static void adapt(struct lcore *lcore, unsigned size_class, size_t depth)
{
    size_t allowance = fit_allowance(lcore), weight = class_weight(size_class);
    size_t limit = PEEK(lcore->limit[size_class]);

    if (PEEK(lcore->stack_block) == NULL) {
        if (lcore->denials++ % DENIALS_PER_BLOCK_SEARCH == 0)
            hsl_stacks_find_block(lcore);
        return;
    }
    if (limit >= depth || lcore->granted > allowance)
        return;
    size_t first =
        min_size(FIRST_LIMIT_BYTES / hsl_classes[size_class].charge, allowance / 16 / weight);
    size_t wanted = min_size(max_size(first, max_size(2 * limit, 2)), depth);
    size_t spare = min_size((allowance - lcore->granted) / weight, hsl_stacks_spare(lcore));

    if (spare != 0)
        hsl_stack_set_limit(lcore, size_class, min_size(wanted, limit + spare));
    else if (4 * (limit + 1) * weight <= allowance && ++lcore->denials % DENIALS_PER_CUT == 0)
        cut_a_limit(lcore);
}

void hsl_cache_make_room(struct lcore *lcore, unsigned size_class, size_t wanted)
{
    const struct hsl_stack *stack = &lcore->stacks[size_class];
    size_t depth = hsl_classes[size_class].depth;

    /* Objects that flow one way gain nothing by a deep stack, and would pin their slabs. */
    if (lcore->surplus[size_class] > DEPTH_MAX && PEEK(lcore->limit[size_class]) > depth)
        cut_limit(lcore, size_class);
    adapt(lcore, size_class, depth);

    size_t batch = batch_of(lcore, size_class);

    if (stack_room(stack) < wanted && batch != 0 && stack_size(stack) >= batch) {
        shed(lcore, size_class, batch);
        if (lcore->surplus[size_class] <= DEPTH_MAX)
            lcore->surplus[size_class] += (uint16_t)batch;
    }
}

void hsl_cache_overflow(struct lcore *lcore, unsigned size_class, void *object)
{
    if (!lcore->draining || lcore->granted != 0)
        hsl_cache_make_room(lcore, size_class, 1);
    if (!stack_try_push(&lcore->stacks[size_class], object))
        send(lcore, size_class, &object, 1);
}

/* One batch at a time, with the next chore due at once. */
static void empty_ring(struct lcore *lcore)
{
    struct ring *ring = lcore_ring(lcore);

    for (unsigned slot = 0; slot < RING_SLOTS; slot++) {
        if (ring_count(PEEK(ring->state[slot])) != 0) {
            hsl_supply_drain_slot(lcore->node, &lcore->account, ring, slot);
            lcore->chore_countdown = 0;
            return;
        }
    }
}

void hsl_cache_do_chores(struct lcore *lcore)
{
    fit_allowance(lcore);
    if (lcore->draining)
        empty_ring(lcore);
    if (PEEK(lcore->node->tight))
        hsl_large_flush(lcore, &lcore->account);
    if (lcore->granted == 0)
        return;
    /*
     * The same few cached objects can be reused for ever, each keeping a span that is otherwise
     * free. So sample one, and if it does, give the stack back: the refill takes from the lowest
     * spans.
     */
    unsigned size_class = lcore->inspected = next_in_use(lcore, lcore->inspected);
    const struct hsl_stack *stack = &lcore->stacks[size_class];
    size_t size = stack_size(stack);

    if (size != 0 &&
        hsl_supply_wants_back(lcore->node, size_class, stack->bottom[++lcore->denials % size])) {
        give_newest(lcore, size_class, min_size(size, CUTS_PER_CALL));
        lcore->chore_countdown /= 16;
    }
}

/* Moves every batch of the ring that fits onto its stack. */
static void receive(struct lcore *lcore)
{
    struct ring *ring = lcore_ring(lcore);
    unsigned left = 0, last_left = 0, slots = node_ring_slots(lcore->node, false);

    for (unsigned slot = 0; slot < slots; slot++) {
        unsigned state = PEEK(ring->state[slot]), size_class = ring_class(state);
        size_t count = ring_count(state);

        if (count == 0)
            continue;
        struct hsl_stack *stack = &lcore->stacks[size_class];

        if (count > stack_room(stack)) {
            if (left++ <= lcore->evictions % (slots / 2 + 1))
                last_left = slot;
        } else if (hsl_ring_receive(ring, lcore->account.number, slot, state, stack->top)) {
            hsl_tally_held(lcore->node, &lcore->account, size_class, (int64_t)count);
            HSL_PUBLISH(stack->top, stack->top + count);
            lower_given_back(lcore, count * class_weight(size_class));
        }
    }
    /* Batches of classes that this lcore has stopped using must not keep the ring full. */
    if (left > slots / 2) {
        lcore->evictions++;
        hsl_supply_drain_slot(lcore->node, &lcore->account, ring, last_left);
    }
}

static size_t take(struct lcore *lcore, unsigned size_class, size_t align, void **objects,
                   size_t wanted)
{
    /* Little by little, so that the call that finds the heap full has few left to do. */
    if (PEEK(lcore->node->tight) && ++lcore->refills % REFILLS_PER_RECLAIM == 0)
        hsl_reclaim_one(lcore, lcore->refills / REFILLS_PER_RECLAIM);

    size_t count =
        hsl_supply_take(lcore->node, &lcore->account, size_class, align, objects, wanted);

    lower_given_back(lcore, TAKEN_FACTOR * count * class_weight(size_class));
    return count;
}

/* Adds a batch from spans, with the lowest address on top. Its memory is likely to be cold. */
static void refill(struct lcore *lcore, unsigned size_class, size_t align)
{
    struct hsl_stack *stack = &lcore->stacks[size_class];
    void *objects[RING_BATCH];
    size_t count = take(lcore, size_class, align, objects, batch_of(lcore, size_class));
    void **top = stack->top;

    for (size_t i = 0; i < count; i++) {
        prefetch_to_write(objects[i]);
        top[count - 1 - i] = objects[i];
    }
    HSL_PUBLISH(stack->top, top + count);
}

/* Nearly empty: too little to keep the next calls off the slow path. */
static bool is_low(const struct lcore *lcore, unsigned size_class)
{
    return stack_size(&lcore->stacks[size_class]) * 4 < batch_of(lcore, size_class);
}

/*
 * The depth for a stack that has run empty. If it overflowed before, the objects come and go in
 * swings, and it should be deep enough to hold a whole one, unless that is above DEPTH_MAX.
 */
static size_t depth_for_swing(struct lcore *lcore, unsigned size_class)
{
    size_t swing = (size_t)PEEK(lcore->limit[size_class]) + lcore->surplus[size_class];

    lcore->surplus[size_class] = 0;
    return max_size(swing <= DEPTH_MAX ? swing : 0, hsl_classes[size_class].depth);
}

void *hsl_cache_get(struct lcore *lcore, unsigned size_class, size_t align)
{
    struct hsl_stack *stack = &lcore->stacks[size_class];
    void *object = hsl_stack_pop(stack);

    if (object != NULL)
        return object;
    lcore_end_turn(lcore);
    if (queue_length(lcore) != 0)
        HSL_FOR_LAYOUT(hsl_queue_file)(&lcore->hot);
    adapt(lcore, size_class, depth_for_swing(lcore, size_class));
    if (PEEK(lcore->limit[size_class]) == 0)
        return take(lcore, size_class, align, &object, 1) != 0 ? object : NULL;
    if (is_low(lcore, size_class))
        receive(lcore);
    if (is_low(lcore, size_class))
        refill(lcore, size_class, align);
    return hsl_stack_pop(stack);
}

void hsl_cache_flush(struct lcore *lcore)
{
    hsl_queue_flush(lcore);
    for (unsigned size_class = 0; size_class < lcore->classes_placed; size_class++) {
        size_t count = stack_size_seen(lcore, size_class);

        if (count != 0)
            give_newest(lcore, size_class, count);
    }
    hsl_large_flush(lcore, &lcore->account);
    hsl_account_settle(&lcore->account);
}

void hsl_cache_open(struct lcore *lcore)
{
    memset(lcore->surplus, 0, sizeof(lcore->surplus));
    lcore->given_back = lcore->large_turns = 0;
    set_draining(lcore, false);
    hsl_stacks_reset(lcore);
    fit_allowance(lcore);
    hsl_stacks_find_block(lcore);
}

void hsl_cache_count(const struct lcore *lcore, const struct node *node, int64_t *counts)
{
    for (size_t slot = queue_start(lcore), end = queue_end(lcore); slot < end; slot++) {
        unsigned key = queue_key(lcore, slot);

        counts[key & 0xff] += node == NULL || (unsigned)node->id == key >> 8;
    }
    if (node != NULL && node != lcore->node)
        return;
    for (unsigned size_class = 0; size_class < CLASSES; size_class++)
        counts[size_class] += (int64_t)stack_size_seen(lcore, size_class);
}

void hsl_cache_visit(const struct lcore *lcore, void (*visit)(void *, unsigned, void *),
                     void *context)
{
    for (size_t slot = queue_start(lcore); slot < queue_end(lcore); slot++)
        visit(lcore->hot.queue[slot], queue_key(lcore, slot) & 0xff, context);
    for (unsigned size_class = 0; size_class < CLASSES; size_class++) {
        for (size_t i = 0; i < stack_size_seen(lcore, size_class); i++)
            visit(lcore->stacks[size_class].bottom[i], size_class, context);
    }
}
