/* SPDX-License-Identifier: BSD-3-Clause */
/* Cutting a pool from a heap. */
#include "base/config.h"
#include "lcore/reclaim.h"
#include "node/supply.h"
#include "pool/memory.h"
#include "pool/registry.h"
#include "pool/room.h"
#include "pool/watch.h"

/* Tries at claiming what looked free. Only a race with another claim makes one fail. */
#define ATTEMPTS 4
/* Entries read while another thread lets go of a destroyed pool: some hundred microseconds. */
#define PATIENCE 200000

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

static struct pool_shape shape_of(const struct hsl_pool_config *config)
{
    size_t stride = stride_of(config);
    bool by_stride = config->dense && config->within_page && is_power_of_two(stride);

    return (struct pool_shape){
        .count = config->count,
        .stride = stride,
        .align = divide_up(by_stride ? stride : config->align, SLAB_BYTES),
        .one_range = config->dense,
        .within_page = config->within_page && !config->dense,
    };
}

/* One range if there is room for it; otherwise the longest free runs, one after another. */
static bool claim_objects(struct pool *pool, const struct pool_shape *shape)
{
    size_t most = shape->within_page ? SUPERSLAB_BYTES / pool->stride : SIZE_MAX;

    for (size_t done = 0; done < pool->count;) {
        size_t count = min_size(most, pool->count - done);
        size_t slabs = divide_up(count * pool->stride, SLAB_BYTES);
        struct run run = hsl_pool_claim(pool, POOL_BODY, slabs, shape->align);

        if (run.region == NULL) {
            if (shape->one_range || slabs == divide_up(pool->stride, SLAB_BYTES))
                return false;
            slabs = min_size(slabs - 1, hsl_arena_longest_run(&pool->node->arena));
            most = max_size(slabs * SLAB_BYTES / pool->stride, 1);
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
    if (!table_format(&pool->ranges, pool->range_count, hsl_pool_carve_body, pool))
        return false;
    for (char *next = PEEK(pool->runs[POOL_BODY]); next != NULL;) {
        const struct descriptor *run = run_descriptor(run_at(&pool->shared->regions, next));

        if (run->range.count != 0)
            POKE(*table_word(&pool->ranges, PEEK(run->range_index)), (uintptr_t)&run->range);
        next = run->next_run;
    }
    return true;
}

static bool claim_all(struct pool *pool, const struct pool_shape *shape)
{
    return claim_objects(pool, shape) && index_ranges(pool) &&
           hsl_depot_format(&pool->depot, pool->count, hsl_pool_carve_body, pool) &&
           (!pool->watched || table_format(&pool->states, pool->count, hsl_pool_carve_body, pool));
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

/* The slabs of struct pool and its tables, as hsl_pool_carve_body() will place them. */
static size_t bookkeeping_slabs(const struct shared_heap *shared, size_t count)
{
    size_t tables[] = {1, hsl_pile_words(count), shared->checked ? count : 0};
    size_t slabs = 1, left = SLAB_BYTES - sizeof(struct pool);

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        size_t segments = divide_up(tables[i], SEGMENT_WORDS);
        size_t pieces[] = {segments, tables[i] % SEGMENT_WORDS};

        slabs += tables[i] / SEGMENT_WORDS;
        for (size_t j = 0; j < COUNT_OF(pieces); j++) {
            size_t bytes = align_up(pieces[j] * sizeof(uint64_t), CACHE_LINE);

            if (bytes <= left)
                left -= bytes;
            else
                slabs += divide_up(bytes, SLAB_BYTES);
        }
    }
    return slabs;
}

/* Returns 0 or -errno. */
static int try_create(struct hsl_heap *heap, struct node *node,
                      const struct hsl_pool_config *config, struct pool **created)
{
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);
    struct pool_shape shape = shape_of(config);

    if (hsl_pool_find(heap, config->name) != NULL)
        return -EEXIST;
    if (!hsl_pool_has_room(&node->arena, &shape, bookkeeping_slabs(heap->shared, config->count)))
        return -ENOMEM;
    unsigned id = hsl_registry_reserve(&registrar);

    if (id == REGISTRY_IDS)
        return -EMFILE;
    struct pool *pool = *created = hsl_pool_begin(heap->shared, node);
    int status = -EAGAIN;

    if (pool != NULL) {
        if (config->name != NULL)
            memcpy(pool->item.name, config->name, strlen(config->name));
        pool->id = id;
        pool->count = config->count;
        pool->object_size = config->object_size;
        pool->stride = shape.stride;
        pool->cache_size = config->cache_size;
        hsl_registry_fill(&registrar, id, &pool->item);
    }
    if (pool != NULL && claim_all(pool, &shape)) {
        stock(pool, config);
        status = hsl_registry_publish(&registrar, id) ? 0 : -EEXIST;
    }
    if (status != 0)
        hsl_registry_close(&registrar, id);
    return status;
}

/* Whether a pool that was on its way out has gone meanwhile, with its id and its last slabs. */
static bool outlast_closing(const struct registry *registry)
{
    for (unsigned look = 0; look < PATIENCE; look += registry_ids_used(registry)) {
        if (!hsl_registry_is_closing(registry))
            return true;
    }
    return false;
}

static void explain(int status, const struct node *node, const struct hsl_pool_config *config,
                    struct hsl_error *error)
{
    if (status == -EEXIST)
        hsl_error_set(error, EEXIST, "the heap already has a pool named \"%s\"", config->name);
    else if (status == -EMFILE)
        hsl_error_set(error, EMFILE, "a heap has at most %d pools", HSL_MAX_POOLS);
    else
        hsl_error_set(error, ENOMEM,
                      "a %spool of %zu objects needs %zu bytes, and 25 more for each object; node "
                      "%d has %zu in free slabs, and its longest run is %zu; grow the heap",
                      config->dense ? "dense " : "", config->count,
                      config->count * stride_of(config), node->id,
                      node_free_slabs(node) * SLAB_BYTES,
                      hsl_arena_longest_run(&node->arena) * SLAB_BYTES);
}

struct hsl_pool *hsl_pool_create_sized(struct hsl_heap *heap, int node_id,
                                       const struct hsl_pool_config *given, size_t size,
                                       struct hsl_error *error)
{
    struct node *node = hsl_node_choose(heap->shared, NULL, node_id);
    struct hsl_pool_config config;
    struct pool *pool = NULL;
    int status = 0;

    if (config_read(&config, sizeof(config), given, size, error) != 0)
        return NULL;
    config.align = config.align != 0 ? config.align : CACHE_LINE;
    if (validate(&config, error) != 0)
        return NULL;
    if (node == NULL) {
        hsl_error_set(error, ENODEV, "the heap has no memory on node %d", node_id);
        return NULL;
    }
    hsl_reclaim_all(node, NULL, heap->pid);
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        status = try_create(heap, node, &config, &pool);
        if (status == 0)
            return &pool->hot;
        if (status == -EEXIST || (status != -EAGAIN && !outlast_closing(&heap->shared->pools)))
            break;
    }
    explain(status, node, &config, error);
    return NULL;
}
