/* SPDX-License-Identifier: BSD-3-Clause */
/* rte_mempool on any driver, hugeslab's included. */
#include <dlfcn.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_mempool.h>

#include <hugeslab/dpdk.h>

#include "eal.h"
#include "pools.h"

#define ADAPTER_NAME "mempool"
#define ADAPTER_BULK
#undef adapter_attach
#define ADAPTER_ALIGNED
#define ADAPTER_INSPECT
#define adapter_inspect eal_inspect
#define adapter_alloc_aligned adapter_alloc

/* A thread keeps its caches' addresses, as one of hugeslab's keeps its lcore. */
struct held_pool {
    struct rte_mempool *pool;
    struct rte_mempool_cache *cache;
};

static struct rte_mempool *pools[POOLS];
static const char *driver;
static struct hsl_dpdk *dpdk; /* of elastic mempools */

static void pool_create(unsigned index, size_t size, size_t count, unsigned cache)
{
    char name[RTE_MEMPOOL_NAMESIZE];

    snprintf(name, sizeof(name), "bench%zu", size);
    pools[index] = rte_mempool_create_empty(name, count, size, cache, 0, (int)rte_socket_id(),
                                            RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (pools[index] == NULL)
        worker_fail("no mempool of %zu B objects: %s", size, rte_strerror(rte_errno));
    if (rte_mempool_set_ops_byname(pools[index], driver, NULL) != 0)
        worker_fail("DPDK has no mempool driver %s", driver);
    int result = rte_mempool_populate_default(pools[index]);

    if (result < 0)
        worker_fail("no hugepages for %zu objects of %zu B: %s", count, size,
                    rte_strerror(-result));
}

/* With nothing guaranteed, so that every object is one that the pool has grown by. */
static void elastic_pool_create(unsigned index, size_t size, size_t count, unsigned cache)
{
    char name[RTE_MEMPOOL_NAMESIZE];
    struct hsl_dpdk_elastic_config config = {.name = name, .max_count = count, .cache_size = cache};
    struct hsl_error error;

    snprintf(name, sizeof(name), "bench%zu", size);
    pools[index] = hsl_dpdk_elastic_mempool_create(dpdk, &config, size, 0, (int)rte_socket_id(),
                                                   RTE_MEMPOOL_F_NO_IOVA_CONTIG, &error);
    if (pools[index] == NULL)
        worker_fail("%s", error.message);
}

static void elastic_open(const struct plan *plan)
{
    struct hsl_error error;

    eal_open(plan->cpus[0], plan->allocator.pages, plan->reservation);
    dpdk = hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = plan->reservation}, &error);
    if (dpdk == NULL)
        worker_fail("%s", error.message);
    pools_create(plan, elastic_pool_create);
}

static void adapter_open(const struct plan *plan)
{
    driver = plan->allocator.variant;
    if (strcmp(driver, "hugeslab_elastic") == 0) {
        elastic_open(plan);
        return;
    }
    /* Loaded from here, not by -d, so that this program's run path finds it in a build tree. */
    if (plan->allocator.ours && dlopen("librte_mempool_hugeslab.so", RTLD_NOW) == NULL)
        worker_fail("%s", dlerror());
    eal_open(plan->cpus[0], plan->allocator.pages, plan->reservation);
    pools_create(plan, pool_create);
}

static void *adapter_attach(void)
{
    static struct held_pool __rte_cache_aligned held[RTE_MAX_LCORE][POOLS];

    eal_attach();
    unsigned lcore = rte_lcore_id();

    for (unsigned index = 0; index < POOLS; index++) {
        if (pools[index] != NULL)
            held[lcore][index] =
                (struct held_pool){pools[index], rte_mempool_default_cache(pools[index], lcore)};
    }
    return held[lcore];
}

INLINE bool get(const struct held_pool *held, size_t size, void **objects, unsigned count)
{
    held += pool_index(size);
    return rte_mempool_generic_get(held->pool, objects, count, held->cache) == 0;
}

INLINE void put(const struct held_pool *held, size_t size, void **objects, unsigned count)
{
    held += pool_index(size);
    rte_mempool_generic_put(held->pool, objects, count, held->cache);
}

INLINE void *adapter_alloc(void *handle, size_t size)
{
    void *object;

    return get(handle, size, &object, 1) ? object : NULL;
}

INLINE void adapter_free(void *handle, void *object, size_t size)
{
    put(handle, size, &object, 1);
}

INLINE bool adapter_alloc_bulk(void *handle, size_t size, void **objects)
{
    return get(handle, size, objects, BURST);
}

INLINE void adapter_free_bulk(void *handle, size_t size, void **objects)
{
    put(handle, size, objects, BURST);
}

#include "loops.h"
