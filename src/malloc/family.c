/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * malloc and its relatives. A program may replace some of them, so one calls another by name
 * exactly where glibc's does.
 */
#include "malloc/family.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "heap/format.h"
#include "malloc/glibc.h"
#include "malloc/overflow.h"
#include "malloc/record.h"
#include "malloc/start.h"

/* Clearing this much costs more than having the kernel supply the pages that get used. */
#define SPARSE_BYTES (4 * MIB)

/* For programs built before glibc 2.26. */
EXPORT void cfree(void *object);
/* C23. */
EXPORT void free_sized(void *object, size_t size);
EXPORT void free_aligned_sized(void *object, size_t align, size_t size);

/* From the heap, or else from glibc. `align` is a power of two. */
__attribute__((noinline)) static void *allocate_slow(size_t size, size_t align)
{
    hsl_malloc_caller.site = RETURN_ADDRESS;
    if (HSL_UNLIKELY(!hsl_process.started))
        return hsl_glibc()->memalign(align, size);
    /* No heap serves such an alignment. */
    if (HSL_UNLIKELY(align > HSL_MAX_ALIGN))
        return hsl_overflow_allocate(size, align, BY_CHOICE);
    void *object = is_better_outside(size) ? hsl_overflow_allocate(size, align, BY_CHOICE) : NULL;

    if (HSL_LIKELY(object == NULL))
        object = hsl_allocate_inside(size, align);
    return HSL_LIKELY(object != NULL) ? object : hsl_overflow_allocate(size, align, AS_OVERFLOW);
}

__attribute__((noinline)) static void free_slow(void *object)
{
    if (process_owns(object))
        HSL_FOR_LAYOUT(hsl_thread_free_slow)(object);
    else if (object != NULL)
        hsl_overflow_free(object);
}

HSL_PRIVATE void *family_allocate_aligned(size_t size, size_t align)
{
    void *object = hsl_alloc_aligned_cached(HSL_THREAD.lcore, size, align);

    return HSL_LIKELY(object != NULL) ? object : allocate_slow(size, align);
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
        free_slow(object);
}

EXPORT void *malloc(size_t size)
{
    return family_allocate(size);
}

EXPORT void free(void *object)
{
    family_free(object);
}

void cfree(void *object)
{
    family_free(object);
}

void free_sized(void *object, size_t size)
{
    (void)size;
    free(object);
}

void free_aligned_sized(void *object, size_t align, size_t size)
{
    (void)align;
    (void)size;
    free(object);
}

/* Of a new, large block. Behind these it lies on memory that nothing has ever used. */
static size_t dirty_bytes(const char *object, size_t size)
{
    const char *end = hsl_heap_dirty_end(&hsl_process.heap, object);

    return end > object ? min_size(end - object, size) : 0;
}

/*
 * Whether much of a large block has been cleared for calloc before. A table that lasts is cleared
 * once, and has the heap's pages. A program that takes such blocks again and again counts on paying
 * only for the pages that it touches.
 */
static bool is_cleared_again(const char *object, size_t size)
{
    static _Atomic uintptr_t cleared_end;
    uintptr_t start = (uintptr_t)object, end = atomic_load(&cleared_end);

    if (end >= start + SPARSE_BYTES)
        return true;
    while (end < start + size && !atomic_compare_exchange_weak(&cleared_end, &end, start + size))
        continue;
    return false;
}

__attribute__((noinline)) static void *allocate_zeroed(size_t size)
{
    hsl_malloc_caller.site = RETURN_ADDRESS;
    if (HSL_UNLIKELY(!hsl_process.started))
        return hsl_glibc()->calloc(1, size);
    void *fresh = is_better_outside(size) ? hsl_overflow_allocate_zeroed(size, BY_CHOICE) : NULL;

    if (fresh != NULL)
        return fresh;
    void *object = hsl_allocate_inside(size, MALLOC_ALIGN);

    if (object == NULL)
        return hsl_overflow_allocate_zeroed(size, AS_OVERFLOW);
    size_t dirty = size >= SPARSE_BYTES ? dirty_bytes(object, size) : size;

    if (dirty >= SPARSE_BYTES && is_cleared_again(object, dirty) &&
        (fresh = hsl_overflow_allocate_zeroed(size, BY_CHOICE)) != NULL) {
        family_free(object);
        return fresh;
    }
    return memset(object, 0, dirty);
}

EXPORT void *calloc(size_t count, size_t size)
{
    size_t bytes = array_bytes(count, size);
    void *object = hsl_alloc_cached(HSL_THREAD.lcore, bytes);

    return HSL_LIKELY(object != NULL) ? memset(object, 0, bytes) : allocate_zeroed(bytes);
}

static void *move_outside(void *object, size_t size, enum why_outside why)
{
    void *moved = hsl_overflow_allocate(size, MALLOC_ALIGN, why);

    if (moved != NULL) {
        memcpy(moved, object, min_size(size, hsl_thread_usable_size(object)));
        family_free(object);
    }
    return moved;
}

EXPORT void *realloc(void *object, size_t size)
{
    if (object == NULL)
        return family_allocate(size);
    if (HSL_UNLIKELY(size == 0)) {
        family_free(object);
        return NULL;
    }
    hsl_malloc_caller.site = RETURN_ADDRESS;
    if (HSL_UNLIKELY(!process_owns(object)))
        return hsl_overflow_resize(object, size);
    void *resized = is_better_outside(size) ? move_outside(object, size, BY_CHOICE) : NULL;

    if (resized != NULL)
        return resized;
    resized = hsl_thread_resize(object, size, &hsl_malloc_caller);
    if (HSL_UNLIKELY(resized == NULL))
        return move_outside(object, size, AS_OVERFLOW);
    if (hsl_record != NULL)
        hsl_record_use(resized, size);
    return resized;
}

EXPORT void *reallocarray(void *object, size_t count, size_t size)
{
    return realloc(object, array_bytes(count, size));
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
    return allocate_slow(size, getpagesize());
}

EXPORT void *pvalloc(size_t size)
{
    size_t page = getpagesize();

    return allocate_slow(max_size(size, align_up(size, page)), page);
}

#if __has_attribute(copy)
#define ALIAS(name, of) EXPORT __typeof__(of)(name) __attribute__((alias(#of), copy(of)))
#else
#define ALIAS(name, of) EXPORT __typeof__(of)(name) __attribute__((alias(#of)))
#endif

/* glibc's other names for the same functions. */
ALIAS(__libc_malloc, malloc);
ALIAS(__libc_calloc, calloc);
ALIAS(__libc_realloc, realloc);
ALIAS(__libc_memalign, memalign);
ALIAS(__libc_valloc, valloc);
ALIAS(__libc_pvalloc, pvalloc);
ALIAS(__libc_free, free);
