/* SPDX-License-Identifier: BSD-3-Clause */
/* The kinds and sizes of page. They depend on the architecture and on the kernel's base page. */
#ifndef HSL_OS_PAGES_H
#define HSL_OS_PAGES_H

#include "os/text.h"

/* The smallest hugepage that a heap uses. x86-64 has it, and arm64 with every base page. */
#define HUGE_PAGE (2 * MIB)

/*
 * The hugetlb sizes that a heap tries, largest first. arm64 adds 32 MiB with base pages of 4 or 16
 * KiB, and has 512 MiB and 16 GiB in place of 1 GiB with those of 64 KiB.
 */
#define HUGETLB_SIZES 5
extern const size_t hsl_hugetlb_sizes[HUGETLB_SIZES];

struct page_kind {
    enum hsl_pages pages; /* as in struct hsl_region */
    size_t size;
};

/* 2M, 1G, or HUGETLB for a size that has no name of its own. */
struct page_kind hsl_os_hugetlb_pages(size_t size);
struct page_kind hsl_os_transparent_pages(void);
struct page_kind hsl_os_base_pages(void);

static inline bool is_hugetlb(enum hsl_pages pages)
{
    return pages == HSL_PAGES_HUGETLB || pages == HSL_PAGES_2M || pages == HSL_PAGES_1G;
}

/* The kinds that `pages` allows for a region of `bytes`, best first. Returns their number. */
#define MAX_PAGE_KINDS (HUGETLB_SIZES + 2)
size_t hsl_os_pages_allowed(enum hsl_pages pages, size_t bytes,
                            struct page_kind kinds[MAX_PAGE_KINDS]);

/* "2M" or "16G", as the kernel labels a hugetlb size. */
struct size_text hsl_os_hugetlb_label(size_t size);

#endif
