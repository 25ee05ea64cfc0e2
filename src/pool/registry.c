/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/registry.h"

#include "pool/callbacks.h"
#include "pool/elastic.h"
#include "pool/memory.h"
#include "pool/spans.h"

/* NOLINTBEGIN(misc-redundant-expression): equal by design */
_Static_assert(HSL_MAX_POOLS == REGISTRY_IDS, "a pool's id is its place in the registry");
_Static_assert(HSL_POOL_NAME_SIZE == REGISTRY_NAME_SIZE, "the registry holds a pool's name");
/* NOLINTEND(misc-redundant-expression) */

static void strip(struct registry_item *item)
{
    struct pool *pool = pool_of_item(item);

    hsl_pool_spans_release(pool);
    hsl_pool_release(pool, POOL_BODY);
    hsl_pool_repay(pool, atomic_exchange(&pool->charged, 0));
}

static void end(struct registry_item *item)
{
    hsl_pool_release(pool_of_item(item), POOL_HEAD);
}

struct registrar hsl_pool_registrar(struct shared_heap *shared, int pid)
{
    return (struct registrar){&shared->pools, pid, strip, end};
}

/* Closed before the destructors run, so that a kill among them leaves no pool half alive. */
void hsl_pool_close(const struct hsl_heap *heap, struct hsl_pool *hot)
{
    struct pool *pool = pool_of(hot);
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);
    bool elastic = pool_is_elastic(pool);
    struct pin pin = {0};

    if (pool->destructed)
        pin = hsl_registry_pin(&registrar, pool->id, PIN_TO_WORK);
    hsl_registry_close(&registrar, pool->id);
    if (pin.item != NULL) {
        hsl_pool_destruct_all(heap, pool);
        hsl_registry_unpin(&registrar, pin);
    }
    if (elastic)
        hsl_elastic_share_shelves(heap, NULL);
}

struct hsl_pool *hsl_pool_find(const struct hsl_heap *heap, const char *name)
{
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);

    return (struct hsl_pool *)pool_of_item(hsl_registry_find(&registrar, name));
}
