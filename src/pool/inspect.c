/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions about a pool: where its objects are, and how many are free. */
#include "base/error.h"
#include "pool/cache.h"
#include "pool/registry.h"
#include "pool/spans.h"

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
    size_t number = PEEK(region->descriptors[slab_of(region, address)].range_index);
    struct hsl_pool_range range = number < pool->range_count
                                      ? *range_at(pool, number)
                                      : hsl_pool_span_range(pool, number - pool->range_count);
    size_t place = ((uintptr_t)address - (uintptr_t)range.address) / pool->stride;

    return place < range.count ? range.first_index + place : SIZE_MAX;
}

static void *grown_at(const struct pool *pool, size_t index)
{
    struct hsl_pool_range range =
        hsl_pool_span_range(pool, (index - pool->count) / pool->spans.capacity);
    size_t place = index - range.first_index;

    return place < range.count ? (char *)range.address + place * pool->stride : NULL;
}

void *hsl_pool_at(const struct hsl_pool *hot, size_t index)
{
    const struct pool *pool = pool_of(hot);
    size_t low = 0, end = pool->range_count;

    if (index >= pool->count)
        return index < pool->max_count ? grown_at(pool, index) : NULL;
    while (end - low > 1) {
        size_t middle = (low + end) / 2;

        *(range_at(pool, middle)->first_index <= index ? &low : &end) = middle;
    }
    const struct hsl_pool_range *range = range_at(pool, low);

    return (char *)range->address + (index - range->first_index) * pool->stride;
}

struct walk {
    hsl_pool_visitor *visit;
    void *context;
};

static void walk_range(const struct pool *pool, struct hsl_pool_range range, void *context)
{
    const struct walk *walk = context;

    for (size_t i = 0; i < range.count; i++) {
        size_t index = range.first_index + i;
        char *object = (char *)range.address + i * pool->stride;
        bool lent = pool->checked && hsl_watch_lend(POOL_WATCHED(pool, object, index));

        walk->visit(object, index, walk->context);
        if (lent)
            hsl_watch_seal(POOL_WATCHED(pool, object, index));
    }
}

void hsl_pool_visit_all(const struct hsl_heap *heap, const struct hsl_pool *hot,
                        hsl_pool_visitor *visit, void *context)
{
    struct pool *pool = pool_of(hot);
    struct walk walk = {visit, context};

    for (size_t index = 0; index < pool->range_count; index++)
        walk_range(pool, *range_at(pool, index), &walk);
    hsl_pool_spans_visit(&(struct pool_user){.heap = heap}, pool, walk_range, &walk, false);
}

static size_t at_least_zero(int64_t count)
{
    return count > 0 ? (size_t)count : 0;
}

static struct hsl_pool_stats sum_up(const struct pool *pool)
{
    struct hsl_pool_stats sum = {
        .node = pool->node->id,
        .count = pool->count + at_least_zero(PEEK(pool->spans.objects.now)),
        .min_count = pool->count,
        .max_count = pool->max_count,
        .peak_count = pool->count + at_least_zero(PEEK(pool->spans.objects.peak)),
        .object_size = pool->object_size,
        .stride = pool->stride,
        .cache_size = pool->cache_size,
        .ranges = pool->range_count,
        .reserved = (uint64_t)PEEK(pool->slabs) * SLAB_BYTES,
        .available = pool_available(pool),
        .failed_gets = (uint64_t)PEEK(pool->failed_gets),
    };

    memcpy(sum.name, pool->item.name, sizeof(sum.name));
    for (size_t id = 0; lcore_by_id(pool->shared, id) != NULL; id++) {
        const struct pool_cache *cache = pool_cache_of(pool, id);

        if (cache != NULL) {
            sum.cached += pool_cache_count(cache);
            sum.failed_gets += (uint64_t)PEEK(cache->failed_gets);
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
    size_t counted = hsl_depot_count(&pool->depot);
    const char *flaw = hsl_pool_spans_check(pool);

    if (flaw != NULL)
        return hsl_error_set(error, EUCLEAN, "pool %u \"%s\" has %s", pool->id, pool->item.name,
                             flaw);
    /*
     * A thread that is killed inside a get or a put leaves objects stored and not counted. One that
     * is moving objects off a shelf takes a batch with it that is still counted.
     */
    size_t deaths = (size_t)PEEK(pool->shared->deaths);
    bool miscounted =
        deaths != 0 ? stored + deaths * DEPOT_MOVE_BATCH < counted : stored != counted;

    if (miscounted || sum.available + sum.cached > sum.count)
        return hsl_error_set(
            error, EUCLEAN, "pool %u \"%s\" has %zu objects, stores %zu, counts %zu and caches %zu",
            pool->id, pool->item.name, (size_t)sum.count, stored, counted, (size_t)sum.cached);
    for (size_t index = 0; pool->checked && index < pool->max_count; index++) {
        char *object = hsl_pool_at(&pool->hot, index);

        if (object != NULL && hsl_watch_is_damaged(POOL_WATCHED(pool, object, index)))
            return hsl_error_set(error, EUCLEAN,
                                 "%p of pool %u \"%s\" was written while free, or past its end",
                                 (void *)object, pool->id, pool->item.name);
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
