/* SPDX-License-Identifier: BSD-3-Clause */
/* Ordinary mempools, populated from the heap. They need no slot in DPDK's table of drivers. */
#include <errno.h>

#include <rte_mbuf_pool_ops.h>

#include "dpdk/adapter.h"

/* AF_XDP registers a pool from the start of its first page. */
#define CHUNK_ALIGN (4 * KIB)

static void chunk_free(struct rte_mempool_memhdr *chunk, void *dpdk)
{
    hsl_dpdk_free(dpdk, chunk->addr);
}

/* What the pool's driver needs for `count` objects, given that it may skip the ends of pages. */
static ssize_t chunk_size(struct rte_mempool *pool, unsigned count, size_t *align)
{
    rte_mempool_calc_mem_size_t calculate = rte_mempool_get_ops(pool->ops_index)->calc_mem_size;
    size_t page_size;
    size_t contiguous;

    if (rte_mempool_get_page_size(pool, &page_size) != 0)
        return -EINVAL;
    if (calculate == NULL)
        calculate = rte_mempool_op_calc_mem_size_default;
    return calculate(pool, count, page_size != 0 ? __builtin_ctzll(page_size) : 0, &contiguous,
                     align);
}

/*
 * Adds each IOVA-contiguous run of `memory` as a chunk, and returns how many objects fitted. The
 * first chunk frees the whole, so nothing is added unless that one is.
 */
static int add_chunks(struct hsl_dpdk *dpdk, struct rte_mempool *pool, char *memory, size_t bytes)
{
    bool for_dma = (pool->flags & RTE_MEMPOOL_F_NO_IOVA_CONTIG) == 0;
    int added = 0;

    for (size_t offset = 0, run; offset < bytes && pool->populated_size < pool->size;
         offset += run) {
        char *start = memory + offset;

        run = for_dma ? hsl_dpdk_iova_run(dpdk, start, bytes - offset) : bytes;

        int result = rte_mempool_populate_iova(pool, start,
                                               for_dma ? hsl_dpdk_iova(dpdk, start) : RTE_BAD_IOVA,
                                               run, offset == 0 ? chunk_free : NULL, dpdk);

        if (result <= 0 && offset == 0)
            hsl_dpdk_free(dpdk, memory);
        if (result < 0 || (result == 0 && offset == 0))
            return result;
        added += result;
    }
    return added;
}

/* One allocation if the heap has such a run, since several PMDs need that; else smaller ones. */
static int populate(struct hsl_dpdk *dpdk, struct rte_mempool *pool)
{
    unsigned at_once = pool->size;

    while (pool->populated_size < pool->size) {
        size_t align;

        at_once = min_size(at_once, pool->size - pool->populated_size);

        ssize_t bytes = chunk_size(pool, at_once, &align);

        if (bytes < 0)
            return (int)bytes;

        char *memory = hsl_dpdk_alloc(dpdk, bytes, max_size(align, CHUNK_ALIGN), pool->socket_id);
        int added = memory != NULL ? add_chunks(dpdk, pool, memory, bytes) : 0;

        if (added < 0)
            return added;
        if (added == 0 && (at_once /= 2) == 0)
            return -ENOMEM;
    }
    return 0;
}

/* Our driver where it is loaded, unless `required`; otherwise `stock`. */
static struct rte_mempool *finish(struct hsl_dpdk *dpdk, struct rte_mempool *pool,
                                  const char *stock, bool required)
{
    int result = 0;

    if (required || rte_mempool_set_ops_byname(pool, "hugeslab", NULL) != 0)
        result = rte_mempool_set_ops_byname(pool, stock, NULL);
    if (result == 0)
        result = populate(dpdk, pool);
    if (result == 0)
        return pool;
    rte_mempool_free(pool);
    return fail_with(-result);
}

struct rte_mempool *hsl_dpdk_pktmbuf_pool_create(struct hsl_dpdk *dpdk, const char *name,
                                                 unsigned count, unsigned cache_size,
                                                 uint16_t private_size, uint16_t data_room_size,
                                                 int socket)
{
    struct rte_pktmbuf_pool_private sizes = {.mbuf_data_room_size = data_room_size,
                                             .mbuf_priv_size = private_size};

    if (private_size % RTE_MBUF_PRIV_ALIGN != 0)
        return fail_with(EINVAL);

    struct rte_mempool *pool = rte_mempool_create_empty(
        name, count, sizeof(struct rte_mbuf) + private_size + data_room_size, cache_size,
        sizeof(sizes), socket, 0);

    if (pool == NULL)
        return NULL;
    rte_pktmbuf_pool_init(pool, &sizes);
    /* --mbuf-pool-ops-name, or hardware with its own buffer manager, has the last word. */
    pool = finish(dpdk, pool, rte_mbuf_best_mempool_ops(),
                  rte_mbuf_user_mempool_ops() != NULL || rte_mbuf_platform_mempool_ops() != NULL);
    if (pool != NULL)
        rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    return pool;
}

struct rte_mempool *hsl_dpdk_mempool_create(struct hsl_dpdk *dpdk, const char *name, unsigned count,
                                            unsigned object_size, unsigned cache_size,
                                            unsigned private_size, rte_mempool_ctor_t *pool_init,
                                            void *pool_init_argument,
                                            rte_mempool_obj_cb_t *object_init,
                                            void *object_init_argument, int socket, unsigned flags)
{
    static const char *const rings[2][2] = {{"ring_mp_mc", "ring_mp_sc"},
                                            {"ring_sp_mc", "ring_sp_sc"}};
    const char *ring =
        rings[(flags & RTE_MEMPOOL_F_SP_PUT) != 0][(flags & RTE_MEMPOOL_F_SC_GET) != 0];
    struct rte_mempool *pool =
        rte_mempool_create_empty(name, count, object_size, cache_size, private_size, socket, flags);

    if (pool == NULL)
        return NULL;
    if (pool_init != NULL)
        pool_init(pool, pool_init_argument);
    pool = finish(dpdk, pool, ring, false);
    if (pool != NULL && object_init != NULL)
        rte_mempool_obj_iter(pool, object_init, object_init_argument);
    return pool;
}

struct walk {
    const struct hsl_heap *heap;
    mempool_visitor *visit;
    void *context;
};

static void visit_if_ours(struct rte_mempool *pool, void *context)
{
    const struct walk *walk = context;
    const struct rte_mempool_memhdr *chunk = STAILQ_FIRST(&pool->mem_list);

    if (chunk != NULL && hsl_heap_owns(walk->heap, chunk->addr))
        walk->visit(pool, walk->context);
}

void hsl_dpdk_mempools_walk(const struct hsl_dpdk *dpdk, mempool_visitor *visit, void *context)
{
    rte_mempool_walk(visit_if_ours, &(struct walk){dpdk->heap, visit, context});
}
