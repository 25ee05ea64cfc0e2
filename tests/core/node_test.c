/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory is local. The nodes are fake, so this runs on any host. */
#include "core/fixture.h"
#include "heap/format.h"

static const size_t sizes[] = {64, 1500, 20000, 70000, 300000};

static int home_of(const void *object)
{
    const struct hsl_region *region = hsl_heap_region_of(the.heap, object);

    require(region != NULL);
    return region->node;
}

static void assert_all_on(int node, const struct objects *objects)
{
    require(objects->count > 0);
    for (size_t i = 0; i < objects->count; i++)
        assert_int_equal(home_of(objects->at[i]), node);
}

TEST(an_lcore_gets_only_its_own_node)
{
    fixture_open_fake(3, 4 * MIB, false);
    for (int node = 0; node < 3; node++) {
        struct hsl_lcore *lcore = attach(CPU_OF_NODE(node));

        assert_int_equal(hsl_lcore_node(lcore), node);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            struct objects objects = fill_heap(lcore, sizes[i]);

            assert_all_on(node, &objects);
            assert_int_equal(node_stats(HSL_NODE_ANY).in_use, node_stats(node).in_use);
            free_all(lcore, &objects);
        }
        assert_int_equal(node_stats(node).events.failed_allocations, COUNT_OF(sizes));
        hsl_lcore_detach(lcore);
    }
    assert_heap_empty();
}

TEST(an_object_freed_on_another_node_goes_home)
{
    fixture_open_fake(2, 4 * MIB, false);
    struct hsl_lcore *far = attach(CPU_OF_NODE(1));

    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2];
        struct objects objects = fill_heap(far, size);
        size_t count = objects.count;

        if (i % 2 == 0) {
            hsl_free_bulk(the.lcore, objects.at, objects.count);
            objects.count = 0;
        }
        free_all(the.lcore, &objects);
        assert_int_equal(node_stats(1).in_use, 0);
        assert_in_range(node_stats(1).cached, 0, lcore_stats(the.lcore).cache_limit);

        objects = allocate_many(the.lcore, size, 4);
        assert_all_on(0, &objects);
        free_all(the.lcore, &objects);
        hsl_lcore_flush(the.lcore);

        objects = fill_heap(far, size);
        assert_int_equal(objects.count, count);
        free_all(far, &objects);
        hsl_lcore_flush(far);
    }
    require(node_stats(1).events.remote_frees > 0);
    assert_int_equal(node_stats(0).events.remote_frees, 0);
    assert_heap_empty();
}

TEST(objects_of_many_nodes_each_find_their_own)
{
    struct objects objects = {0};

    fixture_open_fake(HSL_MAX_NODES, 2 * MIB, false);
    for (int i = 0; i < 4000; i++) {
        int node = (int)random_between(0, HSL_MAX_NODES - 1);
        void *object = hsl_heap_alloc_on(the.heap, sizes[i % 2], i % 3 ? 16 : 64, node);

        assert_int_equal(home_of(object), node);
        objects_add(&objects, object);
    }
    free_all(the.lcore, &objects);
    assert_heap_empty();
    for (int node = 0; node < HSL_MAX_NODES; node++)
        assert_int_equal(node_stats(node).pinned + node_stats(node).in_use, 0);
}

TEST(a_spill_starts_when_the_node_is_full_and_ends_when_it_is_not)
{
    fixture_open_fake(3, 4 * MIB, true);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct objects objects = fill_heap(the.lcore, sizes[i]);
        size_t on[3] = {0};

        for (size_t n = 0; n < objects.count; n++) {
            int node = home_of(objects.at[n]);

            require(node != 0 || on[1] + on[2] == 0);
            on[node]++;
        }
        require(on[0] > 0 && on[1] >= on[0] && on[2] >= on[0]);

        /* One object is free on each of two nodes. */
        hsl_free(the.lcore, objects.at[0]);
        hsl_free(the.lcore, objects.at[--objects.count]);
        objects.at[0] = hsl_alloc(the.lcore, sizes[i]);
        assert_int_equal(home_of(objects.at[0]), 0);
        objects_add(&objects, hsl_alloc(the.lcore, sizes[i]));
        free_all(the.lcore, &objects);
        assert_heap_empty();
    }
}

TEST(a_named_node_never_spills)
{
    struct objects objects = {0};

    fixture_open_fake(2, 2 * MIB, true);
    for (void *object; (object = hsl_heap_alloc_on(the.heap, 1000, 16, 1)) != NULL;)
        objects_add(&objects, object);
    assert_all_on(1, &objects);
    assert_null(hsl_heap_alloc_on(the.heap, 1000, 16, 2));
    assert_null(hsl_heap_alloc_on(the.heap, 1000, 16, HSL_MAX_NODES));
    assert_null(hsl_heap_alloc_on(the.heap, 1000, 16, -2));
    free_all(NULL, &objects);
    assert_heap_empty();
}

TEST(a_thread_without_an_lcore_gets_its_cpus_node)
{
    fixture_open_fake(3, 2 * MIB, false);
    for (unsigned cpu = 0; cpu < CPU_OF_NODE(HSL_MAX_NODES); cpu++)
        hsl_heap_map_cpu(the.heap, cpu, 2);
    struct objects objects = fill_heap(NULL, 1000);

    assert_all_on(2, &objects);
    assert_int_equal(hsl_lcore_node(attach(HSL_CPU_CURRENT)), 2);
    free_all(NULL, &objects);
}

TEST(realloc_moves_an_object_to_a_named_node)
{
    fixture_open_fake(2, 4 * MIB, false);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        void *object = hsl_alloc(the.lcore, sizes[i]);

        paint(object, sizes[i], i);
        assert_null(hsl_heap_realloc(the.heap, object, sizes[i], 16, 5));
        object = hsl_heap_realloc(the.heap, object, sizes[i], 16, 1);
        assert_int_equal(home_of(object), 1);
        require(hsl_usable_size(the.lcore, object) >= sizes[i]);
        /* One that has to move goes to the caller's node. */
        object = hsl_realloc_aligned(the.lcore, object, 2 * MIB - 64, 16);
        assert_int_equal(home_of(object), 0);
        require(is_painted(object, sizes[i], i));
        hsl_free(the.lcore, object);
    }
    assert_heap_empty();
}

TEST(a_cpu_of_a_missing_node_attaches_once_the_node_is_added)
{
    struct hsl_error error;

    fixture_open_fake(1, 2 * MIB, false);
    assert_null(hsl_lcore_attach(the.heap, CPU_OF_NODE(5), &error));
    assert_int_equal(error.code, ENODEV);
    assert_contains(error.message, "node 5");
    assert_int_equal(hsl_stats_node(the.heap, 5, &(struct hsl_node_stats){0}), -ENODEV);

    fixture_add_fake(5, 2 * MIB);
    assert_int_equal(home_of(hsl_alloc(attach(CPU_OF_NODE(5)), 64)), 5);
}

TEST(with_a_spill_such_a_cpu_uses_another_node)
{
    fixture_open_fake(1, 2 * MIB, true);
    assert_int_equal(home_of(hsl_alloc(attach(CPU_OF_NODE(5)), 64)), 0);
}

TEST(added_regions_serve_the_lcores_of_their_node)
{
    fixture_open_fake(2, 2 * MIB, false);
    struct objects first = fill_heap(the.lcore, 1000);

    fixture_add_fake(1, 2 * MIB);
    assert_null(hsl_alloc(the.lcore, 1000));
    for (int i = 0; i < 8; i++)
        fixture_add_fake(0, 2 * MIB);

    struct objects more = fill_heap(the.lcore, 1000);

    require(more.count > 8 * first.count);
    assert_all_on(0, &more);
    shuffle(&more);
    free_all(the.other, &more);
    free_all(the.other, &first);
    assert_heap_empty();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(an_lcore_gets_only_its_own_node),
        HEAP_TEST(an_object_freed_on_another_node_goes_home),
        HEAP_TEST(objects_of_many_nodes_each_find_their_own),
        HEAP_TEST(a_spill_starts_when_the_node_is_full_and_ends_when_it_is_not),
        HEAP_TEST(a_named_node_never_spills),
        HEAP_TEST(a_thread_without_an_lcore_gets_its_cpus_node),
        HEAP_TEST(realloc_moves_an_object_to_a_named_node),
        HEAP_TEST(a_cpu_of_a_missing_node_attaches_once_the_node_is_added),
        HEAP_TEST(with_a_spill_such_a_cpu_uses_another_node),
        HEAP_TEST(added_regions_serve_the_lcores_of_their_node),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
