/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab's counterparts of rte_malloc. */
#include <hugeslab/dpdk.h>

#include "eal.h"
#include "heap.h"

#define ADAPTER_NAME "hugeslab-rte"

static void adapter_open(const struct plan *plan)
{
    struct hsl_dpdk_config config = {.bytes_per_node = plan->reservation};
    struct hsl_error error;

    eal_open(plan->cpus[0], plan->allocator.pages, plan->reservation);
    struct hsl_dpdk *dpdk = hsl_dpdk_create(&config, &error);

    if (dpdk == NULL)
        worker_fail("%s", error.message);
    bench_heap = hsl_dpdk_heap(dpdk);
}

#define CALL_ALLOC(size) hsl_rte_malloc(NULL, size, 0)
#define CALL_FREE hsl_rte_free
#define CALL_ALIGNED(size) hsl_rte_malloc(NULL, size, OBJECT_ALIGN)
#define CALL_REALLOC(object, size) hsl_rte_realloc(object, size, 0)
#include "handleless.h"
