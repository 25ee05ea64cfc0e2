/* SPDX-License-Identifier: BSD-3-Clause */
/* What hugeslab-thread shares with the malloc drop-in, which links a private copy of it. */
#ifndef HSL_THREAD_HANDLE_H
#define HSL_THREAD_HANDLE_H

#include <hugeslab/thread.h>

#include "base/caller.h"

#define MALLOC_ALIGN 16

/*
 * As hsl_thread_use_heap(). With `inherit`, the child of a fork keeps the heap, and runs it before
 * any thread there can attach.
 */
int hsl_thread_choose(struct hsl_heap *heap, void (*inherit)(void), struct hsl_error *error);

/* Registers for thread exit and fork, once. Returns 0 or -errno. */
int hsl_thread_install_hooks(struct hsl_error *error);

/* Unchooses a heap that is being destroyed, and takes its lcores from every thread. */
void hsl_thread_heap_ends(struct hsl_heap *heap);

/* hsl_heap_of(), or NULL in the drop-in, which has one heap and no list of them. */
extern struct hsl_heap *(*hsl_thread_find_heap)(const void *address, const struct hsl_heap *except);

/* Like hsl_thread_lcore(), for a thread that frees: attaches only once it has freed a few times. */
struct hsl_lcore *hsl_thread_lcore_for_free(void);

/* The caller's lcore if it has one already. */
static inline struct hsl_lcore *thread_attached(void)
{
    return HSL_THREAD.window_bytes != 0 ? HSL_THREAD.lcore : NULL;
}

static inline void thread_set_window(const struct hsl_region *region)
{
    HSL_THREAD.window = (uintptr_t)region->address;
    HSL_THREAD.window_bytes = region->bytes;
}

/* Leaves errno alone. */
static inline void *thread_allocate(size_t size, size_t align, const struct hsl_caller *caller)
{
    struct hsl_lcore *lcore = hsl_thread_lcore();
    struct hsl_heap *heap = hsl_thread_heap();

    return heap != NULL
               ? HSL_FOR_LAYOUT(hsl_resize)(heap, lcore, NULL, size, 0, align, HSL_NODE_ANY, caller)
               : NULL;
}

/* Resizes an object of the heap to more than 0 bytes. Leaves errno alone. */
void *hsl_thread_resize(void *object, size_t size, const struct hsl_caller *caller);

/* SIZE_MAX, which nobody can allocate, if it overflows. */
static inline size_t array_bytes(size_t count, size_t size)
{
    size_t bytes;

    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

#endif
