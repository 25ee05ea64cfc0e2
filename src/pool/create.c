/* SPDX-License-Identifier: BSD-3-Clause */
/* Cutting a pool from a heap. */
#include "base/config.h"
#include "pool/callbacks.h"
#include "pool/config.h"
#include "pool/elastic.h"
#include "pool/memory.h"
#include "pool/registry.h"
#include "pool/spans.h"

/* Tries at claiming what looked free. Only a race with another claim makes one fail. */
#define ATTEMPTS 4
/* Entries read while another thread lets go of a destroyed pool: some hundred microseconds. */
#define PATIENCE 200000

/* All that is known of a pool before it has any memory. */
struct plan {
    struct hsl_heap *heap;
    struct node *node;
    struct hsl_pool_config config;
    struct pool_embedding *embedding;
    struct pool_shape shape;
    struct span_plan spans;
};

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
        run_descriptor(run)->range =
            (struct hsl_pool_range){run_address(run) + pool->header, count, done};
        pool_number_run(run, pool->range_count++);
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
           (!pool->checked ||
            table_format(&pool->states, pool->max_count, hsl_pool_carve_body, pool)) &&
           (!pool_is_elastic(pool) || hsl_pool_spans_format(pool));
}

/* The slabs that claim_all() takes for struct pool and its tables. */
static size_t bookkeeping_slabs(const struct plan *plan)
{
    const size_t tables[] = {1, hsl_pile_words(plan->config.count),
                             plan->heap->shared->checked ? plan->spans.max_count : 0,
                             plan->spans.table_words};
    struct carving carving = {.slabs = 1, .left = SLAB_BYTES - HEAD_BYTES};

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        carving.slabs += tables[i] / SEGMENT_WORDS;
        carving_add(&carving, divide_up(tables[i], SEGMENT_WORDS) * sizeof(void *));
        carving_add(&carving, tables[i] % SEGMENT_WORDS * sizeof(uint64_t));
    }
    carving_add(&carving, plan->spans.hint_bytes);
    return carving.slabs;
}

static void describe(struct pool *pool, const struct plan *plan)
{
    const struct hsl_pool_config *config = &plan->config;
    const struct pool_callbacks *callbacks = &plan->embedding->callbacks;

    if (config->name != NULL)
        memcpy(pool->item.name, config->name, strlen(config->name));
    pool->serial = atomic_fetch_add(&pool->shared->pool_directory.serials, 1) + 1;
    pool->count = config->count;
    pool->max_count = plan->spans.max_count;
    pool->object_size = config->object_size;
    pool->stride = plan->shape.stride;
    pool->cache_size = config->cache_size;
    pool->header = plan->embedding->header;
    pool->embedder = plan->embedding->embedder;
    pool->budget = budget_of(config->budget);
    pool->constructed = callbacks->construct != NULL;
    pool->destructed = callbacks->destruct != NULL;
    pool->spans.numbers = plan->spans.numbers;
    pool->spans.capacity = plan->spans.capacity;
    pool->spans.align = plan->shape.align;
    HSL_FOR_LAYOUT(hsl_pool_adopt)(plan->heap, &pool->hot, callbacks);
}

/* After the claims, so that the regions named hold the guaranteed objects too. */
static void confine(struct pool *pool, struct pool_embedding *embedding)
{
    FOR_EACH_REGION(region, &pool->node->arena) {
        pool->spans.last_region = region;
        embedding->last_region = &region->memory;
    }
}

static void stock(struct pool *pool, const struct plan *plan)
{
    _Atomic uint64_t *elastic = &pool->shared->pool_directory.elastic[pool->id / 64];
    uint64_t bit = (uint64_t)1 << pool->id % 64;

    for (size_t index = 0; index < pool->range_count; index++)
        hsl_pool_construct(pool, *hsl_pool_range(&pool->hot, index), &plan->embedding->callbacks);
    for (size_t index = pool->range_count; index-- > 0;) {
        const struct hsl_pool_range *range = hsl_pool_range(&pool->hot, index);

        hsl_depot_stock(&pool->depot, range->address, pool->stride, range->count);
    }
    hsl_depot_size_shelves(&pool->depot, pool->max_count);
    if (pool->embedder != NULL)
        confine(pool, plan->embedding);
    if (pool_is_elastic(pool) && pool->budget != NULL)
        atomic_fetch_or(&pool->shared->pool_directory.budgets[pool->budget->hot.number / 64],
                        (uint64_t)1 << pool->budget->hot.number % 64);
    if (pool_is_elastic(pool))
        atomic_fetch_or(elastic, bit);
    else
        atomic_fetch_and(elastic, ~bit);
}

/* Returns 0, -EAGAIN, -EDQUOT or -EEXIST. */
static int build(struct pool *pool, const struct plan *plan, const struct registrar *registrar)
{
    describe(pool, plan);
    hsl_registry_fill(registrar, pool->id, &pool->item);
    /* At least one, which keeps the budget's id from being reused if that is destroyed first. */
    size_t granules = max_size(pool_granules(pool, pool->count), 1);

    if (!hsl_pool_charge(&(struct pool_user){.heap = plan->heap}, pool, granules))
        return -EDQUOT;
    atomic_store(&pool->charged, granules);
    if (!claim_all(pool, &plan->shape))
        return -EAGAIN;
    stock(pool, plan);
    if (hsl_registry_publish(registrar, pool->id))
        return 0;
    hsl_pool_destruct_all(plan->heap, pool);
    return -EEXIST;
}

/* Returns 0 or -errno. */
static int try_create(const struct plan *plan, struct pool **pool)
{
    struct registrar registrar = hsl_pool_registrar(plan->heap->shared, plan->heap->pid);
    int status = -EAGAIN;

    if (hsl_pool_find(plan->heap, plan->config.name) != NULL)
        return -EEXIST;
    if (!hsl_pool_has_room(&plan->node->arena, &plan->shape, bookkeeping_slabs(plan)))
        return -ENOMEM;
    unsigned id = hsl_registry_reserve(&registrar);

    if (id == REGISTRY_IDS)
        return -EMFILE;
    if ((*pool = hsl_pool_begin(plan->heap->shared, plan->node)) != NULL) {
        (*pool)->id = id;
        status = build(*pool, plan, &registrar);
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

static void explain(int status, const struct plan *plan, struct hsl_error *error)
{
    const struct hsl_pool_config *config = &plan->config;
    const struct node *node = plan->node;
    size_t bytes = config->count * plan->shape.stride;

    if (status == -EEXIST)
        hsl_error_set(error, EEXIST, "the heap already has a pool named \"%s\"", config->name);
    else if (status == -EMFILE)
        hsl_error_set(error, EMFILE, "a heap has at most %d pools", HSL_MAX_POOLS);
    else if (status == -EDQUOT)
        hsl_error_set(error, EDQUOT,
                      "a pool of %zu objects needs %zu bytes, which its budget lacks",
                      config->count, bytes);
    else
        hsl_error_set(
            error, ENOMEM,
            "a %spool of %zu objects needs %zu bytes, and %zu for its tables; node %d has "
            "%zu in free slabs, and its longest run is %zu; grow the heap",
            config->dense ? "dense " : "", config->count, bytes,
            bookkeeping_slabs(plan) * SLAB_BYTES, node->id, node_free_slabs(node) * SLAB_BYTES,
            hsl_arena_longest_run(&node->arena) * SLAB_BYTES);
}

struct hsl_pool *HSL_FOR_LAYOUT(hsl_pool_create_embedded)(struct hsl_heap *heap, int node_id,
                                                          const struct hsl_pool_config *config,
                                                          struct pool_embedding *embedding,
                                                          struct hsl_error *error)
{
    struct plan plan = {.heap = heap,
                        .node = hsl_node_choose(heap->shared, NULL, node_id),
                        .config = *config,
                        .embedding = embedding};
    struct pool *pool = NULL;
    unsigned step = 0, attempts = 0;
    int status;

    if (hsl_pool_config_complete(&plan.config, embedding->header, &plan.shape, error) != 0)
        return NULL;
    if (plan.node == NULL) {
        hsl_error_set(error, ENODEV, "the heap has no memory on node %d", node_id);
        return NULL;
    }
    if (config->budget != NULL && budget_of(config->budget)->shared != heap->shared) {
        hsl_error_set(error, EINVAL, "the pool's budget belongs to another heap");
        return NULL;
    }
    plan.spans = hsl_pool_spans_plan(plan.node, heap->shared->checked, &plan.shape,
                                     embedding->header, plan.config.max_count);
    while ((status = try_create(&plan, &pool)) != 0) {
        if (status == -ENOMEM && hsl_pools_make_room(heap, NULL, plan.node, &step))
            continue;
        if (status == -EEXIST || status == -EDQUOT || ++attempts == ATTEMPTS ||
            (status != -EAGAIN && !outlast_closing(&heap->shared->pools))) {
            explain(status, &plan, error);
            return NULL;
        }
    }
    return &pool->hot;
}

struct hsl_pool *hsl_pool_create_sized(struct hsl_heap *heap, int node,
                                       const struct hsl_pool_config *given, size_t size,
                                       struct hsl_error *error)
{
    struct hsl_pool_config config;

    if (config_read(&config, sizeof(config), given, size, error) != 0)
        return NULL;
    struct pool_embedding none = {
        .callbacks = {config.construct, config.destruct, config.context, NULL}};

    return HSL_FOR_LAYOUT(hsl_pool_create_embedded)(heap, node, &config, &none, error);
}
