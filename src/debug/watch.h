/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Objects of a watched heap: the checked build, and any build under AddressSanitizer or Valgrind.
 * Each ends in a guard zone, whose last word records the size asked for while the object is live.
 */
#ifndef HSL_DEBUG_WATCH_H
#define HSL_DEBUG_WATCH_H

#include "debug/object.h"

#define WATCH_GUARD_BYTES 24

/* Makes a free slot or run a live object of `size` bytes. */
void hsl_watch_open(const struct hsl_heap *heap, void *pointer, size_t size);

/* Checks a located object, and lowers its `room` to the size asked for. */
int hsl_watch_check(const struct shared_heap *shared, const void *pointer, struct object *object);

/* Checks it and ends its life. Of two threads that do so at once, one gets a double free. */
int hsl_watch_close(const struct shared_heap *shared, void *pointer, struct object *object);

#endif
