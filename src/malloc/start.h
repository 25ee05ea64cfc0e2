/* SPDX-License-Identifier: BSD-3-Clause */
/* The one heap of a process that runs on the drop-in. */
#ifndef HSL_MALLOC_START_H
#define HSL_MALLOC_START_H

#include "lcore/heap.h"

/* Set while the process has one thread. */
struct process {
    struct hsl_region region; /* no bytes: there is no heap */
    struct hsl_heap heap;
    bool started;
    bool prefaulted;
};

extern struct process hsl_process __attribute__((visibility("hidden")));

static inline bool process_owns(const void *object)
{
    return (uintptr_t)object - (uintptr_t)hsl_process.region.address < hsl_process.region.bytes;
}

/*
 * Makes the heap, if libc is ready and that has not been tried. Libraries may allocate before this
 * one's constructor runs, and starting a thread allocates, so the first call has no rival.
 */
void hsl_process_start(void);

/* One line on stderr, unless the program has put another file in its place. */
void hsl_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, and ends the process. */
#define hsl_refuse(...) (hsl_warn(__VA_ARGS__), hsl_process_refuse())
_Noreturn void hsl_process_refuse(void);

#endif
