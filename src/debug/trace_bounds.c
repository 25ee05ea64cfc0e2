/* SPDX-License-Identifier: BSD-3-Clause */
/* Records, off the data path, where this process has stacks and code. */
#include <inttypes.h>
#include <stdio.h>

#include "debug/trace.h"
#include "os/text.h"

/* How much the main thread's stack may grow before the next reading. */
#define STACK_GROWTH MIB

struct progress {
    size_t code, thread_stacks;
    uintptr_t last_end;
};

static uint64_t pack(uintptr_t start, uintptr_t end)
{
    return start >> RANGE_PAGE_SHIFT << RANGE_LENGTH_BITS | (end - start) >> RANGE_PAGE_SHIFT;
}

static void append(struct ranges *ranges, size_t *count, uint64_t range)
{
    if (*count < MAX_RANGES)
        POKE(ranges->words[(*count)++], range);
}

static bool record_mapping(char *line, void *context)
{
    struct progress *progress = context;
    uintptr_t start, end;
    char mode[5];
    int name = 0;

    if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %*s %n", &start, &end, mode, &name) !=
        3)
        return true;
    if (end >> (64 - RANGE_LENGTH_BITS + RANGE_PAGE_SHIFT) != 0 ||
        (end - start) >> (RANGE_LENGTH_BITS + RANGE_PAGE_SHIFT) != 0)
        return true;
    if (strcmp(line + name, "[stack]") == 0)
        POKE(hsl_trace_bounds.main_stack,
             pack(max_size(start - STACK_GROWTH, progress->last_end), end));
    else if (mode[0] == 'r' && mode[1] == 'w' && mode[3] == 'p' && line[name] != '/')
        append(&hsl_trace_bounds.thread_stacks, &progress->thread_stacks, pack(start, end));
    else if (mapping_is_code(line))
        append(&hsl_trace_bounds.code, &progress->code, pack(start, end));
    progress->last_end = end;
    return true;
}

void hsl_trace_record_bounds(void)
{
    struct progress progress = {0};

    if (hsl_file_visit("/proc/self/maps", record_mapping, &progress) != 0)
        progress = (struct progress){0};
    POKE(hsl_trace_bounds.code.count, progress.code);
    POKE(hsl_trace_bounds.thread_stacks.count, progress.thread_stacks);
}
