/* SPDX-License-Identifier: BSD-3-Clause */
/* The one call on a pool that is given no heap, and must ask which process makes it. */
#include <unistd.h>

#include "heap/roster.h"
#include "pool/registry.h"

void hsl_pool_destroy(struct hsl_pool *pool)
{
    if (pool == NULL)
        return;
    /* A child of fork() that has not joined has no heap of its own. */
    const struct hsl_heap *heap = HSL_FOR_LAYOUT(hsl_heap_of)(pool, NULL);

    hsl_pool_close(pool, heap != NULL ? heap->pid : getpid());
}
