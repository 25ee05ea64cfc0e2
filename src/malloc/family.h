/* SPDX-License-Identifier: BSD-3-Clause */
/* The paths that the malloc family shares with operator new and delete. */
#ifndef HSL_MALLOC_FAMILY_H
#define HSL_MALLOC_FAMILY_H

#include "thread/handle.h"

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

/* From the heap, or else from glibc. `align` is a power of two. */
__attribute__((visibility("hidden"))) void *hsl_family_allocate(size_t size, size_t align);
__attribute__((visibility("hidden"))) void hsl_family_free_slow(void *object);

HSL_PRIVATE void *family_allocate_aligned(size_t size, size_t align)
{
    void *object = hsl_alloc_aligned_cached(HSL_THREAD.lcore, size, align);

    return HSL_LIKELY(object != NULL) ? object : hsl_family_allocate(size, align);
}

HSL_PRIVATE void *family_allocate(size_t size)
{
    return family_allocate_aligned(size, MALLOC_ALIGN);
}

HSL_PRIVATE void family_free(void *object)
{
    if (HSL_LIKELY(hsl_thread_window_holds(object)))
        hsl_free(HSL_THREAD.lcore, object);
    else
        hsl_family_free_slow(object);
}

#endif
