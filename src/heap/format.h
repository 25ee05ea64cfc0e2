/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A heap on memory that is ready: mapped and all zero. Nothing here enters the kernel or calls
 * malloc, and only a few pages per GiB are touched, so the memory need not be populated.
 */
#ifndef HSL_HEAP_FORMAT_H
#define HSL_HEAP_FORMAT_H

#include "node/heap.h"

#define REGION_MIN_BYTES (2 * MIB)
#define REGION_MAX_BYTES ((size_t)1 << 46)

/*
 * Makes a heap in `first`, with its shared state at first->address. The caller has zeroed `heap`
 * and set its callbacks and pid. `seed` is random. Every CPU maps to first->node until told
 * otherwise.
 */
void hsl_heap_format(struct hsl_heap *heap, const struct hsl_region *first, uint64_t seed,
                     bool spill);

/* Adds a region. Any thread, beside any call. Returns 0, -EEXIST (it overlaps) or -EMFILE. */
int hsl_heap_add_region(struct hsl_heap *heap, const struct hsl_region *region,
                        struct hsl_error *error);

/* Points `heap`, prepared as above, at a formatted heap. Returns 0, -EINVAL or -EPROTO. */
int hsl_heap_open(struct hsl_heap *heap, void *address, struct hsl_error *error);

/* Ends the heap for all (`creator`), or detaches this process's lcores. Unmaps nothing. */
void hsl_heap_close(struct hsl_heap *heap, bool creator);

/*
 * In the region of `address`, no slab from here on has been used and freed. Read after a large
 * object was allocated, it shows which of its bytes are still zero.
 */
const char *hsl_heap_dirty_end(const struct hsl_heap *heap, const void *address);

/* Which node serves `cpu`; -1 if there is no such CPU. Before the first attach. */
void hsl_heap_map_cpu(struct hsl_heap *heap, unsigned cpu, int node);

#endif
