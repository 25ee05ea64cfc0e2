/* SPDX-License-Identifier: BSD-3-Clause */
/* For finding a program's own memory bugs. All of it works in every build. */
#ifndef HUGESLAB_DEBUG_H
#define HUGESLAB_DEBUG_H

#include <stdio.h>

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

enum hsl_dump_format {
    HSL_DUMP_TEXT, /* a line for each record: its kind, then name=value for each field */
    HSL_DUMP_JSON, /* an object with an array for each kind */
};

/*
 * Writes the nodes, budgets, pools, classes, lcores, large objects and the profiler's sites. Any
 * thread may, at any time; the figures are exact while the heap is idle. Returns 0, -EINVAL, or the
 * stream's -errno.
 */
HSL_API int hsl_heap_dump(const struct hsl_heap *heap, FILE *stream, enum hsl_dump_format format);

/*
 * The next three read the whole heap, so no other thread may be inside a call on it. They leave
 * it as it was, and take time in proportion to its slots.
 */

/*
 * Checks that tables, caches, rings, counts and tags agree, and in the checked build also guard
 * zones and free memory. Returns 0, or -EUCLEAN with the first disagreement in `error`.
 */
HSL_API int hsl_heap_check(const struct hsl_heap *heap, struct hsl_error *error);

/* `size` is as hsl_usable_size() gives it. The visitor must return, and not allocate or free here.
 */
typedef void hsl_object_visitor(void *object, size_t size, void *context);

/* Visits every live object, pools' excepted, and returns how many there are. `visit` may be NULL.
 */
HSL_API size_t hsl_heap_walk(const struct hsl_heap *heap, hsl_object_visitor *visit, void *context);

/* Prints the live objects by size and by pool, with an example of each size. Returns how many. */
HSL_API size_t hsl_heap_print_leaks(const struct hsl_heap *heap, FILE *stream);

/*
 * Makes the lcore's `nth` allocation from now fail, counting from 1; 0 cancels. Each object of a
 * bulk call counts, and so does a realloc that has to move. Until then the lcore takes the slow
 * path.
 */
HSL_API void hsl_lcore_fail_nth(struct hsl_lcore *lcore, unsigned nth);

/* The same for the calls that take no lcore. */
HSL_API void hsl_heap_fail_nth(struct hsl_heap *heap, unsigned nth);

#ifdef __cplusplus
}
#endif

#endif
