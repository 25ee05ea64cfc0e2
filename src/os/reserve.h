/* SPDX-License-Identifier: BSD-3-Clause */
/* Getting memory from the kernel, without hwloc: the drop-in calls this. Each int is 0 or -errno.
 */
#ifndef HSL_OS_RESERVE_H
#define HSL_OS_RESERVE_H

#include "os/pages.h"

/*
 * Makes a present and verified region with each kind of page that `pages` allows, until one works.
 * Children do not inherit it. On failure nothing is left mapped.
 */
int hsl_os_reserve(struct hsl_region *region, size_t bytes, enum hsl_pages pages, int node,
                   struct hsl_error *error);

/*
 * Maps `bytes`, rounded down to whole pages, at a multiple of 1 GiB if the address space allows,
 * and binds them to `node` unless that is HSL_NODE_ANY or the NUMA calls are denied. Touches
 * nothing and reads no file. On failure nothing is left mapped.
 */
int hsl_os_map(struct hsl_region *region, size_t bytes, struct page_kind kind, int node,
               struct hsl_error *error);

/*
 * Makes every page of a mapped region present, and checks their size and node. HSL_NODE_ANY becomes
 * the lowest node among them. On failure unmaps the region.
 */
int hsl_os_populate(struct hsl_region *region, struct hsl_error *error);

void hsl_os_unmap(const struct hsl_region *region);

/*
 * Makes any range present and writable without changing a byte, even beside its users. Gives
 * -EFAULT where a store would raise SIGBUS.
 */
int hsl_os_touch(void *address, size_t bytes, size_t page_size);

#endif
