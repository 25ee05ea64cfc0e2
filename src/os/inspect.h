/* SPDX-License-Identifier: BSD-3-Clause */
/* Asks the kernel what lies behind a range of addresses. No malloc. */
#ifndef HSL_OS_INSPECT_H
#define HSL_OS_INSPECT_H

#include "os/text.h"

#define NUMA_REMEDY                                                                                \
    "allow the NUMA calls (docker run --cap-add SYS_NICE), or keep to one node (--cpuset-mems)"

/* Of the mappings that hold a range. */
struct backing {
    enum hsl_pages pages; /* the smallest kind; THP only if every one of them is all huge */
    size_t page_size;
    size_t transparent; /* their bytes on transparent hugepages */
    bool shared;        /* all are MAP_SHARED */
};

/* Returns 0, -EFAULT unless all of the range is mapped and writable, or another -errno. */
int hsl_os_inspect(const void *address, size_t bytes, struct backing *backing,
                   struct hsl_error *error);

/* Sets bit N of `nodes` if a page of a populated region is on node N. Returns 0 or -errno. */
int hsl_os_locate(const struct hsl_region *region, uint64_t *nodes, struct hsl_error *error);

/* Whether a memory policy holds the page at `address` on its node. */
bool hsl_os_is_bound(void *address);

/* Whether a NUMA call's errno means that a seccomp filter denies it, or the kernel lacks it. */
bool hsl_os_is_denial(int code);

bool hsl_os_numa_allowed(void);

#endif
