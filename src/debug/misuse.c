/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/misuse.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "debug/history.h"

static const char *const causes[] = {
    [HSL_MISUSE_DOUBLE_FREE] =
        "double free: it is free already, or its tag was overwritten with zeros",
    [HSL_MISUSE_INNER_POINTER] = "inner pointer: it is not the start of an object",
    [HSL_MISUSE_FOREIGN_POINTER] = "foreign pointer: it is not an object of this heap or pool",
    [HSL_MISUSE_POOL_POINTER] = "pool pointer: it goes back to its pool, not to the heap",
    [HSL_MISUSE_SMASHED_TAG] = "smashed tag: the 4 bytes before it were overwritten",
    [HSL_MISUSE_OVERRUN] = "overrun: bytes past its end were overwritten",
    [HSL_MISUSE_WRITE_AFTER_FREE] = "write after free: it was changed while it was free",
    [HSL_MISUSE_SHARED_LCORE] = "shared lcore: two threads are using this handle at once",
};

const char *hsl_misuse_cause(int kind)
{
    return causes[kind];
}

void hsl_misuse_report(const struct hsl_heap *heap, int kind, const void *pointer, size_t size)
{
    hsl_misuse_report_at(heap, kind, pointer, size,
                         kind == HSL_MISUSE_DOUBLE_FREE ? pointer : NULL);
}

void hsl_misuse_report_at(const struct hsl_heap *heap, int kind, const void *pointer, size_t size,
                          const void *used)
{
    struct life life = HSL_CHECKED && used != NULL ? hsl_history_find(used) : (struct life){0};
    struct hsl_misuse misuse = {(enum hsl_misuse_kind)kind, causes[kind], pointer, size,
                                life.allocated_at,          life.freed_at};

    if (heap->on_misuse != NULL) {
        heap->on_misuse(&misuse, heap->context);
        return;
    }
    /* Not stdio's streams: this may be inside malloc. */
    char line[192 + LIFE_TEXT_SIZE], bytes[40] = "", history[LIFE_TEXT_SIZE] = "";

    if (size != 0)
        snprintf(bytes, sizeof(bytes), " (%zu bytes)", size);
    if (life.object != NULL)
        hsl_history_describe(&life, history);
    (void)!write(STDERR_FILENO, line,
                 (size_t)snprintf(line, sizeof(line), "hugeslab: %p%s: %s%s\n", pointer, bytes,
                                  misuse.cause, history));
    abort();
}

bool HSL_FOR_LAYOUT(hsl_heap_is_checked)(const struct hsl_heap *heap)
{
    return heap->shared->checked;
}

void HSL_FOR_LAYOUT(hsl_heap_report)(const struct hsl_heap *heap, int kind, const void *pointer,
                                     size_t size)
{
    hsl_misuse_report(heap, kind, pointer, size);
}
