/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocation for callers that pass no handle: on any thread, and for a socket. */
#include <errno.h>

#include <rte_eal.h>

#include <hugeslab/thread.h>

#include "dpdk/adapter.h"

/*
 * Unregistered threads get no handle unasked: they sleep long, and would sit on their caches. One
 * that they have already is used.
 */
static struct hsl_lcore *caller_lcore(struct hsl_dpdk *dpdk)
{
    return rte_lcore_id() != LCORE_ID_ANY ? hsl_dpdk_lcore(dpdk)
                                          : HSL_FOR_LAYOUT(hsl_lazy_find)(dpdk->heap);
}

void *hsl_dpdk_resize(struct hsl_heap *heap, struct hsl_lcore *lcore, void *object, size_t size,
                      size_t align, int socket, const struct hsl_caller *caller)
{
    if (!is_power_of_two(align) || align > HSL_MAX_ALIGN)
        return fail_with(EINVAL);
    /* As in DPDK: memory from --no-huge is on no socket in particular. */
    if (socket == SOCKET_ID_ANY || !rte_eal_has_hugepages())
        socket = HSL_NODE_NEAREST;
    else if (socket < 0) /* no socket, whatever the number means to the engine */
        return fail_with(ENOMEM);

    void *result = HSL_FOR_LAYOUT(hsl_resize)(heap, lcore, object, size, 0, align, socket, caller);

    return result != NULL ? result : fail_with(ENOMEM);
}

static __attribute__((noinline)) void *allocate_slow(struct hsl_dpdk *dpdk, size_t size,
                                                     size_t align, int socket, const void *site)
{
    struct hsl_lcore *lcore = caller_lcore(dpdk);
    void *object = NULL;

    if (lcore != NULL && (socket == SOCKET_ID_ANY || socket == hsl_lcore_node(lcore)))
        object = hsl_alloc_aligned_cached(lcore, size, align);
    return object != NULL ? object
                          : hsl_dpdk_resize(dpdk->heap, lcore, NULL, size, align, socket,
                                            CALLER_AT(site, NULL));
}

HSL_PRIVATE void *allocate(struct hsl_dpdk *dpdk, size_t size, size_t align, int socket)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);
    void *object = NULL;

    if (HSL_LIKELY(lcore != NULL && socket == SOCKET_ID_ANY))
        object = hsl_alloc_aligned_cached(lcore, size, align);
    return HSL_LIKELY(object != NULL) ? object
                                      : allocate_slow(dpdk, size, align, socket, RETURN_ADDRESS);
}

static __attribute__((noinline)) void release_unattached(struct hsl_dpdk *dpdk, void *object)
{
    free_with(dpdk->heap, caller_lcore(dpdk), object);
}

HSL_PRIVATE void release(struct hsl_dpdk *dpdk, void *object)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);

    if (HSL_LIKELY(lcore != NULL))
        hsl_free(lcore, object);
    else
        release_unattached(dpdk, object);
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
    void *buffer = allocate(dpdk, size, hsl_rte_align(align), socket);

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
