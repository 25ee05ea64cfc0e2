/* SPDX-License-Identifier: BSD-3-Clause */
/* The walk, the leak summary and planned failures. */
#include <hugeslab/debug.h>

#include "core/fixture.h"

static void collect(void *object, size_t size, void *seen)
{
    assert_int_equal(size, hsl_heap_usable_size(the.heap, object));
    objects_add(seen, object);
}

TEST(the_walk_visits_exactly_the_live_objects)
{
    struct objects live = {0}, seen = {0};

    fixture_open_fake(2, 32 * MIB, false);
    struct hsl_lcore *callers[] = {the.lcore, the.other, attach(CPU_OF_NODE(1)), NULL};
    struct hsl_pool *pool = POOL(.count = 10, .object_size = 64);

    require(hsl_pool_get(the.lcore, pool) != NULL);
    assert_int_equal(hsl_heap_walk(the.heap, collect, &seen), 0);
    for (int i = 0; i < 6000; i++) {
        size_t size = random_between(0, (size_t)1 << (i % 100 == 0 ? 20 : random_between(4, 12)));

        objects_add(&live, allocate(callers[random_between(0, 3)], size, i % 3 ? 16 : 64));
    }
    /* Leaves freed objects in queues, stacks and rings, and on their way to another node. */
    shuffle(&live);
    while (live.count > 2000)
        release(callers[random_between(0, 3)], live.at[--live.count]);
    struct objects passing = allocate_many(the.lcore, 100, 3000);

    free_all(the.other, &passing);
    struct hsl_node_stats before = node_stats(HSL_NODE_ANY);

    assert_int_equal(hsl_heap_walk(the.heap, NULL, NULL), live.count);
    assert_int_equal(hsl_heap_walk(the.heap, collect, &seen), live.count);
    assert_int_equal(seen.count, live.count);
    assert_apart(live.at, live.count, 1);
    assert_apart(seen.at, seen.count, 1);
    assert_memory_equal(seen.at, live.at, live.count * sizeof(void *));
    assert_int_equal(node_stats(HSL_NODE_ANY).cached, before.cached);
    free(seen.at);
    free_all(the.lcore, &live);
    assert_int_equal(hsl_heap_walk(the.heap, NULL, NULL), 0);
}

static size_t print_leaks(char *text, size_t size)
{
    FILE *stream = fmemopen(text, size, "w");

    require(stream != NULL);
    size_t leaks = hsl_heap_print_leaks(the.heap, stream);

    fclose(stream);
    return leaks;
}

TEST(the_leak_summary_gives_sizes_examples_and_pools)
{
    char text[1024], line[128];
    void *frames[5];

    fixture_open(16 * MIB);
    struct hsl_pool *pool =
        POOL(.name = "frames", .count = 99, .object_size = 2000, .cache_size = 8);

    hsl_free(the.lcore, hsl_alloc(the.lcore, 500));
    assert_int_equal(print_leaks(text, sizeof(text)), 0);
    assert_string_equal(text, "hugeslab: 0 live objects\n");

    struct objects small = allocate_many(the.lcore, 60, 3);
    void *large = hsl_alloc(the.lcore, MIB);

    assert_int_equal(hsl_pool_get_bulk(the.lcore, pool, frames, 5), 0);
    assert_int_equal(print_leaks(text, sizeof(text)), 9);
    assert_contains(text, "3 live of up to 60 bytes, 180 in all");
    snprintf(line, sizeof(line), "1 live of up to %zu bytes, %zu in all, such as %p", MIB, MIB,
             large);
    assert_contains(text, line);
    assert_contains(text, "5 live of 2000 bytes in pool 0 \"frames\"");
    assert_contains(text, "9 live objects");
    free_all(the.lcore, &small);
}

#define KINDS 6

static void *allocate_kind(struct hsl_lcore *lcore, unsigned kind)
{
    static const size_t sizes[] = {64, 9000, 100000, MIB};

    if (kind % KINDS < COUNT_OF(sizes))
        return allocate(lcore, sizes[kind % KINDS], 16);
    if (kind % KINDS == 4)
        return allocate(lcore, 64, 64);
    return lcore != NULL ? hsl_zalloc(lcore, 64) : hsl_heap_realloc(the.heap, NULL, 64, 16, -1);
}

static void assert_nth_fails(struct hsl_lcore *lcore, struct hsl_lcore *bystander, unsigned nth)
{
    for (unsigned n = 1; n <= 3 * KINDS; n++) {
        void *object = allocate_kind(lcore, n), *unaffected = allocate_kind(bystander, n);

        fail_unless((object == NULL) == (n == nth), "call %u gave %p, with %u to fail", n, object,
                    nth);
        require(unaffected != NULL);
        release(lcore, object);
        release(bystander, unaffected);
    }
}

TEST(the_nth_allocation_fails_and_no_other)
{
    fixture_open(32 * MIB);
    for (unsigned nth = 1; nth <= 2 * KINDS; nth++) {
        hsl_lcore_fail_nth(the.lcore, nth);
        assert_nth_fails(the.lcore, nth % 2 ? the.other : NULL, nth);
        hsl_heap_fail_nth(the.heap, nth);
        assert_nth_fails(NULL, the.lcore, nth);
    }
    assert_heap_empty();
}

TEST(a_planned_failure_ends_with_zero_or_a_detach)
{
    fixture_open(32 * MIB);
    hsl_lcore_fail_nth(the.lcore, 2);
    hsl_lcore_fail_nth(the.lcore, 0);
    hsl_heap_fail_nth(the.heap, 2);
    hsl_heap_fail_nth(the.heap, 0);
    hsl_lcore_fail_nth(the.other, 2);
    hsl_lcore_detach(the.other);
    the.other = attach(the.cpu);
    assert_nth_fails(the.lcore, the.other, 0);
    assert_nth_fails(NULL, the.other, 0);
}

TEST(each_object_of_a_bulk_call_counts)
{
    void *objects[32];

    fixture_open(16 * MIB);
    for (unsigned nth = 1; nth <= 33; nth++) {
        assert_int_equal(hsl_alloc_bulk(the.lcore, 64, objects, 32), 0);
        hsl_free_bulk(the.lcore, objects, 32);
        hsl_lcore_fail_nth(the.lcore, nth);
        assert_int_equal(hsl_alloc_bulk(the.lcore, 64, objects, 32), nth <= 32 ? -ENOMEM : 0);
        assert_int_equal(hsl_heap_walk(the.heap, NULL, NULL), nth <= 32 ? 0 : 32);
    }
    assert_null(hsl_alloc(the.lcore, 64));
}

TEST(a_realloc_that_has_to_move_counts)
{
    fixture_open(16 * MIB);
    hsl_free(the.lcore, hsl_alloc(the.lcore, 1000));
    void *object = hsl_alloc(the.lcore, 50);

    paint(object, 50, 1);
    hsl_lcore_fail_nth(the.lcore, 1);
    if (!heap_is_watched())
        assert_ptr_equal(hsl_realloc(the.lcore, object, 55), object);
    assert_null(hsl_realloc(the.lcore, object, 1000));
    object = hsl_realloc(the.lcore, object, 1000);
    require(object != NULL && is_painted(object, 50, 1));
}

TEST(after_the_failure_the_inline_path_serves_again)
{
    need_unwatched_heap();
    fixture_open(16 * MIB);
    hsl_lcore_fail_nth(the.lcore, 2);
    void *first = hsl_alloc(the.lcore, 64);

    assert_null(hsl_alloc(the.lcore, 64));
    require(hsl_alloc_cached(the.lcore, 64) != NULL && hsl_free_cached(the.lcore, first));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(the_walk_visits_exactly_the_live_objects),
        HEAP_TEST(the_leak_summary_gives_sizes_examples_and_pools),
        HEAP_TEST(the_nth_allocation_fails_and_no_other),
        HEAP_TEST(a_planned_failure_ends_with_zero_or_a_detach),
        HEAP_TEST(each_object_of_a_bulk_call_counts),
        HEAP_TEST(a_realloc_that_has_to_move_counts),
        HEAP_TEST(after_the_failure_the_inline_path_serves_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
