/* SPDX-License-Identifier: BSD-3-Clause */
/* malloc and its relatives. None calls another by name, which a program might have replaced. */
#include "malloc/family.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "malloc/glibc.h"
#include "malloc/overflow.h"
#include "malloc/record.h"
#include "malloc/start.h"
#include "os/supply.h"

/* C23. */
EXPORT void free_sized(void *object, size_t size);
EXPORT void free_aligned_sized(void *object, size_t align, size_t size);

__attribute__((noinline)) void *hsl_family_allocate(size_t size, size_t align)
{
    void *object = hsl_allocate_inside(size, align);

    return HSL_LIKELY(object != NULL) ? object : hsl_overflow_allocate(size, align);
}

__attribute__((noinline)) void hsl_family_free_slow(void *object)
{
    if (process_owns(object))
        HSL_FOR_LAYOUT(hsl_thread_free_slow)(object);
    else if (object != NULL)
        hsl_overflow_free(object);
}

EXPORT void *malloc(size_t size)
{
    return family_allocate(size);
}

EXPORT void free(void *object)
{
    family_free(object);
}

void free_sized(void *object, size_t size)
{
    (void)size;
    family_free(object);
}

void free_aligned_sized(void *object, size_t align, size_t size)
{
    (void)align;
    (void)size;
    family_free(object);
}

/* Unless the heap is prefaulted, a large block takes memory only where it is used, as in glibc. */
static void *clear(char *object, size_t size)
{
    char *end = object + size;
    char *first = (char *)align_up((uintptr_t)object, HUGE_PAGE);
    char *last = (char *)align_down((uintptr_t)end, HUGE_PAGE);

    if (hsl_process.prefaulted || first >= last || madvise(first, last - first, MADV_DONTNEED) != 0)
        return memset(object, 0, size);
    memset(last, 0, end - last);
    return memset(object, 0, first - object);
}

__attribute__((noinline)) static void *allocate_zeroed(size_t size)
{
    void *object = hsl_allocate_inside(size, MALLOC_ALIGN);

    return object != NULL ? clear(object, size) : hsl_overflow_allocate_zeroed(size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    size_t bytes = array_bytes(count, size);
    void *object = hsl_alloc_cached(HSL_THREAD.lcore, bytes);

    return HSL_LIKELY(object != NULL) ? memset(object, 0, bytes) : allocate_zeroed(bytes);
}

static void *move_outside(void *object, size_t size)
{
    void *moved = hsl_overflow_allocate(size, MALLOC_ALIGN);

    if (moved != NULL) {
        memcpy(moved, object, min_size(size, hsl_thread_usable_size(object)));
        family_free(object);
    }
    return moved;
}

static void *resize(void *object, size_t size)
{
    if (object == NULL)
        return family_allocate(size);
    if (HSL_UNLIKELY(size == 0)) {
        family_free(object);
        return NULL;
    }
    if (HSL_UNLIKELY(!process_owns(object)))
        return hsl_overflow_resize(object, size);
    void *resized = hsl_thread_resize(object, size);

    if (HSL_UNLIKELY(resized == NULL))
        return move_outside(object, size);
    if (hsl_record != NULL)
        hsl_record_use(resized, size);
    return resized;
}

EXPORT void *realloc(void *object, size_t size)
{
    return resize(object, size);
}

EXPORT void *reallocarray(void *object, size_t count, size_t size)
{
    return resize(object, array_bytes(count, size));
}

EXPORT size_t malloc_usable_size(void *object)
{
    if (HSL_LIKELY(hsl_thread_window_holds(object)))
        return hsl_usable_size(HSL_THREAD.lcore, object);
    return process_owns(object) ? hsl_thread_usable_size(object) : hsl_glibc()->usable_size(object);
}

EXPORT int posix_memalign(void **result, size_t align, size_t size)
{
    if (!is_power_of_two(align) || align < sizeof(void *))
        return EINVAL;
    void *object = family_allocate_aligned(size, align);

    if (object == NULL)
        return ENOMEM;
    *result = object;
    return 0;
}

/* What an alignment that is no power of two means here depends on glibc's version. */
EXPORT void *aligned_alloc(size_t align, size_t size)
{
    return is_power_of_two(align) ? family_allocate_aligned(size, align)
                                  : hsl_glibc()->aligned_alloc(align, size);
}

EXPORT void *memalign(size_t align, size_t size)
{
    size_t power = 1;

    if (align > SIZE_MAX / 2 + 1) {
        errno = EINVAL;
        return NULL;
    }
    while (power < align)
        power *= 2;
    return family_allocate_aligned(size, power);
}

EXPORT void *valloc(size_t size)
{
    return hsl_family_allocate(size, getpagesize());
}

EXPORT void *pvalloc(size_t size)
{
    size_t page = getpagesize();

    return hsl_family_allocate(max_size(size, align_up(size, page)), page);
}
