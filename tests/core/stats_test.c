/* SPDX-License-Identifier: BSD-3-Clause */
/* Statistics add up, and agree with what the test did. */
#include <pthread.h>
#include <stdatomic.h>

#include "core/fixture.h"

static struct hsl_class_stats sum_of_classes(int node)
{
    struct hsl_class_stats sum = {0}, each;
    unsigned index = 0;
    int result;

    while ((result = hsl_stats_class(the.heap, node, index++, &each)) == 0) {
        assert_int_equal(each.reserved, each.in_use + each.cached + each.free);
        require(each.high_water >= each.reserved && each.pinned <= each.reserved);
        require(each.in_use >= each.objects * each.object_size);
        sum.objects += each.objects;
        sum.reserved += each.reserved;
        sum.in_use += each.in_use;
        sum.cached += each.cached;
        sum.events.remote_frees += each.events.remote_frees;
        sum.events.ring_overflows += each.events.ring_overflows;
        sum.events.failed_allocations += each.events.failed_allocations;
    }
    assert_int_equal(result, -ERANGE);
    return sum;
}

static void assert_node_adds_up(const struct hsl_lcore *lcore)
{
    struct hsl_node_stats node = node_stats(hsl_lcore_node(lcore));
    struct hsl_class_stats classes = sum_of_classes(hsl_lcore_node(lcore));
    struct hsl_fill fill = hsl_lcore_fill(lcore);
    size_t slack = node.lcores * (fill.capacity / 1024);

    assert_int_equal(node.reserved, node.metadata + node.in_use + node.cached + node.free);
    assert_int_equal(classes.in_use, node.in_use);
    assert_int_equal(classes.cached, node.cached);
    assert_memory_equal(&classes.events, &node.events, sizeof(node.events));
    assert_int_equal(fill.capacity, node.reserved - node.metadata);
    assert_int_equal(fill.unassigned, fill.capacity - classes.reserved);
    require(node.largest_free_run <= fill.unassigned);
    require(fill.used + slack >= node.in_use && fill.used <= node.in_use + node.cached + slack);
    require(node.high_water >= node.in_use && node.high_water <= fill.capacity);
}

TEST(nodes_classes_and_lcores_agree_through_random_use)
{
    static void *slots[3000];
    size_t live = 0, usable = 0;

    fixture_open_fake(2, 32 * MIB, false);
    struct hsl_lcore *lcores[] = {the.lcore, the.other, attach(CPU_OF_NODE(1))};

    for (int step = 1; step <= 40000; step++) {
        void **slot = &slots[random_between(0, COUNT_OF(slots) - 1)];
        struct hsl_lcore *lcore = lcores[random_between(0, 2)];

        if (*slot != NULL) {
            usable -= hsl_usable_size(lcore, *slot);
            live--;
            hsl_free(lcore, *slot);
            *slot = NULL;
        } else {
            *slot = allocate(lcore, random_between(0, (size_t)1 << random_between(5, 16)),
                             step % 4 == 0 ? 64 : 16);
            require(*slot != NULL);
            usable += hsl_usable_size(lcore, *slot);
            live++;
        }
        if (step % 4000 != 0)
            continue;
        struct hsl_node_stats all = node_stats(HSL_NODE_ANY);
        int64_t by_lcores = 0;

        for (size_t i = 0; i < COUNT_OF(lcores); i++) {
            assert_node_adds_up(lcores[i]);
            by_lcores += lcore_stats(lcores[i]).in_use;
        }
        assert_int_equal(sum_of_classes(HSL_NODE_ANY).objects, live);
        assert_in_range(all.in_use, usable, usable * 3 / 2);
        assert_int_equal(all.in_use, by_lcores);
        assert_int_equal(all.in_use, node_stats(0).in_use + node_stats(1).in_use);
        assert_int_equal(all.reserved, 64 * MIB);
        assert_int_equal(all.lcores, 3);
    }
}

TEST(an_lcore_counts_what_it_did_since_its_attach)
{
    fixture_open(16 * MIB);
    struct hsl_lcore *third = attach(the.cpu);
    struct objects objects = allocate_many(third, 1000, 2000);
    int64_t bytes = (int64_t)node_stats(HSL_NODE_ANY).in_use;

    assert_null(hsl_alloc(third, GIB));
    free_all(the.other, &objects);

    struct hsl_lcore_stats stats = lcore_stats(third);

    assert_int_equal(stats.cpu, the.cpu);
    assert_int_equal(stats.node, hsl_lcore_node(third));
    assert_int_equal(stats.in_use, bytes);
    assert_in_range(stats.high_water, bytes, bytes + stats.cache_limit);
    assert_int_equal(stats.events.failed_allocations, 1);
    assert_int_equal(lcore_stats(the.other).in_use, -bytes);
    assert_int_equal(lcore_stats(the.other).events.failed_allocations, 0);

    unsigned id = hsl_lcore_id(third);

    hsl_lcore_detach(third);
    assert_int_equal(hsl_stats_lcore(the.heap, id, &stats), -ENOENT);
    assert_int_equal(hsl_stats_lcore(the.heap, HSL_MAX_LCORES, &stats), -ERANGE);
    stats = lcore_stats(attach(the.cpu));
    require(stats.in_use == 0 && stats.high_water == 0 && stats.events.failed_allocations == 0);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, 1);
}

TEST(the_high_water_mark_stays)
{
    fixture_open(16 * MIB);
    struct objects objects = allocate_many(the.lcore, 1000, 8000);
    struct hsl_node_stats peak = node_stats(HSL_NODE_ANY);

    free_all(the.lcore, &objects);
    objects = allocate_many(NULL, 300000, 4);
    free_all(NULL, &objects);
    assert_heap_empty();
    assert_in_range(node_stats(HSL_NODE_ANY).high_water, peak.in_use - capacity() / 1024,
                    peak.in_use + peak.cached);
}

TEST(each_failed_call_counts_once)
{
    void *batch[8];

    fixture_open(2 * MIB);
    struct objects objects = fill_heap(the.lcore, 64);

    assert_null(hsl_zalloc(the.other, 64));
    assert_null(hsl_alloc_aligned(the.lcore, 64, 64));
    assert_null(hsl_realloc(the.lcore, objects.at[0], 5000));
    assert_null(hsl_heap_alloc(the.heap, MIB));
    assert_int_equal(hsl_alloc_bulk(the.lcore, 64, batch, 8), -ENOMEM);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, 6);
    assert_node_adds_up(the.lcore);
    free_all(the.lcore, &objects);
}

TEST(the_fill_level_warns_before_null)
{
    fixture_open(16 * MIB);
    for (size_t size = 64; size <= 64 * KIB; size *= 4) {
        struct objects objects = {0};
        size_t used = 0;

        /* Read through the lcore that is not allocating. */
        while (used < capacity() / 100 * 95) {
            objects_add(&objects, hsl_alloc(the.lcore, size));
            require(hsl_lcore_fill(the.other).used >= used);
            used = hsl_lcore_fill(the.other).used;
        }
        assert_in_range(node_stats(HSL_NODE_ANY).in_use, capacity() / 10 * 9, capacity());
        free_all(the.lcore, &objects);
        assert_heap_empty();
    }
}

TEST(older_and_newer_structs_get_what_fits)
{
    struct {
        struct hsl_node_stats stats;
        uint64_t newer;
    } room;

    fixture_open(2 * MIB);
    memset(&room, 0xff, sizeof(room));
    assert_int_equal(hsl_stats_node_sized(the.heap, HSL_NODE_ANY, &room.stats, sizeof(uint64_t)),
                     0);
    require(room.stats.reserved == 2 * MIB && room.stats.metadata == UINT64_MAX);
    assert_int_equal(hsl_stats_node_sized(the.heap, HSL_NODE_ANY, &room.stats, sizeof(room)), 0);
    require(room.stats.lcores == 2 && room.newer == 0);
}

static atomic_bool finished;

static void *churn(__attribute__((unused)) void *unused)
{
    for (size_t round = 0; round < 300; round++) {
        struct hsl_lcore *passing = attach(the.cpu);
        struct objects objects = allocate_many(passing, 16 << round % 8, 500);

        free_all(the.other, &objects);
        hsl_lcore_detach(passing);
    }
    finished = true;
    return NULL;
}

TEST(another_thread_reads_sane_figures_at_any_time)
{
    pthread_t thread;
    bool sane = true;

    fixture_open(16 * MIB);
    assert_int_equal(pthread_create(&thread, NULL, churn, NULL), 0);
    do {
        struct hsl_node_stats node = node_stats(HSL_NODE_ANY);
        struct hsl_lcore_stats lcore;

        sane &= node.reserved == node.metadata + node.in_use + node.cached + node.free;
        sane &= node.in_use <= 16 * MIB && node.cached <= 16 * MIB && node.free <= 16 * MIB;
        sane &= hsl_lcore_fill(the.lcore).used <= 16 * MIB;
        for (unsigned id = 0; id < 3; id++)
            sane &= hsl_stats_lcore(the.heap, id, &lcore) != 0 || lcore.cached <= 16 * MIB;
    } while (!finished);
    assert_int_equal(pthread_join(thread, NULL), 0);
    require(sane);
    assert_heap_empty();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(nodes_classes_and_lcores_agree_through_random_use),
        HEAP_TEST(an_lcore_counts_what_it_did_since_its_attach),
        HEAP_TEST(the_high_water_mark_stays),
        HEAP_TEST(each_failed_call_counts_once),
        HEAP_TEST(the_fill_level_warns_before_null),
        HEAP_TEST(older_and_newer_structs_get_what_fits),
        HEAP_TEST(another_thread_reads_sane_figures_at_any_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
