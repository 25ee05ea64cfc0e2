/* SPDX-License-Identifier: BSD-3-Clause */
/* Elastic mempools, as DPDK's calls and its PMDs see them. */
#include <rte_dev.h>
#include <rte_ethdev.h>

#include "dpdk/fixture.h"

#define CONFIG(...) (&(struct hsl_dpdk_elastic_config){__VA_ARGS__})
#define MOST 30000

static void *objects[MOST];
static unsigned made, ended;

static struct rte_mempool *mbuf_pool(const struct hsl_dpdk_elastic_config *config, uint16_t room)
{
    struct hsl_error error;
    struct rte_mempool *pool =
        hsl_dpdk_elastic_pktmbuf_pool_create(dpdk, config, 16, room, SOCKET_ID_ANY, &error);

    fail_unless(pool != NULL, "%s", error.message);
    return pool;
}

static unsigned get_all(struct rte_mempool *pool)
{
    unsigned count = 0;

    while (count < MOST && rte_mempool_get(pool, &objects[count]) == 0)
        count++;
    return count;
}

static void put_all(struct rte_mempool *pool, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        rte_mempool_put(pool, objects[i]);
}

static void init_mbuf(struct rte_mempool *pool, void *argument, void *object, unsigned index)
{
    struct rte_mbuf *mbuf = object;

    RTE_VERIFY(argument == &made && mbuf->pool == pool && index < pool->size);
    *(unsigned *)rte_mbuf_to_priv(mbuf) = index;
    made++;
}

static void fini_mbuf(struct rte_mempool *pool __rte_unused, void *argument, void *object,
                      unsigned index)
{
    RTE_VERIFY(argument == &made && *(unsigned *)rte_mbuf_to_priv(object) == index);
    ended++;
}

/* In one chunk, at the IOVA that the chunk says. */
static void assert_declared(const struct rte_mempool *pool, const struct rte_mbuf *mbuf)
{
    const struct rte_mempool_memhdr *chunk;

    STAILQ_FOREACH(chunk, &pool->mem_list, next) {
        size_t offset = RTE_PTR_DIFF(mbuf, chunk->addr);

        if (offset < chunk->len) {
            require(offset >= pool->header_size && offset + pool->elt_size <= chunk->len);
            assert_int_equal(rte_mempool_virt2iova(mbuf), chunk->iova + offset);
            return;
        }
    }
    fail_msg("%p is in no chunk", (const void *)mbuf);
}

static void visit_nothing(struct rte_mempool *pool __rte_unused, void *argument __rte_unused,
                          void *object __rte_unused, unsigned index __rte_unused)
{
}

TEST(mbufs_that_a_pool_grows_by_are_whole_and_counted)
{
    struct rte_mempool *pool =
        mbuf_pool(CONFIG(.name = "rx", .count = 100, .max_count = 5000, .cache_size = 32,
                         .object_init = init_mbuf, .object_fini = fini_mbuf, .argument = &made),
                  RTE_MBUF_DEFAULT_BUF_SIZE);

    assert_ptr_equal(rte_mempool_lookup("rx"), pool);
    require(made == 100 && pool->size == 5000 && rte_mempool_full(pool));
    require(!(pool->flags & RTE_MEMPOOL_F_NON_IO));
    assert_int_equal(get_all(pool), 5000);
    require(made == 5000 && rte_mempool_empty(pool));
    for (unsigned i = 0; i < 5000; i++) {
        struct rte_mbuf *mbuf = objects[i];

        assert_declared(pool, mbuf);
        assert_ptr_equal(rte_mempool_from_obj(mbuf), pool);
        require(mbuf->buf_len == RTE_MBUF_DEFAULT_BUF_SIZE && mbuf->priv_size == 16);
        if (i % 50 == 0)
            assert_contiguous(mbuf->buf_addr, rte_mbuf_iova_get(mbuf), mbuf->buf_len);
        memset(mbuf->buf_addr, 0xff, mbuf->buf_len);
    }
    assert_int_equal(rte_mempool_obj_iter(pool, visit_nothing, NULL), 100);
    put_all(pool, 4990);
    assert_int_equal(rte_mempool_in_use_count(pool), 10);
    assert_in_range(ended, 2000, 4900);
    assert_int_equal(hsl_dpdk_destroy(dpdk, NULL), -EBUSY);
    rte_mempool_free(pool);
    assert_int_equal(ended, made);
}

TEST(a_pool_never_grows_outside_its_chunks)
{
    struct rte_mempool *pool = mbuf_pool(CONFIG(.name = "rx", .max_count = MOST), 2176);
    int node = hsl_heap_region(hsl_dpdk_heap(dpdk), 0)->node;

    assert_int_equal(hsl_dpdk_grow(dpdk, node, 16 * MIB, NULL), 0);

    unsigned count = get_all(pool);

    assert_in_range(count, HEAP_BYTES / 100 * 80 / 2432, HEAP_BYTES / 2368);
    for (unsigned i = 0; i < count; i++)
        assert_declared(pool, objects[i]);
    put_all(pool, count);
    rte_mempool_free(pool);

    /* A later one has all of it. */
    pool = mbuf_pool(CONFIG(.name = "rx", .max_count = MOST), 2176);
    require(get_all(pool) > count + 5000);
    rte_mempool_free(pool);
}

TEST(dpdks_own_cache_keeps_no_memory_from_its_lcore)
{
    struct rte_mempool *first =
        mbuf_pool(CONFIG(.name = "first", .max_count = MOST, .cache_size = 512), 9344);
    struct rte_mempool *second =
        mbuf_pool(CONFIG(.name = "second", .max_count = MOST, .cache_size = 512), 9344);
    unsigned count = get_all(first);

    /* So that the cache is left with an object of every span. */
    for (unsigned start = 0; start < 8; start++) {
        for (unsigned i = start; i < count; i += 8)
            rte_mempool_put(first, objects[i]);
    }
    assert_in_range(get_all(second), count - 30, count + 30);
    rte_mempool_free(first);
    rte_mempool_free(second);
}

static int get_and_put(void *pool)
{
    RTE_VERIFY(get_all(pool) == 3000);
    for (unsigned i = 0; i < 3000; i++)
        RTE_VERIFY((uintptr_t)objects[i] % 8 == 0 && rte_mempool_from_obj(objects[i]) == pool);
    put_all(pool, 3000);
    return 0;
}

TEST(any_thread_can_grow_a_pool_of_plain_objects)
{
    static const unsigned flags[] = {0, RTE_MEMPOOL_F_NO_CACHE_ALIGN, RTE_MEMPOOL_F_NO_IOVA_CONTIG};

    for (unsigned i = 0; i < RTE_DIM(flags); i++) {
        struct rte_mempool *pool = hsl_dpdk_elastic_mempool_create(
            dpdk, CONFIG(.name = "plain", .count = i * 1500, .max_count = 3000), 20, 0,
            SOCKET_ID_ANY, flags[i], NULL);

        require(pool != NULL);
        for (int kind = 0; kind < THREAD_KINDS; kind++) {
            run_on(kind, get_and_put, pool);
            require(rte_mempool_full(pool));
        }
        rte_mempool_free(pool);
    }
}

static void assert_refused(const struct hsl_dpdk_elastic_config *config, int code,
                           const char *words)
{
    struct hsl_error error;

    assert_fails_with(hsl_dpdk_elastic_pktmbuf_pool_create(dpdk, config, 0, 2176, 0, NULL), code);
    assert_fails_with(hsl_dpdk_elastic_pktmbuf_pool_create(dpdk, config, 0, 2176, 0, &error), code);
    assert_contains(error.message, words);
    assert_null(rte_mempool_lookup("bad"));
}

TEST(refusals_name_their_cause)
{
    assert_refused(NULL, EINVAL, "name");
    assert_refused(CONFIG(.name = "bad", .count = 2, .max_count = 1), EINVAL, "max_count");
    /* A heap that checks gives its mempools no cache. */
    if (!HSL_FOR_LAYOUT(hsl_heap_is_checked)(hsl_dpdk_heap(dpdk)))
        assert_refused(CONFIG(.name = "bad", .max_count = 10, .cache_size = 10), EINVAL,
                       "cache_size");
    assert_refused(CONFIG(.name = "bad", .count = MOST, .max_count = MOST), ENOMEM,
                   "grow the heap");

    /* A newer program's configuration, with one more field. */
    struct {
        struct hsl_dpdk_elastic_config config;
        size_t unknown;
    } newer = {{.name = "bad", .max_count = 10}, 1};

    assert_fails_with(hsl_dpdk_elastic_mempool_create_sized(dpdk, &newer.config, sizeof(newer), 64,
                                                            0, 0, 0, NULL),
                      E2BIG);

    /* By name alone the driver has no heap. */
    assert_null(rte_pktmbuf_pool_create_by_ops("bad", 10, 0, 0, 2176, 0, "hugeslab_elastic"));

    /* As if the last slot had gone to another driver. */
    struct rte_mempool_ops_table table = rte_mempool_ops_table;

    for (unsigned i = table.num_ops - 1; i < RTE_MEMPOOL_MAX_OPS_IDX; i++)
        rte_mempool_ops_table.ops[i] = table.ops[0];
    rte_mempool_ops_table.num_ops = RTE_MEMPOOL_MAX_OPS_IDX;
    assert_refused(CONFIG(.name = "bad", .max_count = 10), ENOSPC, "mempool drivers is full");
    rte_mempool_ops_table = table;
}

static uint16_t add_port(const char *name, const char *arguments)
{
    uint16_t port;

    if (rte_eal_hotplug_add("vdev", name, arguments) != 0)
        skip_because("this DPDK cannot make %s", name);
    require(rte_eth_dev_get_port_by_name(name, &port) == 0);
    return port;
}

TEST(a_pmd_grows_the_pool_that_it_receives_into)
{
    uint16_t port = add_port("net_null0", "size=1000,copy=1");
    struct rte_mempool *pool = mbuf_pool(CONFIG(.name = "rx", .max_count = 4096), 2176);
    struct rte_mbuf **packets = (struct rte_mbuf **)objects;
    unsigned count = 0;

    assert_int_equal(hsl_dpdk_port_check(port, pool, NULL), 0);
    require(rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){0}) == 0 &&
            rte_eth_rx_queue_setup(port, 0, 64, SOCKET_ID_ANY, NULL, pool) == 0 &&
            rte_eth_tx_queue_setup(port, 0, 64, SOCKET_ID_ANY, NULL) == 0 &&
            rte_eth_dev_start(port) == 0);
    for (unsigned got; (got = rte_eth_rx_burst(port, 0, packets + count, 32)) != 0;)
        count += got;
    assert_int_equal(count, 4096);
    assert_int_equal(rte_eth_tx_burst(port, 0, packets, 4096), 4096);
    require(rte_mempool_full(pool));
    require(rte_eth_dev_stop(port) == 0 && rte_eal_hotplug_remove("vdev", "net_null0") == 0);
    assert_int_equal(hsl_dpdk_port_check(port, pool, NULL), -ENODEV);
    rte_mempool_free(pool);
}

/* The port is never started, so it neither attaches to the interface nor receives. */
TEST(af_xdp_is_refused_an_elastic_pool_also_behind_a_bond)
{
    uint16_t port = add_port("net_af_xdp0", "iface=lo");
    uint16_t bond = add_port("net_bonding0", "mode=0");
    struct rte_mempool *pool = mbuf_pool(CONFIG(.name = "rx", .max_count = 64), 2176);
    struct rte_mempool *fixed = hsl_dpdk_pktmbuf_pool_create(dpdk, "fixed", 64, 0, 0, 2176, 0);
    struct hsl_error error;

    assert_int_equal(hsl_dpdk_port_check(port, pool, &error), -ENOTSUP);
    assert_contains(error.message, "net_af_xdp");
    assert_int_equal(hsl_dpdk_port_check(bond, pool, NULL), -ENOTSUP);
    assert_int_equal(hsl_dpdk_port_check(port, fixed, NULL), 0);
    require(rte_eal_hotplug_remove("vdev", "net_af_xdp0") == 0);
    assert_int_equal(hsl_dpdk_port_check(bond, pool, NULL), 0);
    rte_mempool_free(pool);
    rte_mempool_free(fixed);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(mbufs_that_a_pool_grows_by_are_whole_and_counted),
        HEAP_TEST(a_pool_never_grows_outside_its_chunks),
        HEAP_TEST(dpdks_own_cache_keeps_no_memory_from_its_lcore),
        HEAP_TEST(any_thread_can_grow_a_pool_of_plain_objects),
        HEAP_TEST(refusals_name_their_cause),
        HEAP_TEST(a_pmd_grows_the_pool_that_it_receives_into),
        HEAP_TEST(af_xdp_is_refused_an_elastic_pool_also_behind_a_bond),
    };

    RTE_VERIFY(rte_eal_init(argc, argv) >= 0);

    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    return rte_eal_cleanup() != 0 || failed != 0;
}
