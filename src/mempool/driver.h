/* SPDX-License-Identifier: BSD-3-Clause */
/* What the mempool driver's files share with each other, and with hugeslab-dpdk. */
#ifndef HSL_MEMPOOL_DRIVER_H
#define HSL_MEMPOOL_DRIVER_H

#include <rte_mempool.h>

#include <hugeslab/hugeslab.h>

#define DRIVER_NAME "hugeslab"

/* "hslPUTS" and a number that rises with any change to the struct below. */
#define DRIVER_CHECKS_FORMAT 0x68736c5055545301

/* As a pool's pool_config, makes the driver check each put. Read at the first populate only. */
struct driver_checks {
    uint64_t format;
    void (*report)(const struct hsl_heap *heap, int kind, const void *pointer, size_t size);
    const struct hsl_heap *heap;
};

extern const struct rte_mempool_ops hsl_mempool_ops;

/* In this process. DPDK itself would accept a second driver of the same name. */
static inline bool driver_is_registered(void)
{
    for (unsigned index = 0; index < rte_mempool_ops_table.num_ops; index++)
        if (strcmp(rte_mempool_ops_table.ops[index].name, DRIVER_NAME) == 0)
            return true;
    return false;
}

#endif
