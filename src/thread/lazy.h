/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lazy handles: a thread's one lcore on a heap, whichever adapter asks for it first. It is attached
 * when the first holder wants it, and detached when the last has let go.
 */
#ifndef HSL_THREAD_LAZY_H
#define HSL_THREAD_LAZY_H

#include <hugeslab/thread.h>

/* For hsl_lazy_hold() and hsl_lazy_release(), which thread.h declares. */
enum holder {
    HOLDER_CHOSEN,   /* the calls of thread.h; its view is HSL_THREAD.lcore */
    HOLDER_THREAD,   /* hsl_dpdk_lcore() on a thread that has no lcore id */
    HOLDER_LCORE_ID, /* an EAL lcore id; it alone outlasts the thread's exit */
};

#define NO_THREAD_ID UINT32_MAX /* DPDK's LCORE_ID_ANY */

/*
 * What a view points to while it has no handle, so that an inline path needs no test for NULL.
 * Every size maps to the stack at offset 0, whose stack is empty, and no pointer passes for its
 * own. It is never written.
 */
static void *const empty_stack[1];
static const struct hsl_lcore stand_in = {.none = {.top = (void **)empty_stack + 1}};
#define STAND_IN ((struct hsl_lcore *)&stand_in)

/* Registers for thread exit. Call it once, before any hold. Returns 0 or an errno value. */
int hsl_lazy_watch_exits(void);

/* Undoes that for good, before this code is unmapped. Handles stay as they are. */
void hsl_lazy_ignore_exits(void);

/* From now on a thread finds the handles that were reserved for its `thread_id()`. */
void hsl_lazy_identify_by(unsigned (*thread_id)(void));

/* Forgets every handle on a heap that ends, and empties their views. */
void hsl_lazy_forget(const struct hsl_heap *heap);

/*
 * Ends HOLDER_CHOSEN on every thread and returns 0, or changes nothing and returns how many other
 * threads have it and no lcore id. Those with one cannot exit, and have no need to let go.
 */
int hsl_lazy_unchoose(const struct hsl_heap *heap);

/* In the child of a fork: forgets the other threads' handles, and unless `keep_own`, all. */
void hsl_lazy_after_fork(bool keep_own);

#endif
