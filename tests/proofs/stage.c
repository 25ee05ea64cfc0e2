/* SPDX-License-Identifier: BSD-3-Clause */
#include "stage.h"

#include <stdlib.h>

#include "debug/object.h"
#include "lcore/reclaim.h"
#include "node/supply.h"

#define STAMP sizeof(uint64_t) /* each further one would be a place to switch threads */

struct hsl_heap *stage;
struct hand *hands;

static void keep(struct hand *hand, void *object, size_t size)
{
    verify(hand->count < HAND_ITEMS, "the hand is full");

    struct item item = item_stamp(object, STAMP, world_offset(&hand->items[hand->count]));

    item.size = size;
    /* Not an assignment: gcc reports no store of a struct that a call returns. */
    memcpy(&hand->items[hand->count], &item, sizeof(item));
    hand->count++;
}

static void *allocate(struct hand *hand, size_t size)
{
    void *object;

    if (hand->budget != NULL)
        return hand->lcore != NULL
                   ? hsl_budget_alloc_aligned(hand->lcore, hand->budget, size, hand->align)
                   : hsl_heap_budget_alloc(hand->heap, hand->budget, size, hand->align);
    if (hand->pool == NULL)
        return hand->lcore != NULL ? hsl_alloc_aligned(hand->lcore, size, hand->align)
                                   : hsl_heap_alloc_on(hand->heap, size, hand->align, HSL_NODE_ANY);
    if (hand->lcore != NULL)
        return hsl_pool_get(hand->lcore, hand->pool);
    return hsl_heap_pool_get(hand->heap, hand->pool, &object, 1) == 0 ? object : NULL;
}

static void release(struct hand *hand, void *object)
{
    if (hand->pool != NULL && hand->lcore != NULL)
        hsl_pool_put(hand->lcore, hand->pool, object);
    else if (hand->pool != NULL)
        hsl_heap_pool_put(hand->heap, hand->pool, &object, 1);
    else if (hand->lcore != NULL)
        hsl_free(hand->lcore, object);
    else
        hsl_heap_free(hand->heap, object);
}

void stage_open(size_t bytes)
{
    static struct hsl_heap *views[BALLAST + 1];

    free(stage);
    stage = rig_heap(world_map(bytes), bytes, false);
    hands = world_map((BALLAST + 1) * sizeof(*hands));
    for (unsigned thread = 0; thread <= BALLAST; thread++) {
        free(views[thread]);
        hands[thread].heap = views[thread] = rig_join(stage, PID_OF(thread));
        hands[thread].align = TAGGED_ALIGN;
    }
}

void stage_deal(unsigned thread, size_t size, size_t count)
{
    while (count-- > 0)
        act_take(thread, size);
}

void stage_narrow(size_t bytes)
{
    struct hand *hand = &hands[BALLAST];
    struct node *node = node_by_id(stage->shared, 0);
    struct run run;

    /* Few objects, since every schedule ends by freeing them. */
    while (node_free_slabs(node) * SLAB_BYTES > bytes + 3 * SUPERSLAB_BYTES &&
           (run = hsl_supply_claim(node, NULL, SLAB_LARGE, SUPERSLAB_SLABS, 1)).region)
        keep(hand, run_address(run), 1);
    /* No call of the interface asks for a single slab. */
    while ((run = hsl_supply_claim(node, NULL, SLAB_LARGE, 1, 1)).region)
        keep(hand, run_address(run), 1);
    act_give(BALLAST, bytes / SLAB_BYTES);
}

void stage_pool(size_t count, size_t cache_size)
{
    struct hsl_pool_config config = {
        .name = "stage", .count = count, .object_size = 64, .cache_size = cache_size};
    struct hsl_error error;
    struct hsl_pool *pool = hsl_pool_create(stage, 0, &config, &error);

    verify(pool != NULL, "%s", error.message);
    for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
        hands[thread].pool = pool;
}

void stage_budget(size_t limit)
{
    struct hsl_budget *budget = rig_budget(stage, limit);

    for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
        hands[thread].budget = budget;
}

size_t stage_charges(void)
{
    size_t bytes = 0;

    for (unsigned thread = 0; thread < MAX_FIBERS; thread++) {
        for (size_t i = 0; i < hands[thread].count; i++)
            bytes += rig_charge(stage, hands[thread].items[i].at);
    }
    return bytes;
}

void stage_lay_out(size_t size, size_t align, const char *slots)
{
    struct hand *hand = &hands[BALLAST];
    size_t first = hand->count;

    hand->align = align;
    do {
        act_take(BALLAST, size);
    } while (span_free(span_state(span_of(&stage->shared->regions, hand->items[first].at))) != 0);
    for (size_t slot = strlen(slots); slot-- > 0;) {
        struct item item = hand->items[first + slot];

        hand->items[first + slot] = hand->items[hand->count - 1];
        hand->items[hand->count - 1] = item;
        if (slots[slot] == '.')
            act_give(BALLAST, 1);
        else if (slots[slot] != '#')
            stage_pass(BALLAST, (unsigned)(slots[slot] - '0'), 1);
    }
}

void stage_pass(unsigned from, unsigned to, size_t count)
{
    verify(count <= hands[from].count, "hand %u has too few objects", from);
    while (count-- > 0)
        hands[to].items[hands[to].count++] = hands[from].items[--hands[from].count];
}

void stage_wind_up(unsigned thread, bool to_overflow)
{
    struct hsl_lcore_stats stats;

    do {
        verify(hands[thread].count > 0, "hand %u has too few objects", thread);
        world_mark();
        act_give(thread, 1);
        verify(hsl_stats_lcore(stage, hsl_lcore_id(hands[thread].lcore), &stats) == 0,
               "hand %u has no statistics", thread);
    } while ((to_overflow ? stats.events.ring_overflows : stats.events.remote_frees) == 0);
    world_rewind();
}

static int by_address(const void *a, const void *b)
{
    const struct item *first = a, *second = b;

    return (first->at > second->at) - (first->at < second->at);
}

void stage_verify_hands(void)
{
    static struct item all[(BALLAST + 1) * HAND_ITEMS];
    size_t count = 0;

    for (unsigned thread = 0; thread <= BALLAST; thread++) {
        memcpy(all + count, hands[thread].items, hands[thread].count * sizeof(*all));
        count += hands[thread].count;
    }
    qsort(all, count, sizeof(*all), by_address);
    for (size_t i = 0; i < count; i++) {
        verify(i == 0 || all[i - 1].at + all[i - 1].size <= all[i].at, "%p is held twice",
               (void *)all[i].at);
        item_verify(all[i], STAMP);
    }
}

void stage_verify_books(void)
{
    size_t lcores = 0, counted = rig_stats(stage, 0).lcores;

    for (unsigned thread = 0; thread <= BALLAST; thread++)
        lcores += hands[thread].lcore != NULL;
    verify(counted == lcores, "the node counts %zu lcores, and has %zu", counted, lcores);
    verify_consistent(stage);
}

static void verify_budget(void)
{
    if (hands[0].budget != NULL)
        verify(hsl_budget_used(hands[0].budget) == stage_charges(),
               "the budget counts %zu bytes, and its objects have %zu",
               hsl_budget_used(hands[0].budget), stage_charges());
}

void stage_check(void)
{
    stage_verify_hands();
    stage_verify_books();
    verify_budget();
    for (unsigned thread = 0; thread <= BALLAST; thread++) {
        if (hands[thread].lcore != NULL)
            act_unpark(thread, 0);
        act_give(thread, SIZE_MAX);
        act_detach(thread, 0);
    }
    if (hands[0].pool != NULL) {
        struct hsl_pool_stats stats;

        hsl_pool_read_stats(hands[0].pool, &stats);
        while (hands[0].count < stats.max_count)
            act_take(0, stats.object_size);
        stage_verify_hands();
        verify(stats.available == stats.count && allocate(&hands[0], 0) == NULL,
               "the pool's count is wrong");
        hsl_pool_destroy(hands[0].pool);
    }
    verify_budget();
    verify_empty(stage);
}

void stage_check_one_won(void)
{
    verify(hands[0].refusals + hands[1].refusals == 1, "there was room for exactly one");
    stage_check();
}

void act_attach(unsigned thread, size_t cpu)
{
    hands[thread].lcore = rig_attach(hands[thread].heap, (int)cpu);
}

void act_detach(unsigned thread, UNUSED size_t unused)
{
    hsl_lcore_detach(hands[thread].lcore);
    hands[thread].lcore = NULL;
}

void act_flush(unsigned thread, UNUSED size_t unused)
{
    hsl_lcore_flush(hands[thread].lcore);
}

void act_try(unsigned thread, size_t size)
{
    struct hand *hand = &hands[thread];
    void *object = allocate(hand, size);

    if (object != NULL)
        keep(hand, object, size);
    else
        hand->refusals++;
}

void act_take(unsigned thread, size_t size)
{
    size_t count = hands[thread].count;

    act_try(thread, size);
    verify(hands[thread].count > count, "thread %u got no %zu bytes, though they fit", thread,
           size);
}

/* An object leaves the hand first, so that one which a killed thread was freeing counts as lost. */
void act_give(unsigned thread, size_t count)
{
    struct hand *hand = &hands[thread];

    for (; count > 0 && hand->count > 0; count--) {
        struct item item = hand->items[--hand->count];

        item_verify(item, STAMP);
        release(hand, item.at);
    }
}

void act_give_bulk(unsigned thread, size_t count)
{
    struct hand *hand = &hands[thread];
    void *objects[BULK];

    verify(count <= min_size(hand->count, BULK), "hand %u cannot free %zu at once", thread, count);
    for (size_t i = 0; i < count; i++)
        objects[i] = hand->items[--hand->count].at;
    hsl_free_bulk(hand->lcore, objects, count);
}

void act_take_bulk(unsigned thread, size_t size)
{
    struct hand *hand = &hands[thread];
    void *objects[BULK];
    int result =
        hand->budget != NULL
            ? hsl_budget_alloc_bulk(hand->lcore, hand->budget, size, hand->align, objects, BULK)
            : hsl_zalloc_bulk(hand->lcore, size, hand->align, objects, BULK);

    verify(result == 0, "a bulk allocation of thread %u returned %d", thread, result);
    for (size_t i = 0; i < BULK; i++)
        keep(hand, objects[i], size);
}

void act_park(unsigned thread, UNUSED size_t unused)
{
    hsl_lcore_park(hands[thread].lcore);
}

void act_unpark(unsigned thread, UNUSED size_t unused)
{
    hsl_lcore_unpark(hands[thread].lcore);
}

void act_reclaim(unsigned thread, size_t lcore_id)
{
    hsl_reclaim_from(lcore_by_id(stage->shared, lcore_id), lcore_of(hands[thread].lcore),
                     PID_OF(thread));
}

void act_set_limit(unsigned thread, size_t limit)
{
    hsl_budget_set_limit(hands[thread].budget, limit);
}

void act_resize(unsigned thread, size_t size)
{
    struct hand *hand = &hands[thread];
    struct item item = hand->items[--hand->count];
    char *resized = hsl_heap_realloc(hand->heap, item.at, size, hand->align, HSL_NODE_ANY);

    hand->refusals += resized == NULL;
    if (resized != NULL)
        item = (struct item){resized, size, item.stamp};
    item_verify(item, STAMP);
    keep(hand, item.at, item.size);
}
