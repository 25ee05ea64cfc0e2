/* SPDX-License-Identifier: BSD-3-Clause */
/* A pool's pile, shelves and registry, through the public interface. */
#include "scenarios.h"
#include "stage_pools.h"

#define OBJECT 64

static void pile_of_three(void)
{
    stage_open(4 * MIB);
    stage_pool(3, 0);
}

/* Each in a cell of its own, so that a cell can come back to the top. */
static void pile_of_singles(void)
{
    pile_of_three();
    stage_deal(0, OBJECT, 3);
    act_give(0, 3);
}

/* The next spare cell will link to an object's place, and not to a cell. */
static void pile_of_one(void)
{
    stage_open(4 * MIB);
    stage_pool(5, 0);
    stage_deal(0, OBJECT, 3);
    stage_deal(1, OBJECT, 2);
    act_give(1, 1);
}

static void put_three(unsigned thread, UNUSED size_t unused)
{
    struct hand *hand = &hands[thread];
    void *objects[3];

    for (size_t i = 0; i < COUNT_OF(objects); i++)
        objects[i] = hand->items[--hand->count].at;
    hsl_heap_pool_put(hand->heap, hand->pool, objects, COUNT_OF(objects));
}

/* All that is free lies on thread 0's shelf. */
static void shelf_of(size_t count)
{
    stage_open(4 * MIB);
    stage_pool(count, 0);
    act_attach(0, 0);
    stage_deal(0, OBJECT, count);
    act_give(0, count);
}

static void shelf_of_two(void)
{
    shelf_of(2);
}

static void two_shelves(void)
{
    shelf_of(3);
    act_attach(1, 0);
    stage_deal(1, OBJECT, 1);
}

static void full_cache(void)
{
    stage_open(4 * MIB);
    stage_pool(4, 2);
    act_attach(0, 0);
    act_attach(1, 0);
    stage_deal(0, OBJECT, 4);
    act_give(0, 2);
}

static void full_cache_alone(void)
{
    stage_open(4 * MIB);
    stage_pool(2, 2);
    act_attach(0, 0);
    stage_deal(0, OBJECT, 2);
    act_give(0, 2);
}

static void destroy(UNUSED unsigned thread, UNUSED size_t unused)
{
    hsl_pool_destroy(hands[0].pool);
}

static void list(unsigned thread, UNUSED size_t unused)
{
    struct hsl_pool_stats stats;

    if (hsl_stats_pool(stage, 0, &stats) == 0)
        verify(stats.count == 2 && stats.available == 2, "a listed pool is not whole");
    else
        hands[thread].refusals++;
}

static void pool_is_gone(void)
{
    for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
        hands[thread].pool = NULL;
    stage_check();
}

static struct hsl_pool **named; /* by thread */

static void empty_heap(void)
{
    stage_open(4 * MIB);
    named = world_map(MAX_FIBERS * sizeof(struct hsl_pool *));
}

static void create_named(unsigned thread, UNUSED size_t unused)
{
    struct hsl_pool_config config = {.name = "rx", .count = 1, .object_size = OBJECT};
    struct hsl_error error;

    named[thread] = hsl_pool_create(hands[thread].heap, 0, &config, &error);
    verify(named[thread] != NULL || error.code == EEXIST, "%s", error.message);
    verify(hsl_pool_find(hands[thread].heap, "rx") != NULL, "the name is taken, but not found");
}

static void one_has_the_name(void)
{
    verify((named[0] == NULL) != (named[1] == NULL), "both have the name, or neither");
    hsl_pool_destroy(named[0]);
    hsl_pool_destroy(named[1]);
    stage_check();
}

#define HALF_SLAB (32 * KIB) /* two objects to a span */

static void ungrown(void)
{
    stage_open(4 * MIB);
    stage_elastic_pool(0, 4, HALF_SLAB);
}

static void span_in_two_hands(void)
{
    ungrown();
    stage_deal(0, HALF_SLAB, 1);
    stage_deal(1, HALF_SLAB, 1);
}

static void span_half_free(void)
{
    ungrown();
    stage_deal(0, HALF_SLAB, 1);
}

/* A guaranteed object and a whole span lie on thread 0's shelf. */
static void span_shelved(void)
{
    stage_open(4 * MIB);
    stage_elastic_pool(1, 3, HALF_SLAB);
    act_attach(0, 0);
    stage_deal(0, HALF_SLAB, 3);
    act_give(0, 3);
}

/* Thread 1 uses another pool, whose next span will lie where thread 0's does now. */
static void two_pools(void)
{
    span_half_free();

    struct hsl_pool *first = hands[0].pool;

    stage_elastic_pool(0, 4, HALF_SLAB);
    hands[0].pool = hands[2].pool = first;
}

/* The pool can still reach exactly its greatest count, and leaves nothing behind. */
static void elastic_check(void)
{
    struct hsl_pool_stats stats;

    stage_verify_hands();
    verify_consistent(stage);
    for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
        act_give(thread, SIZE_MAX);
    hsl_pool_read_stats(hands[0].pool, &stats);
    verify(stats.available == stats.count, "the pool's count is wrong");
    stage_deal(0, HALF_SLAB, stats.max_count);
    act_try(0, HALF_SLAB);
    verify(hands[0].count == stats.max_count, "the pool grew too far");
    stage_verify_hands();
    hands[0].count = 0;
    hsl_pool_destroy(hands[0].pool);
    pool_is_gone();
}

static void give_and_grow_other(UNUSED unsigned thread, UNUSED size_t unused)
{
    act_give(0, 1);
    act_take(1, HALF_SLAB);
}

static void each_has_its_own(void)
{
    for (unsigned thread = 1; thread <= 2; thread++) {
        for (size_t i = 0; i < hands[thread].count; i++)
            verify(hsl_pool_index(hands[thread].pool, hands[thread].items[i].at) != SIZE_MAX,
                   "thread %u has another pool's object", thread);
    }
    act_give(1, SIZE_MAX);
    hsl_pool_destroy(hands[1].pool);
    elastic_check();
}

static void no_span_is_left(void)
{
    struct hsl_pool_stats stats;

    hsl_pool_read_stats(hands[0].pool, &stats);
    verify(stats.count == 0, "a span that is all free was kept");
    elastic_check();
}

/* With no lcore, what is given goes straight to its span. */
static void spans_end_with_their_objects(void)
{
    stage_verify_hands();
    for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
        act_give(thread, SIZE_MAX);
    no_span_is_left();
}

static void take_from_first(UNUSED unsigned thread, UNUSED size_t unused)
{
    act_try(2, HALF_SLAB);
}

const struct scenario pool_scenarios[] = {
    {"pool: a cell returns to the top of the pile under a taker",
     pile_of_singles,
     {{{act_take, OBJECT}}, {{act_take, OBJECT}, {act_take, OBJECT}, {act_give, 2}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"pool: a spare cell is filled under a bulk put",
     pile_of_one,
     {{{put_three, 0}}, {{act_give, 1}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"pool: three threads on the pile",
     pile_of_three,
     {{{act_take, OBJECT}, {act_give, 1}},
      {{act_take, OBJECT}, {act_give, 1}},
      {{act_take, OBJECT}}},
     stage_check,
     2,
     5},
    {"pool: a shelf's owner against two thieves",
     shelf_of_two,
     {{{act_try, OBJECT}, {act_give, 1}}, {{act_try, OBJECT}}, {{act_try, OBJECT}}},
     stage_check,
     3,
     EXHAUSTIVE},
    {"pool: two lcores take from each other",
     two_shelves,
     {{{act_try, OBJECT}, {act_try, OBJECT}},
      {{act_give, 1}, {act_try, OBJECT}, {act_try, OBJECT}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"pool: a cache spills and is flushed under a first get",
     full_cache,
     {{{act_give, 1}, {act_flush, 0}}, {{act_try, OBJECT}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"pool: destroyed while it is listed and flushed",
     shelf_of_two,
     {{{act_flush, 0}}, {{destroy, 0}}, {{list, 0}}},
     pool_is_gone,
     3,
     5},
    {"pool: destroyed while it is listed",
     shelf_of_two,
     {{{destroy, 0}}, {{list, 0}}},
     pool_is_gone,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"pool: destroyed while it is flushed",
     full_cache_alone,
     {{{act_flush, 0}}, {{destroy, 0}}},
     pool_is_gone,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"pool: two creators of one name",
     empty_heap,
     {{{create_named, 0}}, {{create_named, 0}}},
     one_has_the_name,
     1,
     2},
    {"pool: two threads grow it",
     ungrown,
     {{{act_take, HALF_SLAB}}, {{act_take, HALF_SLAB}}},
     spans_end_with_their_objects,
     2,
     4},
    {"pool: two threads free the last of a span",
     span_in_two_hands,
     {{{act_give, 1}}, {{act_give, 1}}},
     no_span_is_left,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"pool: a span ends under a taker who frees it again",
     span_half_free,
     {{{act_give, 1}}, {{act_take, HALF_SLAB}, {act_give, 1}}},
     no_span_is_left,
     3,
     5},
    {"pool: a span passes to another pool under a taker",
     two_pools,
     {{{give_and_grow_other, 0}}, {{take_from_first, 0}}},
     each_has_its_own,
     2,
     3},
    {"pool: it gives back under its owner's get",
     span_shelved,
     {{{act_try, HALF_SLAB}}, {{act_shrink, 0}}},
     elastic_check,
     2,
     3},
    {"pool: destroyed while it gives back",
     span_shelved,
     {{{destroy, 0}}, {{act_shrink, 0}}},
     pool_is_gone,
     2,
     3},
    {0},
};
