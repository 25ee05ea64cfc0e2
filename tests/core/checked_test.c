/* SPDX-License-Identifier: BSD-3-Clause */
/* Misuse that only the checked build catches. This file always runs on that engine. */
#include <pthread.h>
#include <stdatomic.h>

#include <hugeslab/debug.h>

#include "core/fixture.h"

static const size_t sizes[] = {0, 1, 13, 28, 64, 1500, 4096, 32768, 70000, 262144, 2 * MIB};

static void assert_check_says(const char *words)
{
    struct hsl_error error;

    assert_int_equal(hsl_heap_check(the.heap, &error), -EUCLEAN);
    assert_contains(error.message, words);
}

TEST(an_overrun_of_one_byte_is_caught)
{
    fixture_open(16 * MIB);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2];
        char *object = allocate(the.lcore, size, i % 2 ? 16 : 64);

        for (size_t past = 0; past < 8; past++) {
            flip_bits(object + size + past, 1);
            hsl_free(the.lcore, object);
            assert_int_equal(expect_misuse(HSL_MISUSE_OVERRUN, object).size, size);
            assert_null(hsl_realloc(the.lcore, object, 10));
            expect_misuse(HSL_MISUSE_OVERRUN, object);
            flip_bits(object + size + past, 1);
        }
        flip_bits(object + size, 1);
        assert_check_says("overrun");
        flip_bits(object + size, 1);
        hsl_free(the.lcore, object);
    }
    assert_heap_empty();
}

TEST(an_overrun_through_the_whole_guard_zone_is_caught)
{
    fixture_open(4 * MIB);
    char *object = hsl_alloc_aligned(the.lcore, 64, 64);

    for (size_t past = 0; past < 64; past++)
        flip_bits(object + 64 + past, 0x5a);
    hsl_heap_free(the.heap, object);
    require(expect_misuse(HSL_MISUSE_OVERRUN, object).size >= 64);
    the.unchecked = true;
}

TEST(a_write_after_free_is_caught_when_the_memory_is_next_used)
{
    fixture_open(8 * MIB);
    for (size_t i = 2; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2];
        struct hsl_lcore *lcore = i % 2 ? the.lcore : NULL;
        char *object = allocate(lcore, size, 16);

        release(lcore, object);
        flip_bits(object + random_between(0, size - 1), 4);
        assert_check_says("written while free");

        struct objects objects = {0};

        hsl_lcore_flush(the.lcore); /* or its span may leave a hole too small for any object */
        /* With their guard zones, these fill whole slabs. The smallest then fill the holes. */
        while ((object = allocate(lcore, (size < 64 * KIB ? KIB : 64 * KIB) - 32, 64)) != NULL)
            objects_add(&objects, object);
        while ((object = allocate(lcore, 0, 16)) != NULL)
            objects_add(&objects, object);

        struct hsl_misuse misuse;

        assert_int_equal(take_misuses(&misuse), 1);
        assert_int_equal(misuse.kind, HSL_MISUSE_WRITE_AFTER_FREE);
        free_all(lcore, &objects);
        assert_heap_empty();
    }
}

TEST(a_second_free_of_an_untagged_object_is_caught_even_after_a_write)
{
    fixture_open(4 * MIB);
    char *object = hsl_alloc_aligned(the.lcore, 64, 64);

    hsl_free(the.lcore, object);
    flip_bits(object, 1);
    hsl_free(the.other, object);
    require(expect_misuse(HSL_MISUSE_DOUBLE_FREE, object).size >= 64);
    flip_bits(object, 1);
}

TEST(a_stale_pointer_from_before_a_realloc_is_caught)
{
    fixture_open(4 * MIB);
    void *object = hsl_alloc(the.lcore, 100);

    require(hsl_realloc(the.lcore, object, 101) != NULL);
    hsl_free(the.lcore, object);
    expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
}

TEST(a_pool_refuses_what_is_not_its_live_object)
{
    fixture_open(4 * MIB);
    struct hsl_pool *pool = POOL(.count = 4, .object_size = 100, .cache_size = 4);
    struct hsl_pool *second = POOL(.count = 4, .object_size = 100);
    char *object = hsl_pool_get(the.lcore, pool);
    void *foreign[] = {hsl_pool_get(the.lcore, second), hsl_alloc(the.lcore, 100), &pool, NULL};

    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        hsl_pool_put(the.lcore, pool, foreign[i]);
        expect_misuse(HSL_MISUSE_FOREIGN_POINTER, foreign[i]);
    }
    hsl_pool_put(the.lcore, pool, object + 64);
    assert_int_equal(expect_misuse(HSL_MISUSE_INNER_POINTER, object + 64).size, 100);
    hsl_pool_put_bulk(the.lcore, pool, (void *[]){object, object}, 2);
    assert_int_equal(expect_misuse(HSL_MISUSE_DOUBLE_FREE, object).size, 100);
    hsl_pool_put(the.other, pool, object);
    expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
    hsl_heap_pool_put(the.heap, pool, (void *[]){object}, 1);
    expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
    assert_int_equal(pool_stats(pool).available, 4);
}

TEST(a_pool_catches_overruns_and_writes_after_a_put)
{
    fixture_open(4 * MIB);
    struct hsl_pool *pool = POOL(.count = 4, .object_size = 100, .cache_size = 4);
    char *object = hsl_pool_get(the.lcore, pool);

    flip_bits(object + 100, 1);
    hsl_pool_put(the.lcore, pool, object);
    assert_int_equal(expect_misuse(HSL_MISUSE_OVERRUN, object).size, 100);
    flip_bits(object + 100, 1);
    for (size_t offset = 0; offset < 100; offset++) {
        hsl_pool_put(the.lcore, pool, object);
        flip_bits(object + offset, 0x80);
        if (offset == 0)
            assert_check_says("written while free");
        assert_ptr_equal(hsl_pool_get(the.lcore, pool), object);
        assert_int_equal(expect_misuse(HSL_MISUSE_WRITE_AFTER_FREE, object).size, 100);
    }
}

#define RACES 20000

static struct {
    void *objects[RACES];
    struct hsl_pool *pool;
    atomic_size_t reached[2];
} race;

static void *free_in_step(void *lcore)
{
    int self = lcore == the.lcore;

    for (size_t i = 0; i < RACES; i++) {
        race.reached[self] = i + 1;
        /* Bounded, as the other may have no CPU. */
        for (int spins = 0; spins < 1000 && race.reached[!self] <= i; spins++)
            continue;
        if (i % 3 == 2)
            hsl_pool_put(lcore, race.pool, race.objects[i]);
        else
            hsl_free(lcore, race.objects[i]);
    }
    return NULL;
}

TEST(of_two_frees_at_once_exactly_one_is_reported)
{
    struct objects anchors = {0};
    struct hsl_misuse misuse;
    pthread_t thread;

    fixture_open(16 * MIB);
    race.pool = POOL(.count = RACES, .object_size = 40);
    for (size_t i = 0; i < RACES; i++) {
        size_t align = i % 3 == 0 ? 16 : 64;

        race.objects[i] =
            i % 3 == 2 ? hsl_pool_get(the.lcore, race.pool) : allocate(the.lcore, 40, align);
        objects_add(&anchors, allocate(the.lcore, 40, align));
    }
    assert_int_equal(pthread_create(&thread, NULL, free_in_step, the.other), 0);
    free_in_step(the.lcore);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(take_misuses(&misuse), RACES);
    assert_int_equal(misuse.kind, HSL_MISUSE_DOUBLE_FREE);
    free_all(the.lcore, &anchors);
    hsl_pool_destroy(race.pool);
    assert_heap_empty();
}

static void *use_forever(void *lcore)
{
    for (long round = 0; round < 100000000; round++)
        hsl_free(lcore, hsl_alloc(lcore, 1000));
    return NULL;
}

static void commit(void *context)
{
    enum hsl_misuse_kind kind = *(enum hsl_misuse_kind *)context;
    pthread_t thread;

    the.default_handler = true;
    fixture_open(4 * MIB);
    char *object = hsl_alloc_aligned(the.lcore, 100, 64);

    announce(kind == HSL_MISUSE_SHARED_LCORE ? (void *)the.lcore : object);
    if (kind == HSL_MISUSE_SHARED_LCORE) {
        assert_int_equal(pthread_create(&thread, NULL, use_forever, the.lcore), 0);
        use_forever(the.lcore);
    }
    if (kind == HSL_MISUSE_OVERRUN)
        flip_bits(object + 100, 1);
    hsl_free(the.lcore, object);
    flip_bits(object, 1);
    require(hsl_alloc_aligned(the.lcore, 100, 64) != NULL);
}

TEST(the_default_handler_prints_pointer_size_and_cause)
{
    assert_dies(commit, HSL_MISUSE_OVERRUN, " (100 bytes): overrun");
    assert_dies(commit, HSL_MISUSE_WRITE_AFTER_FREE, " bytes): write after free");
    assert_dies(commit, HSL_MISUSE_WRITE_AFTER_FREE, " were allocated at /");
    assert_dies(commit, HSL_MISUSE_SHARED_LCORE, ": shared lcore");
}

__attribute__((noinline, section("making"))) static char *make(size_t size)
{
    char *object = hsl_alloc(the.lcore, size);

    require(object != NULL);
    return object;
}

__attribute__((noinline, section("ending"))) static void end(void *object, bool in_bulk)
{
    if (in_bulk)
        hsl_free_bulk(the.lcore, &object, 1);
    else
        hsl_free(the.lcore, object);
    assert_int_equal(take_misuses(NULL), 0);
}

extern const char __start_making[], __stop_making[], __start_ending[], __stop_ending[];

static void assert_names_both(struct hsl_misuse misuse)
{
    assert_in_range((uintptr_t)misuse.allocated_at, (uintptr_t)__start_making,
                    (uintptr_t)__stop_making);
    assert_in_range((uintptr_t)misuse.freed_at, (uintptr_t)__start_ending,
                    (uintptr_t)__stop_ending);
}

TEST(a_use_after_free_names_where_the_object_was_allocated_and_freed)
{
    fixture_open(16 * MIB);
    for (size_t i = 1; i < COUNT_OF(sizes); i++) {
        char *object = make(sizes[i]);

        end(object, i % 2);
        hsl_free(the.lcore, object);
        assert_names_both(expect_misuse(HSL_MISUSE_DOUBLE_FREE, object));
        flip_bits(object + sizes[i] - 1, 1);
        assert_check_says(" and freed at /");

        struct objects all = allocate_many(the.lcore, sizes[i], 2);

        assert_names_both(expect_misuse(HSL_MISUSE_WRITE_AFTER_FREE, object));
        free_all(the.lcore, &all);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(an_overrun_of_one_byte_is_caught),
        HEAP_TEST(an_overrun_through_the_whole_guard_zone_is_caught),
        HEAP_TEST(a_write_after_free_is_caught_when_the_memory_is_next_used),
        HEAP_TEST(a_second_free_of_an_untagged_object_is_caught_even_after_a_write),
        HEAP_TEST(a_use_after_free_names_where_the_object_was_allocated_and_freed),
        HEAP_TEST(a_stale_pointer_from_before_a_realloc_is_caught),
        HEAP_TEST(a_pool_refuses_what_is_not_its_live_object),
        HEAP_TEST(a_pool_catches_overruns_and_writes_after_a_put),
        HEAP_TEST(of_two_frees_at_once_exactly_one_is_reported),
        HEAP_TEST(the_default_handler_prints_pointer_size_and_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
