/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab's own pools. */
#include <hugeslab/pool.h>

#include "heap.h"
#include "pools.h"

#define ADAPTER_NAME "pool"
#define ADAPTER_BULK
#define ADAPTER_ALIGNED
#define adapter_attach heap_attach
#define adapter_detach heap_detach
#define adapter_alloc_aligned adapter_alloc

static struct hsl_pool *pools[POOLS];

static void pool_create(unsigned index, size_t size, size_t count, unsigned cache)
{
    /* An odd number of lines spreads the objects over the cache, as a mempool's padding does. */
    struct hsl_pool_config config = {
        .count = count, .object_size = size | CACHE_LINE, .cache_size = cache};
    struct hsl_error error;

    pools[index] = hsl_pool_create(bench_heap, HSL_NODE_ANY, &config, &error);
    if (pools[index] == NULL)
        worker_fail("%s", error.message);
}

static void adapter_open(const struct plan *plan)
{
    heap_open(plan);
    pools_create(plan, pool_create);
}

INLINE void *adapter_alloc(void *lcore, size_t size)
{
    return hsl_pool_get(lcore, pools[pool_index(size)]);
}

INLINE void adapter_free(void *lcore, void *object, size_t size)
{
    hsl_pool_put(lcore, pools[pool_index(size)], object);
}

INLINE bool adapter_alloc_bulk(void *lcore, size_t size, void **objects)
{
    return hsl_pool_get_bulk(lcore, pools[pool_index(size)], objects, BURST) == 0;
}

INLINE void adapter_free_bulk(void *lcore, size_t size, void **objects)
{
    hsl_pool_put_bulk(lcore, pools[pool_index(size)], objects, BURST);
}

#include "loops.h"
