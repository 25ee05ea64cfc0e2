/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Getting memory from the kernel. No hwloc, malloc or FILE is used, so the malloc drop-in can call
 * all of this. Each int is 0 or -errno.
 */
#ifndef HSL_OS_RESERVE_H
#define HSL_OS_RESERVE_H

#include "os/text.h"

/*
 * All the steps below, with each kind of page that `pages` allows until one works. On failure
 * nothing is left mapped.
 */
int hsl_os_reserve(struct hsl_region *region, size_t bytes, enum hsl_pages pages, int node,
                   struct hsl_error *error);

/* The kinds that `pages` allows for this size, best first. Returns their number. */
#define MAX_PAGE_KINDS 4
size_t hsl_os_page_kinds(enum hsl_pages pages, size_t bytes, enum hsl_pages kinds[MAX_PAGE_KINDS]);

/*
 * Maps `bytes`, rounded down to whole pages of `kind` (2M, 1G, THP or 4K), at a multiple of 1 GiB,
 * and binds them to `node` unless that is HSL_NODE_ANY or the NUMA calls are denied. Touches
 * nothing and reads no file. On failure nothing is left mapped.
 */
int hsl_os_map(struct hsl_region *region, size_t bytes, enum hsl_pages kind, int node,
               struct hsl_error *error);

/* Leaves the region out of children, so that fork() neither copies nor write-protects it. */
int hsl_os_hide_from_children(const struct hsl_region *region, struct hsl_error *error);

/* Makes every page present. On failure unmaps the region, to count what the host really has. */
int hsl_os_populate(const struct hsl_region *region, struct hsl_error *error);

/* Checks the page size and node of a populated region. HSL_NODE_ANY becomes its lowest node. */
int hsl_os_verify(struct hsl_region *region, struct hsl_error *error);

void hsl_os_unmap(const struct hsl_region *region);

/*
 * Makes any range present and writable without changing a byte, even beside its users. Gives
 * -EFAULT where a store would raise SIGBUS.
 */
int hsl_os_touch(void *address, size_t bytes, size_t page_size);

#endif
