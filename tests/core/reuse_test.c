/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that lcores hold comes back without their help, and the counts say what is true. */
#include <hugeslab/debug.h>

#include "core/fixture.h"

/* Leaves a cached object in most spans of a heap that is otherwise free. */
static void scatter_cache(struct hsl_lcore *lcore)
{
    struct objects objects = allocate_many(the.lcore, 200, capacity() / 2 / 256);

    shuffle(&objects);
    hsl_lcore_flush(the.lcore);
    for (int i = 0; i < 200; i++)
        hsl_free(lcore, objects.at[--objects.count]);
    free_all(NULL, &objects);
    require(lcore_stats(lcore).cached > 0);
}

TEST(a_parked_cache_is_taken_before_anybody_is_refused)
{
    fixture_open(32 * MIB);
    size_t most = capacity() / 10 * 9;

    for (int round = 0; round < 2; round++) {
        scatter_cache(the.other);
        hsl_lcore_park(the.other);
        hsl_lcore_unpark(the.other);
        assert_null(hsl_alloc(the.lcore, most));
        hsl_lcore_park(the.other);

        void *object = allocate(round == 0 ? the.lcore : NULL, most, 16);

        require(object != NULL);
        assert_int_equal(lcore_stats(the.other).cached, 0);
        hsl_lcore_unpark(the.other);
        hsl_free(the.other, object);
    }
    hsl_lcore_park(the.other);
    hsl_lcore_detach(the.other);
    the.other = attach(the.cpu);
    assert_heap_empty();
}

TEST(parking_keeps_the_cache_while_nobody_needs_it)
{
    fixture_open(64 * MIB);
    hsl_free(the.lcore, hsl_alloc(the.lcore, 100));

    size_t cached = lcore_stats(the.lcore).cached;
    struct objects objects;

    hsl_lcore_park(the.lcore);
    objects = allocate_many(the.other, 1000, 10000);
    free_all(the.other, &objects);
    hsl_lcore_unpark(the.lcore);
    assert_int_equal(lcore_stats(the.lcore).cached, cached);
}

TEST(large_objects_that_a_sleeper_keeps_are_taken_before_anybody_is_refused)
{
    fixture_open(64 * MIB);
    size_t whole = node_stats(HSL_NODE_ANY).largest_free_run - 64;
    void *object = NULL;

    for (int round = 0; round < 20; round++) {
        struct objects objects = allocate_many(the.other, MIB, 5);

        object = objects.at[4];
        free_all(the.other, &objects);
    }
    assert_in_range(node_stats(HSL_NODE_ANY).cached, MIB, capacity() / 4);
    assert_int_equal(node_stats(HSL_NODE_ANY).in_use, 0);
    assert_int_equal(hsl_heap_walk(the.heap, NULL, NULL), 0);
    hsl_free(the.lcore, object);
    expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
    require((object = hsl_heap_alloc(the.heap, whole)) != NULL);
    hsl_free(the.lcore, object);
}

TEST(a_busy_lcore_moves_its_few_objects_out_of_spans_that_are_otherwise_empty)
{
    fixture_open(64 * MIB);
    need_unwatched_heap();
    scatter_cache(the.other);
    require(node_stats(HSL_NODE_ANY).pinned > 4 * MIB);
    for (int i = 0; i < 100000; i++)
        hsl_free(the.other, hsl_alloc(the.other, 200));
    assert_in_range(node_stats(HSL_NODE_ANY).pinned, 0, 256 * KIB);
}

TEST(the_largest_free_run_is_the_largest_object_that_fits)
{
    fixture_open(16 * MIB);
    need_unwatched_heap();
    for (int round = 0; round < 200; round++) {
        struct objects objects = fill_heap(NULL, 64 * KIB * random_between(5, 12));

        shuffle(&objects);
        for (size_t left = random_between(0, objects.count / 2); objects.count > left;)
            hsl_heap_free(the.heap, objects.at[--objects.count]);

        size_t largest = node_stats(HSL_NODE_ANY).largest_free_run;
        void *object = hsl_heap_alloc(the.heap, largest);

        require(object != NULL);
        hsl_heap_free(the.heap, object);
        for (size_t more = largest + 1; more < largest + 3 * MIB; more += 64 * KIB)
            assert_null(hsl_heap_alloc(the.heap, more));
        free_all(NULL, &objects);
    }
}

TEST(shrinking_in_a_full_heap_leaves_no_object_across_a_hugepage)
{
    fixture_open(16 * MIB);
    need_unwatched_heap();
    char *object = hsl_alloc(the.lcore, 4 * MIB);
    size_t size = 2 * MIB - (uintptr_t)object % (2 * MIB) + 1;
    struct objects rest = fill_heap(the.lcore, 60 * KIB);
    uint64_t failures = node_stats(HSL_NODE_ANY).events.failed_allocations;

    require(size <= 2 * MIB);
    paint(object, size, 1);
    object = hsl_realloc(the.lcore, object, size);
    require(object != NULL && (uintptr_t)object % (2 * MIB) == 0 && is_painted(object, size, 1));
    assert_int_equal(hsl_usable_size(the.lcore, object), align_up(size, 64 * KIB));
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, failures);
    objects_add(&rest, object);
    free_all(the.lcore, &rest);
    assert_heap_empty();
}

TEST(a_free_of_the_next_slot_is_caught_wherever_that_is)
{
    fixture_open(64 * MIB);
    for (size_t size = 32; size <= 256 * KIB; size += size / 2) {
        struct objects objects = {0};

        /* In the cache, in the span, never used, or no slot at all. */
        while (objects.count < min_size(1100, 4 * MIB / size)) {
            char *object = hsl_alloc_aligned(the.lcore, size, size == 32 ? 32 : 64);
            char *next = object + align_up(hsl_usable_size(the.lcore, object), 32);
            bool live = false;

            objects_add(&objects, object);
            for (size_t i = 0; i < objects.count; i++)
                live |= objects.at[i] == next;
            if (live)
                continue;
            if (objects.count % 2 == 0)
                hsl_free(the.lcore, next);
            else
                hsl_free_bulk(the.lcore, &(void *){next}, 1);
            assert_int_equal(take_misuses(NULL), 1);
        }
        free_all(the.lcore, &objects);
    }
}

TEST(bulk_calls_align_and_zero)
{
    void *objects[100];

    fixture_open(64 * MIB);
    for (int round = 0; round < 300; round++) {
        size_t size = random_between(0, (size_t)1 << random_between(4, 16));
        size_t align = (size_t)1 << random_between(0, 8), count = random_between(0, 100);

        assert_int_equal(hsl_alloc_bulk_aligned(the.lcore, size, align, objects, count), 0);
        for (size_t i = 0; i < count; i++)
            memset(objects[i], 0xff, size);
        hsl_free_bulk(the.lcore, objects, count);
        assert_int_equal(hsl_zalloc_bulk(the.lcore, size, align, objects, count), 0);
        for (size_t i = 0; i < count; i++) {
            const char *object = objects[i];

            require((uintptr_t)object % align == 0);
            require(size == 0 || (object[0] == 0 && memcmp(object, object + 1, size - 1) == 0));
        }
        assert_apart(objects, count, size);
        hsl_free_bulk(the.other, objects, count);
    }
    assert_int_equal(hsl_alloc_bulk_aligned(the.lcore, 64, 48, objects, 1), -EINVAL);
    assert_heap_empty();
}

TEST(an_object_twice_in_one_bulk_free_is_caught)
{
    void *objects[33];

    fixture_open(64 * MIB);
    assert_int_equal(hsl_alloc_bulk_aligned(the.lcore, 256, 64, objects, 32), 0);
    objects[32] = objects[7];
    hsl_free_bulk(the.lcore, objects, 33);
    expect_misuse(HSL_MISUSE_DOUBLE_FREE, objects[7]);
    assert_heap_empty();
}

TEST(a_typed_allocation_has_the_alignment_of_its_type)
{
    struct session {
        _Alignas(128) char key[200];
    };

    fixture_open(16 * MIB);
    for (int i = 0; i < 10; i++) {
        struct session *session = HSL_NEW(the.lcore, struct session);

        require(session != NULL && (uintptr_t)session % 128 == 0);
        require(hsl_usable_size(the.lcore, session) >= sizeof(*session));
    }
}

TEST(allocations_and_frees_are_counted_on_every_path)
{
    static const size_t sizes[] = {24, 3000, 70000, MIB};
    uint64_t calls = 0;
    void *burst[10];

    fixture_open_fake(2, 64 * MIB, false);
    struct hsl_lcore *callers[] = {the.lcore, attach(CPU_OF_NODE(1)), NULL};

    for (size_t i = 0; i < 900; i++, calls++)
        release(callers[i / 3 % 3], allocate(callers[i % 3], sizes[i / 9 % 4], i % 2 ? 16 : 64));
    assert_int_equal(lcore_stats(the.lcore).allocations, calls / 3);
    assert_int_equal(lcore_stats(the.lcore).frees, calls / 3);
    assert_int_equal(hsl_alloc_bulk(the.lcore, 100, burst, 10), 0);
    hsl_free_bulk(the.lcore, burst, 6);
    hsl_lcore_detach(callers[1]);
    assert_int_equal(node_stats(HSL_NODE_ANY).allocations, calls + 10);
    assert_int_equal(node_stats(HSL_NODE_ANY).frees, calls + 6);
    assert_int_equal(lcore_stats(attach(CPU_OF_NODE(1))).allocations, 0);
}

TEST(a_grown_node_gains_rings)
{
    fixture_open_fake(1, 4 * MIB, false);
    for (int i = 0; i < 32; i++)
        fixture_add_fake(0, 4 * MIB);

    /* Were they to share one ring, the second sender would find it full. */
    struct hsl_lcore *senders[] = {attach(the.cpu), attach(the.cpu)};
    struct objects first = allocate_many(the.lcore, 100, 2500),
                   second = allocate_many(the.other, 500, 2500);

    free_all(senders[0], &first);
    free_all(senders[1], &second);
    require(node_stats(0).events.remote_frees > 4096);
    assert_int_equal(node_stats(0).events.ring_overflows, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_parked_cache_is_taken_before_anybody_is_refused),
        HEAP_TEST(parking_keeps_the_cache_while_nobody_needs_it),
        HEAP_TEST(large_objects_that_a_sleeper_keeps_are_taken_before_anybody_is_refused),
        HEAP_TEST(a_busy_lcore_moves_its_few_objects_out_of_spans_that_are_otherwise_empty),
        HEAP_TEST(the_largest_free_run_is_the_largest_object_that_fits),
        HEAP_TEST(shrinking_in_a_full_heap_leaves_no_object_across_a_hugepage),
        HEAP_TEST(a_free_of_the_next_slot_is_caught_wherever_that_is),
        HEAP_TEST(bulk_calls_align_and_zero),
        HEAP_TEST(an_object_twice_in_one_bulk_free_is_caught),
        HEAP_TEST(a_typed_allocation_has_the_alignment_of_its_type),
        HEAP_TEST(allocations_and_frees_are_counted_on_every_path),
        HEAP_TEST(a_grown_node_gains_rings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
