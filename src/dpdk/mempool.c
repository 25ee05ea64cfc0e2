/* SPDX-License-Identifier: BSD-3-Clause */
/* Ordinary mempools, populated from the heap. They need no slot in DPDK's table of drivers. */
#include <errno.h>

#include <rte_eal.h>
#include <rte_log.h>
#include <rte_mbuf_pool_ops.h>

#include <hugeslab/stats.h>

#include "dpdk/adapter.h"
#include "mempool/driver.h"

/* AF_XDP registers a pool from the start of its first page. */
#define CHUNK_ALIGN (4 * KIB)
/* Runs of free memory start on such a boundary. */
#define RUN_ALIGN (64 * KIB)

/* What a pool's driver asks for. */
struct demand {
    size_t bytes; /* for all the objects, in one piece */
    size_t least; /* no smaller piece is of use, and so much must be IOVA-contiguous */
    size_t align;
};

static void chunk_free(struct rte_mempool_memhdr *chunk, void *dpdk)
{
    hsl_dpdk_free(dpdk, chunk->addr);
}

static bool is_for_dma(const struct rte_mempool *pool)
{
    return (pool->flags & RTE_MEMPOOL_F_NO_IOVA_CONTIG) == 0;
}

/*
 * Runs the driver's alloc, which some need before they can size anything. DPDK exports no call for
 * that but does it at the first chunk, and turns away one that ends before its first aligned byte.
 */
static int start_driver(struct rte_mempool *pool)
{
    return rte_mempool_populate_iova(pool, (char *)pool + 1, RTE_BAD_IOVA, 0, NULL, NULL);
}

/* For the objects that the pool still lacks, with the ends of pages that its driver skips. */
static int find_demand(struct rte_mempool *pool, struct demand *demand)
{
    rte_mempool_calc_mem_size_t calculate = rte_mempool_get_ops(pool->ops_index)->calc_mem_size;
    size_t page_size;

    if (rte_mempool_get_page_size(pool, &page_size) != 0)
        return -EINVAL;
    if (calculate == NULL)
        calculate = rte_mempool_op_calc_mem_size_default;

    ssize_t bytes =
        calculate(pool, pool->size - pool->populated_size,
                  page_size != 0 ? __builtin_ctzll(page_size) : 0, &demand->least, &demand->align);

    if (bytes < 0)
        return (int)bytes;
    demand->bytes = bytes;
    demand->align = max_size(demand->align, CHUNK_ALIGN);
    /* So that the first object fits before the end of a hugepage, where IOVA may jump. */
    if (is_for_dma(pool))
        demand->align =
            max_size(demand->align, min_size(rte_align64pow2(demand->least), HSL_MAX_ALIGN));
    return 0;
}

/* The heap's memory on the pool's socket: all zero if it has none there. */
static struct hsl_node_stats find_supply(const struct hsl_dpdk *dpdk,
                                         const struct rte_mempool *pool)
{
    bool anywhere = pool->socket_id == SOCKET_ID_ANY || !rte_eal_has_hugepages();
    struct hsl_node_stats supply;

    if (hsl_stats_node(dpdk->heap, anywhere ? HSL_NODE_ANY : pool->socket_id, &supply) != 0)
        return (struct hsl_node_stats){0};
    return supply;
}

/* The most that the longest free run surely holds, once it is aligned and has any guard zone. */
static size_t longest_piece(const struct hsl_node_stats *supply, size_t align)
{
    size_t slack = CHUNK_ALIGN + (align > RUN_ALIGN ? align : 0);

    return supply->largest_free_run > slack ? supply->largest_free_run - slack : 0;
}

/*
 * One piece if the heap has such a run, since several PMDs need that; else the longest that there
 * is. Trying sizes in turn would count as failed allocations, so it looks before it asks.
 */
static char *allocate_piece(struct hsl_dpdk *dpdk, const struct rte_mempool *pool,
                            const struct demand *demand, size_t *bytes)
{
    struct hsl_node_stats supply = find_supply(dpdk, pool);
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);

    if (longest_piece(&supply, demand->align) < demand->bytes && lcore != NULL) {
        hsl_lcore_flush(lcore);
        supply = find_supply(dpdk, pool);
    }
    if (supply.free + supply.cached < demand->bytes)
        return hsl_dpdk_alloc(dpdk, *bytes = demand->bytes, demand->align, pool->socket_id);
    /* It asks again only if another thread took the run meanwhile. */
    for (size_t most = longest_piece(&supply, demand->align);; most = *bytes / 2) {
        *bytes = most >= demand->bytes ? demand->bytes
                                       : max_size(align_down(most, demand->align), demand->least);

        char *memory = hsl_dpdk_alloc(dpdk, *bytes, demand->align, pool->socket_id);

        if (memory != NULL || *bytes <= demand->least)
            return memory;
    }
}

/*
 * Adds each IOVA-contiguous run of `memory` that has `least` bytes as a chunk. The first chunk
 * frees the whole, so nothing is added unless that one is.
 */
static int add_chunks(struct hsl_dpdk *dpdk, struct rte_mempool *pool, char *memory, size_t bytes,
                      size_t least)
{
    for (size_t offset = 0, run; offset < bytes && pool->populated_size < pool->size;
         offset += run) {
        char *start = memory + offset;
        int added = 0;

        run = is_for_dma(pool) ? hsl_dpdk_iova_run(dpdk, start, bytes - offset) : bytes;
        if (run >= least)
            added = rte_mempool_populate_iova(
                pool, start, is_for_dma(pool) ? hsl_dpdk_iova(dpdk, start) : RTE_BAD_IOVA, run,
                offset == 0 ? chunk_free : NULL, dpdk);
        if (added <= 0 && offset == 0) {
            hsl_dpdk_free(dpdk, memory);
            return added < 0 ? added : -ERANGE;
        }
        if (added < 0)
            return added;
    }
    return 0;
}

/* These calls are shaped like DPDK's and return only a code, so the cause goes to DPDK's log. */
#define log_error(format, ...)                                                                     \
    rte_log(RTE_LOG_ERR, rte_log_register_type_and_pick_level("hugeslab", RTE_LOG_NOTICE),         \
            "hugeslab: " format "\n", __VA_ARGS__)

static void explain_shortage(const struct hsl_dpdk *dpdk, const struct rte_mempool *pool,
                             size_t bytes, const struct hsl_node_stats *supply)
{
    size_t lacking = bytes - min_size(bytes, supply->largest_free_run);
    /* The heap keeps a part of any memory for its tables. */
    size_t more = align_up(lacking + lacking / 32, 2 * MIB) + 2 * MIB;

    log_error(
        "mempool \"%s\" needs %zu MiB for %u objects of %u bytes, and heap \"%s\" has %zu MiB "
        "in one piece for it; raise bytes_per_node by %zu MiB, or call hsl_dpdk_grow()",
        pool->name, divide_up(bytes, MIB), pool->size,
        pool->header_size + pool->elt_size + pool->trailer_size, dpdk->name,
        (size_t)supply->largest_free_run / MIB, more / MIB);
}

static int populate(struct hsl_dpdk *dpdk, struct rte_mempool *pool)
{
    const struct hsl_node_stats supply = find_supply(dpdk, pool);
    size_t whole = 0;
    int result = start_driver(pool);

    while (result == 0 && pool->populated_size < pool->size) {
        struct demand demand;
        size_t bytes;

        if ((result = find_demand(pool, &demand)) != 0)
            break;
        whole = max_size(whole, demand.bytes);

        char *memory = allocate_piece(dpdk, pool, &demand, &bytes);

        if (memory == NULL) {
            explain_shortage(dpdk, pool, whole, &supply);
            return -ENOMEM;
        }
        if ((result = add_chunks(dpdk, pool, memory, bytes, demand.least)) == -ERANGE) {
            log_error("mempool \"%s\" needs %zu bytes that are IOVA-contiguous, and the pages of "
                      "heap \"%s\" are not; use 1 GiB pages, or --iova-mode=va",
                      pool->name, demand.least, dpdk->name);
            return -ENOMEM;
        }
    }
    return result;
}

static bool puts_are_checked(const struct hsl_dpdk *dpdk, const char *driver)
{
    return strcmp(driver, DRIVER_NAME) == 0 && HSL_FOR_LAYOUT(hsl_heap_is_checked)(dpdk->heap);
}

/* A put into a cache would never reach the driver that checks it. */
static unsigned usable_cache(const struct hsl_dpdk *dpdk, const char *driver, unsigned cache_size)
{
    return puts_are_checked(dpdk, driver) ? 0 : cache_size;
}

/* Gives an empty pool its driver and its objects, or frees it. */
static struct rte_mempool *finish(struct hsl_dpdk *dpdk, struct rte_mempool *pool,
                                  const char *driver)
{
    struct driver_checks checks = {DRIVER_CHECKS_FORMAT, HSL_FOR_LAYOUT(hsl_heap_report),
                                   dpdk->heap};
    int result =
        rte_mempool_set_ops_byname(pool, driver, puts_are_checked(dpdk, driver) ? &checks : NULL);

    if (result == 0)
        result = populate(dpdk, pool);
    pool->pool_config = NULL;
    if (result == 0)
        return pool;
    rte_mempool_free(pool);
    return fail_with(-result);
}

/* --mbuf-pool-ops-name, or hardware with its own buffer manager, has the last word. */
static const char *mbuf_driver(void)
{
    bool chosen = rte_mbuf_user_mempool_ops() != NULL || rte_mbuf_platform_mempool_ops() != NULL;

    return !chosen && driver_is_registered() ? DRIVER_NAME : rte_mbuf_best_mempool_ops();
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

    const char *driver = mbuf_driver();
    struct rte_mempool *pool = rte_mempool_create_empty(
        name, count, sizeof(struct rte_mbuf) + private_size + data_room_size,
        usable_cache(dpdk, driver, cache_size), sizeof(sizes), socket, 0);

    if (pool == NULL)
        return NULL;
    rte_pktmbuf_pool_init(pool, &sizes);
    pool = finish(dpdk, pool, driver);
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
    const char *driver = driver_is_registered() ? DRIVER_NAME : ring;
    struct rte_mempool *pool =
        rte_mempool_create_empty(name, count, object_size, usable_cache(dpdk, driver, cache_size),
                                 private_size, socket, flags);

    if (pool == NULL)
        return NULL;
    if (pool_init != NULL)
        pool_init(pool, pool_init_argument);
    pool = finish(dpdk, pool, driver);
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
