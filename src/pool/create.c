/* SPDX-License-Identifier: BSD-3-Clause */
/* Cutting a pool from a heap. */
#include "base/error.h"
#include "lcore/supply.h"
#include "pool/memory.h"
#include "pool/registry.h"
#include "pool/watch.h"

/* NOLINTNEXTLINE(misc-redundant-expression): the two are equal today */
_Static_assert(HSL_POOL_MAX_COUNT <= DEPOT_MAX_OBJECTS, "a depot cannot hold the largest pool");

static size_t stride_of(const struct hsl_pool_config *config)
{
    return align_up(config->object_size, config->align);
}

static int validate(const struct hsl_pool_config *config, struct hsl_error *error)
{
    size_t stride = stride_of(config), bytes;

    if (config->name != NULL && strnlen(config->name, HSL_POOL_NAME_SIZE) == HSL_POOL_NAME_SIZE)
        return hsl_error_set(error, EINVAL, "a pool's name has at most %d bytes",
                             HSL_POOL_NAME_SIZE - 1);
    if (config->count == 0 || config->count > HSL_POOL_MAX_COUNT)
        return hsl_error_set(error, EINVAL, "a pool's count is from 1 to %zu, not %zu",
                             HSL_POOL_MAX_COUNT, config->count);
    if (!align_is_valid(config->align))
        return hsl_error_set(error, EINVAL, "a pool's align is a power of two up to %zu, not %zu",
                             HSL_MAX_ALIGN, config->align);
    if (config->object_size == 0)
        return hsl_error_set(error, EINVAL, "a pool's object_size cannot be 0");
    if (config->cache_size > HSL_POOL_MAX_CACHE)
        return hsl_error_set(error, EINVAL, "a pool's cache_size is at most %d, not %zu",
                             HSL_POOL_MAX_CACHE, config->cache_size);
    if (stride == 0 || __builtin_mul_overflow(stride, config->count, &bytes))
        return hsl_error_set(error, ENOMEM, "%zu objects of %zu bytes fit in no heap",
                             config->count, config->object_size);
    if (config->within_page && stride > SUPERSLAB_BYTES)
        return hsl_error_set(error, EINVAL, "objects of %zu bytes cannot lie within a 2 MiB page",
                             stride);
    if (config->within_page && config->dense && bytes > SUPERSLAB_BYTES && !is_power_of_two(stride))
        return hsl_error_set(error, EINVAL,
                             "a dense pool above 2 MiB stays within pages only if its stride is a "
                             "power of two, and %zu is not",
                             stride);
    return 0;
}

/* One range if there is room for it; otherwise ranges of half the length, and so on. */
static bool claim_objects(struct pool *pool, const struct hsl_pool_config *config)
{
    size_t align = config->dense && config->within_page ? pool->stride : config->align;
    size_t most = config->within_page && !config->dense ? SUPERSLAB_BYTES / pool->stride : SIZE_MAX;

    align = is_power_of_two(align) ? align : config->align;
    for (size_t done = 0; done < pool->count;) {
        size_t count = min_size(most, pool->count - done);
        size_t slabs = divide_up(count * pool->stride, SLAB_BYTES);
        struct run run = hsl_pool_claim(pool, slabs, divide_up(align, SLAB_BYTES));

        if (run.region == NULL) {
            if (config->dense || slabs == divide_up(pool->stride, SLAB_BYTES))
                return false;
            most = max_size(slabs / 2 * SLAB_BYTES / pool->stride, 1);
            continue;
        }
        run_descriptor(run)->range = (struct hsl_pool_range){run_address(run), count, done};
        for (size_t i = 0; i < slabs; i++)
            POKE(run.region->descriptors[run.slab + i].range_index, (uint32_t)pool->range_count);
        pool->range_count++;
        done += count;
    }
    return true;
}

static bool index_ranges(struct pool *pool)
{
    if (!table_format(&pool->ranges, pool->range_count, hsl_pool_carve, pool))
        return false;
    for (char *next = PEEK(pool->runs); next != NULL;) {
        const struct descriptor *run = run_descriptor(run_at(&pool->shared->regions, next));

        if (run->range.count != 0)
            POKE(*table_word(&pool->ranges, PEEK(run->range_index)), (uintptr_t)&run->range);
        next = run->next_run;
    }
    return true;
}

static bool claim_all(struct pool *pool, const struct hsl_pool_config *config)
{
    return pool->count * pool->stride <= node_capacity(pool->node) && claim_objects(pool, config) &&
           index_ranges(pool) &&
           hsl_depot_format(&pool->depot, pool->count, hsl_pool_carve, pool) &&
           (!pool->watched || table_format(&pool->states, pool->count, hsl_pool_carve, pool));
}

static void stock(struct pool *pool, const struct hsl_pool_config *config)
{
    for (size_t index = 0; index < pool->count; index++) {
        if (config->construct != NULL)
            config->construct(hsl_pool_at(&pool->hot, index), index, config->context);
        if (pool->watched)
            hsl_pool_watch_seal(pool, index);
    }
    for (size_t index = pool->range_count; index-- > 0;) {
        const struct hsl_pool_range *range = hsl_pool_range(&pool->hot, index);

        hsl_depot_stock(&pool->depot, range->address, pool->stride, range->count);
    }
}

/* Returns 0 or -errno, and words all errors but -ENOMEM. */
static int build(struct pool *pool, const struct hsl_pool_config *config, struct hsl_error *error)
{
    if (config->name != NULL)
        memcpy(pool->name, config->name, strlen(config->name));
    pool->count = config->count;
    pool->object_size = config->object_size;
    pool->stride = stride_of(config);
    pool->cache_size = config->cache_size;

    int status = hsl_pool_enlist(pool, error);

    if (status != 0)
        return status;
    if (!claim_all(pool, config))
        return -ENOMEM;
    stock(pool, config);
    hsl_pool_publish(pool);
    return 0;
}

struct hsl_pool *hsl_pool_create_sized(struct hsl_heap *heap, int node_id,
                                       const struct hsl_pool_config *given, size_t size,
                                       struct hsl_error *error)
{
    struct node *node = hsl_node_choose(heap->shared, NULL, node_id);
    struct hsl_pool_config config;

    copy_sized(&config, sizeof(config), given, size);
    config.align = config.align != 0 ? config.align : CACHE_LINE;
    if (validate(&config, error) != 0)
        return NULL;
    if (node == NULL) {
        hsl_error_set(error, ENODEV, "the heap has no memory on node %d", node_id);
        return NULL;
    }
    hsl_supply_drain(heap->shared, node, NULL);

    struct pool *pool = hsl_pool_begin(heap->shared, node);
    int status = pool != NULL ? build(pool, &config, error) : -ENOMEM;

    if (status == 0)
        return &pool->hot;
    hsl_pool_destroy((struct hsl_pool *)pool);
    if (status == -ENOMEM)
        hsl_error_set(error, ENOMEM,
                      "a %spool of %zu objects needs %zu bytes, and 25 more for each object; node "
                      "%d has %zu in free slabs, and its longest run is %zu; grow the heap",
                      config.dense ? "dense " : "", config.count, config.count * stride_of(&config),
                      node->id, arena_free_slabs(&node->arena) * SLAB_BYTES,
                      hsl_arena_longest_run(&node->arena) * SLAB_BYTES);
    return NULL;
}
