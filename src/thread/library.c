/* SPDX-License-Identifier: BSD-3-Clause */
/* What hugeslab-thread needs and the drop-in does not: its heaps end, and it can be unloaded. */
#include "thread/handle.h"
#include "thread/lazy.h"

/* The first that is not reserved: before a program's own constructors, and after its destructors.
 */
#define OUTERMOST 101

static struct hsl_subscriber subscriber = {.heap_ends = hsl_thread_heap_ends};

__attribute__((constructor(OUTERMOST))) static void on_load(void)
{
    hsl_thread_find_heap = HSL_FOR_LAYOUT(hsl_heap_of);
    HSL_FOR_LAYOUT(hsl_subscribe)(&subscriber, true);
}

/*
 * A plug-in that holds a copy of this code is being closed, or else the process is exiting, and
 * then other threads may still be using their lcores.
 */
__attribute__((destructor(OUTERMOST))) static void on_unload(void)
{
    hsl_lazy_ignore_exits();
    HSL_FOR_LAYOUT(hsl_subscribe)(&subscriber, false);
}

int hsl_thread_use_heap(struct hsl_heap *heap, struct hsl_error *error)
{
    return hsl_thread_choose(heap, NULL, error);
}

int HSL_FOR_LAYOUT(hsl_lazy_start)(unsigned (*thread_id)(void), struct hsl_error *error)
{
    hsl_lazy_identify_by(thread_id);
    return hsl_thread_install_hooks(error);
}
