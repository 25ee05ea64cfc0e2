/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Size classes. Tagged: strides of 32 to 1056 B in steps of 32, then four per doubling, each 32 B
 * above a round size so that the round size fits with its tag. Untagged: 32 B, steps of 64 to 1
 * KiB, then four per doubling to 256 KiB; a multiple of a power of two gets a stride that is one
 * too.
 */
#ifndef HSL_SLAB_CLASS_H
#define HSL_SLAB_CLASS_H

#include "arena/region.h"

#define TAGGED_ALIGN 16
#define TINY_CLASSES 33
#define TINY_STRIDE_MAX (TINY_CLASSES * 32)
#define FIRST_BIG_CLASS (HSL_CLASSES - 12) /* above 32 KiB: too big to wait in the free queue */
#define CLASS_LARGE HSL_CLASSES            /* runs of slabs; counted by the slab */
#define SMALL_DEPTH 256

struct size_class {
    uint32_t stride;
    uint32_t reciprocal; /* 2^32 / stride, rounded up */
    uint32_t charge;     /* a span's bytes over its slots */
    uint16_t slabs;      /* per span */
    uint16_t depth;      /* the most that an lcore caches of objects that flow one way */
};

extern const struct size_class hsl_classes[HSL_CLASSES + 1] __attribute__((visibility("hidden")));

static inline bool class_is_tagged(unsigned size_class)
{
    return size_class < HSL_TAGGED_CLASSES;
}

static inline size_t class_usable(unsigned size_class)
{
    return hsl_classes[size_class].stride - (class_is_tagged(size_class) ? HSL_TAG_BYTES : 0);
}

/* size <= HSL_TAGGED_MAX */
static inline unsigned tagged_class(size_t size)
{
    size_t stride = align_up(size + HSL_TAG_BYTES, 32);

    return stride <= TINY_STRIDE_MAX ? (unsigned)stride / 32 - 1
                                     : TINY_CLASSES + hsl_quarter_steps(stride - 33);
}

static inline bool align_is_valid(size_t align)
{
    return is_power_of_two(align) && align <= HSL_MAX_ALIGN;
}

/* `align` is a power of two. */
static inline unsigned class_for(size_t size, size_t align)
{
    if (align <= TAGGED_ALIGN && size <= HSL_TAGGED_MAX)
        return tagged_class(size);
    if (size > HSL_UNTAGGED_MAX || align > SLAB_BYTES)
        return CLASS_LARGE;
    return (unsigned)hsl_untagged_class(align_up(max_size(size, 1), align) - 1);
}

#endif
