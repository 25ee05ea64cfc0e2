/* SPDX-License-Identifier: BSD-3-Clause */
/* An elastic pool inside another library's, for hugeslab-dpdk's elastic mempools. */
#ifndef HSL_POOL_EMBEDDING_H
#define HSL_POOL_EMBEDDING_H

#include "node/pools.h"

/*
 * Such a pool stays within the regions that its node has at its creation, since devices have been
 * told of those. Its owner may write to free objects, even in the checked mode.
 */
struct pool_embedding {
    size_t header;  /* bytes before each object, within its stride; a multiple of the alignment */
    void *embedder; /* in shared memory */
    struct pool_callbacks callbacks;
    const struct hsl_region *last_region; /* set by the call: the last of those regions */
};

HSL_API struct hsl_pool *HSL_FOR_LAYOUT(hsl_pool_create_embedded)(
    struct hsl_heap *heap, int node, const struct hsl_pool_config *config,
    struct pool_embedding *embedding, struct hsl_error *error);

/* hsl_pool_set_callbacks(), without its checks. Returns 0 or -EEXIST. */
HSL_API int HSL_FOR_LAYOUT(hsl_pool_adopt)(struct hsl_heap *heap, const struct hsl_pool *pool,
                                           const struct pool_callbacks *callbacks);

#endif
