/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab through an lcore and one budget, which all threads share. Objects have BUDGET_ALIGN. */
#ifndef BENCH_ADAPTERS_BUDGET_H
#define BENCH_ADAPTERS_BUDGET_H

#include <hugeslab/budget.h>

#include "heap.h"

static struct hsl_budget *budget;

static void adapter_open(const struct plan *plan)
{
    struct hsl_error error;

    heap_open(plan);
    budget = hsl_budget_create(bench_heap, "bench", plan->reservation, &error);
    if (budget == NULL)
        worker_fail("%s", error.message);
}

#define ADAPTER_BULK
#define adapter_attach heap_attach
#define adapter_detach heap_detach

INLINE void *adapter_alloc(void *lcore, size_t size)
{
    return hsl_budget_alloc_aligned(lcore, budget, size, BUDGET_ALIGN);
}

INLINE bool adapter_alloc_bulk(void *lcore, size_t size, void **objects)
{
    return hsl_budget_alloc_bulk(lcore, budget, size, BUDGET_ALIGN, objects, BURST) == 0;
}

#include "lcore_free.h"
#include "loops.h"

#endif
