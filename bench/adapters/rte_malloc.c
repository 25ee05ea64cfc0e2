/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK's general allocator. */
#include <rte_malloc.h>

#include "eal.h"

#define ADAPTER_NAME "rte_malloc"
#define ADAPTER_INSPECT
#define adapter_open eal_open
#define adapter_inspect eal_inspect
#define CALL_ALLOC(size) rte_malloc(NULL, size, 0)
#define CALL_FREE rte_free
#define CALL_ALIGNED(size) rte_malloc(NULL, size, OBJECT_ALIGN)
#define CALL_REALLOC(object, size) rte_realloc(object, size, 0)
#include "handleless.h"
