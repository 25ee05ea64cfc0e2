/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * `hugeslab run --profile`. The profiler's tables are in System V shared memory, where `hugeslab
 * run` reads them while the program runs, and however it ends.
 */
#ifndef HSL_MALLOC_PROFILING_H
#define HSL_MALLOC_PROFILING_H

#include "debug/profile.h"

#define MAPS_BYTES MIB
#define SHARED_TABLE_BYTES (32 * MIB)

/* What the drop-in's heap has for a pid, until a fork. */
#define FIRST_GENERATION 1

struct shared_profile {
    _Atomic int owner; /* the pid of the one process that samples; 0 if none has begun */
    _Atomic size_t maps_used;
    /* Lines of /proc/PID/maps, as code was loaded. Zeros stand for those still being written. */
    _Atomic char maps[MAPS_BYTES];
    alignas(CACHE_LINE) char tables[SHARED_TABLE_BYTES];
};

/* Starts sampling, unless another process has. `id` is the segment's. */
void hsl_profiling_begin(int id);

/* In the child of a fork, whose objects have its parent's addresses. */
void hsl_profiling_leave(void);

#endif
