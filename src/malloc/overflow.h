/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocks that the heap cannot or should not hold, which glibc serves. Failures set errno as glibc
 * does. */
#ifndef HSL_MALLOC_OVERFLOW_H
#define HSL_MALLOC_OVERFLOW_H

#include "base/caller.h"
#include "malloc/start.h"

/* Of this thread's latest allocation that was not inline. */
extern __thread struct hsl_caller hsl_malloc_caller __attribute__((visibility("hidden")));

/* The first four need hsl_process.started. */

/*
 * A process that is not prefaulted should cost what it costs on glibc. That one leaves the unused
 * pages of a large block untouched, even in calloc, and gives them back to the kernel when freed.
 * The heap is then the second choice, for a process that has since limited its address space.
 */
static inline bool is_better_outside(size_t size)
{
    return size >= 32 * KIB && !hsl_process.prefaulted;
}

/* From the heap, or NULL. Once the heap is full that is quick, and may be a little early. */
void *hsl_allocate_inside(size_t size, size_t align);

/* Only an overflow is reported, as a reason to reserve more. */
enum why_outside {
    BY_CHOICE,
    AS_OVERFLOW
};

void *hsl_overflow_allocate(size_t size, size_t align, enum why_outside why);
void *hsl_overflow_allocate_zeroed(size_t size, enum why_outside why);

/* These take any block of glibc's. `size` is not 0. */
void *hsl_overflow_resize(void *object, size_t size);
void hsl_overflow_free(void *object);

#endif
