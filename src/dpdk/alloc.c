/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocation for callers that pass no handle: any thread, a socket, and rte_malloc's calls. */
#include <errno.h>

#include <rte_eal.h>

#include "dpdk/adapter.h"

/* Unregistered threads get no handle unasked: they sleep long, and would sit on their caches. */
static inline struct hsl_lcore *registered_lcore(struct hsl_dpdk *dpdk)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);

    return HSL_LIKELY(lcore != NULL) || rte_lcore_id() == LCORE_ID_ANY ? lcore
                                                                       : hsl_dpdk_lcore_slow(dpdk);
}

/* Whether whatever `lcore` allocates, or resizes in place, is on `socket`. */
static inline bool serves(const struct hsl_dpdk *dpdk, const struct hsl_lcore *lcore,
                          const void *object, int socket)
{
    if (HSL_LIKELY(socket == SOCKET_ID_ANY))
        return true;
    if (socket != hsl_lcore_node(lcore))
        return false;

    uint64_t nodes = atomic_load_explicit(&dpdk->directory->nodes, memory_order_relaxed);

    return nodes == (uint64_t)1 << socket || (object == NULL && !dpdk->directory->spill);
}

/* Allocates or resizes where the caller's lcore cannot, or could not. */
static __attribute__((noinline)) void *resize_elsewhere(struct hsl_dpdk *dpdk, void *object,
                                                        size_t size, size_t align, int socket)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);
    uint64_t others = 0;

    if (!is_power_of_two(align) || align > HSL_MAX_ALIGN)
        return fail_with(EINVAL);
    /* As in DPDK: memory from --no-huge is on no socket in particular. */
    if (socket == SOCKET_ID_ANY || !rte_eal_has_hugepages()) {
        socket = HSL_NODE_ANY;
        others = dpdk->directory->nodes;
    }

    void *result = hsl_heap_realloc(dpdk->heap, object, size, align, socket);

    if (result == NULL && lcore != NULL) {
        hsl_lcore_flush(lcore);
        result = hsl_heap_realloc(dpdk->heap, object, size, align, socket);
    }
    for (; result == NULL && others != 0; others &= others - 1)
        result = hsl_heap_realloc(dpdk->heap, object, size, align, __builtin_ctzll(others));
    return result != NULL ? result : fail_with(ENOMEM);
}

static __attribute__((noinline)) void *allocate_slow(struct hsl_dpdk *dpdk, size_t size,
                                                     size_t align, int socket)
{
    struct hsl_lcore *lcore = registered_lcore(dpdk);
    void *object = NULL;

    if (HSL_LIKELY(lcore != NULL && serves(dpdk, lcore, NULL, socket)))
        object = hsl_alloc_aligned(lcore, size, align);
    return HSL_LIKELY(object != NULL) ? object : resize_elsewhere(dpdk, NULL, size, align, socket);
}

HSL_PRIVATE void *allocate(struct hsl_dpdk *dpdk, size_t size, size_t align, int socket)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);
    void *object = NULL;

    if (HSL_LIKELY(lcore != NULL && socket == SOCKET_ID_ANY))
        object = hsl_alloc_aligned_cached(lcore, size, align);
    return HSL_LIKELY(object != NULL) ? object : allocate_slow(dpdk, size, align, socket);
}

static __attribute__((noinline)) void release_unattached(struct hsl_dpdk *dpdk, void *object)
{
    struct hsl_lcore *lcore = registered_lcore(dpdk);

    if (lcore != NULL)
        hsl_free(lcore, object);
    else
        hsl_heap_free(dpdk->heap, object);
}

HSL_PRIVATE void release(struct hsl_dpdk *dpdk, void *object)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);

    if (HSL_LIKELY(lcore != NULL))
        hsl_free(lcore, object);
    else
        release_unattached(dpdk, object);
}

/* Raises 0 and smaller powers of two to a cache line, and leaves a bad alignment bad. */
static inline size_t at_least_a_line(size_t align)
{
    return align < RTE_CACHE_LINE_SIZE && (align & (align - 1)) == 0 ? RTE_CACHE_LINE_SIZE : align;
}

void *hsl_dpdk_alloc(struct hsl_dpdk *dpdk, size_t size, size_t align, int socket)
{
    return allocate(dpdk, size, align, socket);
}

void hsl_dpdk_free(struct hsl_dpdk *dpdk, void *object)
{
    release(dpdk, object);
}

void *hsl_dpdk_alloc_dma(struct hsl_dpdk *dpdk, size_t size, size_t align, int socket,
                         rte_iova_t *iova)
{
    void *buffer = allocate(dpdk, size, at_least_a_line(align), socket);

    if (buffer == NULL)
        return NULL;
    if (hsl_dpdk_iova_run(dpdk, buffer, size) != size) {
        release(dpdk, buffer);
        return fail_with(ERANGE);
    }
    if (iova != NULL)
        *iova = hsl_dpdk_iova(dpdk, buffer);
    return buffer;
}

static inline struct hsl_dpdk *oldest_heap(void)
{
    return atomic_load_explicit(&hsl_dpdk_oldest, memory_order_acquire);
}

void *hsl_rte_malloc_socket(const char *type __rte_unused, size_t size, unsigned align, int socket)
{
    struct hsl_dpdk *dpdk = oldest_heap();

    if (HSL_UNLIKELY(dpdk == NULL || size == 0))
        return fail_with(dpdk == NULL ? ENODEV : EINVAL);
    return allocate(dpdk, size, at_least_a_line(align), socket);
}

void *hsl_rte_zmalloc_socket(const char *type, size_t size, unsigned align, int socket)
{
    void *object = hsl_rte_malloc_socket(type, size, align, socket);

    return object != NULL ? memset(object, 0, size) : NULL;
}

void *hsl_rte_calloc_socket(const char *type, size_t count, size_t size, unsigned align, int socket)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes))
        return fail_with(ENOMEM);
    return hsl_rte_zmalloc_socket(type, bytes, align, socket);
}

void *hsl_rte_realloc_socket(void *object, size_t size, unsigned align, int socket)
{
    struct hsl_dpdk *dpdk = oldest_heap();

    if (object == NULL || dpdk == NULL)
        return hsl_rte_malloc_socket(NULL, size, align, socket);

    struct hsl_lcore *lcore = registered_lcore(dpdk);
    size_t line_align = at_least_a_line(align);
    void *result = NULL;

    if (lcore != NULL && serves(dpdk, lcore, object, socket))
        result = hsl_realloc_aligned(lcore, object, size, line_align);
    return result != NULL ? result : resize_elsewhere(dpdk, object, size, line_align, socket);
}

void hsl_rte_free(void *object)
{
    struct hsl_dpdk *dpdk = oldest_heap();

    if (HSL_LIKELY(dpdk != NULL))
        release(dpdk, object);
    else if (object != NULL)
        rte_panic("hsl_rte_free(%p): this process has no heap\n", object);
}
