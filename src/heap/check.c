/* SPDX-License-Identifier: BSD-3-Clause */
#include <hugeslab/debug.h>

#include "debug/walk.h"
#include "pool/pool.h"

int hsl_heap_check(const struct hsl_heap *heap, struct hsl_error *error)
{
    int status = hsl_check_nodes(heap, error);

    return status != 0 ? status : hsl_pools_check(heap, error);
}
