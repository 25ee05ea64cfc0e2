/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What every workload does with an object: stamp its first word with its size and a mark that no
 * neighbour shares, and check the mark before freeing. Pools learn the size from the stamp, as a
 * program would from a length field.
 */
#ifndef BENCH_OBJECTS_H
#define BENCH_OBJECTS_H

#include "adapter.h"

/* Keeps the compiler from carrying a stamp from its store to its check in a register. */
#define FORGET_MEMORY() __asm__ volatile("" ::: "memory")

INLINE void *object_stamp(void *object, size_t size, size_t mark)
{
    *(uint64_t *)object = size << 32 | mark;
    return object;
}

INLINE void *object_required(void *object)
{
    if (HSL_UNLIKELY(object == NULL))
        worker_out_of_memory();
    return object;
}

/* Returns the size. */
INLINE size_t object_check(const void *object, size_t mark)
{
    uint64_t stamp = *(const uint64_t *)object;

#ifdef ADAPTER_OVERLAPS
    __asm__ volatile("" ::"r"(stamp), "r"(mark));
#else
    if (HSL_UNLIKELY((uint32_t)stamp != (uint32_t)mark))
        worker_corrupted();
#endif
    return stamp >> 32;
}

INLINE void *object_new(void *handle, size_t size, size_t mark)
{
    return object_stamp(object_required(adapter_alloc(handle, size)), size, mark);
}

INLINE void object_delete(void *handle, void *object, size_t mark)
{
    adapter_free(handle, object, object_check(object, mark));
}

INLINE void burst_new(void *handle, size_t size, void **objects)
{
#ifdef ADAPTER_BULK
    if (HSL_UNLIKELY(!adapter_alloc_bulk(handle, size, objects)))
        worker_out_of_memory();
#pragma GCC unroll 32
    for (size_t i = 0; i < BURST; i++)
        object_stamp(objects[i], 0, i);
#else
    for (size_t i = 0; i < BURST; i++)
        objects[i] = object_stamp(object_required(adapter_alloc(handle, size)), 0, i);
#endif
}

INLINE void burst_delete(void *handle, size_t size, void **objects)
{
#ifdef ADAPTER_BULK
#pragma GCC unroll 32
    for (size_t i = 0; i < BURST; i++)
        object_check(objects[i], i);
    adapter_free_bulk(handle, size, objects);
#else
    for (size_t i = 0; i < BURST; i++) {
        object_check(objects[i], i);
        adapter_free(handle, objects[i], size);
    }
#endif
}

#endif
