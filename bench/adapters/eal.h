/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK's environment, for the adapters that need it. */
#ifndef BENCH_ADAPTERS_EAL_H
#define BENCH_ADAPTERS_EAL_H

#include "adapter.h"

void eal_open(const struct plan *plan);

/* Makes the calling thread an lcore. */
void *eal_attach(void);
void eal_detach(void *handle);

/* The bytes allocated from DPDK's heaps since eal_open(). */
size_t eal_inspect(void);

#define ADAPTER_ATTACHES
#define adapter_attach eal_attach
#define adapter_detach eal_detach

#endif
