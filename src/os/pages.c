/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/pages.h"

#include <stdio.h>
#include <unistd.h>

const size_t hsl_hugetlb_sizes[HUGETLB_SIZES] = {16 * GIB, GIB, 512 * MIB, 32 * MIB, HUGE_PAGE};

struct page_kind hsl_os_hugetlb_pages(size_t size)
{
    enum hsl_pages pages = size == HUGE_PAGE ? HSL_PAGES_2M
                           : size == GIB     ? HSL_PAGES_1G
                                             : HSL_PAGES_HUGETLB;

    return (struct page_kind){pages, size};
}

struct page_kind hsl_os_transparent_pages(void)
{
    size_t size = 0;

    hsl_file_number("/sys/kernel/mm/transparent_hugepage", "hpage_pmd_size", &size);
    return (struct page_kind){HSL_PAGES_THP, is_power_of_two(size) ? size : HUGE_PAGE};
}

struct page_kind hsl_os_base_pages(void)
{
    return (struct page_kind){HSL_PAGES_4K, (size_t)getpagesize()};
}

size_t hsl_os_pages_allowed(enum hsl_pages pages, size_t bytes,
                            struct page_kind kinds[MAX_PAGE_KINDS])
{
    bool any = pages == HSL_PAGES_ANY;
    size_t count = 0;

    /* A size that the caller did not choose must not round the region down by more than 2 MiB. */
    for (size_t i = 0; i < HUGETLB_SIZES; i++) {
        struct page_kind kind = hsl_os_hugetlb_pages(hsl_hugetlb_sizes[i]);

        if (any || pages == HSL_PAGES_HUGETLB ? kind.size == HUGE_PAGE || bytes % kind.size == 0
                                              : kind.pages == pages)
            kinds[count++] = kind;
    }
    if (any || pages == HSL_PAGES_THP) {
        struct page_kind kind = hsl_os_transparent_pages();

        if (!any || bytes % kind.size < HUGE_PAGE)
            kinds[count++] = kind;
    }
    if (any || pages == HSL_PAGES_4K)
        kinds[count++] = hsl_os_base_pages();
    return count;
}

struct size_text hsl_os_hugetlb_label(size_t size)
{
    struct size_text label;

    snprintf(label.text, sizeof(label.text), "%zu%c", size / (size >= GIB ? GIB : MIB),
             size >= GIB ? 'G' : 'M');
    return label;
}
