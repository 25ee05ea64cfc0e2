/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/overflow.h"

#include "malloc/glibc.h"
#include "malloc/record.h"
#include "malloc/settings.h"
#include "malloc/start.h"
#include "os/text.h"
#include "thread/handle.h"

/* The heap searches all of itself before it gives up, so a full one is asked only now and then. */
#define CALLS_BETWEEN_SEARCHES 256

/* This thread's last failure. */
static __thread struct {
    unsigned calls_to_skip;
    size_t size;
    int64_t claimed_slabs;
} failure;

static int64_t claimed_slabs(void)
{
    return PEEK(node_by_id(hsl_process.heap.shared, hsl_process.region.node)->arena.claimed_slabs);
}

void *hsl_allocate_inside(size_t size, size_t align)
{
    if (HSL_UNLIKELY(!hsl_process.started))
        hsl_process_start();
    if (HSL_UNLIKELY(size >= hsl_process.region.bytes || align > HSL_MAX_ALIGN))
        return NULL;
    if (HSL_UNLIKELY(failure.calls_to_skip > 0) && size >= failure.size &&
        claimed_slabs() >= failure.claimed_slabs) {
        failure.calls_to_skip--;
        return NULL;
    }
    void *object = thread_allocate(size, align);

    if (HSL_UNLIKELY(object == NULL)) {
        failure.calls_to_skip = CALLS_BETWEEN_SEARCHES;
        failure.size = size;
        failure.claimed_slabs = claimed_slabs();
    } else if (hsl_record != NULL) {
        hsl_record_use(object, size);
    }
    return object;
}

static void *counted(void *object, size_t size)
{
    static _Atomic bool warned;

    if (object == NULL || !hsl_process.started)
        return object;
    if (hsl_record != NULL) {
        hsl_record_overflow(size, hsl_glibc()->usable_size(object));
    } else if (hsl_process.region.bytes != 0 && !PEEK(warned) && !atomic_exchange(&warned, true)) {
        int saved_errno = errno;

        hsl_warn("the heap of %s has overflowed into glibc's memory; raise " RESERVE_VARIABLE
                 ", or learn how much is needed with `hugeslab run`",
                 SIZE_TEXT(hsl_process.region.bytes));
        errno = saved_errno;
    }
    return object;
}

void *hsl_overflow_allocate(size_t size, size_t align)
{
    void *object = hsl_glibc()->memalign(align, size);

    /* No heap serves a larger alignment, so that is no reason to reserve more. */
    return align <= HSL_MAX_ALIGN ? counted(object, size) : object;
}

void *hsl_overflow_allocate_zeroed(size_t size)
{
    return counted(hsl_glibc()->calloc(1, size), size);
}

void *hsl_overflow_resize(void *object, size_t size)
{
    size_t room = hsl_glibc()->usable_size(object);
    void *moved = hsl_allocate_inside(size, MALLOC_ALIGN);

    if (moved != NULL) {
        memcpy(moved, object, min_size(size, room));
        hsl_overflow_free(object);
        return moved;
    }
    /* Both count for a moment, as a heap would have had to copy. */
    moved = counted(hsl_glibc()->realloc(object, size), size);
    if (moved != NULL && hsl_record != NULL)
        hsl_record_overflow_end(room);
    return moved;
}

void hsl_overflow_free(void *object)
{
    if (hsl_record != NULL)
        hsl_record_overflow_end(hsl_glibc()->usable_size(object));
    hsl_glibc()->free(object);
}
