/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab as a DPDK program has it: every object starts a cache line. */
#include "heap.h"

#define ADAPTER_NAME "aligned"
#define LCORE_ALIGNED
#include "lcore.h"
