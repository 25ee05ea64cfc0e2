/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One heap in EAL memory for flows, segments and mbufs. Flows and segments each have a budget, so a
 * flood of new flows cannot take the room that known ones need for their segments.
 */
#include <hugeslab/budget.h>
#include <hugeslab/dpdk.h>

#include "meter.h"

static struct hsl_dpdk *dpdk;
static struct hsl_budget *budgets[OBJECT_KINDS];
static size_t largest_charge[OBJECT_KINDS];

static inline void *object_alloc(void *lcore, enum object_kind kind, size_t size)
{
    return hsl_budget_alloc(lcore, budgets[kind], size);
}

static inline void object_free(void *lcore, void *object, size_t size __rte_unused)
{
    hsl_free(lcore, object);
}

static struct hsl_node_stats heap_stats(void)
{
    struct hsl_node_stats stats;

    hsl_stats_node(hsl_dpdk_heap(dpdk), HSL_NODE_ANY, &stats);
    return stats;
}

/* Also measures what the largest object of that kind is charged, after rounding. */
static bool budget_open(enum object_kind kind, const char *name, size_t largest,
                        struct hsl_error *error)
{
    struct hsl_heap *heap = hsl_dpdk_heap(dpdk);

    budgets[kind] = hsl_budget_create(heap, name, SIZE_MAX, error);
    if (budgets[kind] == NULL)
        return false;

    void *object = hsl_heap_budget_alloc(heap, budgets[kind], largest, 16);

    if (object == NULL)
        snprintf(error->message, sizeof(error->message), "no room for %s; raise --heap", name);
    largest_charge[kind] = hsl_budget_used(budgets[kind]);
    hsl_heap_free(heap, object);
    return object != NULL;
}

/*
 * Admits only as many flows as can each have the largest segment, beside the segments that are on
 * their way to an exporter. An eighth of the room is left for caches and holes.
 */
static void share_out_room(void)
{
    struct hsl_node_stats stats = heap_stats();
    size_t room = stats.free + stats.cached;
    size_t flow = largest_charge[OBJECT_FLOW], segment = largest_charge[OBJECT_SEGMENT];
    size_t in_transit = (OUTBOX + (rte_lcore_count() - 1) * (INBOX_RECORDS + OUTBOX)) * segment;
    size_t flows = (room / 8 * 7 - RTE_MIN(in_transit, room / 2)) / (flow + segment);

    hsl_budget_set_limit(budgets[OBJECT_FLOW], flows * flow);
    hsl_budget_set_limit(budgets[OBJECT_SEGMENT], room - flows * flow);
}

static void heap_close(void)
{
    hsl_dpdk_destroy(dpdk, NULL);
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
    if (dpdk == NULL)
        return false;
    if (!budget_open(OBJECT_FLOW, "flows", sizeof(struct flow), error) ||
        !budget_open(OBJECT_SEGMENT, "segments", MAX_OBJECT, error)) {
        heap_close();
        return false;
    }
    share_out_room();
    return true;
}

static void *heap_handle(void)
{
    return hsl_dpdk_lcore(dpdk);
}

static struct rte_mempool *heap_mbuf_pool(const char *name, unsigned count, unsigned cache_size,
                                          uint16_t private_size, uint16_t data_room_size,
                                          int socket)
{
    struct rte_mempool *pool = hsl_dpdk_pktmbuf_pool_create(dpdk, name, count, cache_size,
                                                            private_size, data_room_size, socket);

    share_out_room();
    return pool;
}

static size_t heap_used(void)
{
    return heap_stats().in_use;
}

static const struct allocator allocator = {
    "hugeslab", heap_open, heap_handle, heap_mbuf_pool, heap_used, heap_close,
};
