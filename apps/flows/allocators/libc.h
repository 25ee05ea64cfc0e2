/* SPDX-License-Identifier: BSD-3-Clause */
/* malloc. eal.c puts it on hugepages where EAL is. */
#include <malloc.h>
#include <stdlib.h>

#include "allocator.h"

static inline void *object_alloc(void *handle __rte_unused, enum object_kind kind __rte_unused,
                                 size_t size)
{
    return malloc(size);
}

static inline void object_free(void *handle __rte_unused, void *object, size_t size __rte_unused)
{
    free(object);
}

static size_t arenas_used(void)
{
    return mallinfo2().uordblks;
}

static const struct allocator allocator = {
    .name = "libc",
    .mbuf_pool = rte_pktmbuf_pool_create,
    .used = arenas_used,
};
