/* SPDX-License-Identifier: BSD-3-Clause */
/* Mempools in the heap. With -d among the EAL options, they are on the hugeslab driver. */
#include <stdio.h>

#include <rte_mbuf_pool_ops.h>

#include "fixture.h"
#include "mempool/driver.h"
#include "pages.h"

/* The bucket driver hands out only whole buckets, of 26 or 27 mbufs. */
#define MBUFS (26 * 27 * 4)

static struct rte_mempool *make_mbufs(unsigned count)
{
    return hsl_dpdk_pktmbuf_pool_create(dpdk, "mbufs", count, 0, 16, RTE_MBUF_DEFAULT_BUF_SIZE,
                                        SOCKET_ID_ANY);
}

/* Takes every mbuf, checks it and frees the pool. */
static void use_up(struct rte_mempool *pool)
{
    static struct rte_mbuf *mbufs[MBUFS];

    require(pool != NULL);
    assert_ptr_equal(rte_mempool_lookup("mbufs"), pool);
    assert_objects_keep_to_their_pages(pool);
    require(rte_pktmbuf_alloc_bulk(pool, mbufs, MBUFS) == 0);
    assert_null(rte_pktmbuf_alloc(pool));
    for (size_t i = 0; i < MBUFS; i++) {
        assert_true(hsl_heap_owns(hsl_dpdk_heap(dpdk), mbufs[i]));
        assert_int_equal(mbufs[i]->buf_len, RTE_MBUF_DEFAULT_BUF_SIZE);
        assert_int_equal(mbufs[i]->priv_size, 16);
        assert_contiguous(mbufs[i]->buf_addr, rte_mbuf_iova_get(mbufs[i]), mbufs[i]->buf_len);
        memset(mbufs[i]->buf_addr, 0xff, mbufs[i]->buf_len);
    }
    rte_pktmbuf_free_bulk(mbufs, MBUFS);
    assert_true(rte_mempool_full(pool));
    rte_mempool_free(pool);
    assert_null(rte_mempool_lookup("mbufs"));
}

TEST(an_mbuf_pool_is_listed_and_fit_for_dma)
{
    struct rte_mempool *pool = make_mbufs(MBUFS);
    struct hsl_error error;

    require(pool != NULL);
    assert_string_equal(rte_mempool_get_ops(pool->ops_index)->name,
                        driver_is_registered() ? "hugeslab" : "ring_mp_mc");
    assert_false(pool->flags & RTE_MEMPOOL_F_NON_IO);
    assert_true(pool->nb_mem_chunks == 1 || rte_eal_iova_mode() == RTE_IOVA_PA);
    assert_int_equal(hsl_dpdk_destroy(dpdk, &error), -EBUSY);
    assert_contains(error.message, "mbufs");
    use_up(pool);
}

static void note_pool(struct rte_mempool *pool, void *argument)
{
    *(void **)rte_mempool_get_priv(pool) = argument;
}

static void note_index(struct rte_mempool *pool __rte_unused, void *sum, void *object,
                       unsigned index)
{
    *(unsigned *)object = index + 1;
    *(unsigned *)sum += index + 1;
}

TEST(constructors_run_once_with_any_flags)
{
    const unsigned flags[] = {0, RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET,
                              RTE_MEMPOOL_F_NO_IOVA_CONTIG, RTE_MEMPOOL_F_NO_CACHE_ALIGN};
    const unsigned sizes[] = {4, 5000, 300000};
    void *objects[50];

    for (size_t i = 0; i < COUNT_OF(flags) * COUNT_OF(sizes); i++) {
        unsigned sum = 0;
        struct rte_mempool *pool = hsl_dpdk_mempool_create(
            dpdk, "objects", COUNT_OF(objects), sizes[i % COUNT_OF(sizes)], 8, sizeof(void *),
            note_pool, objects, note_index, &sum, (int)rte_socket_id(), flags[i / COUNT_OF(sizes)]);

        require(pool != NULL);
        assert_ptr_equal(*(void **)rte_mempool_get_priv(pool), objects);
        assert_int_equal(sum, 50 * 51 / 2);
        assert_int_equal(pool->cache_size, HSL_CHECKED && driver_is_registered() ? 0 : 8);
        require(rte_mempool_get_bulk(pool, objects, COUNT_OF(objects)) == 0);
        for (size_t j = 0; j < COUNT_OF(objects); j++)
            sum -= *(unsigned *)objects[j];
        assert_int_equal(sum, 0);
        rte_mempool_free(pool);
    }
}

TEST(a_pool_is_made_in_a_fragmented_heap)
{
    void *objects[HEAP_BYTES / MIB];
    size_t count = 0;

    while ((objects[count] = hsl_dpdk_alloc(dpdk, MIB, 64, SOCKET_ID_ANY)) != NULL)
        count++;
    for (size_t i = 0; i < count; i += 2) {
        hsl_dpdk_free(dpdk, objects[i]);
        objects[i] = NULL;
    }

    uint64_t failures = heap_stats().events.failed_allocations;

    use_up(make_mbufs(MBUFS));
    assert_int_equal(heap_stats().events.failed_allocations, failures);
    hsl_free_bulk(hsl_dpdk_lcore(dpdk), objects, count);
}

TEST(a_refused_pool_keeps_nothing)
{
    assert_fails_with(make_mbufs(HEAP_BYTES / 2048), ENOMEM);
    assert_fails_with(make_mbufs(0), EINVAL);
    assert_fails_with(hsl_dpdk_pktmbuf_pool_create(dpdk, "mbufs", 8, 0, 1, 0, 0), EINVAL);
    assert_int_equal(heap_stats().in_use, 0);

    struct rte_mempool *pool = make_mbufs(MBUFS);

    assert_fails_with(make_mbufs(MBUFS), EEXIST);
    use_up(pool);
}

TEST(a_refused_pool_counts_once_and_says_how_much_more_it_needs)
{
    const unsigned count = 16000;
    char message[512] = "";
    FILE *log = fmemopen(message, sizeof(message), "w");

    rte_openlog_stream(log);
    assert_fails_with(make_mbufs(count), ENOMEM);
    rte_openlog_stream(NULL);
    fclose(log);
    assert_int_equal(heap_stats().events.failed_allocations, 1);
    /* 840 of these mbufs lie in 2 MiB, and one in 4 KiB. */
    assert_contains(message, rte_eal_has_hugepages() ? "mempool \"mbufs\" needs 39 MiB"
                                                     : "mempool \"mbufs\" needs 63 MiB");
    assert_contains(message, "raise bytes_per_node by ");

    size_t more = strtoul(strstr(message, " by ") + strlen(" by "), NULL, 10) * MIB;
    struct hsl_dpdk *larger = hsl_dpdk_create(
        &(struct hsl_dpdk_config){.name = "larger", .bytes_per_node = HEAP_BYTES + more}, NULL);

    require(larger != NULL);
    assert_in_range(more, 8 * MIB, 48 * MIB);

    struct rte_mempool *pool = hsl_dpdk_pktmbuf_pool_create(
        larger, "mbufs", count, 0, 16, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

    assert_non_null(pool);
    rte_mempool_free(pool);
    assert_int_equal(hsl_dpdk_destroy(larger, NULL), 0);
}

/* The choice lasts for the process, so this test comes last. */
TEST(an_mbuf_pool_works_on_each_stock_driver_that_needs_no_hardware)
{
    const char *const drivers[] = {"bucket", "stack", "ring_sp_sc"};

    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        require(rte_mbuf_set_user_mempool_ops(drivers[i]) == 0);

        struct rte_mempool *pool = make_mbufs(MBUFS);

        require(pool != NULL);
        assert_string_equal(rte_mempool_get_ops(pool->ops_index)->name, drivers[i]);
        use_up(pool);
    }
    assert_int_equal(heap_stats().events.failed_allocations, 0);
}

TEST(pools_work_when_the_table_of_drivers_is_full)
{
    struct rte_mempool_ops filler = rte_mempool_ops_table.ops[0];

    snprintf(filler.name, sizeof(filler.name), "filler");
    while (rte_mempool_ops_table.num_ops < RTE_MEMPOOL_MAX_OPS_IDX)
        require(rte_mempool_register_ops(&filler) >= 0);
    use_up(make_mbufs(MBUFS));
}

int test_mempools(void)
{
    const struct CMUnitTest mempools[] = {
        HEAP_TEST(an_mbuf_pool_is_listed_and_fit_for_dma),
        HEAP_TEST(constructors_run_once_with_any_flags),
        HEAP_TEST(a_pool_is_made_in_a_fragmented_heap),
        HEAP_TEST(a_refused_pool_keeps_nothing),
        HEAP_TEST(a_refused_pool_counts_once_and_says_how_much_more_it_needs),
        HEAP_TEST(pools_work_when_the_table_of_drivers_is_full),
        HEAP_TEST(an_mbuf_pool_works_on_each_stock_driver_that_needs_no_hardware),
    };

    return cmocka_run_group_tests(mempools, NULL, NULL);
}
