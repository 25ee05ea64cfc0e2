/* SPDX-License-Identifier: BSD-3-Clause */
/* rte_malloc and mempools, in a DPDK heap made of the setting's memory. */
#include <sched.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_mempool.h>

#include "adapters/eal.h"
#include "adapters/pools.h"
#include "history.h"

#define POOL_HEADER_BYTES (16 * KIB)

static int heap_socket = SOCKET_ID_ANY;
static struct rte_mempool *pools[POOLS];
/* A mempool's own caches belong to threads. These lie outside the heap, and so cost it nothing. */
static struct rte_mempool_cache *caches[MAX_HISTORY_LCORES][POOLS];

static void heap_open(const struct setting *setting, struct demand demand)
{
    (void)demand;
    if (heap_socket != SOCKET_ID_ANY)
        return;
    eal_open(sched_getcpu(), HSL_PAGES_4K, (size_t)setting->lcores * POOLS * sizeof(*caches[0][0]));
    heap_socket = eal_heap_create(setting->memory, setting->bytes);
}

/* Free blocks always merge, so a heap whose objects have all been freed is as new. */
static void heap_close(void)
{
}

static void *heap_alloc(unsigned lcore, size_t size)
{
    (void)lcore;
    return rte_malloc_socket(NULL, size, 0, heap_socket);
}

static void heap_free(unsigned lcore, void *object, size_t size)
{
    (void)lcore, (void)size;
    rte_free(object);
}

const struct subject on_rte_malloc = {heap_open, heap_close, heap_alloc, heap_free, NULL};

/* With as many objects as fit in `bytes`, beside the ring that lists them. */
static void pool_create(size_t size, size_t bytes)
{
    const unsigned flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG;
    size_t each = rte_mempool_calc_obj_size(size, flags, NULL) + 2 * sizeof(void *);
    size_t count = (bytes - min_size(bytes, POOL_HEADER_BYTES)) / each;
    char name[RTE_MEMPOOL_NAMESIZE];

    snprintf(name, sizeof(name), "bench%zu", size);
    pools[pool_index(size)] =
        rte_mempool_create(name, count, size, 0, 0, NULL, NULL, NULL, NULL, heap_socket, flags);
    if (pools[pool_index(size)] == NULL)
        worker_fail("no mempool of %zu B objects: %s", size, rte_strerror(rte_errno));
}

/* Small enough that they cannot strand more than a few percent of the pool. */
static void caches_create(unsigned index, unsigned lcores)
{
    uint32_t size = RTE_MIN(pools[index]->size / lcores / 32, (uint32_t)POOL_CACHE);

    for (unsigned lcore = 0; lcore < lcores && size > 0; lcore++) {
        caches[lcore][index] = rte_mempool_cache_create(size, SOCKET_ID_ANY);
        if (caches[lcore][index] == NULL)
            worker_fail("no mempool cache: %s", rte_strerror(rte_errno));
    }
}

/* One pool for each power of two that will be asked for, with equal shares of the memory. */
static void pools_open(const struct setting *setting, struct demand demand)
{
    uint64_t wanted = demand.fill_size != 0 ? UINT64_C(1) << pool_index(demand.fill_size) : 0;

    heap_open(setting, demand);
    for (unsigned index = pool_index(demand.min_size); index <= pool_index(demand.max_size);
         index++)
        wanted |= UINT64_C(1) << index;
    for (unsigned index = 0; index < POOLS; index++) {
        /* The last pool need only hold the largest size. */
        size_t size = min_size((size_t)2 << index, max_size(demand.max_size, demand.fill_size));

        if (!(wanted >> index & 1))
            continue;
        pool_create(size, setting->bytes / (size_t)__builtin_popcountll(wanted));
        caches_create(index, setting->lcores);
    }
}

static void pools_close(void)
{
    for (unsigned index = 0; index < POOLS; index++) {
        rte_mempool_free(pools[index]);
        pools[index] = NULL;
        for (unsigned lcore = 0; lcore < MAX_HISTORY_LCORES; lcore++) {
            rte_mempool_cache_free(caches[lcore][index]);
            caches[lcore][index] = NULL;
        }
    }
}

static void *pool_get(unsigned lcore, size_t size)
{
    unsigned index = pool_index(size);
    void *object;

    return rte_mempool_generic_get(pools[index], &object, 1, caches[lcore][index]) == 0 ? object
                                                                                        : NULL;
}

static void pool_put(unsigned lcore, void *object, size_t size)
{
    rte_mempool_generic_put(pools[pool_index(size)], &object, 1, caches[lcore][pool_index(size)]);
}

const struct subject on_mempools = {pools_open, pools_close, pool_get, pool_put, NULL};
