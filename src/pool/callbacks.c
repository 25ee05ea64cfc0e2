/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/callbacks.h"

#include "base/error.h"
#include "pool/spans.h"

#define ADOPTING UINT64_MAX

/* An entry is written once for a pool, and again only when no thread can have that pool. */
int HSL_FOR_LAYOUT(hsl_pool_adopt)(struct hsl_heap *heap, const struct hsl_pool *hot,
                                   const struct pool_callbacks *callbacks)
{
    const struct pool *pool = pool_of(hot);
    struct pool_adoption *adoption = &heap->adoptions[pool->id];
    uint64_t serial = atomic_load(&adoption->serial);

    if (serial == pool->serial || serial == ADOPTING ||
        !atomic_compare_exchange_strong(&adoption->serial, &serial, ADOPTING))
        return -EEXIST;
    adoption->callbacks = *callbacks;
    atomic_store(&adoption->serial, pool->serial);
    return 0;
}

const struct pool_callbacks *hsl_pool_callbacks(const struct hsl_heap *heap,
                                                const struct pool *pool)
{
    const struct pool_adoption *adoption = &heap->adoptions[pool->id];

    return (pool->constructed || pool->destructed) && atomic_load(&adoption->serial) == pool->serial
               ? &adoption->callbacks
               : NULL;
}

int hsl_pool_set_callbacks(struct hsl_heap *heap, struct hsl_pool *hot, hsl_pool_visitor *construct,
                           hsl_pool_visitor *destruct, void *context, struct hsl_error *error)
{
    const struct pool *pool = pool_of(hot);

    if (pool == NULL || pool->shared != heap->shared || pool->embedder != NULL)
        return hsl_error_set(error, EINVAL,
                             "that is not a pool from hsl_pool_create() on this heap");
    if ((construct != NULL) != pool->constructed || (destruct != NULL) != pool->destructed)
        return hsl_error_set(error, EINVAL,
                             "pool %u \"%s\" was made with %s constructor and %s destructor",
                             pool->id, pool->item.name, pool->constructed ? "a" : "no",
                             pool->destructed ? "a" : "no");
    if (HSL_FOR_LAYOUT(hsl_pool_adopt)(
            heap, hot, &(struct pool_callbacks){construct, destruct, context, NULL}) != 0)
        return hsl_error_set(error, EEXIST,
                             "this process has its callbacks for pool %u \"%s\" already", pool->id,
                             pool->item.name);
    return 0;
}

void hsl_pool_construct(const struct pool *pool, struct hsl_pool_range range,
                        const struct pool_callbacks *callbacks)
{
    for (size_t i = 0; i < range.count && (pool->constructed || pool->checked); i++) {
        char *object = (char *)range.address + i * pool->stride;

        if (pool->constructed)
            callbacks->construct(object, range.first_index + i, callbacks->context);
        if (pool->checked)
            hsl_watch_seal(POOL_WATCHED(pool, object, range.first_index + i));
    }
}

void hsl_pool_destruct(const struct hsl_heap *heap, const struct pool *pool,
                       struct hsl_pool_range range)
{
    const struct pool_callbacks *callbacks =
        pool->destructed ? hsl_pool_callbacks(heap, pool) : NULL;

    for (size_t i = 0; i < range.count && (callbacks != NULL || pool->checked); i++) {
        char *object = (char *)range.address + i * pool->stride;

        if (pool->checked && hsl_watch_lend(POOL_WATCHED(pool, object, range.first_index + i)))
            hsl_watch_unseal(heap, POOL_WATCHED(pool, object, range.first_index + i));
        if (callbacks != NULL)
            callbacks->destruct(object, range.first_index + i, callbacks->context);
    }
}

static void destruct_span(const struct pool *pool, struct hsl_pool_range range, void *user)
{
    hsl_pool_destruct(((struct pool_user *)user)->heap, pool, range);
}

void hsl_pool_destruct_all(const struct hsl_heap *heap, struct pool *pool)
{
    struct pool_user user = {.heap = heap};

    if (!pool->destructed || hsl_pool_callbacks(heap, pool) == NULL)
        return;
    for (size_t index = 0; index < pool->range_count; index++)
        hsl_pool_destruct(heap, pool, *hsl_pool_range(&pool->hot, index));
    hsl_pool_spans_visit(&user, pool, destruct_span, &user, true);
}
