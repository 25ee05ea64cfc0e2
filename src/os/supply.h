/* SPDX-License-Identifier: BSD-3-Clause */
/* What the host can supply, and what to tell an operator when it is too little. No malloc. */
#ifndef HSL_OS_SUPPLY_H
#define HSL_OS_SUPPLY_H

#include "os/pages.h"

struct hugepage_pool {
    size_t total;
    size_t free; /* and not promised to a mapping */
    char directory[128];
};

/* `node` may be HSL_NODE_ANY. Returns 0, or -ENOENT if the kernel lacks pages of that size. */
int hsl_os_hugepages(int node, size_t page_size, struct hugepage_pool *pool);

/* The tightest limit of this process's cgroup and those above it. */
struct cgroup_limit {
    size_t bytes; /* SIZE_MAX if there is none */
    size_t used;
    char file[2 * PATH_BYTES];
};

struct cgroup_limit hsl_os_hugetlb_limit(size_t page_size);

/* `used` leaves out cache that the kernel would drop. */
struct cgroup_limit hsl_os_memory_limit(void);

/* The limit above if it covers hugetlb pages too, as newer systemd arranges; otherwise none. */
struct cgroup_limit hsl_os_memory_limit_on_hugetlb(void);

/* "always", "madvise", "never", or "absent" if the kernel has no transparent hugepages. */
const char *hsl_os_thp_mode(void);

/*
 * Each returns 0 if the host seems able to supply `bytes` on `node`, else -ENOMEM and the remedy.
 * The counts are hints: only populating proves anything.
 */
int hsl_os_check_hugetlb(int node, size_t page_size, size_t bytes, struct hsl_error *error);
int hsl_os_check_hugetlb_limit(size_t page_size, size_t bytes, struct hsl_error *error);
int hsl_os_check_hugetlb_as_memory(size_t bytes, struct hsl_error *error);
int hsl_os_check_memory(int node, size_t bytes, struct hsl_error *error);
int hsl_os_check_thp(struct hsl_error *error);

#endif
