/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab-thread: the calls that take no handle. */
#include <hugeslab/thread.h>

#include "heap.h"

#define ADAPTER_NAME "thread"

static void adapter_open(const struct plan *plan)
{
    struct hsl_error error;

    heap_open(plan);
    if (hsl_thread_use_heap(bench_heap, &error) != 0)
        worker_fail("%s", error.message);
}

#define CALL_ALLOC hsl_thread_malloc
#define CALL_FREE hsl_thread_free
#define CALL_ALIGNED(size) hsl_thread_aligned_alloc(OBJECT_ALIGN, size)
#define CALL_REALLOC hsl_thread_realloc
#include "handleless.h"
