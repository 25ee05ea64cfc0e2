/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for pool/destroy.c, which asks the process's list of heaps: the rig's are not on it. */
#include <unistd.h>

#include "pool/registry.h"

void hsl_pool_destroy(struct hsl_pool *pool)
{
    if (pool != NULL)
        hsl_pool_close(pool, getpid());
}
