/* SPDX-License-Identifier: BSD-3-Clause */
/* An elastic mempool is an elastic pool of the heap behind a mempool driver of its own. */
#ifndef HSL_DPDK_ELASTIC_H
#define HSL_DPDK_ELASTIC_H

#include <hugeslab/pool.h>

#include "dpdk/adapter.h"

#define ELASTIC_DRIVER "hugeslab_elastic"

/* A mempool's pool_data, in EAL memory. */
struct elastic {
    /* By lcore id + 1: a guess at the caller's shelf, as processes and threads can share an id. */
    _Atomic(struct shelf *) shelves[RTE_MAX_LCORE + 1];
    struct hsl_pool *pool;
    const struct directory *directory; /* names the heap in every process */
    struct rte_mempool *mempool;
    bool is_mbuf_pool;
    bool has_init, has_fini; /* the application's callbacks */
    bool last_chunk;         /* is being declared */
};

/* The application's callbacks for a mempool, in one process. */
struct object_callbacks {
    struct elastic *elastic;
    rte_mempool_obj_cb_t *init, *fini;
    void *argument;
    struct object_callbacks *older;
};

/* A heap of this process, for readers that take no lock. */
struct elastic_view {
    _Atomic(const struct directory *) directory; /* NULL: free */
    _Atomic(struct hsl_heap *) heap;
    struct hsl_dpdk *dpdk;
    struct object_callbacks *callbacks;
};

/*
 * Lets this process use the heap's elastic mempools, until the heap ends. The caller has
 * hsl_dpdk_lock. Fails with ENOSPC or EMFILE.
 */
struct elastic_view *hsl_dpdk_elastic_enter(struct hsl_dpdk *dpdk, struct hsl_error *error);

/* NULL for any other mempool. */
struct elastic *hsl_dpdk_elastic_of(const struct rte_mempool *mempool);

/* This process's view of the mempool's heap, or NULL. */
struct hsl_dpdk *hsl_dpdk_elastic_heap(const struct elastic *elastic);

/* Lets this process grow and shrink a mempool that needs nothing from the application. */
void hsl_dpdk_elastic_adopt(struct hsl_dpdk *dpdk, struct elastic *elastic);

#endif
