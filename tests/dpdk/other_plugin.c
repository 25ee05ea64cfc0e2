/* SPDX-License-Identifier: BSD-3-Clause */
/* Somebody else's plugin, which registers as many mempool drivers as OTHER_DRIVERS says. */
#include <stdio.h>
#include <stdlib.h>

#include <rte_mempool.h>
#include <rte_version.h>

/* When preloaded, it also makes DPDK seem to be of another ABI. */
const char *rte_version(void)
{
    return "DPDK 19.11.0";
}

static int refuse_pool(struct rte_mempool *pool __rte_unused)
{
    return -ENOTSUP;
}

static int refuse_put(struct rte_mempool *pool __rte_unused, void *const *objects __rte_unused,
                      unsigned count __rte_unused)
{
    return -ENOTSUP;
}

static int refuse_get(struct rte_mempool *pool __rte_unused, void **objects __rte_unused,
                      unsigned count __rte_unused)
{
    return -ENOTSUP;
}

static unsigned count_none(const struct rte_mempool *pool __rte_unused)
{
    return 0;
}

RTE_INIT(register_others)
{
    struct rte_mempool_ops ops = {.alloc = refuse_pool,
                                  .enqueue = refuse_put,
                                  .dequeue = refuse_get,
                                  .get_count = count_none};
    const char *count = getenv("OTHER_DRIVERS");

    for (long i = 0; count != NULL && i < strtol(count, NULL, 10); i++) {
        snprintf(ops.name, sizeof(ops.name), "other%ld", i);
        rte_mempool_register_ops(&ops);
    }
}
