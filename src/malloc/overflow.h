/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocks that the heap cannot or should not hold, which glibc serves. Failures set errno as glibc
 * does. */
#ifndef HSL_MALLOC_OVERFLOW_H
#define HSL_MALLOC_OVERFLOW_H

#include <stdbool.h>
#include <stddef.h>

/* The first three need hsl_process.started. */

/* From the heap, or NULL. Once the heap is full that is quick, and may be a little early. */
void *hsl_allocate_inside(size_t size, size_t align);

void *hsl_overflow_allocate(size_t size, size_t align);

/* `heap_refused`: it counts as an overflow, unless the heap leaves such sizes to glibc anyway. */
void *hsl_overflow_allocate_zeroed(size_t size, bool heap_refused);

/* These take any block of glibc's. `size` is not 0. */
void *hsl_overflow_resize(void *object, size_t size);
void hsl_overflow_free(void *object);

#endif
