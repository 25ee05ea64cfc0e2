/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the program needs of an allocator. Each header in allocators/ defines one `allocator`, and
 * inline object_alloc() and object_free() for meter.c, which is compiled once for each.
 */
#ifndef FLOWS_ALLOCATOR_H
#define FLOWS_ALLOCATOR_H

#include <rte_mbuf.h>

#include <hugeslab/hugeslab.h>

#define MAX_OBJECT 256

enum object_kind {
    OBJECT_FLOW,
    OBJECT_SEGMENT,
    OBJECT_KINDS
};

/* `open`, `handle` and `close` may be NULL. */
struct allocator {
    const char *name;
    /* Gets `bytes` ready on the caller's node, or says in `error` why it cannot. */
    bool (*open)(size_t bytes, struct hsl_error *error);
    /* The calling lcore's first argument to object_alloc() and object_free(). */
    void *(*handle)(void);
    struct rte_mempool *(*mbuf_pool)(const char *name, unsigned count, unsigned cache_size,
                                     uint16_t private_size, uint16_t data_room_size, int socket);
    /* Bytes that objects take now, with the allocator's headers and rounding. May be slow. */
    size_t (*used)(void);
    void (*close)(void);
};

#endif
