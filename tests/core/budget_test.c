/* SPDX-License-Identifier: BSD-3-Clause */
/* Budgets: a limit is never exceeded, is not reached early, and follows its objects. */
#include <stdatomic.h>
#include <stdio.h>

#include <hugeslab/budget.h>
#include <hugeslab/debug.h>

#include "core/fixture.h"
#include "support/threads.h"

static struct hsl_budget *create(const char *name, size_t limit)
{
    struct hsl_error error;
    struct hsl_budget *budget = hsl_budget_create(the.heap, name, limit, &error);

    fail_unless(budget != NULL, "%s", error.message);
    return budget;
}

static struct hsl_budget_stats stats_of(const char *name)
{
    struct hsl_budget_stats stats;
    int result;

    for (unsigned id = 0; (result = hsl_stats_budget(the.heap, id, &stats)) != -ERANGE; id++) {
        if (result == 0 && strcmp(stats.name, name) == 0)
            return stats;
    }
    fail_unless(false, "no budget is named %s", name);
    return stats;
}

static void *charge(struct hsl_lcore *lcore, struct hsl_budget *budget, size_t size, size_t align)
{
    return lcore != NULL ? hsl_budget_alloc_aligned(lcore, budget, size, align)
                         : hsl_heap_budget_alloc(the.heap, budget, size, align);
}

static struct objects exhaust(struct hsl_lcore *lcore, struct hsl_budget *budget, size_t size,
                              size_t align)
{
    struct objects objects = {0};

    for (void *object; (object = charge(lcore, budget, size, align)) != NULL;)
        objects_add(&objects, object);
    return objects;
}

TEST(an_object_is_charged_at_its_rounded_size_and_any_free_repays_it)
{
    static const struct {
        size_t size, align, charged;
    } cases[] = {
        {0, 16, 32},      {100, 16, 128},     {1, 32, 64},           {128, 64, 128},
        {2176, 64, 2240}, {4096, 4096, 4096}, {65536, 16, 64 * KIB}, {MIB + 1, 16, MIB + 64 * KIB}};

    fixture_open(64 * MIB);
    need_unwatched_heap();
    struct hsl_budget *budget = create("flows", 16 * MIB);
    struct hsl_lcore *callers[] = {the.lcore, the.other, NULL};

    for (size_t i = 0; i < 18 * COUNT_OF(cases); i++) {
        size_t size = cases[i / 18].size, align = cases[i / 18].align;
        void *plain = allocate(callers[i % 3], size, align);
        void *object = charge(callers[i % 3], budget, size, align);

        require(object != NULL && (uintptr_t)object % align == 0);
        paint(object, hsl_heap_usable_size(the.heap, object), i);
        release(callers[i / 3 % 3], plain);
        assert_int_equal(hsl_budget_used(budget), cases[i / 18].charged);
        release(callers[i / 3 % 3], object);
        assert_int_equal(hsl_budget_used(budget), 0);
    }
    assert_heap_empty();
}

TEST(objects_of_many_budgets_and_of_none_share_spans)
{
    struct hsl_budget *budgets[5] = {NULL};
    struct objects objects[COUNT_OF(budgets)] = {{0}};

    fixture_open(32 * MIB);
    for (size_t i = 1; i < COUNT_OF(budgets); i++)
        budgets[i] = create(NULL, SIZE_MAX);
    /* Up to a full heap and beyond, so that some are guests. */
    for (int round = 0; round < 3; round++) {
        for (size_t refusals = 0; refusals < 20;) {
            size_t i = random_between(0, COUNT_OF(budgets) - 1);
            size_t size = random_between(0, (size_t)8 << random_between(0, 6 + 3 * round));
            size_t align = (size_t)16 << random_between(0, 2);
            void *object = i == 0 ? allocate(the.lcore, size, align)
                                  : charge(the.lcore, budgets[i], size, align);

            if (object != NULL)
                objects_add(&objects[i], object);
            refusals += object == NULL;
        }
        assert_int_equal(hsl_heap_check(the.heap, NULL), 0);
        for (size_t i = 0; i < COUNT_OF(budgets); i++) {
            size_t others = i + 1 < COUNT_OF(budgets) ? hsl_budget_used(budgets[i + 1]) : 0;

            shuffle(&objects[i]);
            for (size_t left = round < 2 ? objects[i].count / 8 : 0; objects[i].count > left;)
                release(random_between(0, 2) != 0 ? the.other : NULL,
                        objects[i].at[--objects[i].count]);
            require(i + 1 == COUNT_OF(budgets) || hsl_budget_used(budgets[i + 1]) == others);
        }
    }
    for (size_t i = 0; i < COUNT_OF(budgets); i++) {
        require(i == 0 || hsl_budget_used(budgets[i]) == 0);
        free_all(the.lcore, &objects[i]);
    }
    assert_heap_empty();
}

TEST(sleeping_lcores_bring_the_limit_no_nearer_than_a_tenth)
{
    struct hsl_lcore *sleepers[100];

    fixture_open_fake(1, 256 * MIB, false);
    struct hsl_budget *budget = create("tenant", GIB);

    /* Each attaches when it is one of few, and leaves with all the credit that it may hold. */
    for (size_t i = 0; i < COUNT_OF(sleepers); i++) {
        struct objects objects = {0};

        sleepers[i] = attach(the.cpu);
        while (objects.count < 100)
            objects_add(&objects, hsl_budget_alloc(sleepers[i], budget, 30000));
        free_all(sleepers[i], &objects);
    }
    for (size_t limit = 64 * MIB; limit >= MIB; limit /= 4) {
        hsl_budget_set_limit(budget, limit);

        struct objects objects = exhaust(the.lcore, budget, 1000, 16);

        assert_in_range(hsl_budget_used(budget), limit / 10 * 9, limit);
        assert_null(hsl_budget_alloc(sleepers[0], budget, limit / 10));
        free_all(the.other, &objects);
    }
    assert_int_equal(hsl_budget_used(budget), 0);
}

TEST(a_budget_at_its_limit_fails_nobody_else)
{
    fixture_open(32 * MIB);
    struct hsl_budget *attacked = create("attacked", 4 * MIB), *quiet = create("quiet", 4 * MIB);
    struct objects objects = exhaust(the.lcore, attacked, 200, 64);
    void *burst[4];

    assert_null(hsl_heap_budget_alloc(the.heap, attacked, SIZE_MAX, 16));
    assert_int_equal(hsl_budget_alloc_bulk(the.lcore, attacked, 200, 64, burst, 4), -EDQUOT);
    assert_int_equal(hsl_budget_alloc_bulk(the.lcore, quiet, 200, 3, burst, 4), -EINVAL);
    assert_int_equal(hsl_budget_alloc_bulk(the.lcore, quiet, 200, 64, burst, 4), 0);
    assert_int_equal(hsl_budget_used(quiet) * objects.count, hsl_budget_used(attacked) * 4);
    hsl_free_bulk(the.lcore, burst, 4);

    /* Evict and retry. */
    hsl_free(the.lcore, objects.at[0]);
    objects.at[0] = hsl_budget_zalloc(the.lcore, attacked, 200, 64);
    require(objects.at[0] != NULL && ((char *)objects.at[0])[199] == 0);

    size_t used = hsl_budget_used(attacked);

    free_all(the.lcore, &objects);
    assert_in_range(stats_of("attacked").high_water, used - 4 * MIB / 16, 4 * MIB);
    assert_int_equal(stats_of("attacked").refusals, 3);
    assert_int_equal(stats_of("quiet").refusals, 0);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, 0);
}

/* Their span has several slabs, and only the last one holds an object of a budget. */
TEST(a_bulk_free_that_begins_with_a_plain_object_repays_the_others)
{
    void *objects[48];

    fixture_open(256 * MIB);
    struct hsl_budget *budget = create("flows", 16 * MIB);

    for (size_t i = 0; i + 1 < COUNT_OF(objects); i++)
        objects[i] = allocate(the.lcore, 2048, 64);
    objects[COUNT_OF(objects) - 1] = charge(the.lcore, budget, 2048, 64);
    assert_true(hsl_budget_used(budget) > 2048);
    hsl_free_bulk(the.lcore, objects, COUNT_OF(objects));
    assert_int_equal(hsl_budget_used(budget), 0);
}

TEST(a_full_heap_charges_nothing)
{
    void *burst[64];

    fixture_open(8 * MIB);
    struct hsl_budget *budget = create("wide", GIB);

    assert_null(hsl_budget_alloc(the.lcore, budget, 9 * MIB));
    assert_int_equal(hsl_budget_alloc_bulk(the.lcore, budget, 200 * KIB, 16, burst, 64), -ENOMEM);
    assert_int_equal(hsl_budget_used(budget), 0);
    assert_int_equal(stats_of("wide").refusals, 0);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, 2);
}

TEST(a_limit_below_what_is_used_refuses_until_enough_is_freed)
{
    fixture_open(64 * MIB);
    struct hsl_budget *budget = create("shrinking", 32 * MIB);
    struct objects objects = exhaust(the.lcore, budget, 1000, 16);
    size_t each = hsl_budget_used(budget) / objects.count;

    hsl_budget_set_limit(budget, 16 * MIB);
    while (hsl_budget_used(budget) + each > 16 * MIB) {
        assert_null(hsl_budget_alloc(the.lcore, budget, 1000));
        hsl_free(random_between(0, 1) ? the.lcore : the.other, objects.at[--objects.count]);
    }
    while (hsl_budget_used(budget) + each > 16 * MIB / 10 * 9)
        hsl_free(the.lcore, objects.at[--objects.count]);
    objects_add(&objects, hsl_budget_alloc(the.lcore, budget, 1000));
    free_all(the.lcore, &objects);
}

TEST(realloc_keeps_the_budget_and_is_charged_the_difference)
{
    fixture_open(32 * MIB);
    struct hsl_budget *budget = create("buffers", 6 * MIB);
    size_t size = 100;
    void *object = hsl_budget_alloc(the.lcore, budget, size);

    for (int round = 0; round < 300; round++) {
        size_t next = random_between(1, (size_t)5 << random_between(4, 20));

        paint(object, size, (uint64_t)round);
        object = round % 3 == 0
                     ? hsl_heap_realloc(the.heap, object, next, 16, HSL_NODE_ANY)
                     : hsl_realloc_aligned(the.lcore, object, next, round % 3 == 1 ? 16 : 64);
        require(object != NULL && is_painted(object, min_size(size, next), (uint64_t)round));
        assert_in_range(hsl_budget_used(budget), next, 3 * next + 64 * KIB);
        size = next;
    }
    assert_null(hsl_realloc(the.lcore, object, 7 * MIB));
    assert_int_equal(stats_of("buffers").refusals, 1);
    hsl_budget_set_limit(budget, 0);
    object = hsl_realloc(the.lcore, object, 1);
    require(object != NULL);
    hsl_free(the.lcore, object);
    assert_int_equal(hsl_budget_used(budget), 0);
    assert_heap_empty();
}

TEST(a_second_free_is_caught_and_repays_nothing)
{
    fixture_open(16 * MIB);
    struct hsl_budget *budget = create("twice", 8 * MIB);

    for (size_t size = 24; size < MIB; size *= 5) {
        for (size_t align = 16; align <= 64; align *= 4) {
            void *kept = charge(the.lcore, budget, size, align);
            size_t used = hsl_budget_used(budget);
            void *object = charge(the.lcore, budget, size, align);

            hsl_free(the.lcore, object);
            hsl_free(the.lcore, object);
            expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
            assert_int_equal(hsl_budget_used(budget), used);
            hsl_free(the.lcore, kept);
        }
    }
}

TEST(names_are_unique_and_a_destroyed_budget_keeps_its_id_while_it_has_objects)
{
    struct hsl_error error;
    struct hsl_budget_stats stats;

    fixture_open(16 * MIB);
    assert_null(hsl_budget_find(the.heap, "a"));
    assert_int_equal(hsl_stats_budget(the.heap, 0, &stats), -ERANGE);

    struct hsl_budget *first = create("a", MIB);
    void *orphan = hsl_budget_alloc(the.lcore, first, 64);

    assert_ptr_equal(hsl_budget_find(the.heap, "a"), first);
    assert_null(hsl_budget_create(the.heap, "a", MIB, &error));
    assert_int_equal(error.code, EEXIST);
    assert_null(hsl_budget_create(the.heap, "a name of thirty-two bytes, or so", MIB, &error));
    assert_int_equal(error.code, EINVAL);
    hsl_budget_destroy(first);
    hsl_budget_destroy(NULL);
    assert_null(hsl_budget_find(the.heap, "a"));
    assert_int_equal(hsl_stats_budget(the.heap, 0, &stats), -ENOENT);

    struct hsl_budget *second = create("a", MIB);

    require(second != first);
    hsl_free(the.other, orphan);
    assert_int_equal(hsl_budget_used(second), 0);

    /* The lcore's credit comes with the id, and is more than the new limit. */
    struct hsl_budget *third = create("c", 4 * KIB);
    struct objects objects = exhaust(the.other, third, 900, 16);

    assert_ptr_equal(third, first);
    assert_int_equal(objects.count, 4);
    assert_null(hsl_budget_alloc(the.lcore, third, 900));
    free_all(the.lcore, &objects);
}

TEST(every_budget_with_a_few_objects_on_eight_lcores_fits_a_small_heap)
{
    struct hsl_lcore *lcores[8];
    struct objects objects = {0};
    struct hsl_error error;

    fixture_open(64 * MIB);
    for (size_t i = 0; i < COUNT_OF(lcores); i++)
        lcores[i] = attach(the.cpu);
    for (unsigned tenant = 0; tenant < HSL_MAX_BUDGETS; tenant++) {
        char name[HSL_BUDGET_NAME_SIZE];

        snprintf(name, sizeof(name), "tenant %u", tenant);

        struct hsl_budget *budget = create(name, 16 * MIB);

        for (size_t i = 0; i < 4 * COUNT_OF(lcores); i++) {
            objects_add(&objects,
                        charge(lcores[i / 4], budget, random_between(16, 2000), i % 2 ? 16 : 64));
            require(objects.at[objects.count - 1] != NULL);
        }
    }
    assert_null(hsl_budget_create(the.heap, NULL, MIB, &error));
    assert_int_equal(error.code, EMFILE);
    free_all(the.lcore, &objects);
}

TEST(a_first_budget_that_finds_no_room_for_its_tables_says_so)
{
    struct hsl_error error;

    fixture_open(8 * MIB);
    struct objects objects = fill_heap(the.lcore, 60 * KIB);

    assert_null(hsl_budget_create(the.heap, "late", MIB, &error));
    assert_int_equal(error.code, ENOMEM);
    assert_contains(error.message, "create it earlier");
    free_all(the.lcore, &objects);
    create("late", MIB);
}

#define RIVAL_LIMIT (256 * KIB)
#define RIVAL_SIZE 960 /* takes 1 KiB at most */

static _Atomic size_t rivals_hold;

static void *rival(void *budget)
{
    struct hsl_lcore *lcore = hsl_lcore_attach(the.heap, the.cpu, NULL);
    bool within = true;
    void *objects[200];

    for (size_t round = 0; round < 300; round++) {
        size_t count = 0;

        while (count < COUNT_OF(objects) &&
               (objects[count] = charge(round % 5 != 0 ? lcore : NULL, budget, RIVAL_SIZE,
                                        round % 2 ? 16 : 64))) {
            within &= (atomic_fetch_add(&rivals_hold, 1) + 1) * RIVAL_SIZE <= RIVAL_LIMIT;
            count++;
        }
        atomic_fetch_sub(&rivals_hold, count);
        hsl_free_bulk(lcore, objects, count);
        hsl_budget_set_limit(budget, round % 3 != 0 ? RIVAL_LIMIT : RIVAL_LIMIT / 8);
    }
    hsl_lcore_detach(lcore);
    return within ? budget : NULL;
}

TEST(threads_never_hold_more_than_the_limit_between_them)
{
    pthread_t threads[6];

    fixture_open(32 * MIB);
    struct hsl_budget *budget = create("shared", RIVAL_LIMIT);

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start(rival, budget);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_non_null(thread_wait(threads[i]));
    assert_int_equal(hsl_budget_used(budget), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(an_object_is_charged_at_its_rounded_size_and_any_free_repays_it),
        HEAP_TEST(objects_of_many_budgets_and_of_none_share_spans),
        HEAP_TEST(sleeping_lcores_bring_the_limit_no_nearer_than_a_tenth),
        HEAP_TEST(a_budget_at_its_limit_fails_nobody_else),
        HEAP_TEST(a_bulk_free_that_begins_with_a_plain_object_repays_the_others),
        HEAP_TEST(a_full_heap_charges_nothing),
        HEAP_TEST(a_limit_below_what_is_used_refuses_until_enough_is_freed),
        HEAP_TEST(realloc_keeps_the_budget_and_is_charged_the_difference),
        HEAP_TEST(a_second_free_is_caught_and_repays_nothing),
        HEAP_TEST(names_are_unique_and_a_destroyed_budget_keeps_its_id_while_it_has_objects),
        HEAP_TEST(every_budget_with_a_few_objects_on_eight_lcores_fits_a_small_heap),
        HEAP_TEST(a_first_budget_that_finds_no_room_for_its_tables_says_so),
        HEAP_TEST(threads_never_hold_more_than_the_limit_between_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
