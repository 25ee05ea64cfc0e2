/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-dpdk on the machine of scripts/test-numa: two CPUs on each of four nodes. Nodes 0 and 1
 * have hugepages, node 2 has none, and node 3 has no memory and is nearest to node 1.
 */
#include "fixture.h"
#include "support/host.h"

#define BYTES (8 * MIB)

static int start_eal(const char *lcores)
{
    const char *arguments[] = {"nodes_test",     lcores,           "--in-memory",        "--no-pci",
                               "--no-telemetry", "--iova-mode=pa", "--log-level=*:error"};

    return rte_eal_init(COUNT_OF(arguments), (char **)arguments);
}

static void create(struct hsl_dpdk_config config)
{
    struct hsl_error error;

    config.bytes_per_node = BYTES;
    dpdk = hsl_dpdk_create(&config, &error);
    fail_unless(dpdk != NULL, "%s", error.message);
}

static int destroy(void **state __rte_unused)
{
    return hsl_dpdk_destroy(dpdk, NULL);
}

/* By EAL's account, or -1 for NULL. */
static int node_of(const void *object)
{
    return object != NULL ? rte_mem_virt2memseg(object, NULL)->socket_id : -1;
}

static int allocate_here(void *context __rte_unused)
{
    return node_of(hsl_alloc(hsl_dpdk_lcore(dpdk), 100));
}

static int allocate_anywhere(void *context __rte_unused)
{
    return node_of(hsl_rte_malloc(NULL, 100, 0));
}

static int answer_of(unsigned lcore, lcore_function_t *body)
{
    require(rte_eal_remote_launch(body, NULL, lcore) == 0);
    return rte_eal_wait_lcore(lcore);
}

TEST(each_lcore_gets_its_own_node_or_the_nearest)
{
    create((struct hsl_dpdk_config){0});
    assert_int_equal(heap_stats().reserved, 2 * BYTES);
    assert_int_equal(allocate_here(NULL), 0);
    assert_int_equal(answer_of(WORKER, allocate_here), 1);
    assert_int_equal(answer_of(WORKER, allocate_anywhere), 1);
    assert_int_equal(answer_of(SPARE_LCORE, allocate_here), 1);
}

static int fill_named_node(void *node)
{
    void *object;

    while ((object = hsl_rte_malloc_socket(NULL, 100, 0, *(int *)node)) != NULL)
        RTE_VERIFY(node_of(object) == *(int *)node);
    RTE_VERIFY(rte_errno == ENOMEM);
    return 0;
}

TEST(any_socket_spills_and_a_named_one_does_not)
{
    for (int spill = 0; spill < 2; spill++) {
        for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++) {
            destroy(NULL);
            create((struct hsl_dpdk_config){.spill = spill});
            run_on(kind, fill_named_node, &(int){0});
            fill_named_node(&(int){0}); /* with what that thread's handle took */
            assert_int_equal(allocate_anywhere(NULL), 1);
            assert_fails_with(hsl_rte_malloc_socket(NULL, 100, 0, 0), ENOMEM);
            assert_fails_with(hsl_rte_malloc_socket(NULL, 100, 0, 2), ENOMEM);
        }
    }
}

TEST(realloc_moves_an_object_to_the_named_socket)
{
    create((struct hsl_dpdk_config){0});

    char *object = hsl_rte_zmalloc_socket(NULL, 100, 0, 0);

    require(object != NULL);
    object[99] = 'x';
    for (int node = 1; node >= 0; node--) {
        object = hsl_rte_realloc_socket(object, 100, 0, node);
        require(object != NULL);
        assert_int_equal(node_of(object), node);
        assert_int_equal(object[99], 'x');
    }
}

TEST(an_lcore_outside_the_listed_nodes_gets_a_handle_once_its_node_is_added)
{
    create((struct hsl_dpdk_config){.nodes = &(int){1}, .node_count = 1});
    assert_fails_with(hsl_dpdk_lcore(dpdk), ENODEV);
    assert_int_equal(allocate_anywhere(NULL), 1);
    assert_int_equal(hsl_dpdk_grow(dpdk, 0, BYTES, NULL), 0);
    assert_int_equal(allocate_here(NULL), 0);
}

TEST(a_node_without_hugepages_is_refused_with_the_remedy)
{
    struct hsl_error error;

    assert_null(hsl_dpdk_create(
        &(struct hsl_dpdk_config){.bytes_per_node = BYTES, .nodes = (int[]){0, 2}, .node_count = 2},
        &error));
    assert_contains(error.message, "node2/hugepages");
}

static void start_on_the_node_without_memory(void *context __rte_unused)
{
    require(start_eal("--lcores=0@6") >= 0);
    create((struct hsl_dpdk_config){0});
    assert_int_equal(allocate_here(NULL), 1);
}

TEST(lcores_without_memory_bring_in_the_nearest_node)
{
    child_run(start_on_the_node_without_memory, NULL);
}

static int forget(void **state __rte_unused)
{
    dpdk = NULL;
    return 0;
}

int main(void)
{
#define NODES_TEST(name) cmocka_unit_test_setup_teardown(name, forget, destroy)
    const struct CMUnitTest before_eal[] = {
        cmocka_unit_test(lcores_without_memory_bring_in_the_nearest_node),
    };
    const struct CMUnitTest nodes[] = {
        NODES_TEST(each_lcore_gets_its_own_node_or_the_nearest),
        NODES_TEST(any_socket_spills_and_a_named_one_does_not),
        NODES_TEST(realloc_moves_an_object_to_the_named_socket),
        NODES_TEST(an_lcore_outside_the_listed_nodes_gets_a_handle_once_its_node_is_added),
        NODES_TEST(a_node_without_hugepages_is_refused_with_the_remedy),
    };
    int failures = cmocka_run_group_tests(before_eal, NULL, NULL);

    if (start_eal("--lcores=0@0,1@2,2@6") < 0)
        return EXIT_FAILURE;
    failures += cmocka_run_group_tests(nodes, NULL, NULL);
    rte_eal_cleanup();
    return failures != 0;
}
