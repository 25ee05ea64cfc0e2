/* SPDX-License-Identifier: BSD-3-Clause */
#include "stage.h"

#include <stdlib.h>

#include "node/supply.h"

#define STAMP sizeof(uint64_t) /* each further one would be a place to switch threads */
#define BALLAST MAX_FIBERS     /* one more hand, which no thread has */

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

    if (hand->pool == NULL)
        return hand->lcore != NULL ? hsl_alloc(hand->lcore, size)
                                   : hsl_heap_alloc(hand->heap, size);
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
    struct run run;

    /* No call of the interface asks for a single slab. */
    while ((run = hsl_supply_claim(node_by_id(stage->shared, 0), NULL, SLAB_LARGE, 1, 1)).region)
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
        hsl_stats_lcore(stage, hsl_lcore_id(hands[thread].lcore), &stats);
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

void stage_check(void)
{
    stage_verify_hands();
    verify_consistent(stage);
    for (unsigned thread = 0; thread <= BALLAST; thread++) {
        act_give(thread, SIZE_MAX);
        act_detach(thread, 0);
    }
    if (hands[0].pool != NULL) {
        struct hsl_pool_stats stats;

        hsl_pool_read_stats(hands[0].pool, &stats);
        while (hands[0].count < stats.count)
            act_take(0, stats.object_size);
        stage_verify_hands();
        verify(stats.available == stats.count && allocate(&hands[0], 0) == NULL,
               "the pool's count is wrong");
        hsl_pool_destroy(hands[0].pool);
    }
    verify_empty(stage);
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

void act_resize(unsigned thread, size_t size)
{
    struct hand *hand = &hands[thread];
    struct item item = hand->items[--hand->count];
    char *resized = hsl_heap_realloc(hand->heap, item.at, size, 16, HSL_NODE_ANY);

    hand->refusals += resized == NULL;
    if (resized != NULL)
        item = (struct item){resized, size, item.stamp};
    item_verify(item, STAMP);
    keep(hand, item.at, item.size);
}
