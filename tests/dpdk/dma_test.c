/* SPDX-License-Identifier: BSD-3-Clause */
/* IOVAs, buffers for DMA, and external buffers of mbufs. */
#include "fixture.h"

#define MBUFS 128

TEST(iovas_agree_with_the_kernel)
{
    const struct hsl_region *region;

    require(hsl_dpdk_grow(dpdk, (int)rte_socket_id(), 6 * MIB, NULL) == 0);
    for (unsigned i = 0; (region = hsl_heap_region(hsl_dpdk_heap(dpdk), i)) != NULL; i++) {
        for (size_t offset = 0; offset < region->bytes; offset += MIB - 1) {
            const char *address = (char *)region->address + offset;
            size_t left = region->bytes - offset;
            size_t run = hsl_dpdk_iova_run(dpdk, address, SIZE_MAX);

            assert_in_range(run, 1, left);
            assert_contiguous(address, hsl_dpdk_iova(dpdk, address), run);
            assert_true(run == left ||
                        rte_mem_virt2iova(address + run) != hsl_dpdk_iova(dpdk, address) + run);
        }
    }
    assert_int_equal(hsl_dpdk_iova(dpdk, &region), RTE_BAD_IOVA);
    assert_int_equal(hsl_dpdk_iova(dpdk, NULL), RTE_BAD_IOVA);
    assert_int_equal(hsl_dpdk_iova_run(dpdk, &region, 1), 0);
}

TEST(a_dma_buffer_is_contiguous_or_refused)
{
    const size_t sizes[] = {1, 9000, 200 * KIB, 700 * KIB, 2 * MIB, 2 * MIB + 1, 4 * MIB};
    void *buffers[2 * COUNT_OF(sizes)];

    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        size_t size = sizes[i % COUNT_OF(sizes)];
        rte_iova_t iova;

        buffers[i] = hsl_dpdk_alloc_dma(dpdk, size, 0, SOCKET_ID_ANY, &iova);
        if (buffers[i] == NULL) {
            assert_int_equal(rte_errno, ERANGE);
            assert_true(size > 2 * MIB && rte_eal_iova_mode() == RTE_IOVA_PA);
            continue;
        }
        assert_int_equal((uintptr_t)buffers[i] % RTE_CACHE_LINE_SIZE, 0);
        assert_contiguous(buffers[i], iova, size);
    }
    hsl_free_bulk(hsl_dpdk_lcore(dpdk), buffers, COUNT_OF(buffers));
}

/* Outside the heap, so that the heap holds the external buffers alone. */
static struct rte_mempool *make_headers(void)
{
    struct rte_mempool *pool = rte_pktmbuf_pool_create("headers", MBUFS, 0, 0, 0, SOCKET_ID_ANY);

    require(pool != NULL);
    return pool;
}

static struct rte_mbuf *make_packet(struct rte_mempool *pool, uint16_t headroom, size_t length)
{
    char *object = hsl_alloc(hsl_dpdk_lcore(dpdk), headroom + length);
    struct rte_mbuf *packet = hsl_dpdk_extbuf_attach(dpdk, pool, object, headroom, length);
    const char *next = object + headroom;
    const char *fault;

    require(packet != NULL);
    fail_unless(rte_mbuf_check(packet, 1, &fault) == 0, "%s", fault);
    assert_int_equal(packet->pkt_len, length);
    assert_int_equal(rte_pktmbuf_headroom(packet), headroom);
    for (const struct rte_mbuf *segment = packet; segment != NULL; segment = segment->next) {
        assert_ptr_equal(rte_pktmbuf_mtod(segment, char *), next);
        assert_contiguous(next, rte_mbuf_data_iova(segment), segment->data_len);
        assert_int_equal((uintptr_t)segment->buf_addr / (2 * MIB),
                         ((uintptr_t)segment->buf_addr + segment->buf_len - 1) / (2 * MIB));
        next += segment->data_len;
    }
    return packet;
}

TEST(external_buffers_are_chained_above_65535_bytes_and_at_hugepage_ends)
{
    const size_t totals[] = {129, 1500, 65535, 65536, 2 * 65535, 2 * 65535 + 1, 5 * MIB};
    struct rte_mempool *pool = make_headers();

    for (size_t i = 0; i < 2 * COUNT_OF(totals); i++) {
        size_t total = totals[i / 2];
        size_t segments = divide_up(total, UINT16_MAX);
        uint16_t headroom = i % 2 * 128;
        struct rte_mbuf *packet = make_packet(pool, headroom, total - headroom);

        assert_in_range(packet->nb_segs, segments,
                        segments + (total > 2 * MIB ? divide_up(total, 2 * MIB) : 0));
        rte_pktmbuf_free(packet);
        assert_int_equal(heap_stats().in_use, 0);
    }
    assert_true(rte_mempool_full(pool));
    rte_mempool_free(pool);
}

static int free_packet(void *packet)
{
    rte_pktmbuf_free(packet);
    return 0;
}

TEST(the_last_reference_frees_on_any_thread)
{
    struct rte_mempool *pool = make_headers();

    for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++) {
        struct rte_mbuf *packet = make_packet(pool, 0, 100000);
        struct rte_mbuf *clone = rte_pktmbuf_clone(packet, pool);

        rte_pktmbuf_free(packet);
        assert_true(heap_stats().in_use >= 100000);
        run_on(kind, free_packet, clone);
        assert_int_equal(heap_stats().in_use, 0);
    }
    rte_mempool_free(pool);
}

TEST(a_failed_attach_leaves_the_object_with_the_caller)
{
    const size_t size = (MBUFS + 1) * 64 * KIB;
    struct rte_mempool *pool = make_headers();
    void *object = hsl_alloc(hsl_dpdk_lcore(dpdk), size);

    assert_fails_with(hsl_dpdk_extbuf_attach(dpdk, pool, object, 0, size), ENOMEM);
    assert_fails_with(hsl_dpdk_extbuf_attach(dpdk, pool, object, 0, 0), EINVAL);
    assert_fails_with(hsl_dpdk_extbuf_attach(dpdk, pool, object, 0, 2 * size), EINVAL);
    assert_fails_with(hsl_dpdk_extbuf_attach(dpdk, pool, &pool, 0, 1), EINVAL);
    assert_true(rte_mempool_full(pool));
    hsl_dpdk_free(dpdk, object);
    rte_mempool_free(pool);
}

int test_dma(void)
{
    const struct CMUnitTest dma[] = {
        HEAP_TEST(iovas_agree_with_the_kernel),
        HEAP_TEST(a_dma_buffer_is_contiguous_or_refused),
        HEAP_TEST(external_buffers_are_chained_above_65535_bytes_and_at_hugepage_ends),
        HEAP_TEST(the_last_reference_frees_on_any_thread),
        HEAP_TEST(a_failed_attach_leaves_the_object_with_the_caller),
    };

    return cmocka_run_group_tests(dma, NULL, NULL);
}
