/* SPDX-License-Identifier: BSD-3-Clause */
/* The operations of elastic mempools. DPDK gives them a mempool alone, so they look its heap up. */
#include <errno.h>

#include <rte_malloc.h>

#include "dpdk/elastic.h"
#include "pool/cache.h"

#define MOST_HEAPS 64

static struct elastic_view views[MOST_HEAPS];

static struct elastic_view *find_view(const struct directory *directory)
{
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (atomic_load(&views[i].directory) == directory)
            return &views[i];
    }
    return NULL;
}

struct hsl_dpdk *hsl_dpdk_elastic_heap(const struct elastic *elastic)
{
    const struct elastic_view *view = find_view(elastic->directory);

    return view != NULL ? view->dpdk : NULL;
}

/* An enqueue has no way to fail. */
static struct hsl_dpdk *heap_of(const struct elastic *elastic)
{
    struct hsl_dpdk *dpdk = hsl_dpdk_elastic_heap(elastic);

    if (dpdk == NULL)
        rte_panic("hugeslab: mempool \"%s\" is elastic, and this process has not joined its heap\n",
                  elastic->mempool->name);
    return dpdk;
}

/* The caller's shelf, if it is known. Only the first heap of a process has this short way. */
static inline struct shelf *own_shelf(const struct elastic *elastic)
{
    struct shelf *shelf = atomic_load(&elastic->shelves[rte_lcore_id() + 1]);

    return shelf != NULL && atomic_load(&views[0].directory) == elastic->directory &&
                   shelf->owner == hsl_dpdk_lcore_attached(views[0].dpdk)
               ? shelf
               : NULL;
}

/* An unregistered thread would gain nothing by a handle: it has no mempool cache either. */
static struct hsl_lcore *shelving_lcore(struct hsl_dpdk *dpdk, struct elastic *elastic)
{
    struct hsl_lcore *lcore = rte_lcore_id() != LCORE_ID_ANY ? hsl_dpdk_lcore(dpdk) : NULL;
    struct shelf *shelf = lcore != NULL ? pool_bare_shelf(pool_of(elastic->pool), lcore) : NULL;
    _Atomic(struct shelf *) *guess = &elastic->shelves[rte_lcore_id() + 1];

    /* Where two processes have this id, the heap's creator gets the guess. */
    if (shelf != NULL && shelf != atomic_load(guess) &&
        (dpdk->directory_zone != NULL || atomic_load(guess) == NULL))
        atomic_store(guess, shelf);
    return lcore;
}

__attribute__((noinline)) static int get(struct elastic *elastic, void **objects, unsigned count)
{
    struct hsl_dpdk *dpdk = heap_of(elastic);
    struct hsl_lcore *lcore = shelving_lcore(dpdk, elastic);

    /* This may be the first time that the pool must grow in this process. */
    if (!elastic->has_init && !elastic->has_fini)
        hsl_dpdk_elastic_adopt(dpdk, elastic);
    int result = lcore != NULL ? hsl_pool_get_bulk(lcore, elastic->pool, objects, count)
                               : hsl_heap_pool_get(dpdk->heap, elastic->pool, objects, count);

    return result == 0 ? 0 : -ENOBUFS;
}

__attribute__((noinline)) static int put(struct elastic *elastic, void *const *objects,
                                         unsigned count)
{
    struct hsl_dpdk *dpdk = heap_of(elastic);
    struct hsl_lcore *lcore = shelving_lcore(dpdk, elastic);

    if (lcore != NULL)
        hsl_pool_put_bulk(lcore, elastic->pool, objects, count);
    else
        hsl_heap_pool_put(dpdk->heap, elastic->pool, objects, count);
    return 0;
}

static int elastic_dequeue(struct rte_mempool *mempool, void **objects, unsigned count)
{
    struct shelf *shelf = own_shelf(mempool->pool_data);

    return shelf != NULL && depot_get_shelved(shelf, objects, count)
               ? 0
               : get(mempool->pool_data, objects, count);
}

static int elastic_enqueue(struct rte_mempool *mempool, void *const *objects, unsigned count)
{
    struct shelf *shelf = own_shelf(mempool->pool_data);

    return shelf != NULL && depot_put_shelved(shelf, objects, count)
               ? 0
               : put(mempool->pool_data, objects, count);
}

/* Objects that do not exist yet count as available, so that DPDK's count of those in use is right.
 */
static unsigned elastic_get_count(const struct rte_mempool *mempool)
{
    const struct elastic *elastic = mempool->pool_data;
    struct hsl_pool_stats stats;

    /* DPDK lists a mempool, and so its telemetry reads it, from before it is complete. */
    if (elastic == NULL || mempool->populated_size == 0)
        return 0;
    hsl_pool_read_stats(elastic->pool, &stats);
    return mempool->size - (unsigned)min_size(stats.in_use, mempool->size);
}

/* Only hsl_dpdk_elastic_mempool_create() can give a mempool its heap. */
static int elastic_alloc(struct rte_mempool *mempool)
{
    return mempool->pool_data != NULL ? 0 : -EINVAL;
}

static void elastic_free(struct rte_mempool *mempool)
{
    struct elastic *elastic = mempool->pool_data;

    if (elastic != NULL)
        hsl_pool_destroy(elastic->pool);
    rte_free(elastic);
    mempool->pool_data = NULL;
}

/*
 * A chunk is only declared. DPDK keeps one that yields an object, and tells PMDs that the mempool
 * is ready after the chunk that brings it to its size.
 */
static int elastic_populate(struct rte_mempool *mempool, unsigned most __rte_unused,
                            void *address __rte_unused, rte_iova_t iova __rte_unused,
                            size_t bytes __rte_unused,
                            rte_mempool_populate_obj_cb_t *add __rte_unused,
                            void *context __rte_unused)
{
    const struct elastic *elastic = mempool->pool_data;

    if (elastic->last_chunk)
        mempool->populated_size = mempool->size;
    return 1;
}

static const struct rte_mempool_ops elastic_ops = {
    .name = ELASTIC_DRIVER,
    .alloc = elastic_alloc,
    .free = elastic_free,
    .enqueue = elastic_enqueue,
    .dequeue = elastic_dequeue,
    .get_count = elastic_get_count,
    .populate = elastic_populate,
};

static bool register_driver(void)
{
    for (unsigned index = 0; index < rte_mempool_ops_table.num_ops; index++) {
        if (rte_mempool_ops_table.ops[index].dequeue == elastic_dequeue)
            return true;
    }
    /* DPDK would log an error, also for a program that wants no elastic mempool. */
    return rte_mempool_ops_table.num_ops < RTE_MEMPOOL_MAX_OPS_IDX &&
           rte_mempool_register_ops(&elastic_ops) >= 0;
}

static void leave(struct hsl_heap *heap)
{
    for (struct elastic_view *view = views; view < views + COUNT_OF(views); view++) {
        if (atomic_load(&view->heap) != heap)
            continue;
        while (view->callbacks != NULL) {
            struct object_callbacks *newest = view->callbacks;

            view->callbacks = newest->older;
            free(newest);
        }
        atomic_store(&view->heap, NULL);
        atomic_store(&view->directory, NULL);
    }
}

struct elastic_view *hsl_dpdk_elastic_enter(struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    static struct hsl_subscriber subscriber = {.heap_ends = leave};
    struct elastic_view *view = find_view(dpdk->directory);

    if (!register_driver()) {
        hsl_error_set(error, ENOSPC,
                      "DPDK's table of %d mempool drivers is full, and elastic mempools need a "
                      "slot; load or build DPDK with one mempool driver fewer",
                      RTE_MEMPOOL_MAX_OPS_IDX);
        return NULL;
    }
    if (view != NULL)
        return view;
    if ((view = find_view(NULL)) == NULL) {
        hsl_error_set(error, EMFILE, "only %d heaps of a process can have elastic mempools",
                      MOST_HEAPS);
        return NULL;
    }
    HSL_FOR_LAYOUT(hsl_subscribe)(&subscriber, true);
    view->dpdk = dpdk;
    atomic_store(&view->heap, dpdk->heap);
    atomic_store(&view->directory, dpdk->directory);
    return view;
}

struct elastic *hsl_dpdk_elastic_of(const struct rte_mempool *mempool)
{
    return rte_mempool_get_ops(mempool->ops_index)->dequeue == elastic_dequeue ? mempool->pool_data
                                                                               : NULL;
}
