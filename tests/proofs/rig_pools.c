/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for pool/process.c, which asks the process's list of heaps: the rig's are not on it. */
#include "pool/registry.h"

static const struct hsl_heap *stranger_to(const struct hsl_pool *pool)
{
    static _Thread_local struct hsl_heap stranger = {.pid = 1};

    stranger.shared = pool_of(pool)->shared;
    return &stranger;
}

void hsl_pool_destroy(struct hsl_pool *pool)
{
    if (pool != NULL)
        hsl_pool_close(stranger_to(pool), pool);
}

void hsl_pool_walk(const struct hsl_pool *pool, hsl_pool_visitor *visit, void *context)
{
    hsl_pool_visit_all(stranger_to(pool), pool, visit, context);
}
