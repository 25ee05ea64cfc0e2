/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/overflow.h"

#include "debug/sample.h"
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

__thread struct hsl_caller hsl_malloc_caller;

/* This thread's last failure. */
static __thread struct {
    unsigned calls_to_skip;
    size_t size;
    int64_t claimed_slabs;
} failure;

static int64_t claimed_slabs(void)
{
    return PEEK(node_by_id(hsl_process.heap.shared, hsl_process.region.node)->claimed_slabs);
}

void *hsl_allocate_inside(size_t size, size_t align)
{
    if (HSL_UNLIKELY(size >= hsl_process.region.bytes))
        return NULL;
    if (HSL_UNLIKELY(failure.calls_to_skip > 0) && size >= failure.size &&
        claimed_slabs() >= failure.claimed_slabs) {
        failure.calls_to_skip--;
        return NULL;
    }
    void *object = thread_allocate(size, align, &hsl_malloc_caller);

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

/* A leak goes on in glibc's memory when the heap is full, so the profiler follows it there. */
static void sample_outside(void *object, size_t size)
{
    if (hsl_process.heap.unwind != NULL)
        hsl_sample_memory(
            &hsl_process.heap, lcore_of(thread_attached()),
            &(struct allocation){.object = object, .size = size, .caller = &hsl_malloc_caller});
}

static void forget_outside(const void *object)
{
    if (hsl_process.started && hsl_process.heap.unwind != NULL)
        sample_forget(hsl_process.heap.shared, object);
}

static void *counted(void *object, size_t size, enum why_outside why)
{
    if (object == NULL)
        return NULL;
    if (why == AS_OVERFLOW)
        note_overflow(size);
    if (hsl_record != NULL)
        hsl_record_outside(hsl_glibc()->usable_size(object));
    sample_outside(object, size);
    return object;
}

void *hsl_overflow_allocate(size_t size, size_t align, enum why_outside why)
{
    return counted(hsl_glibc()->memalign(align, size), size, why);
}

void *hsl_overflow_allocate_zeroed(size_t size, enum why_outside why)
{
    return counted(hsl_glibc()->calloc(1, size), size, why);
}

/*
 * A mapping that has a neighbour just above it moves whenever it grows, and may land below another.
 * Growing by at least an eighth bounds the moves, and pages that stay untouched cost nothing.
 */
static void *resize_amply(void *object, size_t size, size_t room)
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

static void *resize_outside(void *object, size_t size, size_t room, enum why_outside why)
{
    forget_outside(object);

    /* Both count for a moment, as a heap would have had to copy. */
    void *resized = counted(resize_amply(object, size, room), size, why);

    if (resized != NULL && hsl_record != NULL)
        hsl_record_outside_end(room);
    return resized;
}

void *hsl_overflow_resize(void *object, size_t size)
{
    if (!hsl_process.started)
        return hsl_glibc()->realloc(object, size);
    size_t room = hsl_glibc()->usable_size(object);

    if (room >= MAPPED_BYTES && size <= room && size >= room - room / 4)
        return object;
    void *moved = is_better_outside(size) ? resize_outside(object, size, room, BY_CHOICE) : NULL;

    if (moved != NULL)
        return moved;
    moved = hsl_allocate_inside(size, MALLOC_ALIGN);
    if (moved == NULL)
        return resize_outside(object, size, room, AS_OVERFLOW);
    memcpy(moved, object, min_size(size, room));
    hsl_overflow_free(object);
    return moved;
}

void hsl_overflow_free(void *object)
{
    forget_outside(object);
    if (hsl_process.started && hsl_record != NULL)
        hsl_record_outside_end(hsl_glibc()->usable_size(object));
    hsl_glibc()->free(object);
}
