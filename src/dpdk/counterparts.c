/* SPDX-License-Identifier: BSD-3-Clause */
/* The counterparts of rte_malloc.h, behind their inline paths. */
#include <errno.h>

#include <rte_malloc.h>

#include "dpdk/adapter.h"
#include "thread/lazy.h"

__thread struct hsl_rte_thread HSL_RTE_THREAD = {.lcore = STAND_IN, .socket = SOCKET_ID_ANY};

/* Where a call goes. */
struct home {
    struct hsl_heap *heap;   /* NULL for an object of EAL's */
    struct hsl_lcore *lcore; /* the caller's on that heap, or NULL */
};

/* A thread with an lcore id gets the inline paths from here on. */
static struct hsl_lcore *lcore_on_oldest(struct hsl_dpdk *oldest)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(oldest);

    if (HSL_LIKELY(lcore == HSL_RTE_THREAD.lcore))
        return lcore;
    if (rte_lcore_id() != LCORE_ID_ANY && hsl_dpdk_lcore(oldest) != NULL &&
        (lcore = HSL_FOR_LAYOUT(hsl_lazy_hold)(oldest->heap, HOLDER_LCORE_ID, &HSL_RTE_THREAD.lcore,
                                               NULL)) != NULL) {
        HSL_RTE_THREAD.socket = hsl_lcore_node(lcore);
        return lcore;
    }
    return HSL_FOR_LAYOUT(hsl_lazy_find)(oldest->heap);
}

/* rte_free() would take the bytes before one of our objects for its header, and spin on a lock. */
static bool is_eal_object(const void *object)
{
    const struct rte_memseg_list *list = rte_mem_virt2memseg_list(object);

    if ((uintptr_t)object % RTE_CACHE_LINE_SIZE != 0 || list == NULL || !list->heap)
        return false;

    /* A list reserves addresses for pages that are not mapped. */
    const struct rte_memseg *page = rte_mem_virt2memseg(object, list);

    return page != NULL && page->addr != NULL && !hsl_dpdk_zones_hold(object);
}

/* A pointer that is nobody's goes to the oldest heap, which reports it. */
static struct home home_of(const void *object)
{
    struct hsl_dpdk *oldest = hsl_dpdk_oldest;

    if (HSL_UNLIKELY(oldest == NULL || !hsl_heap_owns(oldest->heap, object))) {
        struct hsl_heap *other =
            HSL_FOR_LAYOUT(hsl_heap_of)(object, oldest != NULL ? oldest->heap : NULL);

        if (other != NULL)
            return (struct home){other, HSL_FOR_LAYOUT(hsl_lazy_find)(other)};
        if (is_eal_object(object))
            return (struct home){0};
        if (oldest == NULL)
            rte_panic("hugeslab: %p is no object of rte_malloc(), nor of a heap that this process "
                      "has created or joined\n",
                      object);
    }
    return (struct home){oldest->heap, lcore_on_oldest(oldest)};
}

void *HSL_FOR_LAYOUT(hsl_rte_malloc_slow)(const char *type, size_t size, unsigned align, int socket)
{
    struct hsl_dpdk *oldest = hsl_dpdk_oldest;

    if (HSL_UNLIKELY(oldest == NULL || size == 0))
        return fail_with(oldest == NULL ? ENODEV : EINVAL);
    return hsl_dpdk_resize(oldest->heap, lcore_on_oldest(oldest), NULL, size, hsl_rte_align(align),
                           socket, CALLER_AT(RETURN_ADDRESS, type));
}

void HSL_FOR_LAYOUT(hsl_rte_free_slow)(void *object)
{
    if (object == NULL)
        return;

    struct home home = home_of(object);

    if (HSL_LIKELY(home.heap != NULL))
        free_with(home.heap, home.lcore, object);
    else
        rte_free(object);
}

/*
 * DPDK keeps the object as it is where it could stay, and otherwise asks rte_malloc() for 0 bytes,
 * which fails. Its test of the alignment lets nothing stay for 0.
 */
static void *resize_to_nothing(const struct hsl_heap *heap, void *object, unsigned align,
                               int socket)
{
    bool stays = hsl_heap_usable_size(heap, object) != 0 && is_power_of_two(align) &&
                 (uintptr_t)object % hsl_rte_align(align) == 0 &&
                 (socket == SOCKET_ID_ANY || socket == hsl_heap_region_of(heap, object)->node);

    return stays ? object : fail_with(EINVAL);
}

void *hsl_rte_realloc_socket(void *object, size_t size, unsigned align, int socket)
{
    if (object == NULL)
        return hsl_rte_malloc_socket(NULL, size, align, socket);

    struct home home = home_of(object);

    if (HSL_UNLIKELY(home.heap == NULL))
        return rte_realloc_socket(object, size, align, socket);
    if (HSL_UNLIKELY(size == 0))
        return resize_to_nothing(home.heap, object, align, socket);
    return hsl_dpdk_resize(home.heap, home.lcore, object, size, hsl_rte_align(align), socket,
                           CALLER);
}
