/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK's environment, for the adapters that need it. */
#ifndef BENCH_ADAPTERS_EAL_H
#define BENCH_ADAPTERS_EAL_H

#include "adapter.h"

/* Reserves `bytes` for DPDK's own heap, besides what DPDK itself needs. */
void eal_open(int cpu, enum hsl_pages pages, size_t bytes);

/* Makes a DPDK heap of exactly this memory, and returns the socket number that names it. */
int eal_heap_create(void *memory, size_t bytes);

/* Makes the calling thread an lcore. */
void *eal_attach(void);
void eal_detach(void *handle);

/* The bytes allocated from DPDK's heaps since eal_open(). */
size_t eal_inspect(void);

#define ADAPTER_ATTACHES
#define adapter_attach eal_attach
#define adapter_detach eal_detach

#endif
