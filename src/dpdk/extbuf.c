/* SPDX-License-Identifier: BSD-3-Clause */
/* Heap objects as the external buffers of mbufs. */
#include <errno.h>

#include "dpdk/adapter.h"

/* An object of its own, so that the caller's needs no spare room. One reference per segment. */
struct attachment {
    struct rte_mbuf_ext_shared_info shared;
    struct hsl_dpdk *dpdk;
    void *object;
};

/* `segment_address` is whichever segment went last, so it need not be the object's start. */
static void last_reference_dropped(void *segment_address __rte_unused, void *opaque)
{
    struct attachment *attachment = opaque;

    hsl_dpdk_free(attachment->dpdk, attachment->object);
    hsl_dpdk_free(attachment->dpdk, attachment);
}

/*
 * A segment ends with its hugepage even where IOVA runs on: mlx5 may hold a memory key for that
 * page alone, and picks a segment's key by its first byte. Every 2 MiB serves for larger pages too.
 */
static size_t segment_length(const struct hsl_dpdk *dpdk, const char *address, size_t bytes)
{
    size_t page_left = 2 * MIB - (uintptr_t)address % (2 * MIB);

    return hsl_dpdk_iova_run(dpdk, address, min_size(min_size(bytes, UINT16_MAX), page_left));
}

/* Covers `bytes` of the object. On failure `*packet` is the part of the chain that was made. */
static int chain(struct attachment *attachment, struct rte_mempool *pool, size_t bytes,
                 struct rte_mbuf **packet)
{
    struct rte_mbuf **end = packet;
    char *address = attachment->object;

    do {
        size_t run = segment_length(attachment->dpdk, address, bytes);

        if (run == 0 || rte_mbuf_ext_refcnt_read(&attachment->shared) == RTE_MBUF_MAX_NB_SEGS)
            return EINVAL;

        struct rte_mbuf *segment = rte_pktmbuf_alloc(pool);

        if (segment == NULL)
            return ENOMEM;
        rte_mbuf_ext_refcnt_update(&attachment->shared, 1);
        rte_pktmbuf_attach_extbuf(segment, address, hsl_dpdk_iova(attachment->dpdk, address), run,
                                  &attachment->shared);
        segment->data_len = run;
        *end = segment;
        end = &segment->next;
        (*packet)->nb_segs += segment != *packet;
        address += run;
        bytes -= run;
    } while (bytes != 0);
    return 0;
}

struct rte_mbuf *hsl_dpdk_extbuf_attach(struct hsl_dpdk *dpdk, struct rte_mempool *pool,
                                        void *object, uint16_t headroom, size_t length)
{
    if (length == 0 || length > UINT32_MAX || !hsl_heap_owns(dpdk->heap, object) ||
        headroom + length > hsl_heap_usable_size(dpdk->heap, object) ||
        (rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF) != 0)
        return fail_with(EINVAL);

    struct attachment *attachment =
        hsl_dpdk_alloc(dpdk, sizeof(*attachment), _Alignof(struct attachment), SOCKET_ID_ANY);

    if (attachment == NULL)
        return NULL;
    *attachment = (struct attachment){
        .shared = {.free_cb = last_reference_dropped, .fcb_opaque = attachment},
        .dpdk = dpdk,
        .object = object,
    };
    /* This call's own reference keeps a failure from freeing the caller's object. */
    rte_mbuf_ext_refcnt_set(&attachment->shared, 1);

    struct rte_mbuf *packet = NULL;
    int code = chain(attachment, pool, headroom + length, &packet);

    if (code == 0 && packet->data_len <= headroom)
        code = EINVAL;
    if (code != 0) {
        rte_pktmbuf_free(packet);
        hsl_dpdk_free(dpdk, attachment);
        return fail_with(code);
    }
    rte_mbuf_ext_refcnt_update(&attachment->shared, -1);
    packet->data_off = headroom;
    packet->data_len -= headroom;
    packet->pkt_len = length;
    return packet;
}
