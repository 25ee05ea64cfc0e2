/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands under /hugeslab/, asked over the socket as dpdk-telemetry.py asks. */
#include <jansson.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <hugeslab/budget.h>
#include <hugeslab/pool.h>

#include "fixture.h"

static int connection = -1;
static json_t *last_reply;

static json_t *receive(void)
{
    static char text[16 * KIB];
    ssize_t size = read(connection, text, sizeof(text));

    require(size > 0);
    json_decref(last_reply);
    last_reply = json_loadb(text, size, 0, NULL);
    fail_unless(last_reply != NULL, "no JSON: %.*s", (int)size, text);
    return json_object_iter_value(json_object_iter(last_reply));
}

/* The answer, valid until the next. */
__attribute__((format(printf, 1, 2))) static json_t *ask(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vdprintf(connection, format, arguments);
    va_end(arguments);
    return receive();
}

static json_int_t field(const json_t *answer, const char *name)
{
    fail_unless(json_is_integer(json_object_get(answer, name)), "no number named %s", name);
    return json_integer_value(json_object_get(answer, name));
}

static int connect_to_self(void **state __rte_unused)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/dpdk_telemetry.v2",
             rte_eal_get_runtime_dir());
    connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    require(connection >= 0);
    require(connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0);
    receive();
    return 0;
}

static int disconnect(void **state __rte_unused)
{
    json_decref(last_reply);
    return close(connection);
}

TEST(without_a_heap_there_is_nothing_to_show)
{
    assert_true(json_is_array(ask("/hugeslab/heaps")));
    assert_int_equal(json_array_size(ask("/hugeslab/heaps")), 0);
    assert_true(json_is_null(ask("/hugeslab/heap")));
}

TEST(heaps_nodes_classes_and_lcores_show_an_object)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore(dpdk);
    void *object = hsl_alloc(lcore, 1000);
    json_int_t in_use = (json_int_t)heap_stats().in_use;

    assert_true(in_use >= 1000);
    assert_string_equal(json_string_value(json_array_get(ask("/hugeslab/heaps"), 0)), "test");
    assert_int_equal(field(ask("/hugeslab/heap"), "reserved"), heap_stats().reserved);
    assert_int_equal(field(ask("/hugeslab/heap,test"), "in_use"), in_use);

    int node = (int)json_integer_value(json_array_get(ask("/hugeslab/nodes"), 0));

    assert_int_equal(field(ask("/hugeslab/node,%d", node), "in_use"), in_use);
    assert_int_equal(field(ask("/hugeslab/node,test,%d", node), "page_size"),
                     rte_mem_virt2memseg(object, NULL)->hugepage_sz);
    assert_int_equal(json_array_size(ask("/hugeslab/classes")), 1);

    int size_class = (int)json_integer_value(json_array_get(ask("/hugeslab/classes"), 0));

    assert_int_equal(field(ask("/hugeslab/class,%d", size_class), "objects"), 1);
    assert_int_equal(json_array_size(ask("/hugeslab/lcores")), rte_lcore_count());
    assert_int_equal(field(ask("/hugeslab/lcore,%u", hsl_lcore_id(lcore)), "pid"), getpid());
    assert_int_equal(field(ask("/hugeslab/lcore,%u", hsl_lcore_id(lcore)), "net_allocated"),
                     in_use);
    hsl_free(lcore, object);
}

TEST(pools_and_mempools_are_shown)
{
    const struct hsl_pool_config config = {.name = "a \"pool\"", .count = 100, .object_size = 100};
    struct hsl_pool *pool = hsl_pool_create(hsl_dpdk_heap(dpdk), HSL_NODE_ANY, &config, NULL);
    struct rte_mempool *mbufs = hsl_dpdk_pktmbuf_pool_create(dpdk, "in", 8, 0, 0, 0, SOCKET_ID_ANY);
    struct rte_mempool *outside = rte_pktmbuf_pool_create("out", 8, 0, 0, 0, SOCKET_ID_ANY);

    require(pool != NULL && hsl_pool_get(hsl_dpdk_lcore(dpdk), pool) != NULL);
    assert_int_equal(json_array_size(ask("/hugeslab/pools")), 1);

    int id = (int)json_integer_value(json_array_get(ask("/hugeslab/pools"), 0));
    const json_t *answer = ask("/hugeslab/pool,test,%d", id);

    assert_string_equal(json_string_value(json_object_get(answer, "name")), config.name);
    assert_int_equal(field(answer, "stride"), 128);
    assert_int_equal(field(answer, "in_use"), 1);
    assert_int_equal(field(answer, "available"), 99);
    assert_int_equal(json_array_size(ask("/hugeslab/mempools")), 1);
    assert_string_equal(json_string_value(json_array_get(ask("/hugeslab/mempools"), 0)), "in");
    hsl_pool_destroy(pool);
    assert_true(json_is_null(ask("/hugeslab/pool,%d", id)));
    rte_mempool_free(mbufs);
    rte_mempool_free(outside);
}

TEST(an_lcore_shows_its_dpdk_id_and_its_counts)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore(dpdk);

    hsl_free(lcore, hsl_alloc(lcore, 100));

    const json_t *answer = ask("/hugeslab/lcore,%u", hsl_lcore_id(lcore));

    assert_int_equal(field(answer, "dpdk_id"), rte_lcore_id());
    assert_int_equal(field(answer, "allocations"), 1);
    assert_int_equal(field(answer, "frees"), 1);
}

TEST(more_budgets_than_one_reply_holds_are_listed)
{
    require(hsl_budget_create(hsl_dpdk_heap(dpdk), "caf\xc3\xa9 100%", MIB, NULL) != NULL);
    for (int i = 1; i < 600; i++)
        require(hsl_budget_create(hsl_dpdk_heap(dpdk), NULL, MIB, NULL) != NULL);
    assert_int_equal(json_array_size(ask("/hugeslab/budgets")), 512);
    assert_int_equal(json_array_size(ask("/hugeslab/budgets,test,512")), 88);

    const json_t *answer = ask("/hugeslab/budget,0");

    assert_string_equal(json_string_value(json_object_get(answer, "name")), "caf%C3%A9 100%25");
    assert_int_equal(field(answer, "limit"), MIB);
}

TEST(a_document_comes_in_pieces_that_add_up)
{
    assert_non_null(json_object_get(ask("/hugeslab/profile"), "error"));
    assert_non_null(json_object_get(ask("/hugeslab/profiler,often"), "error"));
    assert_int_equal(field(ask("/hugeslab/profiler,test,4K"), "interval"), 4 * KIB);
    for (int i = 0; i < 300; i++)
        require(hsl_budget_create(hsl_dpdk_heap(dpdk), NULL, SIZE_MAX, NULL) != NULL);

    json_int_t left = field(ask("/hugeslab/dump"), "bytes");

    assert_true(left > (json_int_t)(16 * KIB));
    for (const char *piece; *(piece = json_string_value(ask("/hugeslab/read"))) != '\0';)
        for (; *piece != '\0'; piece += *piece == '%' ? 3 : 1)
            left--;
    assert_int_equal(left, 0);
}

TEST(a_key_that_names_nothing_gives_null)
{
    const char *const commands[] = {"heap", "node", "class", "lcore", "pool", "budget"};
    const char *const keys[] = {"other", "other,0", "-1", "4096", "99999999999", "test,", "0x0"};

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        for (size_t j = 0; j < COUNT_OF(keys); j++)
            assert_true(json_is_null(ask("/hugeslab/%s,%s", commands[i], keys[j])));
    assert_true(json_is_null(ask("/hugeslab/node")));
}

int test_telemetry(void)
{
    const struct CMUnitTest telemetry[] = {
        cmocka_unit_test(without_a_heap_there_is_nothing_to_show),
        HEAP_TEST(heaps_nodes_classes_and_lcores_show_an_object),
        HEAP_TEST(pools_and_mempools_are_shown),
        HEAP_TEST(an_lcore_shows_its_dpdk_id_and_its_counts),
        HEAP_TEST(more_budgets_than_one_reply_holds_are_listed),
        HEAP_TEST(a_document_comes_in_pieces_that_add_up),
        HEAP_TEST(a_key_that_names_nothing_gives_null),
    };

    return cmocka_run_group_tests(telemetry, connect_to_self, disconnect);
}
