/* SPDX-License-Identifier: BSD-3-Clause */
/* For test programs that meson starts with the drop-in preloaded. */
#ifndef TESTS_MALLOC_DROP_IN_H
#define TESTS_MALLOC_DROP_IN_H

#include <errno.h>

#include "base/util.h"
#include "support/host.h"
#include "support/unit.h"

/* HUGESLAB_RESERVE in meson.build. */
#define RESERVE (128 * MIB)

/* The heap starts at a multiple of 1 GiB. The first call comes while it has room. */
static inline bool in_heap(const void *object)
{
    static uintptr_t start;

    if (start == 0)
        start = align_down((uintptr_t)malloc(1), GIB);
    return (uintptr_t)object - start < RESERVE;
}

static inline bool holds_only(const void *object, size_t size, unsigned char byte)
{
    const unsigned char *bytes = object;

    return size == 0 || (bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline void *filled(size_t size, unsigned char byte)
{
    void *object = malloc(size);

    require(object != NULL);
    return memset(object, byte, size);
}

#endif
