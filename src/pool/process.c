/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls on a pool that are given no heap, and must ask which process makes them. */
#include <unistd.h>

#include "pool/callbacks.h"
#include "pool/registry.h"

#define NAP_MICROSECONDS 50

struct call {
    struct hsl_pool *pool;
    hsl_pool_visitor *visit;
    void *context;
};

typedef void action(const struct hsl_heap *heap, const struct call *call);

/* A child of fork() that has not joined has no heap of its own, and so no callbacks. */
__attribute__((noinline)) static void act_as_stranger(action *act, const struct call *call)
{
    act(&(struct hsl_heap){.shared = pool_of(call->pool)->shared, .pid = getpid()}, call);
}

static void act_as_this_process(action *act, const struct call *call)
{
    const struct hsl_heap *heap = HSL_FOR_LAYOUT(hsl_heap_of)(call->pool, NULL);

    if (heap != NULL)
        act(heap, call);
    else
        act_as_stranger(act, call);
}

static void destroy(const struct hsl_heap *heap, const struct call *call)
{
    const struct pool *pool = pool_of(call->pool);
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);
    bool called_back = pool_is_elastic(pool) && hsl_pool_callbacks(heap, pool) != NULL;
    unsigned id = pool->id;

    hsl_pool_close(heap, call->pool);
    /* Another thread's allocation may be shrinking the pool, and the caller may free the context.
     */
    while (called_back && hsl_registry_is_worked_on(&registrar, id))
        usleep(NAP_MICROSECONDS);
}

void hsl_pool_destroy(struct hsl_pool *pool)
{
    if (pool != NULL)
        act_as_this_process(destroy, &(struct call){.pool = pool});
}

static void walk(const struct hsl_heap *heap, const struct call *call)
{
    hsl_pool_visit_all(heap, call->pool, call->visit, call->context);
}

void hsl_pool_walk(const struct hsl_pool *pool, hsl_pool_visitor *visit, void *context)
{
    act_as_this_process(walk, &(struct call){(struct hsl_pool *)pool, visit, context});
}
