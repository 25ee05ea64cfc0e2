/* SPDX-License-Identifier: BSD-3-Clause */
#include "slab/class.h"

#define CLASS(stride, slabs, lead, depth)                                                          \
    {                                                                                              \
        (stride), UINT32_MAX / (stride) + 1,                                                       \
            (slabs)*SLAB_BYTES / (((slabs)*SLAB_BYTES - (lead)) / (stride)), (slabs), (depth)      \
    }

/* The first tag lies 12 bytes into its span. */
#define TAGGED(stride, slabs, depth) CLASS(stride, slabs, TAGGED_ALIGN - HSL_TAG_BYTES, depth)
#define TINY(step) TAGGED((step)*32, 1, SMALL_DEPTH)
#define TINY_4(step) TINY(step), TINY((step) + 1), TINY((step) + 2), TINY((step) + 3)
#define MID_4(quarter, slabs, depth)                                                               \
    TAGGED(5 * (quarter) + 32, slabs, depth), TAGGED(6 * (quarter) + 32, slabs, depth),            \
        TAGGED(7 * (quarter) + 32, slabs, depth), TAGGED(8 * (quarter) + 32, slabs, depth)

#define SMALL(stride) CLASS(stride, 1, 0, SMALL_DEPTH)
#define SMALL_4(stride)                                                                            \
    SMALL(stride), SMALL((stride) + 64), SMALL((stride) + 128), SMALL((stride) + 192)
#define EXACT_4(quarter, slabs, depth)                                                             \
    CLASS(5 * (quarter), slabs, 0, depth), CLASS(6 * (quarter), slabs, 0, depth),                  \
        CLASS(7 * (quarter), slabs, 0, depth), CLASS(8 * (quarter), slabs, 0, depth)
/* These spans are as long as it takes to leave no tail. */
#define BIG_4(quarter, depth)                                                                      \
    CLASS(5 * (quarter), 5, 0, depth), CLASS(6 * (quarter), 3, 0, depth),                          \
        CLASS(7 * (quarter), 7, 0, depth), CLASS(8 * (quarter), 4, 0, depth)

const struct size_class hsl_classes[] = {
    TINY_4(1),
    TINY_4(5),
    TINY_4(9),
    TINY_4(13),
    TINY_4(17),
    TINY_4(21),
    TINY_4(25),
    TINY_4(29),
    TINY(33),
    MID_4(256, 2, 128),
    MID_4(512, 2, 128),
    MID_4(1024, 4, 64),
    MID_4(2048, 4, 64),
    MID_4(4096, 4, 64),
    SMALL(32),
    SMALL_4(64),
    SMALL_4(320),
    SMALL_4(576),
    SMALL_4(832),
    EXACT_4(256, 2, 96),
    EXACT_4(512, 2, 64),
    EXACT_4(1024, 4, 64),
    EXACT_4(2048, 4, 48),
    EXACT_4(4096, 4, 48),
    BIG_4(8192, 16),
    BIG_4(16384, 16),
    BIG_4(32768, 16),
    CLASS(SLAB_BYTES, 1, 0, 0),
};
