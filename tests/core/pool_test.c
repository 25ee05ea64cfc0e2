/* SPDX-License-Identifier: BSD-3-Clause */
/* Getting and putting a pool's objects. */
#include <pthread.h>
#include <stdatomic.h>

#include "core/fixture.h"

static const size_t cache_sizes[] = {0, 1, 32, 250, HSL_POOL_MAX_CACHE};

static int get_many(struct hsl_lcore *lcore, struct hsl_pool *pool, void **objects, size_t count)
{
    if (lcore == NULL)
        return hsl_heap_pool_get(the.heap, pool, objects, count);
    if (count != 1)
        return hsl_pool_get_bulk(lcore, pool, objects, count);
    return (objects[0] = hsl_pool_get(lcore, pool)) != NULL ? 0 : -ENOMEM;
}

static void put_many(struct hsl_lcore *lcore, struct hsl_pool *pool, void **objects, size_t count)
{
    if (lcore == NULL)
        hsl_heap_pool_put(the.heap, pool, objects, count);
    else if (count != 1)
        hsl_pool_put_bulk(lcore, pool, objects, count);
    else
        hsl_pool_put(lcore, pool, objects[0]);
}

/* Gets every object singly, finds each once, and puts them back. */
static void assert_whole(struct hsl_lcore *lcore, struct hsl_pool *pool)
{
    struct objects objects = {0};

    for (void *object; get_many(lcore, pool, &object, 1) == 0;) {
        assert_ptr_equal(hsl_pool_object_of(pool, object), object);
        objects_add(&objects, object);
    }
    require(objects.count > 0);
    assert_int_equal(objects.count, pool_stats(pool).count);
    assert_int_equal(pool_stats(pool).in_use, objects.count);
    assert_apart(objects.at, objects.count, pool_stats(pool).stride);
    put_many(lcore, pool, objects.at, objects.count);
    free(objects.at);
}

static void paint_by_index(void *object, size_t index, __attribute__((unused)) void *context)
{
    paint(object, 24, index);
}

static void use_at_random(size_t count, size_t cache_size)
{
    struct hsl_pool *pool = POOL(.count = count, .object_size = 24, .align = 8,
                                 .cache_size = cache_size, .construct = paint_by_index);
    struct hsl_lcore *callers[] = {the.lcore, the.other, attach(CPU_OF_NODE(1)), NULL};
    void **held = calloc(2 * count + 1, sizeof(*held));
    size_t out = 0, failures = 0;

    for (int step = 0; step < 1500; step++) {
        struct hsl_lcore *caller = callers[random_between(0, 3)];
        size_t batch = random_between(0, step % 50 == 0 ? count + 1 : min_size(count, 40));
        uint64_t available = pool_stats(pool).available;

        if (random_between(0, 1) == 0) {
            batch = min_size(batch, out);
            out -= batch;
            put_many(caller, pool, held + out, batch);
        } else if (get_many(caller, pool, held + out, batch) == 0) {
            for (; batch > 0; batch--, out++)
                require(is_painted(held[out], 24, hsl_pool_index(pool, held[out])));
        } else {
            require(batch > available);
            failures++;
        }
        struct hsl_pool_stats stats = pool_stats(pool);

        assert_int_equal(stats.in_use, out);
        assert_int_equal(stats.available + stats.cached, count - out);
        assert_in_range(stats.cached, 0, 3 * cache_size);
        assert_int_equal(stats.failed_gets, failures);
    }
    assert_apart(held, out, 24);
    put_many(the.lcore, pool, held, out);
    free(held);
    hsl_lcore_flush(the.other);
    hsl_lcore_detach(callers[2]);
    assert_whole(the.lcore, pool);
    hsl_pool_destroy(pool);
}

TEST(counts_and_contents_stay_exact_for_callers_of_any_node)
{
    static const size_t counts[] = {1, 7, 64, 1000, 8191};

    fixture_open_fake(2, 8 * MIB, false);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        for (size_t j = 0; j < COUNT_OF(cache_sizes); j++)
            use_at_random(counts[i], cache_sizes[j]);
    }
    assert_heap_empty();
}

TEST(asking_for_32_when_31_remain_takes_none)
{
    void *held[100], *objects[32];

    fixture_open(8 * MIB);
    for (size_t i = 0; i < 2 * COUNT_OF(cache_sizes); i++) {
        struct hsl_pool *pool =
            POOL(.count = 100, .object_size = 64, .cache_size = cache_sizes[i / 2]);
        struct hsl_lcore *lcore = i % 2 ? the.lcore : NULL;

        /* The 31 lie in three places. */
        assert_int_equal(get_many(NULL, pool, held, 90), 0);
        put_many(lcore, pool, held + 80, 10);
        put_many(the.other, pool, held + 69, 11);
        hsl_lcore_flush(the.other);

        assert_int_equal(get_many(lcore, pool, objects, 32), -ENOMEM);
        assert_int_equal(pool_stats(pool).in_use, 69);
        assert_int_equal(get_many(lcore, pool, objects, 31), 0);
        assert_int_equal(get_many(lcore, pool, objects + 31, 1), -ENOMEM);
        assert_int_equal(pool_stats(pool).failed_gets, 2);
        hsl_pool_destroy(pool);
    }
}

TEST(the_newest_object_is_reused_first)
{
    fixture_open(16 * MIB);
    for (size_t i = 0; i < 2 * COUNT_OF(cache_sizes); i++) {
        struct hsl_pool *pool =
            POOL(.count = 10000, .object_size = 64, .cache_size = cache_sizes[i / 2]);
        struct hsl_lcore *lcore = i % 2 ? the.lcore : NULL;
        struct objects objects = {0};
        void *batch[40];

        while (get_many(lcore, pool, batch, 1) == 0)
            objects_add(&objects, batch[0]);
        shuffle(&objects);
        for (size_t done = 0, count; done < objects.count; done += count) {
            count = min_size(random_between(1, 40), objects.count - done);
            put_many(lcore, pool, objects.at + done, count);
        }
        for (size_t left = objects.count, count; left > 0; left -= count) {
            count = min_size(random_between(1, 40), left);
            assert_int_equal(get_many(lcore, pool, batch, count), 0);
            assert_memory_equal(batch, objects.at + left - count, count * sizeof(void *));
        }
        free(objects.at);
        hsl_pool_destroy(pool);
    }
}

TEST(without_a_cache_any_thread_gets_all_that_others_put)
{
    static const size_t counts[] = {64, 8191, 262143};
    struct hsl_lcore *lcores[8];

    fixture_open(32 * MIB);
    for (size_t i = 0; i < COUNT_OF(lcores); i++)
        lcores[i] = attach(the.cpu);
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        size_t count = counts[i / 2];
        struct hsl_pool *pool = POOL(.count = count, .object_size = 8, .align = 8);
        void **objects = calloc(count, sizeof(*objects));

        assert_int_equal(get_many(the.other, pool, objects, count), 0);
        for (size_t n = 0; n < count; n++)
            hsl_pool_put(lcores[n % COUNT_OF(lcores)], pool, objects[n]);
        assert_int_equal(pool_stats(pool).available, count);
        assert_int_equal(get_many(i % 2 ? the.lcore : NULL, pool, objects, count), 0);
        assert_apart(objects, count, 8);
        free(objects);
        hsl_pool_destroy(pool);
    }
}

TEST(flush_and_detach_give_back_every_pools_cache)
{
    struct hsl_pool *pools[70];

    need_unwatched_heap();
    fixture_open(32 * MIB);
    struct hsl_lcore *third = attach(the.cpu);

    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        pools[i] = POOL(.count = 100, .object_size = 64, .cache_size = 16);
        hsl_pool_put(third, pools[i], hsl_pool_get(third, pools[i]));
        hsl_pool_put(the.other, pools[i], hsl_pool_get(the.other, pools[i]));
        assert_in_range(pool_stats(pools[i]).cached, 2, 32);
    }
    /* One that both have used is gone by then. */
    hsl_pool_destroy(pools[0]);
    hsl_lcore_flush(the.other);
    hsl_lcore_detach(third);
    for (size_t i = 1; i < COUNT_OF(pools); i++) {
        assert_int_equal(pool_stats(pools[i]).available, 100);
        assert_whole(the.lcore, pools[i]);
    }
}

TEST(a_pool_works_in_a_full_heap)
{
    fixture_open(4 * MIB);
    struct hsl_lcore *lcores[] = {the.lcore, the.other, attach(the.cpu), attach(the.cpu)};
    struct hsl_pool *pool = POOL(.count = 5000, .object_size = 64, .cache_size = 4096);
    struct objects rest = fill_heap(the.lcore, 1000);

    for (size_t i = 0; i < COUNT_OF(lcores); i++) {
        assert_whole(lcores[i], pool);
        hsl_lcore_flush(lcores[i]);
    }
    free_all(the.lcore, &rest);
}

TEST(the_heap_refuses_a_pools_object)
{
    fixture_open(4 * MIB);
    /* A stride of 48 puts objects both where tagged ones lie and where others do. */
    struct hsl_pool *pool = POOL(.count = 3000, .object_size = 48, .align = 16);

    for (void *object; (object = hsl_pool_get(the.lcore, pool)) != NULL;) {
        hsl_free(the.lcore, object);
        expect_misuse(HSL_MISUSE_POOL_POINTER, object);
        hsl_heap_free(the.heap, object);
        expect_misuse(HSL_MISUSE_POOL_POINTER, object);
    }
}

#define SHARED_COUNT 300
#define KEPT_OUT 20

static struct hsl_pool *shared_pool;
static atomic_uint clashes, running;

/* An object's first word counts its holders. */
static void *borrow_and_return(void *lcore)
{
    void *objects[24];

    for (size_t round = 0; round < 20000; round++) {
        size_t count = 1 + round % COUNT_OF(objects);

        if (get_many(lcore, shared_pool, objects, count) != 0)
            continue;
        for (size_t i = 0; i < count; i++)
            clashes += ++*(volatile int *)objects[i] != 1;
        for (size_t i = 0; i < count; i++)
            clashes += --*(volatile int *)objects[i] != 0;
        put_many(lcore, shared_pool, objects, count);
    }
    if (lcore != NULL)
        hsl_lcore_flush(lcore);
    running--;
    return NULL;
}

static void clear(void *object, __attribute__((unused)) size_t index,
                  __attribute__((unused)) void *context)
{
    *(int *)object = 0;
}

TEST(threads_never_share_an_object_and_the_count_is_never_too_high)
{
    pthread_t threads[3];
    void *kept[KEPT_OUT];

    fixture_open(8 * MIB);
    struct hsl_lcore *lcores[COUNT_OF(threads)] = {the.lcore, the.other};

    for (size_t cache_size = 0; cache_size <= 16; cache_size += 16) {
        uint64_t highest = 0;

        shared_pool = POOL(.count = SHARED_COUNT, .object_size = sizeof(int),
                           .cache_size = cache_size, .construct = clear);
        assert_int_equal(get_many(NULL, shared_pool, kept, KEPT_OUT), 0);
        running = COUNT_OF(threads);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            assert_int_equal(pthread_create(&threads[i], NULL, borrow_and_return, lcores[i]), 0);
        while (running > 0)
            highest = max_size(highest, pool_stats(shared_pool).available);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_int_equal(clashes, 0);
        assert_in_range(highest, 0, SHARED_COUNT - KEPT_OUT);
        put_many(NULL, shared_pool, kept, KEPT_OUT);
        assert_whole(the.lcore, shared_pool);
    }
}

/* No caller holds more than a fraction of the pool, so every get must succeed. */
static void borrow_in_turn(struct hsl_lcore *lcore, size_t turn)
{
    void *objects[100];
    size_t count = 1 + turn % COUNT_OF(objects);

    if (get_many(lcore, shared_pool, objects, count) == 0)
        put_many(turn % 4 == 0 ? NULL : lcore, shared_pool, objects, count);
    else
        clashes++;
}

static void borrow_under_signals(void *cache_size)
{
    fixture_open(8 * MIB);
    shared_pool = POOL(.count = 3000, .object_size = 8, .cache_size = *(size_t *)cache_size);
    interrupt_often(borrow_in_turn);
    assert_int_equal(clashes, 0);
    assert_whole(the.lcore, shared_pool);
}

TEST(a_call_stopped_half_way_holds_up_no_other)
{
    child_run(borrow_under_signals, &(size_t){0});
    child_run(borrow_under_signals, &(size_t){32});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(counts_and_contents_stay_exact_for_callers_of_any_node),
        HEAP_TEST(asking_for_32_when_31_remain_takes_none),
        HEAP_TEST(the_newest_object_is_reused_first),
        HEAP_TEST(without_a_cache_any_thread_gets_all_that_others_put),
        HEAP_TEST(flush_and_detach_give_back_every_pools_cache),
        HEAP_TEST(a_pool_works_in_a_full_heap),
        HEAP_TEST(the_heap_refuses_a_pools_object),
        HEAP_TEST(threads_never_share_an_object_and_the_count_is_never_too_high),
        HEAP_TEST(a_call_stopped_half_way_holds_up_no_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
