/* SPDX-License-Identifier: BSD-3-Clause */
/* Many objects in one call. */
#include "core/fixture.h"

static const size_t sizes[] = {0, 64, 1500, 9000, 32768, 70000, 300000};

TEST(any_count_gives_distinct_objects)
{
    static const size_t counts[] = {0, 1, 7, 31, 32, 33, 127, 129, 256, 257, 1000, 5000};
    static void *objects[5001];

    fixture_open(32 * MIB);
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        for (size_t c = 0; c < COUNT_OF(counts) && counts[c] * sizes[s] < 16 * MIB; c++) {
            size_t count = counts[c];

            objects[count] = objects;
            assert_int_equal(hsl_alloc_bulk(the.lcore, sizes[s], objects, count), 0);
            assert_ptr_equal(objects[count], objects);
            for (size_t i = 0; i < count; i++)
                require((uintptr_t)objects[i] % 16 == 0 &&
                        hsl_usable_size(the.lcore, objects[i]) >= sizes[s]);
            assert_apart(objects, count, sizes[s]);
            hsl_free_bulk(c % 2 ? the.lcore : the.other, objects, count);
        }
        assert_heap_empty();
    }
    assert_int_equal(hsl_alloc_bulk(the.lcore, 64, NULL, 0), 0);
    hsl_free_bulk(the.lcore, NULL, 0);
}

static void ask_for_32_of_31(size_t size, bool flush)
{
    struct objects held = fill_heap(the.lcore, size);
    void *objects[32];

    require(held.count > 31);
    shuffle(&held);
    held.count -= 31;
    hsl_free_bulk(the.lcore, held.at + held.count, 31);
    if (flush)
        hsl_lcore_flush(the.lcore);

    struct hsl_lcore *asker = flush ? the.other : the.lcore;
    struct hsl_node_stats before = node_stats(HSL_NODE_ANY);

    assert_int_equal(hsl_alloc_bulk(asker, size, objects, 32), -ENOMEM);
    assert_int_equal(node_stats(HSL_NODE_ANY).in_use, before.in_use);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations,
                     before.events.failed_allocations + 1);
    assert_int_equal(hsl_alloc_bulk(asker, size, objects, 31), 0);
    assert_null(hsl_alloc(asker, size));
    hsl_free_bulk(asker, objects, 31);
    free_all(the.lcore, &held);
    assert_heap_empty();
}

TEST(asking_for_32_when_31_remain_takes_none)
{
    fixture_open(16 * MIB);
    for (size_t i = 1; i < COUNT_OF(sizes); i++) {
        ask_for_32_of_31(sizes[i], false);
        ask_for_32_of_31(sizes[i], true);
    }
}

TEST(one_call_frees_any_mix)
{
    struct objects objects = {0};

    fixture_open_fake(2, 32 * MIB, false);
    struct hsl_lcore *far = attach(CPU_OF_NODE(1));
    struct hsl_lcore *origins[] = {the.lcore, the.other, far, NULL};

    for (int i = 0; i < 800; i++) {
        size_t size = random_between(0, (size_t)1 << random_between(4, i % 16 == 0 ? 19 : 12));
        struct hsl_lcore *origin = origins[random_between(0, 3)];
        size_t align = random_between(0, 3) == 0 ? 256 : 16;

        /* Runs of like objects, which a bulk free takes together. */
        for (size_t run = random_between(1, 6); run > 0; run--)
            objects_add(&objects, allocate(origin, size, align));
    }
    for (size_t i = 0; i < objects.count; i += random_between(1, 40)) {
        hsl_free(the.lcore, objects.at[i]);
        objects.at[i] = NULL;
    }
    for (size_t done = 0, count; done < objects.count; done += count) {
        count = min_size(random_between(1, 40), objects.count - done);
        hsl_free_bulk(the.lcore, objects.at + done, count);
    }
    free(objects.at);
    hsl_lcore_detach(far);
    assert_heap_empty();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(any_count_gives_distinct_objects),
        HEAP_TEST(asking_for_32_when_31_remain_takes_none),
        HEAP_TEST(one_call_frees_any_mix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
