/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * jemalloc's extended calls. A program that links jemalloc, as Redis does, mixes them with the
 * malloc family on the same objects, so both must be one allocator's. Arenas and caches are
 * ignored. These call the family by name, and so also agree with a program's own malloc.
 */
#include <malloc.h>

#include "base/util.h"
#include "malloc/family.h"

/* The low bits of `flags` are the alignment's logarithm. */
#define ALIGN_BITS 0x3f
#define ZERO_FLAG 0x40

EXPORT void *mallocx(size_t size, int flags);
EXPORT void *rallocx(void *object, size_t size, int flags);
EXPORT size_t xallocx(void *object, size_t size, size_t extra, int flags);
EXPORT size_t sallocx(void *object, int flags);
EXPORT void dallocx(void *object, int flags);
EXPORT void sdallocx(void *object, size_t size, int flags);
EXPORT size_t nallocx(size_t size, int flags);

static size_t align_in(int flags)
{
    return max_size((size_t)1 << (flags & ALIGN_BITS), MALLOC_ALIGN);
}

/* All usable bytes are zeroed, since a later rallocx() counts them as the caller's. */
void *mallocx(size_t size, int flags)
{
    bool plain = align_in(flags) == MALLOC_ALIGN, zeroed = flags & ZERO_FLAG;
    char *object = !plain   ? memalign(align_in(flags), size)
                   : zeroed ? calloc(1, size)
                            : malloc(size);
    size_t cleared = plain ? size : 0;

    if (object != NULL && zeroed)
        memset(object + cleared, 0, malloc_usable_size(object) - cleared);
    return object;
}

void *rallocx(void *object, size_t size, int flags)
{
    if (align_in(flags) == MALLOC_ALIGN && !(flags & ZERO_FLAG))
        return realloc(object, size);
    void *moved = mallocx(size, flags);

    if (moved != NULL) {
        memcpy(moved, object, min_size(size, malloc_usable_size(object)));
        free(object);
    }
    return moved;
}

/* Resizing in place may fail, which the unchanged size tells. */
size_t xallocx(void *object, UNUSED size_t size, UNUSED size_t extra, UNUSED int flags)
{
    return malloc_usable_size(object);
}

size_t sallocx(void *object, UNUSED int flags)
{
    return malloc_usable_size(object);
}

void dallocx(void *object, UNUSED int flags)
{
    free(object);
}

void sdallocx(void *object, UNUSED size_t size, UNUSED int flags)
{
    free(object);
}

/* Callers use this much of the object, and one that overflows to glibc may have no more. */
size_t nallocx(size_t size, UNUSED int flags)
{
    return size <= PTRDIFF_MAX ? size : 0;
}
