/* SPDX-License-Identifier: BSD-3-Clause */
/* A mempool for each power of two. */
#include <stdio.h>

#include <rte_errno.h>
#include <rte_mempool.h>

#include "allocator.h"

/* A mempool rounds smaller objects up to a cache line anyway. */
#define SMALLEST 64
#define POOLS 3
#define POOL_CACHE 512
#define OBJECTS_PER_ZONE (1U << 20)
#define POOL_FLAGS RTE_MEMPOOL_F_NO_IOVA_CONTIG
/* Its place in the ring, which is rounded up to a power of two. */
#define RING_BYTES_PER_OBJECT 16

_Static_assert(SMALLEST << (POOLS - 1) == MAX_OBJECT, "the pools cover every size");

static struct rte_mempool *pools[POOLS];

static inline struct rte_mempool *pool_for(size_t size)
{
    return pools[(size > SMALLEST) + (size > 2 * SMALLEST)];
}

static inline void *object_alloc(void *handle __rte_unused, enum object_kind kind __rte_unused,
                                 size_t size)
{
    void *object;

    return rte_mempool_get(pool_for(size), &object) == 0 ? object : NULL;
}

/* Going by the size spares the cache miss of rte_mempool_from_obj(). */
static inline void object_free(void *handle __rte_unused, void *object, size_t size)
{
    rte_mempool_put(pool_for(size), object);
}

static size_t stride(int pool)
{
    return rte_mempool_calc_obj_size(SMALLEST << pool, POOL_FLAGS, NULL);
}

/* Any size of segment may be the common one, and the first pool holds the flows as well. */
static size_t shares(int pool)
{
    return pool == 0 ? 2 : 1;
}

static void pools_close(void)
{
    for (int pool = 0; pool < POOLS; pool++)
        rte_mempool_free(pools[pool]);
}

static void zone_free(struct rte_mempool_memhdr *chunk __rte_unused, void *zone)
{
    rte_memzone_free(zone);
}

/* Left to itself a mempool takes 1 GiB pages, while the other allocators have 2 MiB ones. */
static bool populate(struct rte_mempool *pool, size_t object_bytes)
{
    while (pool->populated_size < pool->size) {
        char name[RTE_MEMZONE_NAMESIZE];

        snprintf(name, sizeof(name), "objects_%u_%u", pool->elt_size, pool->nb_mem_chunks);

        size_t count = RTE_MIN(pool->size - pool->populated_size, OBJECTS_PER_ZONE);
        const struct rte_memzone *zone =
            rte_memzone_reserve(name, count * object_bytes, pool->socket_id,
                                RTE_MEMZONE_2MB | RTE_MEMZONE_SIZE_HINT_ONLY);

        if (zone == NULL || rte_mempool_populate_iova(pool, zone->addr, RTE_BAD_IOVA, zone->len,
                                                      zone_free, (void *)zone) <= 0)
            return false;
    }
    return true;
}

static bool pools_open(size_t bytes, struct hsl_error *error)
{
    size_t one_of_each = 0;

    for (int pool = 0; pool < POOLS; pool++)
        one_of_each += shares(pool) * (stride(pool) + RING_BYTES_PER_OBJECT);
    for (int pool = 0; pool < POOLS; pool++) {
        char name[RTE_MEMPOOL_NAMESIZE];

        snprintf(name, sizeof(name), "objects_%d", SMALLEST << pool);
        pools[pool] =
            rte_mempool_create_empty(name, bytes / one_of_each * shares(pool), SMALLEST << pool,
                                     POOL_CACHE, 0, (int)rte_socket_id(), POOL_FLAGS);
        if (pools[pool] == NULL ||
            rte_mempool_set_ops_byname(pools[pool], "ring_mp_mc", NULL) != 0 ||
            !populate(pools[pool], stride(pool))) {
            snprintf(error->message, sizeof(error->message), "cannot create mempool %s: %s", name,
                     rte_strerror(rte_errno));
            pools_close();
            return false;
        }
    }
    return true;
}

static size_t pools_used(void)
{
    size_t bytes = 0;

    for (int pool = 0; pool < POOLS; pool++)
        bytes += rte_mempool_in_use_count(pools[pool]) * stride(pool);
    return bytes;
}

static const struct allocator allocator = {
    "mempool", pools_open, NULL, rte_pktmbuf_pool_create, pools_used, pools_close,
};
