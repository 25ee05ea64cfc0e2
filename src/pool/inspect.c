/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions about a pool: where its objects are, and how many are free. */
#include "base/error.h"
#include "pool/registry.h"
#include "pool/watch.h"

static const struct hsl_pool_range *range_at(const struct pool *pool, size_t index)
{
    return (const void *)(uintptr_t)PEEK(*table_word(&pool->ranges, index));
}

const struct hsl_pool_range *hsl_pool_range(const struct hsl_pool *hot, size_t index)
{
    return index < pool_of(hot)->range_count ? range_at(pool_of(hot), index) : NULL;
}

size_t hsl_pool_index(const struct hsl_pool *hot, const void *address)
{
    const struct pool *pool = pool_of(hot);
    const struct region *region = region_find(&pool->shared->regions, address);

    if (region == NULL)
        return SIZE_MAX;
    /* Another owner's slab may name any range, which then does not hold the address. */
    const struct hsl_pool_range *range =
        hsl_pool_range(hot, PEEK(region->descriptors[slab_of(region, address)].range_index));

    if (range == NULL)
        return SIZE_MAX;
    size_t place = ((uintptr_t)address - (uintptr_t)range->address) / pool->stride;

    return place < range->count ? range->first_index + place : SIZE_MAX;
}

void *hsl_pool_at(const struct hsl_pool *hot, size_t index)
{
    const struct pool *pool = pool_of(hot);
    size_t low = 0, end = pool->range_count;

    if (index >= pool->count)
        return NULL;
    while (end - low > 1) {
        size_t middle = (low + end) / 2;

        *(range_at(pool, middle)->first_index <= index ? &low : &end) = middle;
    }
    const struct hsl_pool_range *range = range_at(pool, low);

    return (char *)range->address + (index - range->first_index) * pool->stride;
}

void hsl_pool_walk(const struct hsl_pool *hot, hsl_pool_visitor *visit, void *context)
{
    const struct pool *pool = pool_of(hot);

    for (size_t index = 0; index < pool->count; index++) {
        bool lent = pool->watched && hsl_pool_watch_lend(pool, index);

        visit(hsl_pool_at(hot, index), index, context);
        if (lent)
            hsl_pool_watch_seal(pool, index);
    }
}

static struct hsl_pool_stats sum_up(const struct pool *pool)
{
    struct hsl_pool_stats sum = {
        .node = pool->node->id,
        .count = pool->count,
        .object_size = pool->object_size,
        .stride = pool->stride,
        .cache_size = pool->cache_size,
        .ranges = pool->range_count,
        .reserved = (uint64_t)PEEK(pool->slabs) * SLAB_BYTES,
        .available = hsl_depot_count(&pool->depot),
        .failed_gets = (uint64_t)PEEK(pool->failed_gets),
    };

    memcpy(sum.name, pool->item.name, sizeof(sum.name));
    for (size_t id = 0; lcore_by_id(pool->shared, id) != NULL; id++) {
        struct seat *seat = seat_of(pool, id);

        if (seat != NULL) {
            sum.cached += seat_cached(seat);
            sum.failed_gets += (uint64_t)PEEK(seat->failed_gets);
        }
    }
    return sum;
}

void hsl_pool_read_stats_sized(const struct hsl_pool *hot, struct hsl_pool_stats *stats,
                               size_t size)
{
    struct hsl_pool_stats sum = sum_up(pool_of(hot));

    sum.available = min_size(sum.available, sum.count);
    sum.cached = min_size(sum.cached, sum.count - sum.available);
    sum.in_use = sum.count - sum.available - sum.cached;
    copy_sized(stats, size, &sum, sizeof(sum));
}

int hsl_stats_pool_sized(const struct hsl_heap *heap, unsigned id, struct hsl_pool_stats *stats,
                         size_t size)
{
    if (id >= HSL_MAX_POOLS)
        return -ERANGE;
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);
    struct pin pin = hsl_registry_pin(&registrar, id, PIN_TO_READ);

    if (pin.item == NULL)
        return -ENOENT;
    hsl_pool_read_stats_sized(&pool_of_item(pin.item)->hot, stats, size);
    hsl_registry_unpin(&registrar, pin);
    return 0;
}

static int check(const struct pool *pool, struct hsl_error *error)
{
    struct hsl_pool_stats sum = sum_up(pool);
    size_t stored = hsl_depot_stored(&pool->depot);

    if (stored != sum.available || stored + sum.cached > pool->count)
        return hsl_error_set(
            error, EUCLEAN, "pool %u \"%s\" has %zu objects, stores %zu, counts %zu and caches %zu",
            pool->id, pool->item.name, pool->count, stored, (size_t)sum.available,
            (size_t)sum.cached);
    for (size_t index = 0; pool->watched && index < pool->count; index++) {
        if (hsl_pool_watch_is_damaged(pool, index))
            return hsl_error_set(error, EUCLEAN,
                                 "%p of pool %u \"%s\" was written while free, or past its end",
                                 hsl_pool_at(&pool->hot, index), pool->id, pool->item.name);
    }
    return 0;
}

int hsl_pools_check(const struct hsl_heap *heap, struct hsl_error *error)
{
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);
    int status = 0;

    for (unsigned id = 0; id < registry_ids_used(registrar.registry) && status == 0; id++) {
        struct pin pin = hsl_registry_pin(&registrar, id, PIN_TO_WORK);

        if (pin.item != NULL) {
            status = check(pool_of_item(pin.item), error);
            hsl_registry_unpin(&registrar, pin);
        }
    }
    return status;
}
