/* SPDX-License-Identifier: BSD-3-Clause */
/* The heap of hugeslab's adapters. */
#ifndef BENCH_ADAPTERS_HEAP_H
#define BENCH_ADAPTERS_HEAP_H

#include "adapter.h"

#ifdef __cplusplus
extern "C" {
#endif

extern struct hsl_heap *bench_heap;

void heap_open(const struct plan *plan);
void *heap_attach(void);
void heap_detach(void *lcore);
size_t heap_inspect(void);

#ifdef __cplusplus
}
#endif

#define ADAPTER_INSPECT
#define adapter_inspect heap_inspect

#endif
