/* SPDX-License-Identifier: BSD-3-Clause */
#include "slab/class.h"

#define DEPTH(stride)                                                                              \
    ((stride) <= 1088 ? 256 : (stride) <= 4160 ? 128 : (stride) <= 32832 ? 64 : 16)
#define CLASS(stride, slabs, lead, wide)                                                           \
    {                                                                                              \
        (stride), (slabs)*SLAB_BYTES / (((slabs)*SLAB_BYTES - (lead)) / (stride)), (slabs),        \
            (wide), DEPTH(stride)                                                                  \
    }

#define TINY(step) CLASS((step)*32, 1, TAG_SKEW, false)
#define TINY_4(step) TINY(step), TINY((step) + 1), TINY((step) + 2), TINY((step) + 3)
#define TAGGED(size, slabs) CLASS((size) + 32, slabs, TAG_SKEW, false)
#define ROUND(size, slabs) CLASS(size, slabs, 0, false)
#define ROUND_4(size)                                                                              \
    ROUND(size, 1), ROUND((size) + 64, 1), ROUND((size) + 128, 1), ROUND((size) + 192, 1)
#define WIDE(size, slabs) CLASS(size, slabs, 0, true)
/* These strides are an odd number of cache lines, so objects' first lines use every cache set. */
#define PADDED(size, slabs) ROUND((size) + 64, slabs)
/* The longest such stride with which `slots` objects fit in `slabs`. */
#define SHARE(slabs, slots) ROUND(((slabs)*SLAB_BYTES / (slots)-64) / 128 * 128 + 64, slabs)

/* Each span is the shortest with which any size above 1 KiB fills 87% of a superslab. */
/* clang-format off */
const struct size_class hsl_classes[] = {
    TINY_4(1), TINY_4(5), TINY_4(9), TINY_4(13), TINY_4(17), TINY_4(21), TINY_4(25), TINY_4(29),
    TINY(33),
    TAGGED(1152, 2), TAGGED(1280, 2), TAGGED(1408, 2), TAGGED(1536, 2), TAGGED(1664, 2),
    TAGGED(1792, 2), TAGGED(1920, 2), TAGGED(2048, 2), TAGGED(2176, 2), TAGGED(2304, 2),
    TAGGED(2560, 2), TAGGED(2816, 2), TAGGED(3072, 2), TAGGED(3328, 2), TAGGED(3584, 2),
    TAGGED(3840, 2), TAGGED(4096, 2), TAGGED(4608, 4), TAGGED(5120, 4), TAGGED(5632, 4),
    TAGGED(6144, 4), TAGGED(6656, 4), TAGGED(7168, 4), TAGGED(7680, 4), TAGGED(8192, 4),
    TAGGED(9216, 4), TAGGED(10240, 4), TAGGED(11264, 4), TAGGED(12288, 4), TAGGED(13312, 4),
    TAGGED(14336, 4), TAGGED(15360, 4), TAGGED(16384, 4), TAGGED(18432, 4), TAGGED(20480, 6),
    TAGGED(22528, 6), TAGGED(24576, 5), TAGGED(26624, 5), TAGGED(28672, 4), TAGGED(30720, 4),
    TAGGED(32768, 8),

    ROUND(32, 1), ROUND_4(64), ROUND_4(320), ROUND_4(576), ROUND_4(832),
    PADDED(1024, 1), PADDED(1152, 2), WIDE(1280, 2), PADDED(1280, 2), PADDED(1408, 2),
    WIDE(1536, 2), PADDED(1536, 2), PADDED(1664, 2), WIDE(1792, 2), PADDED(1792, 2),
    PADDED(1920, 2), WIDE(2048, 2), PADDED(2048, 2), PADDED(2176, 2), PADDED(2304, 2),
    WIDE(2560, 2), PADDED(2560, 2), PADDED(2816, 2), WIDE(3072, 2), PADDED(3072, 2),
    PADDED(3328, 2), WIDE(3584, 2), PADDED(3584, 2), PADDED(3840, 2), WIDE(4096, 2),
    PADDED(4096, 2), PADDED(4608, 4), WIDE(5120, 4), PADDED(5120, 4), PADDED(5632, 4),
    WIDE(6144, 4), PADDED(6144, 4), PADDED(6656, 4), WIDE(7168, 4), PADDED(7168, 4),
    PADDED(7680, 4), WIDE(8192, 4), PADDED(8192, 4), PADDED(9216, 4), WIDE(10240, 4),
    PADDED(10240, 4), PADDED(11264, 4), WIDE(12288, 4), PADDED(12288, 4), PADDED(13312, 4),
    WIDE(14336, 4), PADDED(14336, 4), PADDED(15360, 4), WIDE(16384, 4), PADDED(16384, 4),
    PADDED(18432, 4), WIDE(20480, 4), PADDED(20480, 6), PADDED(22528, 6), WIDE(24576, 4),
    PADDED(24576, 5), PADDED(26624, 5), WIDE(28672, 4), PADDED(28672, 4), PADDED(30720, 4),
    WIDE(32768, 4), PADDED(32768, 8), SHARE(4, 7), WIDE(40960, 5), SHARE(7, 11), SHARE(5, 7),
    WIDE(49152, 3), SHARE(4, 5), WIDE(57344, 7), SHARE(8, 9), ROUND(65536, 4), SHARE(8, 7),
    SHARE(5, 4), WIDE(81920, 5), SHARE(4, 3), SHARE(3, 2), WIDE(98304, 3), SHARE(8, 5), SHARE(7, 4),
    WIDE(114688, 7), ROUND(131072, 4), SHARE(16, 7), SHARE(12, 5), WIDE(163840, 5), SHARE(8, 3),
    SHARE(14, 5), WIDE(196608, 3), SHARE(16, 5), SHARE(7, 2), WIDE(229376, 7), ROUND(262144, 4),

    [CLASS_LARGE] = ROUND(SLAB_BYTES, 1),
};
/* clang-format on */

/* The first class from `low` up to `end` whose stride is at least `stride`, or `end`. */
static unsigned search(unsigned low, unsigned end, size_t stride)
{
    while (low < end) {
        unsigned middle = (low + end) / 2;

        if (hsl_classes[middle].stride < stride)
            low = middle + 1;
        else
            end = middle;
    }
    return low;
}

unsigned hsl_class_of_stride(bool tagged, size_t stride)
{
    if (tagged)
        return stride <= TINY_STRIDE_MAX ? (unsigned)divide_up(stride, GRANULE) - 1
                                         : search(TINY_CLASSES, TAGGED_CLASSES, stride);
    if (stride <= KIB)
        return TAGGED_CLASSES + (stride <= GRANULE ? 0 : (unsigned)divide_up(stride, CACHE_LINE));
    return search(TAGGED_CLASSES, CLASSES, stride);
}

unsigned hsl_class_for(size_t size, size_t align)
{
    if (align <= TAGGED_ALIGN && size <= HSL_TAGGED_MAX)
        return hsl_class_of_stride(true, size + HSL_TAG_BYTES);
    if (size > UNTAGGED_MAX || align > SLAB_BYTES)
        return CLASS_LARGE;
    size = align_up(max_size(size, 1), max_size(align, size > HSL_ALIGNED_MAX ? BIG_STEP : 1));

    unsigned size_class = hsl_class_of_stride(false, size);

    while (align <= CACHE_LINE ? hsl_classes[size_class].wide
                               : (hsl_classes[size_class].stride & (align - 1)) != 0)
        size_class++;
    return size_class;
}
