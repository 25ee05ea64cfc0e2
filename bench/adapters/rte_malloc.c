/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK's general allocator, at its best: in a heap of external memory. In the EAL's own heap, a
 * free that joins a large free block visits each of that block's pages, to see if it can unmap one.
 */
#include <errno.h>

#include <rte_malloc.h>

#include "eal.h"
#include "footprint.h"

#define ADAPTER_NAME "rte_malloc"
#define ADAPTER_INSPECT

static int heap_socket;

static void adapter_open(const struct plan *plan)
{
    void *memory = pages_map(plan->reservation, plan->allocator.pages);

    if (memory == NULL)
        worker_fail("no %zu MiB of %s pages: %s", plan->reservation / MIB,
                    hsl_pages_name(plan->allocator.pages), strerror(errno));
    eal_open(plan->cpus[0], plan->allocator.pages, 0);
    heap_socket = eal_heap_create(memory, plan->reservation);
}

static size_t adapter_inspect(void)
{
    struct rte_malloc_socket_stats stats;

    return rte_malloc_get_socket_stats(heap_socket, &stats) == 0 ? stats.heap_allocsz_bytes : 0;
}

#define CALL_ALLOC(size) rte_malloc_socket(NULL, size, 0, heap_socket)
#define CALL_FREE rte_free
#define CALL_ALIGNED(size) rte_malloc_socket(NULL, size, OBJECT_ALIGN, heap_socket)
#define CALL_REALLOC(object, size) rte_realloc_socket(object, size, 0, heap_socket)
#include "handleless.h"
