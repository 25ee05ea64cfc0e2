/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/overflow.h"

#include "malloc/glibc.h"
#include "malloc/record.h"
#include "malloc/settings.h"
#include "malloc/start.h"
#include "malloc/warn.h"
#include "os/text.h"
#include "thread/handle.h"

/* The heap searches all of itself before it gives up, so a full one is asked only now and then. */
#define CALLS_BETWEEN_SEARCHES 256

/* glibc's threshold for giving a block a mapping of its own. */
#define MAPPED_BYTES (128 * KIB)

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
    if (HSL_UNLIKELY(size >= hsl_process.size_limit || align > HSL_MAX_ALIGN))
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

static void note_overflow(size_t size)
{
    static _Atomic bool warned;

    if (hsl_record != NULL)
        hsl_record_overflow(size);
    else if (hsl_process.region.bytes != 0 && !PEEK(warned) && !atomic_exchange(&warned, true))
        hsl_warn("the heap of %s has overflowed into glibc's memory; raise " RESERVE_VARIABLE
                 ", or learn how much is needed with `hugeslab run`",
                 SIZE_TEXT(hsl_process.region.bytes));
}

static void *counted(void *object, size_t size, bool heap_refused)
{
    if (object == NULL)
        return NULL;
    bool too_large_by_choice =
        size >= hsl_process.size_limit && hsl_process.size_limit < hsl_process.region.bytes;

    if (heap_refused && !too_large_by_choice)
        note_overflow(size);
    if (hsl_record != NULL)
        hsl_record_outside(hsl_glibc()->usable_size(object));
    return object;
}

void *hsl_overflow_allocate(size_t size, size_t align)
{
    /* No heap serves a larger alignment, so that is no reason to reserve more. */
    return counted(hsl_glibc()->memalign(align, size), size, align <= HSL_MAX_ALIGN);
}

void *hsl_overflow_allocate_zeroed(size_t size, bool heap_refused)
{
    return counted(hsl_glibc()->calloc(1, size), size, heap_refused);
}

/*
 * A mapping that has a neighbour just above it moves whenever it grows, and may land below another.
 * Growing by at least an eighth bounds the moves, and pages that stay untouched cost nothing.
 */
static void *resize_outside(void *object, size_t size, size_t room)
{
    size_t ample = room + room / 8;

    if (room >= MAPPED_BYTES && size > room && size < ample) {
        int saved_errno = errno;
        void *grown = hsl_glibc()->realloc(object, ample);

        errno = saved_errno;
        if (grown != NULL)
            return grown;
    }
    return hsl_glibc()->realloc(object, size);
}

void *hsl_overflow_resize(void *object, size_t size)
{
    if (!hsl_process.started)
        return hsl_glibc()->realloc(object, size);
    size_t room = hsl_glibc()->usable_size(object);

    if (room >= MAPPED_BYTES && size <= room && size >= room - room / 4)
        return object;
    void *moved = hsl_allocate_inside(size, MALLOC_ALIGN);

    if (moved != NULL) {
        memcpy(moved, object, min_size(size, room));
        hsl_overflow_free(object);
        return moved;
    }
    /* Both count for a moment, as a heap would have had to copy. */
    moved = counted(resize_outside(object, size, room), size, true);
    if (moved != NULL && hsl_record != NULL)
        hsl_record_outside_end(room);
    return moved;
}

void hsl_overflow_free(void *object)
{
    if (hsl_process.started && hsl_record != NULL)
        hsl_record_outside_end(hsl_glibc()->usable_size(object));
    hsl_glibc()->free(object);
}
