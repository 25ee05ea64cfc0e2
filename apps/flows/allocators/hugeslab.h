/* SPDX-License-Identifier: BSD-3-Clause */
/* One heap in EAL memory for flows, segments and mbufs. */
#include <hugeslab/dpdk.h>

#include "allocator.h"

static struct hsl_dpdk *dpdk;

static inline void *object_alloc(void *lcore, size_t size)
{
    return hsl_alloc(lcore, size);
}

static inline void object_free(void *lcore, void *object, size_t size __rte_unused)
{
    hsl_free(lcore, object);
}

static bool heap_open(size_t bytes, struct hsl_error *error)
{
    /* Only the main lcore allocates, but the others need a handle, whatever their node. */
    const int node = (int)rte_socket_id();
    const struct hsl_dpdk_config config = {
        .name = "flows",
        .bytes_per_node = bytes,
        .nodes = &node,
        .node_count = node != SOCKET_ID_ANY,
        .spill = true,
    };

    dpdk = hsl_dpdk_create(&config, error);
    return dpdk != NULL;
}

static void *heap_handle(void)
{
    return hsl_dpdk_lcore(dpdk);
}

static struct rte_mempool *heap_mbuf_pool(const char *name, unsigned count, unsigned cache_size,
                                          uint16_t private_size, uint16_t data_room_size,
                                          int socket)
{
    return hsl_dpdk_pktmbuf_pool_create(dpdk, name, count, cache_size, private_size, data_room_size,
                                        socket);
}

static size_t heap_used(void)
{
    struct hsl_node_stats stats;

    hsl_stats_node(hsl_dpdk_heap(dpdk), HSL_NODE_ANY, &stats);
    return stats.in_use;
}

static void heap_close(void)
{
    hsl_dpdk_destroy(dpdk, NULL);
}

static const struct allocator allocator = {
    "hugeslab", heap_open, heap_handle, heap_mbuf_pool, heap_used, heap_close,
};
