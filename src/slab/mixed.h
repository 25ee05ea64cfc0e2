/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A mixed span holds objects of any class, and the space that they leave coalesces. Its map has two
 * bits for each 32-byte granule: free, or the first of an object, or a later one. (WebKit's libpas
 * calls this "bitfit".) An object that takes a hole there is a guest. Its stride is still that of
 * its class, so caches need not know.
 *
 * A span that began with a tagged class is skewed: its granules begin TAG_SKEW bytes late, where
 * tags do. An untagged object in a skewed span, or a tagged one in any other, is a stranger. It
 * begins in the middle of a granule, and so takes one more.
 */
#ifndef HSL_SLAB_MIXED_H
#define HSL_SLAB_MIXED_H

#include "slab/span.h"

/* Makes a span of slots a mixed one, if it is of that class. Afterwards it may be empty. */
bool hsl_span_mix(struct run span, unsigned size_class);

/* Places up to `wanted` guests, first fit. Afterwards the span may be empty. */
size_t hsl_mixed_take(struct run span, unsigned size_class, size_t align, void **objects,
                      size_t wanted);

/* These two return the new state. Once they do, the span may be anybody's. */
uint64_t hsl_mixed_give(struct run span, uint64_t state, unsigned size_class, void *const *objects,
                        size_t count);

/* Moves `count` free slots from the bitmap of slots into the map, which had them as objects. */
uint64_t hsl_mixed_settle(struct run span, uint64_t state, size_t count);

/* NO_MISUSE and the class of the object that begins at `pointer`, or what is wrong with it. */
int hsl_mixed_locate(struct run span, uint64_t state, const void *pointer, unsigned *size_class);

/* In an idle span: the first object after `pointer`, or NULL. */
void *hsl_mixed_next(struct run span, uint64_t state, const void *pointer);

/* In an idle span: how many granules the map has in use. */
size_t hsl_mixed_count(struct run span, uint64_t state);

/* The fit_truth of region->holes, for a span in any phase. */
size_t hsl_longest_hole(const void *region, size_t slab, size_t enough);

/* A hole of this many granules takes the object, wherever it lies. */
static inline size_t guest_room_at_most(unsigned size_class, size_t align)
{
    return class_granules(size_class) + max_size(align / GRANULE, 1);
}

/* An enum hsl_misuse_kind, or this. */
#define NO_MISUSE (-1)

#endif
