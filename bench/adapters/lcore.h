/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab through an lcore. With LCORE_ALIGNED, every call asks for OBJECT_ALIGN. */
#ifndef BENCH_ADAPTERS_LCORE_H
#define BENCH_ADAPTERS_LCORE_H

#include "lcore_free.h"

#define ADAPTER_BULK
#define ADAPTER_ALIGNED
#define ADAPTER_REALLOC
#define ADAPTER_PARK
#define adapter_open heap_open
#define adapter_attach heap_attach
#define adapter_detach heap_detach

INLINE void adapter_park(void *lcore)
{
    hsl_lcore_park(lcore);
    hsl_lcore_unpark(lcore);
}

INLINE void *adapter_alloc_aligned(void *lcore, size_t size)
{
    return hsl_alloc_aligned(lcore, size, OBJECT_ALIGN);
}

#ifdef LCORE_ALIGNED
#define adapter_alloc adapter_alloc_aligned

INLINE bool adapter_alloc_bulk(void *lcore, size_t size, void **objects)
{
    return hsl_alloc_bulk_aligned(lcore, size, OBJECT_ALIGN, objects, BURST) == 0;
}

INLINE void *adapter_realloc(void *lcore, void *object, size_t size)
{
    return hsl_realloc_aligned(lcore, object, size, OBJECT_ALIGN);
}
#else
INLINE void *adapter_alloc(void *lcore, size_t size)
{
    return hsl_alloc(lcore, size);
}

INLINE bool adapter_alloc_bulk(void *lcore, size_t size, void **objects)
{
    return hsl_alloc_bulk(lcore, size, objects, BURST) == 0;
}

INLINE void *adapter_realloc(void *lcore, void *object, size_t size)
{
    return hsl_realloc(lcore, object, size);
}
#endif

#include "loops.h"

#endif
