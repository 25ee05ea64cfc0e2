/* SPDX-License-Identifier: BSD-3-Clause */
#include "heap.h"

struct hsl_heap *bench_heap;

void heap_open(const struct plan *plan)
{
    struct hsl_config config = {.bytes_per_node = plan->reservation,
                                .pages = plan->allocator.pages};
    struct hsl_error error;

    bench_heap = hsl_heap_create(&config, &error);
    if (bench_heap == NULL)
        worker_fail("%s", error.message);
}

void *heap_attach(void)
{
    struct hsl_error error;
    struct hsl_lcore *lcore = hsl_lcore_attach(bench_heap, HSL_CPU_CURRENT, &error);

    if (lcore == NULL)
        worker_fail("%s", error.message);
    return lcore;
}

void heap_detach(void *lcore)
{
    hsl_lcore_detach(lcore);
}

size_t heap_inspect(void)
{
    struct hsl_node_stats stats;

    if (hsl_stats_node(bench_heap, HSL_NODE_ANY, &stats) != 0)
        worker_fail("the heap has no statistics");
    return stats.metadata + stats.high_water;
}
