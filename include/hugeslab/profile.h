/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A sampling heap profiler. Any thread may make these calls beside any traffic. They enter the
 * kernel; the sampling itself takes no lock, system call or page fault.
 */
#ifndef HUGESLAB_PROFILE_H
#define HUGESLAB_PROFILE_H

#include <stdio.h>

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HSL_PROFILE_INTERVAL ((size_t)64 << 10)
#define HSL_PROFILE_MAX_INTERVAL ((size_t)1 << 30)

/*
 * Samples one allocation in every `interval` bytes, in every process that shares the heap; 0 means
 * HSL_PROFILE_INTERVAL. An lcore that allocates very fast samples less, and its samples count for
 * more. The first call takes the tables from the heap for good: 1/128 of a node, 16 MiB at most.
 * Returns 0, -EINVAL or -ENOMEM.
 *
 * Whole call stacks need frame pointers, and a thread that was there at this call or at a later
 * dump or profile. Otherwise a sample has the calling site alone.
 */
HSL_API int hsl_profile_start(struct hsl_heap *heap, size_t interval, struct hsl_error *error);

/* Takes no more samples. Those taken stay until their objects are freed. */
HSL_API void hsl_profile_stop(struct hsl_heap *heap);

/*
 * Writes this process's samples as a gperftools heap profile, which pprof reads. Returns 0,
 * -ENODATA if the profiler has never run, or the stream's -errno.
 */
HSL_API int hsl_profile_write(const struct hsl_heap *heap, FILE *stream);

#ifdef __cplusplus
}
#endif

#endif
