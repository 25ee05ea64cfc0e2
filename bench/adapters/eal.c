/* SPDX-License-Identifier: BSD-3-Clause */
#include "eal.h"

#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_malloc.h>

static size_t bytes_at_start;

void eal_open(int cpu, enum hsl_pages pages, size_t bytes)
{
    char line[256];
    char *words[16];
    int count = 0;
    size_t mib = bytes / MIB + 8; /* for DPDK's own needs */
    size_t limit = mib + 512;

    /* -m reserves in advance, as hugeslab does. Without the limit, each mempool would prefer a
     * 1 GiB page to that reservation whenever one happened to be free. */
    snprintf(line, sizeof(line),
             "hugeslab-bench --lcores=0@%d --no-pci --no-telemetry --iova-mode=va "
             "--log-level=*:emergency -m %zu --socket-limit=%zu,%zu,%zu,%zu %s",
             cpu, mib, limit, limit, limit, limit,
             pages_are_hugetlb(pages) ? "--in-memory" : "--no-huge --no-shconf");
    for (char *rest = line; rest != NULL;)
        words[count++] = strsep(&rest, " ");
    if (rte_eal_init(count, words) < 0)
        worker_fail("DPDK did not start (%s); it needs free hugepages, or --no-huge",
                    rte_strerror(rte_errno));
    bytes_at_start = eal_inspect();
}

int eal_heap_create(void *memory, size_t bytes)
{
    static const char name[] = "bench";

    if (rte_malloc_heap_create(name) != 0 ||
        rte_malloc_heap_memory_add(name, memory, bytes, NULL, 0, 2 * MIB) != 0)
        worker_fail("DPDK made no heap: %s", rte_strerror(rte_errno));
    return rte_malloc_heap_get_socket(name);
}

void *eal_attach(void)
{
    if (rte_thread_register() != 0)
        worker_fail("rte_thread_register: %s", rte_strerror(rte_errno));
    return NULL;
}

void eal_detach(void *handle)
{
    (void)handle;
    rte_thread_unregister();
}

size_t eal_inspect(void)
{
    struct rte_malloc_socket_stats stats;
    size_t bytes = 0;

    for (unsigned i = 0; i < rte_socket_count(); i++) {
        if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0)
            bytes += stats.heap_allocsz_bytes;
    }
    return bytes - bytes_at_start;
}
