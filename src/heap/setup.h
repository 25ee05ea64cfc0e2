/* SPDX-License-Identifier: BSD-3-Clause */
/* What create, grow, join and destroy keep about a heap in one process. */
#ifndef HSL_HEAP_SETUP_H
#define HSL_HEAP_SETUP_H

#include <stdalign.h>

#include "heap/format.h"

#define DEFAULT_BYTES_PER_NODE (256 * MIB)

struct heap_setup {
    struct hsl_heap heap;
    /* On other cache lines than `heap`, which the data path reads. */
    alignas(CACHE_LINE) int process; /* any other is a forked child */
    bool creator;
    /* The first region is shared memory, so others may join, and so must be all regions. */
    bool joinable;
    enum hsl_pages pages;
    void (*on_destroy)(void *context);
    struct hsl_error skipped[HSL_MAX_NODES];
    /* Our own mappings. The heap's list of them lies in the first, and ends with the heap. */
    size_t owned_count;
    struct hsl_region owned[HSL_MAX_REGIONS];
};

static inline struct heap_setup *setup_of(struct hsl_heap *heap)
{
    return (struct heap_setup *)heap;
}

/* Each int is 0 or -errno. */

/* `what` names the size in the message. */
int hsl_setup_check_size(const char *what, size_t bytes, struct hsl_error *error);

/* Refuses two ranges that share a byte. */
int hsl_setup_check_apart(const struct hsl_memory *memory, const void *other, size_t other_bytes,
                          struct hsl_error *error);

/* Makes `region` the heap's first or next. If it is ours, it is unmapped on failure. */
int hsl_setup_take_region(struct heap_setup *setup, const struct hsl_region *region, bool spill,
                          struct hsl_error *error);

/* The same for supplied memory, which is cleared only once it has passed every check. */
int hsl_setup_take_memory(struct heap_setup *setup, const struct hsl_memory *memory, bool spill,
                          struct hsl_error *error);

#endif
