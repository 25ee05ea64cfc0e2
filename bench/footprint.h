/* SPDX-License-Identifier: BSD-3-Clause */
/* What memory the process really holds, by the kernel's account. */
#ifndef BENCH_FOOTPRINT_H
#define BENCH_FOOTPRINT_H

#include <hugeslab/hugeslab.h>

struct footprint {
    size_t resident; /* anonymous, shared and hugetlb memory, less harness_alloc()'s */
    unsigned pages;  /* a bit for each enum hsl_pages under an eighth or more of the objects */
};

/* Present, on a 2 MiB boundary, and on 2M pages or else base pages. NULL and errno on failure. */
void *pages_map(size_t bytes, enum hsl_pages pages);

/* Looks at a sample of `objects`, and never reads through them. */
struct footprint footprint_read(void *const *objects, size_t count);

/* "2M", or "2M+4K" for a mixture. */
void footprint_name_pages(unsigned pages, char *name, size_t size);

#endif
