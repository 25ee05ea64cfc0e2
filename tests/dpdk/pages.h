/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a mempool's objects lie. */
#ifndef TESTS_DPDK_PAGES_H
#define TESTS_DPDK_PAGES_H

#include "fixture.h"

static inline void check_object_page(struct rte_mempool *pool, void *context __rte_unused,
                                     void *object, unsigned index __rte_unused)
{
    size_t page_size = rte_mem_virt2memseg(object, NULL)->hugepage_sz;
    uintptr_t first = (uintptr_t)object - pool->header_size;
    uintptr_t last = (uintptr_t)object + pool->elt_size + pool->trailer_size - 1;

    assert_int_equal(first / page_size, last / page_size);
    assert_contiguous(object, rte_mempool_virt2iova(object), pool->elt_size);
}

/* With header and trailer, which AF_XDP counts as part of the frame. */
static inline void assert_objects_keep_to_their_pages(struct rte_mempool *pool)
{
    assert_int_equal(rte_mempool_obj_iter(pool, check_object_page, NULL), pool->size);
}

#endif
