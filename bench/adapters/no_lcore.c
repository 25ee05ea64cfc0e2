/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab on threads that have no lcore, aligned as rte_malloc aligns. */
#include "heap.h"

#define ADAPTER_NAME "no-lcore"
#define adapter_open heap_open
#define CALL_ALLOC(size) CALL_ALIGNED(size)
#define CALL_FREE(object) hsl_heap_free(bench_heap, object)
#define CALL_ALIGNED(size) hsl_heap_alloc_on(bench_heap, size, OBJECT_ALIGN, HSL_NODE_ANY)
#define CALL_REALLOC(object, size)                                                                 \
    hsl_heap_realloc(bench_heap, object, size, OBJECT_ALIGN, HSL_NODE_ANY)
#include "handleless.h"
