/* SPDX-License-Identifier: BSD-3-Clause */
/* The malloc-shaped calls, behind the inline path. */
#include <malloc.h>
#include <stdlib.h>

#include "base/util.h"
#include "thread/handle.h"

/* Above this, size classes end, and with them the spare room that they give a growing object. */
#define LARGE_BYTES (256 * KIB)

struct hsl_heap *(*hsl_thread_find_heap)(const void *address, const struct hsl_heap *except);

static void *or_no_memory(void *object)
{
    if (HSL_UNLIKELY(object == NULL))
        errno = ENOMEM;
    return object;
}

/* Of the chosen heap. The window moves to its region, where the next is likely to be too. */
static bool is_ours(const void *object)
{
    if (HSL_LIKELY(hsl_thread_window_holds(object)))
        return true;
    const struct hsl_heap *heap = hsl_thread_heap();
    const struct hsl_region *region = heap != NULL ? hsl_heap_region_of(heap, object) : NULL;

    if (region != NULL && thread_attached() != NULL)
        thread_set_window(region);
    return region != NULL;
}

/* Such as one that was chosen earlier. NULL means that the object is libc's. */
static struct hsl_heap *other_heap_of(const void *object)
{
    return object != NULL && hsl_thread_find_heap != NULL
               ? hsl_thread_find_heap(object, hsl_thread_heap())
               : NULL;
}

void *HSL_FOR_LAYOUT(hsl_thread_malloc_slow)(size_t size)
{
    return or_no_memory(thread_allocate(size, MALLOC_ALIGN, CALLER));
}

void *hsl_thread_calloc(size_t count, size_t size)
{
    size_t bytes = array_bytes(count, size);
    void *object = hsl_alloc_cached(HSL_THREAD.lcore, bytes);

    if (HSL_UNLIKELY(object == NULL))
        object = or_no_memory(thread_allocate(bytes, MALLOC_ALIGN, CALLER));
    return object != NULL ? memset(object, 0, count * size) : NULL;
}

void *HSL_FOR_LAYOUT(hsl_thread_aligned_alloc_slow)(size_t align, size_t size)
{
    if (!is_power_of_two(align) || align > HSL_MAX_ALIGN) {
        errno = EINVAL;
        return NULL;
    }
    return or_no_memory(thread_allocate(size, align, CALLER));
}

void HSL_FOR_LAYOUT(hsl_thread_free_slow)(void *object)
{
    if (!is_ours(object)) {
        struct hsl_heap *other = other_heap_of(object);

        if (other != NULL)
            hsl_heap_free(other, object);
        else
            free(object);
        return;
    }
    struct hsl_lcore *lcore = hsl_thread_lcore_for_free();

    if (HSL_LIKELY(lcore != NULL))
        hsl_free(lcore, object);
    else
        hsl_heap_free(hsl_thread_heap(), object);
}

/* The window stays where the thread's objects are. */
struct hsl_heap *HSL_FOR_LAYOUT(hsl_thread_pool_heap)(const struct hsl_pool *pool)
{
    struct hsl_heap *chosen = hsl_thread_heap();

    return chosen != NULL && hsl_heap_owns(chosen, pool) ? chosen : other_heap_of(pool);
}

size_t hsl_thread_usable_size(const void *object)
{
    if (!is_ours(object)) {
        const struct hsl_heap *other = other_heap_of(object);

        return other != NULL ? hsl_heap_usable_size(other, object)
                             : malloc_usable_size((void *)object);
    }
    return thread_attached() != NULL ? hsl_usable_size(HSL_THREAD.lcore, object)
                                     : hsl_heap_usable_size(hsl_thread_heap(), object);
}

/*
 * Programs grow buffers by small steps, as glibc remaps large blocks and never copies them. Growing
 * by at least a quarter keeps the total of all copies linear.
 */
void *hsl_thread_resize(void *object, size_t size, const struct hsl_caller *caller)
{
    struct hsl_lcore *lcore = hsl_thread_lcore();
    struct hsl_heap *heap = hsl_thread_heap();
    size_t spare = 0;

    /* In a checked heap the usable size is the size asked for, so that overruns are found. */
    if (size > LARGE_BYTES && !HSL_FOR_LAYOUT(hsl_heap_is_checked)(heap)) {
        size_t room = hsl_thread_usable_size(object), ample = room + room / 4;

        if (room == 0) /* misuse, which has been reported */
            return NULL;
        if (size <= room && size >= room / 2 + room / 8)
            return object;
        if (size > room && size < ample)
            spare = ample - size;
    }
    return HSL_FOR_LAYOUT(hsl_resize)(heap, lcore, object, size, spare, MALLOC_ALIGN, HSL_NODE_ANY,
                                      caller);
}

void *hsl_thread_realloc(void *object, size_t size)
{
    struct hsl_heap *other = NULL;

    if (object == NULL)
        return hsl_thread_malloc(size);
    if (!is_ours(object) && (other = other_heap_of(object)) == NULL)
        return realloc(object, size);
    if (size == 0) {
        hsl_thread_free(object);
        return NULL;
    }
    return or_no_memory(other != NULL
                            ? HSL_FOR_LAYOUT(hsl_resize)(other, NULL, object, size, 0, MALLOC_ALIGN,
                                                         HSL_NODE_ANY, CALLER)
                            : hsl_thread_resize(object, size, CALLER));
}
