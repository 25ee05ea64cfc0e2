/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a pool would fit, found by looking: a pool that does not must take nothing meanwhile. */
#ifndef HSL_POOL_ROOM_H
#define HSL_POOL_ROOM_H

#include "arena/run.h"

/* What the objects of a pool ask of the slabs that they lie in. */
struct pool_shape {
    size_t count, stride;
    size_t align; /* of a range, in slabs */
    bool one_range;
    bool within_page; /* no range is longer than a superslab */
};

/* Whether the free slabs hold the objects, and `other_slabs` more that may lie anywhere. */
bool hsl_pool_has_room(const struct arena *arena, const struct pool_shape *shape,
                       size_t other_slabs);

#endif
