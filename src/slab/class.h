/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Size classes, the tagged and then the untagged, each in order of stride. Tagged: steps of 32 B to
 * 1 KiB, then eight per doubling, each 32 B above a round size so that the round size fits with its
 * tag. Untagged: 32 B, steps of 64 to 1 KiB, then about eight per doubling to 256 KiB. Among those
 * lie the wide classes, four per doubling, which serve only alignments above a cache line.
 */
#ifndef HSL_SLAB_CLASS_H
#define HSL_SLAB_CLASS_H

#include "arena/region.h"

#define TAGGED_ALIGN 16
#define TAG_SKEW (TAGGED_ALIGN - HSL_TAG_BYTES) /* from a granule's start to a tag's */
#define TINY_CLASSES 33
#define TINY_STRIDE_MAX (TINY_CLASSES * GRANULE)
#define TAGGED_CLASSES 74
#define FIRST_BIG_CLASS 153 /* "big": above HSL_ALIGNED_MAX, but not yet "large" */
#define CLASSES 182
#define CLASS_LARGE CLASSES /* runs of slabs; counted by the slab */
#define CLASS_PRIVATE 255   /* of a span that belongs to a pool */
#define UNTAGGED_MAX (256 * KIB)
#define BIG_STEP                                                                                   \
    256 /* sizes of big classes are rounded to this before their class is looked up                \
         */

struct size_class {
    uint32_t stride;
    uint32_t charge; /* what statistics count for an object: its span's bytes over its slots */
    uint8_t slabs;   /* per span */
    bool wide;       /* only for alignments above a cache line */
    uint16_t depth;  /* the most that an lcore caches of objects that flow one way */
};

extern const struct size_class hsl_classes[CLASSES + 1] __attribute__((visibility("hidden")));

/* `align` is a power of two. */
unsigned hsl_class_for(size_t size, size_t align);

/* The first class of that kind with at least that stride; if there is none, the one after. */
unsigned hsl_class_of_stride(bool tagged, size_t stride);

static inline bool class_is_tagged(unsigned size_class)
{
    return size_class < TAGGED_CLASSES;
}

static inline size_t class_usable(unsigned size_class)
{
    return hsl_classes[size_class].stride - (class_is_tagged(size_class) ? HSL_TAG_BYTES : 0);
}

static inline size_t class_granules(unsigned size_class)
{
    return hsl_classes[size_class].stride / GRANULE;
}

static inline bool align_is_valid(size_t align)
{
    return is_power_of_two(align) && align <= HSL_MAX_ALIGN;
}

#endif
