/* SPDX-License-Identifier: BSD-3-Clause */
/* Nothing is stranded: free memory serves any size and any lcore, and caches are bounded. */
#include <hugeslab/debug.h>

#include "core/fixture.h"

/* Fills the heap with objects of `size`, and frees them. Returns their bytes. */
static size_t room_for(struct hsl_lcore *lcore, size_t size)
{
    struct objects objects = fill_heap(lcore, size);
    size_t bytes = objects.count * size;

    free_all(lcore, &objects);
    if (lcore != NULL)
        hsl_lcore_flush(lcore);
    return bytes;
}

/* Leaves as much in the lcore's cache as it will take, of every class. */
static void load_cache(struct hsl_lcore *lcore, size_t bytes_per_size)
{
    for (size_t size = 24; size <= 256 * KIB; size += size / 3) {
        for (size_t align = 16; align <= 32; align *= 2) {
            struct objects objects = {0};
            void *object;

            while (objects.count < min_size(bytes_per_size / size + 1, 300) &&
                   (object = allocate(lcore, size, align)) != NULL)
                objects_add(&objects, object);
            free_all(lcore, &objects);

            struct hsl_lcore_stats stats = lcore_stats(lcore);

            assert_in_range(stats.cached, 0, stats.cache_limit);
        }
    }
}

/* The sizes here leave 24 bytes of their slots for a guard zone, and the checked build's is 32. */
static size_t fitting(size_t size)
{
    return heap_is_watched() ? size - 8 : size;
}

TEST(what_a_sleeper_allocated_serves_whoever_frees_it)
{
    struct objects objects = {0};

    fixture_open(256 * MIB);
    struct hsl_lcore *sleeper = the.other;

    for (void *object; (object = hsl_alloc(sleeper, random_between(16, 2048))) != NULL;)
        objects_add(&objects, object);
    require(objects.count > 100);
    /* It goes to sleep with objects in its cache, too. */
    for (int i = 0; i < 100; i++)
        hsl_free(sleeper, objects.at[--objects.count]);
    shuffle(&objects);
    free_all(the.lcore, &objects);
    require(room_for(the.lcore, 4000) >= 256 * MIB / 10 * 9);
    require(room_for(NULL, 28 * KIB - 32) >= 256 * MIB / 10 * 8);
}

TEST(a_heap_emptied_of_64_byte_objects_holds_9_kib_ones)
{
    fixture_open(32 * MIB);
    size_t when_new = room_for(the.lcore, 9 * KIB);
    struct objects objects = fill_heap(the.lcore, 64);

    assert_null(hsl_alloc(the.lcore, 9 * KIB));
    shuffle(&objects);
    free_all(the.lcore, &objects);
    require(when_new >= 32 * MIB / 10 * 8);
    /* Slabs that the cache gives up last are filled singly, and each has a tail. */
    assert_in_range(room_for(the.lcore, 9 * KIB), when_new / 100 * 98, when_new);
}

TEST(one_object_can_take_a_heap_that_held_every_size)
{
    fixture_open(16 * MIB);
    size_t whole = node_stats(HSL_NODE_ANY).largest_free_run - 64;

    load_cache(the.other, MIB);
    hsl_lcore_flush(the.other);
    /* The caller need not flush its own cache. */
    load_cache(the.lcore, MIB);

    void *object = hsl_alloc(the.lcore, whole);

    require(object != NULL);
    hsl_free(the.lcore, object);
}

TEST(the_call_after_a_free_and_flush_succeeds)
{
    static const size_t sizes[] = {100, 1500, 20000, 70000, 300000, 3 * MIB};

    fixture_open(16 * MIB);
    struct hsl_lcore *callers[] = {the.lcore, the.other, NULL};

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct objects objects = fill_heap(the.lcore, sizes[i]);

        for (size_t round = 0; round < 90; round++) {
            struct hsl_lcore *giver = callers[round % 3], *taker = callers[round / 3 % 3];
            void **place = &objects.at[random_between(0, objects.count - 1)];

            assert_null(allocate(taker, sizes[i], 16));
            release(giver, *place);
            if (giver != NULL && giver != taker)
                hsl_lcore_flush(giver);
            *place = allocate(taker, sizes[i], 16);
            require(*place != NULL);
        }
        free_all(the.lcore, &objects);
        assert_heap_empty();
    }
}

/* Many other holes are then just long enough, and lie wrong for the alignment. */
TEST(the_hole_of_an_aligned_guest_is_found_again)
{
    fixture_open(16 * MIB);
    struct objects hosts = {0}, guests = {0};

    for (void *object; (object = allocate(NULL, random_between(20, 400), 16)) != NULL;)
        objects_add(&hosts, object);
    shuffle(&hosts);
    for (size_t half = hosts.count / 2; hosts.count > half;)
        release(NULL, hosts.at[--hosts.count]);
    for (void *object; (object = allocate(the.lcore, 192, 64)) != NULL;)
        objects_add(&guests, object);
    require(guests.count > 0);
    for (size_t round = 0; round < 1000; round++) {
        void **place = &guests.at[random_between(0, guests.count - 1)];

        release(NULL, *place);
        *place = allocate(NULL, 192, 64);
        require(*place != NULL);
    }
    free_all(NULL, &guests);
    free_all(NULL, &hosts);
    assert_heap_empty();
}

TEST(the_place_of_one_object_serves_many_smaller_ones_and_then_its_own_size_again)
{
    fixture_open(4 * MIB);
    struct objects objects = {0};

    for (void *object; (object = hsl_alloc_aligned(the.lcore, 4000, 1024)) != NULL;)
        objects_add(&objects, object);
    require(objects.count > 0);
    for (size_t align = 16; align <= 1024; align *= 4) {
        struct objects guests = {0};

        assert_null(hsl_alloc_aligned(the.lcore, fitting(100), align));
        hsl_free(the.lcore, objects.at[0]);
        assert_null(hsl_alloc(the.lcore, 5000));
        for (void *guest; (guest = hsl_alloc_aligned(the.lcore, fitting(100), align)) != NULL;) {
            require((uintptr_t)guest % align == 0);
            objects_add(&guests, guest);
        }
        /* A tagged guest among untagged objects takes 32 bytes more. */
        assert_int_equal(guests.count, 4096 / max_size(align == 16 ? 160 : 128, align));
        assert_int_equal(hsl_heap_walk(the.heap, NULL, NULL), objects.count - 1 + guests.count);
        assert_int_equal(hsl_heap_check(the.heap, NULL), 0);
        free_all(the.lcore, &guests);
        require(hsl_alloc_aligned(the.lcore, 4000, 1024) == objects.at[0]);
    }
    free_all(the.lcore, &objects);
    assert_heap_empty();
}

TEST(scattered_single_slabs_serve_every_size_that_fits_one)
{
    fixture_open(8 * MIB);
    struct objects kept = fragment_heap();

    for (size_t size = 2000; size < 64 * KIB; size += size / 4)
        fail_unless(room_for(the.lcore, size) >= capacity() / 5, "no room for %zu bytes", size);
    free_all(the.lcore, &kept);
    assert_heap_empty();
}

TEST(caches_take_a_small_share_of_any_heap)
{
    static const struct {
        size_t bytes, lcores;
    } cases[] = {{2 * MIB, 2}, {8 * MIB, 4}, {16 * MIB, 32}, {64 * MIB, 2}, {160 * MIB, 2}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hsl_lcore *lcores[32];

        fixture_open(cases[i].bytes);
        for (size_t n = 0; n < cases[i].lcores; n++)
            lcores[n] = n == 0 ? the.lcore : n == 1 ? the.other : attach(the.cpu);
        for (size_t n = 0; n < cases[i].lcores; n++)
            load_cache(lcores[n], cases[i].bytes / 32);
        /* An lcore that has just freed a great deal caches nothing until it allocates again. */
        for (int round = 0; round < 100; round++)
            hsl_free(the.lcore, hsl_alloc(the.lcore, 100));
        assert_in_range(node_stats(HSL_NODE_ANY).cached, 1, cases[i].bytes / 8);
        assert_int_equal(fixture_close(NULL), 0);
    }
}

/* Allocates `count` objects and frees them. Returns the bytes that the lcore then caches. */
static size_t cached_after_swing(size_t size, size_t count)
{
    struct objects objects = {0};

    while (objects.count < count)
        objects_add(&objects, allocate(the.lcore, fitting(size), 16));
    free_all(the.lcore, &objects);
    return lcore_stats(the.lcore).cached;
}

TEST(a_cache_deepens_for_a_repeated_swing_and_not_for_a_one_way_flow)
{
    fixture_open(128 * MIB);
    /* Its neighbours' stacks move as this one grows and shrinks. */
    cached_after_swing(heap_is_watched() ? 100 : 4, 100);
    size_t others = cached_after_swing(500, 100);

    assert_in_range(cached_after_swing(36, 3000) - others, 64, 300 * 64);
    for (int round = 0; round < 5; round++)
        cached_after_swing(36, 3000);
    assert_in_range(cached_after_swing(36, 3000) - others, 3000 * 64, 3300 * 64);
    assert_int_equal(hsl_heap_check(the.heap, NULL), 0);
    assert_in_range(cached_after_swing(36, 50000) - others, 64, 300 * 64);
    assert_int_equal(hsl_heap_check(the.heap, NULL), 0);
}

TEST(a_flushed_or_detached_lcore_holds_nothing)
{
    fixture_open(32 * MIB);
    size_t before = capacity();
    struct hsl_lcore *third = attach(the.cpu);

    load_cache(third, MIB);
    require(lcore_stats(third).cached > 0);
    hsl_lcore_flush(third);
    assert_int_equal(lcore_stats(third).cached, 0);
    assert_heap_empty();

    load_cache(third, MIB);
    hsl_lcore_detach(third);
    assert_heap_empty();
    assert_int_equal(capacity(), before);
}

TEST(statistics_show_the_slabs_that_a_cache_pins)
{
    fixture_open(32 * MIB);
    assert_int_equal(node_stats(HSL_NODE_ANY).pinned, 0);
    hsl_free(the.lcore, hsl_alloc(the.lcore, 64));

    struct hsl_fill fill = hsl_lcore_fill(the.lcore);

    require(fill.unassigned < fill.capacity);
    assert_int_equal(node_stats(HSL_NODE_ANY).pinned, fill.capacity - fill.unassigned);
    hsl_lcore_flush(the.lcore);
    assert_int_equal(node_stats(HSL_NODE_ANY).pinned, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(what_a_sleeper_allocated_serves_whoever_frees_it),
        HEAP_TEST(a_heap_emptied_of_64_byte_objects_holds_9_kib_ones),
        HEAP_TEST(one_object_can_take_a_heap_that_held_every_size),
        HEAP_TEST(the_call_after_a_free_and_flush_succeeds),
        HEAP_TEST(the_hole_of_an_aligned_guest_is_found_again),
        HEAP_TEST(the_place_of_one_object_serves_many_smaller_ones_and_then_its_own_size_again),
        HEAP_TEST(scattered_single_slabs_serve_every_size_that_fits_one),
        HEAP_TEST(caches_take_a_small_share_of_any_heap),
        HEAP_TEST(a_cache_deepens_for_a_repeated_swing_and_not_for_a_one_way_flow),
        HEAP_TEST(a_flushed_or_detached_lcore_holds_nothing),
        HEAP_TEST(statistics_show_the_slabs_that_a_cache_pins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
