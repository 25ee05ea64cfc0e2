/* SPDX-License-Identifier: BSD-3-Clause */
/* EAL's own heap. eal.c has it reserved at start-up, so that it never grows or shrinks. */
#include <rte_malloc.h>

#include "allocator.h"

/*
 * rte_malloc keeps all free blocks of up to 256 bytes in one list, and searches it from the start.
 * Any block there holds one cache line, and 257 bytes come from the next list. With a million
 * flows, asking for the sizes in between makes the program a hundred times slower.
 */
static inline void *object_alloc(void *handle __rte_unused, enum object_kind kind __rte_unused,
                                 size_t size)
{
    return rte_malloc(NULL, size <= RTE_CACHE_LINE_SIZE ? size : MAX_OBJECT + 1, 0);
}

static inline void object_free(void *handle __rte_unused, void *object, size_t size __rte_unused)
{
    rte_free(object);
}

static size_t heaps_used(void)
{
    size_t bytes = 0;

    for (unsigned i = 0; i < rte_socket_count(); i++) {
        struct rte_malloc_socket_stats stats;

        if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0)
            bytes += stats.heap_allocsz_bytes;
    }
    return bytes;
}

static const struct allocator allocator = {
    .name = "rte_malloc",
    .mbuf_pool = rte_pktmbuf_pool_create,
    .used = heaps_used,
};
