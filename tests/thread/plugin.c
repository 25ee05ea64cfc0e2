/* SPDX-License-Identifier: BSD-3-Clause */
/* A plug-in with its own copy of hugeslab-thread. */
#include <hugeslab/thread.h>

int plugin_work(struct hsl_heap *heap);

/* With NULL it tears down. Returns 0 if all went well. */
int plugin_work(struct hsl_heap *heap)
{
    if (hsl_thread_use_heap(heap, NULL) != 0)
        return 1;

    void *object = hsl_thread_malloc(100);

    hsl_thread_free(object);
    return (object == NULL) != (heap == NULL);
}
