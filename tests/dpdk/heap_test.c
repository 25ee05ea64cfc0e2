/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating and growing heaps, and the handles of each kind of thread. */
#include <rte_malloc.h>
#include <rte_service_component.h>

#include "fixture.h"
#include "support/host.h"

static void count_zone(const struct rte_memzone *zone __rte_unused, void *count)
{
    ++*(size_t *)count;
}

/* Changes if anything is taken from EAL and kept. */
static size_t eal_holdings(void)
{
    struct rte_malloc_socket_stats stats;
    size_t count = 0;

    rte_memzone_walk(count_zone, &count);
    require(rte_malloc_get_socket_stats((int)rte_socket_id(), &stats) == 0);
    return count + stats.alloc_count;
}

TEST(the_heap_is_eal_memory_on_the_lcores_node)
{
    const struct hsl_region *region = hsl_heap_region(hsl_dpdk_heap(dpdk), 0);
    const struct rte_memseg *segment = rte_mem_virt2memseg(region->address, NULL);
    struct hsl_node_stats stats;

    require(segment != NULL);
    assert_int_equal(region->page_size, segment->hugepage_sz);
    require(hsl_stats_node(hsl_dpdk_heap(dpdk), (int)rte_socket_id(), &stats) == 0);
    assert_int_equal(stats.reserved, HEAP_BYTES);
    assert_int_equal(heap_stats().lcores, rte_lcore_count());
}

TEST(a_list_of_nodes_and_a_second_heap)
{
    const int node = (int)rte_socket_id();
    const size_t before = eal_holdings();
    struct hsl_dpdk *second = hsl_dpdk_create(
        &(struct hsl_dpdk_config){.bytes_per_node = 8 * MIB, .nodes = &node, .node_count = 1},
        NULL);

    require(second != NULL);

    void *object = hsl_alloc(hsl_dpdk_lcore(second), 100);

    assert_int_equal(hsl_heap_region_of(hsl_dpdk_heap(second), object)->node, node);
    hsl_dpdk_free(dpdk, object);
    assert_int_equal(claim_misuse(), HSL_MISUSE_FOREIGN_POINTER);
    assert_int_equal(hsl_dpdk_destroy(second, NULL), 0);
    assert_int_equal(eal_holdings(), before);
}

TEST(a_refusal_says_why_and_keeps_nothing)
{
    const int absent = HSL_MAX_NODES - 1;
    const struct {
        struct hsl_dpdk_config config;
        int code;
        const char *words;
    } cases[] = {
        {{.name = "test"}, EEXIST, "test"},
        {{.name = ""}, EINVAL, "name"},
        {{.name = "two words"}, EINVAL, "two words"},
        {{.name = "twenty_one_characters"}, EINVAL, "20"},
        {{.bytes_per_node = MIB}, EINVAL, "2 MiB"},
        {{.pages = HSL_PAGES_THP}, EINVAL, "thp"},
        {{.node_count = 1}, EINVAL, "nodes"},
        {{.nodes = &absent, .node_count = 1}, ENODEV, "node 63"},
    };
    const size_t before = eal_holdings();
    struct hsl_error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails_with(hsl_dpdk_create(&cases[i].config, &error), cases[i].code);
        assert_contains(error.message, cases[i].words);
    }
    assert_fails_with(hsl_dpdk_join(NULL, &error), ENOENT);
    assert_int_equal(eal_holdings(), before);
}

TEST(a_newer_configuration_is_refused_once_it_sets_a_newer_field)
{
    struct {
        struct hsl_dpdk_config config;
        long newer;
    } given = {{.bytes_per_node = 4 * MIB}, 1};
    struct hsl_error error;

    assert_fails_with(hsl_dpdk_create_sized(&given.config, sizeof(given), &error), E2BIG);
    assert_contains(error.message, "field");
    assert_fails_with(hsl_dpdk_join_sized(&given.config, sizeof(given), NULL), E2BIG);
    given.newer = 0;

    struct hsl_dpdk *made = hsl_dpdk_create_sized(&given.config, sizeof(given), NULL);

    require(made != NULL);
    assert_int_equal(hsl_dpdk_destroy(made, NULL), 0);
}

static int refuse_growth(int socket __rte_unused, size_t limit __rte_unused,
                         size_t wanted __rte_unused)
{
    return -1;
}

TEST(a_shortage_names_the_setting_to_raise)
{
    const int socket = (int)rte_socket_id();
    const size_t before = eal_holdings();
    struct hsl_error error;

    /* As --socket-limit does. Where EAL cannot grow anyway, this fails. */
    rte_mem_alloc_validator_register("limit", refuse_growth, socket, 0);

    int result = hsl_dpdk_grow(dpdk, socket, GIB, &error);

    rte_mem_alloc_validator_unregister("limit", socket);
    assert_int_equal(result, -ENOMEM);
    assert_contains(error.message, "1024 are needed");
    assert_contains(error.message, rte_eal_has_hugepages() ? "nr_hugepages" : "-m");
    assert_int_equal(eal_holdings(), before);
}

TEST(growth_makes_room)
{
    void *objects[HEAP_BYTES / MIB];
    size_t count = 0;

    while ((objects[count] = hsl_dpdk_alloc(dpdk, MIB, 64, SOCKET_ID_ANY)) != NULL)
        count++;
    assert_int_equal(rte_errno, ENOMEM);
    assert_int_equal(hsl_dpdk_grow(dpdk, -1, 4 * MIB, NULL), -ENODEV);
    assert_int_equal(hsl_dpdk_grow(dpdk, (int)rte_socket_id(), 4 * MIB, NULL), 0);
    objects[count] = hsl_dpdk_alloc(dpdk, MIB, 64, SOCKET_ID_ANY);
    assert_int_not_equal(hsl_dpdk_iova(dpdk, objects[count]), RTE_BAD_IOVA);
    hsl_free_bulk(hsl_dpdk_lcore(dpdk), objects, count + 1);
}

struct visit {
    struct hsl_lcore *lcore;
    void *object;
};

/* Frees the last visitor's object, and leaves one. */
static int visit_heap(void *context)
{
    struct visit *visit = context;

    visit->lcore = hsl_dpdk_lcore(dpdk);
    RTE_VERIFY(visit->lcore != NULL && visit->lcore == hsl_dpdk_lcore(dpdk));
    hsl_free(visit->lcore, visit->object);
    visit->object = hsl_alloc(visit->lcore, 200);
    RTE_VERIFY(visit->object != NULL);
    return 0;
}

TEST(each_thread_has_its_own_handle_until_it_ends)
{
    struct visit visit = {0};

    /* More rounds than EAL has lcore ids, so they are reused. */
    for (int round = 0; round < RTE_MAX_LCORE + 2; round++) {
        for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++) {
            if (kind == THREAD_WORKER && round > 0)
                continue;
            run_on(kind, visit_heap, &visit);
            assert_int_equal(visit.lcore == hsl_dpdk_lcore(dpdk), kind == THREAD_MAIN);
            assert_int_equal(heap_stats().lcores, rte_lcore_count());
        }
    }
    hsl_dpdk_free(dpdk, visit.object);
}

static int32_t visit_as_service(void *context)
{
    visit_heap(context);
    RTE_VERIFY(rte_lcore_id() == SPARE_LCORE);
    return 0;
}

TEST(a_service_core_has_a_handle)
{
    struct visit visit = {0};
    const struct rte_service_spec service = {
        .name = "visit", .callback = visit_as_service, .callback_userdata = &visit};
    uint32_t id;

    require(rte_service_lcore_add(SPARE_LCORE) == 0);
    heap_setup(NULL);

    uint64_t attached = heap_stats().lcores;

    require(rte_service_component_register(&service, &id) == 0);
    rte_service_component_runstate_set(id, 1);
    rte_service_runstate_set(id, 1);
    rte_service_map_lcore_set(id, SPARE_LCORE, 1);
    require(rte_service_lcore_start(SPARE_LCORE) == 0);
    while (heap_stats().in_use == 0)
        sched_yield();
    rte_service_runstate_set(id, 0);
    require(rte_service_lcore_stop(SPARE_LCORE) == 0);
    rte_eal_wait_lcore(SPARE_LCORE);
    rte_service_component_unregister(id);
    require(rte_service_lcore_del(SPARE_LCORE) == 0);
    assert_int_equal(attached, rte_lcore_count());
    assert_ptr_not_equal(visit.lcore, hsl_dpdk_lcore(dpdk));
    hsl_dpdk_free(dpdk, visit.object);
    heap_teardown(NULL);
}

/* With --no-huge, EAL itself leaves its memory absent. */
TEST(filling_the_heap_takes_no_fault)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore(dpdk);
    void **newest = NULL;

    need_no_sanitizer();

    long before = page_faults();

    for (void **object; (object = hsl_alloc(lcore, 4000)) != NULL; newest = object)
        *object = newest;

    long faults = page_faults() - before;

    for (void **older; newest != NULL; newest = older) {
        older = *newest;
        hsl_free(lcore, newest);
    }
    assert_int_equal(faults, 0);
}

int test_heaps(void)
{
    const struct CMUnitTest heaps[] = {
        HEAP_TEST(the_heap_is_eal_memory_on_the_lcores_node),
        HEAP_TEST(a_list_of_nodes_and_a_second_heap),
        HEAP_TEST(a_refusal_says_why_and_keeps_nothing),
        cmocka_unit_test(a_newer_configuration_is_refused_once_it_sets_a_newer_field),
        HEAP_TEST(a_shortage_names_the_setting_to_raise),
        HEAP_TEST(growth_makes_room),
        HEAP_TEST(each_thread_has_its_own_handle_until_it_ends),
        cmocka_unit_test(a_service_core_has_a_handle),
        HEAP_TEST(filling_the_heap_takes_no_fault),
    };

    return cmocka_run_group_tests(heaps, NULL, NULL);
}
