/* SPDX-License-Identifier: BSD-3-Clause */
/* The one heap of a process that runs on the drop-in. */
#ifndef HSL_MALLOC_START_H
#define HSL_MALLOC_START_H

#include "node/heap.h"

/*
 * The library's constructor sets this up. Until it has, glibc serves every call, since the first
 * may come from inside any lock of libc's. Other constructors may have started threads by then.
 */
struct process {
    _Atomic bool started; /* set last; never, for a program with an allocator of its own */
    bool prefaulted;
    struct hsl_region region; /* no bytes: there is no heap */
    struct hsl_heap heap;
};

extern struct process hsl_process __attribute__((visibility("hidden")));

static inline bool process_owns(const void *object)
{
    return hsl_process.started &&
           (uintptr_t)object - (uintptr_t)hsl_process.region.address < hsl_process.region.bytes;
}

#endif
