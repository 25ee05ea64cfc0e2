/* SPDX-License-Identifier: BSD-3-Clause */
/* Going through all of an idle heap. */
#ifndef HSL_DEBUG_WALK_H
#define HSL_DEBUG_WALK_H

#include "debug/object.h"

/* Calls `visit` with each object in a cache or a ring, and its class. */
void hsl_walk_cached(const struct shared_heap *shared, void (*visit)(void *, unsigned, void *),
                     void *context);

/* Comes before the first flip. */
void hsl_walk_begin(const struct shared_heap *shared);

/*
 * Flips a bit that stands for a small object, and says whether it was set. Once those of all cached
 * objects are flipped, hsl_walk_run() can tell the live ones. A second flip restores the bit.
 */
bool hsl_walk_flip(const struct shared_heap *shared, const void *pointer);
void hsl_walk_flip_cached(const struct shared_heap *shared);

/* For each slot, guest or large object of the run that begins at that slab, if any does. */
typedef void run_visitor(void *pointer, unsigned size_class, bool live, void *context);
void hsl_walk_run(struct run run, run_visitor *visit, void *context);

/* Whether an object that should be live shows signs of having been lost with a killed thread. */
bool hsl_walk_may_be_lost(const struct shared_heap *shared, int misuse);

/* hsl_heap_check(), less the pools. */
int hsl_check_nodes(const struct hsl_heap *heap, struct hsl_error *error);

#endif
