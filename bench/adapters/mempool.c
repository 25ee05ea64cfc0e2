/* SPDX-License-Identifier: BSD-3-Clause */
/* rte_mempool on any driver, hugeslab's included. */
#include <dlfcn.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_mempool.h>

#include "eal.h"
#include "pools.h"

#define ADAPTER_NAME "mempool"
#define ADAPTER_BULK
#define ADAPTER_ALIGNED
#define ADAPTER_INSPECT
#define adapter_inspect eal_inspect
#define adapter_alloc_aligned adapter_alloc

static struct rte_mempool *pools[POOLS];
static const char *driver;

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

static void adapter_open(const struct plan *plan)
{
    driver = plan->allocator.variant;
    /* Loaded from here, not by -d, so that this program's run path finds it in a build tree. */
    if (plan->allocator.ours && dlopen("librte_mempool_hugeslab.so", RTLD_NOW) == NULL)
        worker_fail("%s", dlerror());
    eal_open(plan);
    pools_create(plan, pool_create);
}

INLINE void *adapter_alloc(void *handle, size_t size)
{
    void *object;

    (void)handle;
    return rte_mempool_get(pools[pool_index(size)], &object) == 0 ? object : NULL;
}

INLINE void adapter_free(void *handle, void *object, size_t size)
{
    (void)handle;
    rte_mempool_put(pools[pool_index(size)], object);
}

INLINE bool adapter_alloc_bulk(void *handle, size_t size, void **objects)
{
    (void)handle;
    return rte_mempool_get_bulk(pools[pool_index(size)], objects, BURST) == 0;
}

INLINE void adapter_free_bulk(void *handle, size_t size, void **objects)
{
    (void)handle;
    rte_mempool_put_bulk(pools[pool_index(size)], objects, BURST);
}

#include "loops.h"
