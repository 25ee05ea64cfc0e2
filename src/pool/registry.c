/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/registry.h"

#include "pool/memory.h"

/* NOLINTBEGIN(misc-redundant-expression): equal by design */
_Static_assert(HSL_MAX_POOLS == REGISTRY_IDS, "a pool's id is its place in the registry");
_Static_assert(HSL_POOL_NAME_SIZE == REGISTRY_NAME_SIZE, "the registry holds a pool's name");
/* NOLINTEND(misc-redundant-expression) */

static void strip(struct registry_item *item, int pid)
{
    (void)pid;
    hsl_pool_release(pool_of_item(item), POOL_BODY);
}

static void end(struct registry_item *item)
{
    hsl_pool_release(pool_of_item(item), POOL_HEAD);
}

struct registrar hsl_pool_registrar(struct shared_heap *shared, int pid)
{
    return (struct registrar){&shared->pools, pid, strip, end};
}

void hsl_pool_close(struct hsl_pool *hot, int pid)
{
    struct registrar registrar = hsl_pool_registrar(pool_of(hot)->shared, pid);

    hsl_registry_close(&registrar, pool_of(hot)->id);
}

struct hsl_pool *hsl_pool_find(const struct hsl_heap *heap, const char *name)
{
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);

    return (struct hsl_pool *)pool_of_item(hsl_registry_find(&registrar, name));
}

void hsl_pools_recover(const struct hsl_heap *heap, int dead_pid)
{
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);

    hsl_registry_recover(&registrar, dead_pid);
}
