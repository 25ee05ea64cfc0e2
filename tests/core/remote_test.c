/* SPDX-License-Identifier: BSD-3-Clause */
/* Any thread frees any object, and nobody waits. */
#include <pthread.h>
#include <stdatomic.h>

#include "core/fixture.h"

#define SIZE 100

/* Cached, but by neither lcore. */
static uint64_t bytes_in_rings(void)
{
    return node_stats(HSL_NODE_ANY).cached - lcore_stats(the.lcore).cached -
           lcore_stats(the.other).cached;
}

TEST(frees_travel_through_the_ring_to_the_allocating_lcore)
{
    fixture_open(64 * MIB);
    struct objects objects = allocate_many(the.lcore, SIZE, 50000), again = {0};
    uint64_t charge = node_stats(HSL_NODE_ANY).in_use / objects.count, sent;
    size_t freed = 0;

    while ((sent = lcore_stats(the.other).events.remote_frees) == 0) {
        require(freed < objects.count);
        hsl_free(the.other, objects.at[freed++]);
    }
    assert_int_equal(bytes_in_rings(), sent * charge);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.remote_frees, sent);

    /* Once its own cache is empty it gets those very objects, before any new one. */
    size_t wanted = lcore_stats(the.lcore).cached / charge + sent, returned = 0;

    while (again.count < wanted) {
        objects_add(&again, hsl_alloc(the.lcore, SIZE));
        for (size_t i = 0; i < freed; i++)
            returned += objects.at[i] == again.at[again.count - 1];
    }
    assert_int_equal(returned, sent);
    assert_int_equal(bytes_in_rings(), 0);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.ring_overflows, 0);
    memset(objects.at, 0, freed * sizeof(void *));
    free_all(the.lcore, &objects);
    free_all(the.lcore, &again);
    assert_heap_empty();
}

TEST(a_full_ring_overflows_without_loss)
{
    fixture_open(32 * MIB);
    struct objects objects = fill_heap(the.lcore, SIZE);
    size_t count = objects.count;

    free_all(the.other, &objects);
    struct hsl_events events = lcore_stats(the.other).events;

    require(events.remote_frees > 0 && events.remote_frees < count);
    require(events.ring_overflows > 0);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.ring_overflows, events.ring_overflows);
    assert_int_equal(node_stats(HSL_NODE_ANY).in_use, 0);
    require(bytes_in_rings() > 0);

    /* The ring's own lcore never runs again. */
    objects = fill_heap(the.other, SIZE);
    assert_int_equal(objects.count, count);
    assert_apart(objects.at, objects.count, SIZE);
    free_all(the.other, &objects);
    assert_heap_empty();
}

TEST(objects_outlive_their_lcore)
{
    fixture_open(32 * MIB);
    struct hsl_lcore *leaver = attach(the.cpu);
    struct objects early = allocate_many(leaver, SIZE, 5000);
    struct objects late = allocate_many(leaver, SIZE, 5000);

    for (size_t i = 0; i < late.count; i++)
        paint(late.at[i], SIZE, i);
    free_all(the.other, &early);
    require(node_stats(HSL_NODE_ANY).events.remote_frees > 0);
    hsl_lcore_detach(leaver);
    for (size_t i = 0; i < late.count; i++)
        require(is_painted(late.at[i], SIZE, i));
    free_all(the.other, &late);
    assert_int_equal(bytes_in_rings(), 0);
    assert_heap_empty();
}

#define MAILBOXES 512

static _Atomic(size_t *) mailboxes[MAILBOXES];
static atomic_uint damaged;

/* Swaps a new object for one that anyone made. Each holds its size at both ends. */
static void trade(struct hsl_lcore *lcore, size_t turn)
{
    size_t words = turn % 64 == 0 ? 40000 : turn % 8 == 0 ? 1000 : 2 + turn % 29;
    size_t *object = allocate(lcore, words * sizeof(size_t), turn % 5 == 0 ? 64 : 16);

    if (object == NULL) {
        damaged++;
        return;
    }
    object[0] = object[words - 1] = words;
    object = atomic_exchange(&mailboxes[turn * 7 % (MAILBOXES - 3)], object);
    if (object != NULL && object[object[0] - 1] != object[0])
        damaged++;
    release(lcore, object);
}

static void assert_trade_was_whole(void)
{
    for (size_t i = 0; i < MAILBOXES; i++)
        hsl_heap_free(the.heap, atomic_exchange(&mailboxes[i], NULL));
    assert_int_equal(damaged, 0);
    assert_heap_empty();
}

static void *trade_many(void *lcore)
{
    for (size_t turn = 0; turn < 20000; turn++)
        trade(lcore, turn);
    return NULL;
}

TEST(threads_with_and_without_lcores_free_each_others_objects)
{
    pthread_t threads[4];

    fixture_open(64 * MIB);
    struct hsl_lcore *lcores[COUNT_OF(threads)] = {the.lcore, the.other};

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, trade_many, lcores[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_trade_was_whole();
}

static void trade_under_signals(__attribute__((unused)) void *unused)
{
    fixture_open(64 * MIB);
    interrupt_often(trade);
    assert_trade_was_whole();
}

TEST(a_call_stopped_half_way_holds_up_no_other)
{
    child_run(trade_under_signals, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(frees_travel_through_the_ring_to_the_allocating_lcore),
        HEAP_TEST(a_full_ring_overflows_without_loss),
        HEAP_TEST(objects_outlive_their_lcore),
        HEAP_TEST(threads_with_and_without_lcores_free_each_others_objects),
        HEAP_TEST(a_call_stopped_half_way_holds_up_no_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
