/* SPDX-License-Identifier: BSD-3-Clause */
/* Making elastic mempools, and the objects that they grow by. */
#include "dpdk/elastic.h"

#include <errno.h>

#include <rte_eal.h>
#include <rte_malloc.h>

#include "base/config.h"
#include "pool/embedding.h"

/* mana keeps a chunk's length in 32 bits, and vmxnet3 in 31. */
#define CHUNK_MOST GIB

static bool is_for_dma(const struct rte_mempool *mempool)
{
    return (mempool->flags & RTE_MEMPOOL_F_NO_IOVA_CONTIG) == 0;
}

/* What DPDK does for an object when it populates a mempool, and rte_pktmbuf_pool_create() after. */
static void construct(void *object, size_t index, void *context)
{
    const struct elastic *elastic = context;
    struct rte_mempool *mempool = elastic->mempool;
    struct rte_mempool_objhdr *header = rte_mempool_get_header(object);

    *header = (struct rte_mempool_objhdr){
        .mp = mempool,
        .iova = is_for_dma(mempool) ? hsl_dpdk_iova(hsl_dpdk_elastic_heap(elastic), object)
                                    : RTE_BAD_IOVA,
    };
#ifdef RTE_LIBRTE_MEMPOOL_DEBUG
    header->cookie = RTE_MEMPOOL_HEADER_COOKIE2;
    rte_mempool_get_trailer(object)->cookie = RTE_MEMPOOL_TRAILER_COOKIE;
#endif
    if (elastic->is_mbuf_pool)
        rte_pktmbuf_init(mempool, NULL, object, (unsigned)index);
}

static void construct_and_init(void *object, size_t index, void *context)
{
    const struct object_callbacks *callbacks = context;

    construct(object, index, callbacks->elastic);
    if (callbacks->init != NULL)
        callbacks->init(callbacks->elastic->mempool, callbacks->argument, object, (unsigned)index);
}

static void finish(void *object, size_t index, void *context)
{
    const struct object_callbacks *callbacks = context;

    callbacks->fini(callbacks->elastic->mempool, callbacks->argument, object, (unsigned)index);
}

/* Each object in DPDK's cache may be all that keeps a span from the heap. */
static void flush_cache(void *mempool)
{
    rte_mempool_cache_flush(NULL, mempool);
}

void hsl_dpdk_elastic_adopt(struct hsl_dpdk *dpdk, struct elastic *elastic)
{
    const struct pool_callbacks callbacks = {
        .construct = construct, .context = elastic, .flush = flush_cache};

    /* It fails only if this process has them already. */
    HSL_FOR_LAYOUT(hsl_pool_adopt)(dpdk->heap, elastic->pool, &callbacks);
}

/* The application's callbacks stay until the heap's end, as no process learns of a mempool's. */
static struct object_callbacks *remember(struct elastic_view *view, struct object_callbacks wanted)
{
    struct object_callbacks *kept;

    for (kept = view->callbacks; kept != NULL; kept = kept->older) {
        if (kept->elastic == wanted.elastic && kept->init == wanted.init &&
            kept->fini == wanted.fini && kept->argument == wanted.argument)
            return kept;
    }
    if ((kept = malloc(sizeof(*kept))) != NULL) {
        *kept = wanted;
        kept->older = view->callbacks;
        view->callbacks = kept;
    }
    return kept;
}

/* NULL on failure. `error` is not NULL. */
static struct elastic_view *enter(struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    if (hsl_dpdk_lock_heap(dpdk, error) != 0)
        return NULL;

    struct elastic_view *view = hsl_dpdk_elastic_enter(dpdk, error);

    pthread_mutex_unlock(&hsl_dpdk_lock);
    return view;
}

/* Returns 0 or -ENOMEM. */
static int wrap(struct elastic_view *view, struct object_callbacks wanted,
                struct pool_callbacks *callbacks, struct hsl_error *error)
{
    pthread_mutex_lock(&hsl_dpdk_lock);
    *callbacks = (struct pool_callbacks){
        .construct = construct_and_init,
        .destruct = wanted.fini != NULL ? finish : NULL,
        .context = remember(view, wanted),
        .flush = flush_cache,
    };
    pthread_mutex_unlock(&hsl_dpdk_lock);
    return callbacks->context != NULL ? 0 : hsl_error_set(error, ENOMEM, "out of process memory");
}

int hsl_dpdk_elastic_set_callbacks(struct hsl_dpdk *dpdk, struct rte_mempool *mempool,
                                   rte_mempool_obj_cb_t *object_init,
                                   rte_mempool_obj_cb_t *object_fini, void *argument,
                                   struct hsl_error *error)
{
    struct hsl_error unwanted;
    struct elastic_view *view = enter(dpdk, error = error != NULL ? error : &unwanted);
    struct pool_callbacks callbacks;

    if (view == NULL)
        return -error->code;

    struct elastic *elastic = hsl_dpdk_elastic_of(mempool);

    if (elastic == NULL || elastic->directory != dpdk->directory)
        return hsl_error_set(error, EINVAL,
                             "mempool \"%s\" is not an elastic one of heap \"%s\", or this process "
                             "has other mempool drivers than the one that made it",
                             mempool->name, dpdk->name);
    if ((object_init != NULL) != elastic->has_init || (object_fini != NULL) != elastic->has_fini)
        return hsl_error_set(
            error, EINVAL, "mempool \"%s\" was made with %s object_init and %s object_fini",
            mempool->name, elastic->has_init ? "an" : "no", elastic->has_fini ? "an" : "no");

    int result =
        wrap(view, (struct object_callbacks){elastic, object_init, object_fini, argument, NULL},
             &callbacks, error);

    if (result == 0 &&
        (result = HSL_FOR_LAYOUT(hsl_pool_adopt)(dpdk->heap, elastic->pool, &callbacks)) != 0)
        hsl_error_set(error, -result, "this process has its callbacks for mempool \"%s\" already",
                      mempool->name);
    return result;
}

/* One chunk for each IOVA-contiguous piece of a region. */
static int declare_region(struct hsl_dpdk *dpdk, struct elastic *elastic,
                          const struct hsl_region *region, bool is_last)
{
    struct rte_mempool *mempool = elastic->mempool;
    char *start = region->address, *end = start + region->bytes;

    for (size_t bytes; start < end; start += bytes) {
        bytes = min_size((size_t)(end - start), CHUNK_MOST - (uintptr_t)start % (2 * MIB));
        if (is_for_dma(mempool))
            bytes = hsl_dpdk_iova_run(dpdk, start, bytes);
        elastic->last_chunk = is_last && start + bytes == end;

        int result = rte_mempool_populate_iova(
            mempool, start, is_for_dma(mempool) ? hsl_dpdk_iova(dpdk, start) : RTE_BAD_IOVA, bytes,
            NULL, dpdk);

        if (result < 0)
            return result;
    }
    return 0;
}

/* All the memory that the pool may ever use: its node's regions, up to the last that it knows. */
static int declare_chunks(struct hsl_dpdk *dpdk, struct elastic *elastic,
                          const struct hsl_region *last, struct hsl_error *error)
{
    const struct hsl_region *region = NULL;

    for (unsigned i = 0; region != last; i++) {
        region = hsl_heap_region(dpdk->heap, i);

        int result =
            region->node == last->node ? declare_region(dpdk, elastic, region, region == last) : 0;

        if (result != 0)
            return hsl_error_set(error, -result,
                                 "DPDK cannot list the chunks of mempool \"%s\": %s",
                                 elastic->mempool->name, rte_strerror(-result));
    }
    return 0;
}

/* Only the guaranteed objects: the list runs through their headers, and cannot be edited later. */
static void list_objects(struct elastic *elastic, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        struct rte_mempool_objhdr *header =
            rte_mempool_get_header(hsl_pool_at(elastic->pool, index));

        STAILQ_INSERT_TAIL(&elastic->mempool->elt_list, header, next);
    }
}

static int populate(struct elastic_view *view, struct elastic *elastic,
                    const struct hsl_dpdk_elastic_config *config, struct hsl_error *error)
{
    struct rte_mempool *mempool = elastic->mempool;
    struct hsl_dpdk *dpdk = view->dpdk;
    bool anywhere = mempool->socket_id == SOCKET_ID_ANY || !rte_eal_has_hugepages();
    struct pool_embedding embedding = {.header = mempool->header_size, .embedder = mempool};
    int result = wrap(view,
                      (struct object_callbacks){elastic, config->object_init, config->object_fini,
                                                config->argument, NULL},
                      &embedding.callbacks, error);

    if (result != 0)
        return result;

    const struct hsl_pool_config pool_config = {
        .name = mempool->name,
        .count = config->count,
        .max_count = config->max_count,
        .object_size = (size_t)mempool->elt_size + mempool->trailer_size,
        .align = mempool->flags & RTE_MEMPOOL_F_NO_CACHE_ALIGN ? sizeof(uint64_t) : CACHE_LINE,
        .within_page = true,
        .budget = config->budget,
    };

    elastic->pool = HSL_FOR_LAYOUT(hsl_pool_create_embedded)(
        dpdk->heap, anywhere ? HSL_NODE_ANY : mempool->socket_id, &pool_config, &embedding, error);
    if (elastic->pool == NULL)
        return -error->code;
    list_objects(elastic, config->count);
    return declare_chunks(dpdk, elastic, embedding.last_region, error);
}

/* Returns 0 or -errno. */
static int check_config(const struct hsl_dpdk_elastic_config *config, struct hsl_error *error)
{
    if (config->name == NULL || config->name[0] == '\0')
        return hsl_error_set(error, EINVAL, "a mempool needs a name");
    if (config->max_count == 0 || config->max_count < config->count)
        return hsl_error_set(error, EINVAL,
                             "mempool \"%.64s\" needs a max_count of at least 1 and its count, %u",
                             config->name, config->count);
    return 0;
}

/* What the two kinds of mempool differ in. */
struct shape {
    unsigned object_size, private_size, flags;
    struct rte_pktmbuf_pool_private *mbuf_sizes;
};

static struct rte_mempool *create_empty(const struct hsl_dpdk *dpdk,
                                        const struct hsl_dpdk_elastic_config *config,
                                        const struct shape *shape, int socket,
                                        struct hsl_error *error)
{
    /* A put into a cache would never reach the heap that checks it. */
    unsigned cache_size = HSL_FOR_LAYOUT(hsl_heap_is_checked)(dpdk->heap) ? 0 : config->cache_size;
    struct rte_mempool *mempool =
        rte_mempool_create_empty(config->name, config->max_count, shape->object_size, cache_size,
                                 shape->private_size, socket, shape->flags);

    if (mempool == NULL)
        hsl_error_set(error, rte_errno, "DPDK cannot make mempool \"%.64s\": %s%s", config->name,
                      rte_strerror(rte_errno),
                      rte_errno == EINVAL ? "; check its flags and socket, and that cache_size is "
                                            "at most 512 and two thirds of max_count"
                                          : "");
    return mempool;
}

static struct rte_mempool *create(struct hsl_dpdk *dpdk,
                                  const struct hsl_dpdk_elastic_config *given, size_t size,
                                  const struct shape *shape, int socket, struct hsl_error *error)
{
    struct hsl_dpdk_elastic_config config;
    struct hsl_error unwanted;
    struct elastic_view *view;
    struct rte_mempool *mempool;

    error = error != NULL ? error : &unwanted;
    if (config_read(&config, sizeof(config), given, size, error) != 0 ||
        check_config(&config, error) != 0 || (view = enter(dpdk, error)) == NULL ||
        (mempool = create_empty(dpdk, &config, shape, socket, error)) == NULL)
        return fail_with(error->code);

    struct elastic *elastic = rte_malloc_socket("hugeslab", sizeof(*elastic), CACHE_LINE, socket);

    if (elastic == NULL) {
        hsl_error_set(error, ENOMEM, "EAL has no memory for mempool \"%s\"", config.name);
    } else {
        *elastic = (struct elastic){.directory = dpdk->directory,
                                    .mempool = mempool,
                                    .is_mbuf_pool = shape->mbuf_sizes != NULL,
                                    .has_init = config.object_init != NULL,
                                    .has_fini = config.object_fini != NULL};
        rte_mempool_set_ops_byname(mempool, ELASTIC_DRIVER, NULL);
        mempool->pool_data = elastic;
        if (shape->mbuf_sizes != NULL)
            rte_pktmbuf_pool_init(mempool, shape->mbuf_sizes);
        if (config.pool_init != NULL)
            config.pool_init(mempool, config.argument);
        if (populate(view, elastic, &config, error) == 0)
            return mempool;
    }
    rte_mempool_free(mempool);
    return fail_with(error->code);
}

struct rte_mempool *
hsl_dpdk_elastic_mempool_create_sized(struct hsl_dpdk *dpdk,
                                      const struct hsl_dpdk_elastic_config *config, size_t size,
                                      unsigned object_size, unsigned private_size, int socket,
                                      unsigned flags, struct hsl_error *error)
{
    if (object_size == 0 || object_size > HSL_POOL_MAX_ELASTIC_SIZE)
        return fail_with(-hsl_error_set(error, EINVAL,
                                        "an elastic mempool's objects have 1 to %zu bytes, not %u",
                                        HSL_POOL_MAX_ELASTIC_SIZE, object_size));
    return create(dpdk, config, size, &(struct shape){object_size, private_size, flags, NULL},
                  socket, error);
}

struct rte_mempool *hsl_dpdk_elastic_pktmbuf_pool_create_sized(
    struct hsl_dpdk *dpdk, const struct hsl_dpdk_elastic_config *config, size_t size,
    uint16_t private_size, uint16_t data_room_size, int socket, struct hsl_error *error)
{
    struct rte_pktmbuf_pool_private sizes = {.mbuf_data_room_size = data_room_size,
                                             .mbuf_priv_size = private_size};
    const struct shape shape = {sizeof(struct rte_mbuf) + private_size + data_room_size,
                                sizeof(sizes), 0, &sizes};

    if (private_size % RTE_MBUF_PRIV_ALIGN != 0)
        return fail_with(-hsl_error_set(error, EINVAL,
                                        "an mbuf's private size is a multiple of %d, not %u",
                                        RTE_MBUF_PRIV_ALIGN, private_size));
    return create(dpdk, config, size, &shape, socket, error);
}
