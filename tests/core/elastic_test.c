/* SPDX-License-Identifier: BSD-3-Clause */
/* Pools that grow and shrink. */
#include <pthread.h>
#include <stdatomic.h>

#include <hugeslab/budget.h>
#include <hugeslab/debug.h>

#include "core/fixture.h"
#include "pool/pool.h"

#define CONFIG(...) (&(struct hsl_pool_config){__VA_ARGS__})
#define UNBOUNDED HSL_POOL_MAX_COUNT
#define MOST_INDICES (1 << 20)

/* Which indices have an object now, by the callbacks. */
static struct census {
    _Atomic(void *) at[MOST_INDICES];
    atomic_size_t made, ended;
} census;

static void construct(void *object, size_t index, void *context)
{
    require(context == &census && atomic_exchange(&census.at[index], object) == NULL);
    memcpy(object, &index, sizeof(index));
    census.made++;
}

static void destruct(void *object, size_t index, void *context)
{
    require(context == &census && atomic_exchange(&census.at[index], NULL) == object);
    require(memcmp(object, &index, sizeof(index)) == 0);
    census.ended++;
}

#define COUNTED .construct = construct, .destruct = destruct, .context = &census

static void destroy_counted(struct hsl_pool *pool)
{
    assert_int_equal(census.made - census.ended, pool_stats(pool).count);
    hsl_pool_destroy(pool);
    assert_int_equal(census.made, census.ended);
    assert_heap_empty();
}

static struct objects get_all(struct hsl_lcore *lcore, struct hsl_pool *pool)
{
    struct objects objects = {0};

    for (void *object; lcore != NULL ? (object = hsl_pool_get(lcore, pool)) != NULL
                                     : hsl_heap_pool_get(the.heap, pool, &object, 1) == 0;)
        objects_add(&objects, object);
    return objects;
}

static void put_all(struct hsl_lcore *lcore, struct hsl_pool *pool, struct objects *objects)
{
    for (size_t i = 0; i < objects->count; i++) {
        if (lcore != NULL)
            hsl_pool_put(lcore, pool, objects->at[i]);
        else
            hsl_heap_pool_put(the.heap, pool, &objects->at[i], 1);
    }
    free(objects->at);
    *objects = (struct objects){0};
}

static void count_visit(void *object, size_t index, void *visits)
{
    require(census.at[index] == object && index == (*(size_t *)visits)++);
}

TEST(a_pool_grows_to_exactly_its_greatest_count_and_numbers_every_object)
{
    fixture_open(32 * MIB);
    for (int round = 0; round < (heap_is_watched() ? 15 : 40); round++) {
        size_t size = random_between(8, (size_t)1 << random_between(3, 21)), visits = 0;
        size_t align = (size_t)1 << random_between(0, round % 4 == 0 ? 21 : 7);
        size_t most = random_between(1, min_size(6 * MIB / align_up(size, align), 3000));
        struct hsl_pool *pool =
            POOL(.count = random_between(0, most - 1), .max_count = most, .object_size = size,
                 .align = align, .cache_size = round % 3 * 20, COUNTED);
        struct objects objects = get_all(round % 5 != 0 ? the.lcore : NULL, pool);
        struct hsl_pool_stats stats = pool_stats(pool);

        assert_int_equal(objects.count, most);
        require(stats.count == most && stats.in_use == most && stats.peak_count == most);
        for (size_t i = 0; i < most; i++) {
            char *object = objects.at[i];
            size_t index = hsl_pool_index(pool, object + size - 1);

            require(index < most && census.at[index] == object && (uintptr_t)object % align == 0);
            require(hsl_pool_at(pool, index) == object);
        }
        assert_null(hsl_pool_at(pool, most));
        hsl_pool_walk(pool, count_visit, &visits);
        assert_int_equal(visits, most);
        assert_apart(objects.at, most, size);
        assert_int_equal(hsl_heap_check(the.heap, NULL), 0);

        /* Without an lcore nothing waits anywhere, so the pool is back at its guaranteed count. */
        put_all(NULL, pool, &objects);
        assert_int_equal(pool_stats(pool).count, stats.min_count);
        assert_int_equal(pool_stats(pool).available, stats.min_count);
        assert_null(hsl_pool_at(pool, stats.min_count));
        destroy_counted(pool);
    }
}

TEST(the_guaranteed_objects_are_there_when_the_heap_is_full)
{
    fixture_open(8 * MIB);
    struct hsl_pool *pool = POOL(.count = 100, .max_count = 2000, .object_size = 2048, COUNTED);
    struct objects objects = get_all(the.lcore, pool);

    put_all(the.lcore, pool, &objects);

    struct objects ballast = fill_heap(the.other, 60 * KIB);

    assert_int_equal(pool_stats(pool).count, 100);
    objects = get_all(the.lcore, pool);
    assert_int_equal(objects.count, 100);
    put_all(the.lcore, pool, &objects);
    free_all(the.other, &ballast);
    destroy_counted(pool);
}

/* Whoever freed them is never heard from again, and nobody flushes. */
TEST(each_pool_in_turn_gets_the_heap_after_a_peak_is_freed_in_any_order)
{
    static const size_t sizes[] = {448, 2368, 9536};
    struct hsl_pool *pools[COUNT_OF(sizes)];

    fixture_open(32 * MIB);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        pools[i] = POOL(.count = 16, .max_count = 32 * MIB / sizes[i], .object_size = sizes[i],
                        .cache_size = 64);
    for (size_t turn = 0; turn < 6; turn++) {
        struct hsl_lcore *getter = turn % 2 == 0 ? the.lcore : the.other;
        struct objects objects = get_all(getter, pools[turn % 3]);

        assert_in_range(objects.count * sizes[turn % 3], capacity() / 100 * 85, capacity());
        if (turn >= 2)
            shuffle(&objects);
        put_all(getter, pools[turn % 3], &objects);
    }

    struct objects large = fill_heap(the.lcore, 500 * KIB);

    assert_in_range(large.count * 512 * KIB, capacity() / 100 * 85, capacity());
    free_all(the.lcore, &large);
}

TEST(what_waits_on_shelves_and_in_the_callers_cache_goes_back_before_a_refusal)
{
    fixture_open(16 * MIB);
    struct hsl_pool *pool =
        POOL(.max_count = 200, .object_size = 60 * KIB, .cache_size = 200, COUNTED);
    struct hsl_pool *bare = POOL(.max_count = 200, .object_size = 60 * KIB);
    struct objects objects = get_all(the.lcore, pool);

    assert_int_equal(objects.count, 200);
    put_all(the.lcore, pool, &objects);
    assert_int_equal(pool_stats(pool).count, 200);

    /* To another pool, to an allocation, and to a new pool. */
    objects = get_all(the.lcore, bare);
    assert_int_equal(objects.count, 200);
    put_all(the.other, bare, &objects);

    void *large = hsl_heap_alloc(the.heap, 6 * MIB);

    assert_non_null(large);
    hsl_heap_free(the.heap, large);
    objects = get_all(the.lcore, bare);
    put_all(the.other, bare, &objects);
    hsl_pool_destroy(POOL(.count = 5000, .object_size = 2048));
    hsl_pool_destroy(bare);
    destroy_counted(pool);
}

TEST(lcores_and_budgets_get_their_tables_from_what_pools_give_back)
{
    fixture_open(16 * MIB);
    struct hsl_pool *pool = POOL(.max_count = 300, .object_size = 60 * KIB);

    for (int turn = 0; turn < 2; turn++) {
        struct objects objects = get_all(the.lcore, pool);

        put_all(the.lcore, pool, &objects);
        if (turn == 0)
            assert_non_null(hsl_budget_create(the.heap, NULL, MIB, NULL));
    }
    for (int i = 0; i < 30; i++)
        attach(the.cpu);
}

TEST(objects_that_go_round_are_not_made_again)
{
    void *objects[1000];

    fixture_open(16 * MIB);
    struct hsl_pool *pool = POOL(.max_count = 5000, .object_size = 256, .cache_size = 64, COUNTED);
    size_t made = 0;

    for (int round = 0; round < 50; round++) {
        require(hsl_pool_get_bulk(the.lcore, pool, objects, COUNT_OF(objects)) == 0);
        for (size_t i = 0; i < COUNT_OF(objects); i++)
            hsl_pool_put(the.other, pool, objects[i]);
        if (round == 5)
            made = census.made;
    }
    assert_int_equal(census.made, made);
    hsl_lcore_flush(the.lcore);
    hsl_lcore_flush(the.other);
    assert_int_equal(pool_stats(pool).count, 0);
    destroy_counted(pool);
}

TEST(what_waits_is_bounded_however_many_lcores_put)
{
    void *objects[500];

    fixture_open_fake(1, 128 * MIB, false);
    need_unwatched_heap();
    struct hsl_pool *pools[] = {POOL(.max_count = 100000, .object_size = 32 * KIB / 8),
                                POOL(.max_count = 100000, .object_size = 64)};
    struct objects held[COUNT_OF(pools)] = {{0}};
    size_t waiting = 0;

    for (size_t i = 0; i < 2 * 32 * COUNT_OF(objects); i++)
        objects_add(&held[i % 2], hsl_pool_get(the.lcore, pools[i % 2]));
    for (size_t turn = 0; turn < 32; turn++) {
        struct hsl_lcore *lcore = attach(the.cpu);

        for (size_t i = 0; i < COUNT_OF(pools); i++)
            hsl_pool_put_bulk(lcore, pools[i], held[i].at + turn * COUNT_OF(objects),
                              COUNT_OF(objects));
    }
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        waiting += hsl_depot_count(&pool_of(pools[i])->depot);
        free(held[i].at);
    }
    assert_in_range(waiting, 1, 4096);
}

TEST(a_get_that_cannot_be_met_keeps_nothing)
{
    static void *objects[20000];

    fixture_open(16 * MIB);
    struct hsl_pool *pool = POOL(.count = 10, .max_count = 10000, .object_size = 2048, COUNTED);

    assert_int_equal(hsl_pool_get_bulk(the.lcore, pool, objects, 10001), -ENOMEM);
    assert_int_equal(hsl_pool_get_bulk(the.lcore, pool, objects, 9000), -ENOMEM);
    assert_int_equal(pool_stats(pool).peak_count, 10);
    assert_int_equal(pool_stats(pool).available, 10);
    assert_int_equal(hsl_pool_get_bulk(the.lcore, pool, objects, 6000), 0);
    /* A destructor runs on objects in use too. */
    destroy_counted(pool);
}

TEST(a_fragmented_heap_gives_shorter_spans)
{
    fixture_open(32 * MIB);
    struct objects kept = fragment_heap();
    struct hsl_pool *pool = POOL(.max_count = UNBOUNDED, .object_size = 9536);
    struct objects objects = get_all(the.lcore, pool);

    assert_in_range(objects.count * 9536, capacity() / 100 * 38, capacity() / 2);
    for (size_t i = 0; i < kept.count; i++)
        require(hsl_pool_index(pool, kept.at[i]) == SIZE_MAX);
    put_all(the.lcore, pool, &objects);
    hsl_pool_destroy(pool);
    free_all(the.lcore, &kept);
    assert_heap_empty();
}

TEST(a_pool_grows_into_memory_that_the_heap_gains)
{
    fixture_open_fake(1, 4 * MIB, false);
    struct hsl_pool *pool = POOL(.max_count = UNBOUNDED, .object_size = 4096);

    need_unwatched_heap();
    fixture_add_fake(0, 16 * MIB);

    struct objects objects = get_all(the.lcore, pool);

    assert_in_range(objects.count * 4096, 17 * MIB, 20 * MIB);
    put_all(the.lcore, pool, &objects);
}

TEST(a_budget_pays_for_the_objects_that_exist)
{
    struct hsl_error error;

    fixture_open(16 * MIB);
    struct hsl_budget *budget = hsl_budget_create(the.heap, "tenant", 4 * MIB, NULL);
    struct hsl_pool *fixed = POOL(.count = 1024, .object_size = KIB, .budget = budget);
    struct hsl_pool *first =
        POOL(.count = 64, .max_count = 9000, .object_size = KIB, .budget = budget);
    struct hsl_pool *second =
        POOL(.count = 64, .max_count = 9000, .object_size = KIB, .budget = budget);

    assert_int_equal(hsl_budget_used(budget), MIB + 128 * KIB);
    assert_null(hsl_pool_create(the.heap, HSL_NODE_ANY,
                                CONFIG(.count = 3, .object_size = MIB, .budget = budget), &error));
    assert_int_equal(error.code, EDQUOT);

    /* What one no longer needs serves the other, and then an allocation. */
    for (int turn = 0; turn < 3; turn++) {
        struct hsl_pool *pool = turn % 2 == 0 ? first : second;
        struct objects objects = get_all(the.lcore, pool);

        assert_in_range(objects.count, 3072 - 3 * 64, 3072 - 64);
        assert_int_equal(hsl_budget_used(budget), MIB + (64 + objects.count) * KIB);
        for (size_t i = 0; i < 1000; i++)
            hsl_pool_put(the.other, pool, objects.at[--objects.count]);
        put_all(NULL, pool, &objects);
    }

    void *object = hsl_heap_budget_alloc(the.heap, budget, 2560 * KIB, 64);

    assert_non_null(object);
    hsl_heap_free(the.heap, object);
    hsl_pool_destroy(fixed);
    hsl_pool_destroy(first);
    hsl_pool_destroy(second);
    assert_int_equal(hsl_budget_used(budget), 0);
}

static void assert_refused(const struct hsl_pool_config *config, const char *words)
{
    struct hsl_error error;

    assert_null(hsl_pool_create(the.heap, HSL_NODE_ANY, config, &error));
    assert_int_equal(error.code, EINVAL);
    assert_contains(error.message, words);
}

TEST(bad_bounds_are_named)
{
    fixture_open(4 * MIB);
    assert_refused(CONFIG(.count = 2, .max_count = 1, .object_size = 8), "max_count");
    assert_refused(CONFIG(.max_count = UNBOUNDED + 1, .object_size = 8), "max_count");
    assert_refused(CONFIG(.max_count = 2, .object_size = 8, .dense = true), "dense");
    assert_refused(CONFIG(.max_count = 2, .object_size = 2 * MIB + 1), "stride");
}

static atomic_bool stop;
static struct hsl_pool *contested;

/* Each keeps the other short, so that each pool is shrunk by both threads. */
static void *surge(void *lcore)
{
    struct hsl_pool *pool = contested;

    for (int round = 0; round < (heap_is_watched() ? 20 : 150) && !stop; round++) {
        struct objects objects = get_all(lcore, pool);

        for (size_t i = 0; i < objects.count; i++)
            ((size_t *)objects.at[i])[1] = (uintptr_t)lcore + i;
        for (size_t i = 0; i < objects.count; i++)
            require(((size_t *)objects.at[i])[1] == (uintptr_t)lcore + i);
        put_all(lcore, pool, &objects);
    }
    hsl_lcore_flush(lcore);
    return NULL;
}

static void *crowd_out(void *unused)
{
    while (!stop) {
        struct objects objects = fill_heap(NULL, 200 * KIB);

        free_all(NULL, &objects);
    }
    return unused;
}

TEST(threads_grow_shrink_and_destroy_beside_each_other)
{
    pthread_t crowder, threads[2];

    fixture_open(4 * MIB);
    stop = false;
    require(pthread_create(&crowder, NULL, crowd_out, NULL) == 0);
    for (int made = 0; made < (heap_is_watched() ? 1 : 10);) {
        struct hsl_pool *pool = hsl_pool_create(
            the.heap, HSL_NODE_ANY,
            CONFIG(.count = 8, .max_count = 600, .object_size = 3000, .cache_size = 8, COUNTED),
            NULL);

        if (pool == NULL)
            continue;
        contested = pool;
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            require(pthread_create(&threads[i], NULL, surge, i == 0 ? the.lcore : the.other) == 0);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            pthread_join(threads[i], NULL);
        hsl_pool_destroy(pool);
        assert_int_equal(census.made, census.ended);
        made++;
    }
    stop = true;
    pthread_join(crowder, NULL);
    assert_heap_empty();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_pool_grows_to_exactly_its_greatest_count_and_numbers_every_object),
        HEAP_TEST(the_guaranteed_objects_are_there_when_the_heap_is_full),
        HEAP_TEST(each_pool_in_turn_gets_the_heap_after_a_peak_is_freed_in_any_order),
        HEAP_TEST(what_waits_on_shelves_and_in_the_callers_cache_goes_back_before_a_refusal),
        HEAP_TEST(lcores_and_budgets_get_their_tables_from_what_pools_give_back),
        HEAP_TEST(objects_that_go_round_are_not_made_again),
        HEAP_TEST(what_waits_is_bounded_however_many_lcores_put),
        HEAP_TEST(a_get_that_cannot_be_met_keeps_nothing),
        HEAP_TEST(a_fragmented_heap_gives_shorter_spans),
        HEAP_TEST(a_pool_grows_into_memory_that_the_heap_gains),
        HEAP_TEST(a_budget_pays_for_the_objects_that_exist),
        HEAP_TEST(bad_bounds_are_named),
        HEAP_TEST(threads_grow_shrink_and_destroy_beside_each_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
