/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The rest of an adapter whose calls take no handle. It defines CALL_ALLOC(size),
 * CALL_FREE(object), CALL_ALIGNED(size) and CALL_REALLOC(object, size), and includes this in place
 * of loops.h.
 */
#ifndef BENCH_ADAPTERS_HANDLELESS_H
#define BENCH_ADAPTERS_HANDLELESS_H

#define ADAPTER_ALIGNED
#define ADAPTER_REALLOC

#ifndef ADAPTER_ATTACHES
static void *adapter_attach(void)
{
    return NULL;
}

static void adapter_detach(void *handle)
{
    (void)handle;
}
#endif

INLINE void *adapter_alloc(void *handle, size_t size)
{
    (void)handle;
    return CALL_ALLOC(size);
}

INLINE void adapter_free(void *handle, void *object, size_t size)
{
    (void)handle, (void)size;
    CALL_FREE(object);
}

INLINE void *adapter_alloc_aligned(void *handle, size_t size)
{
    (void)handle;
    return CALL_ALIGNED(size);
}

INLINE void *adapter_realloc(void *handle, void *object, size_t size)
{
    (void)handle;
    return CALL_REALLOC(object, size);
}

#include "loops.h"

#endif
