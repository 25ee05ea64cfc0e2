/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Call stacks from frame pointers. Code that keeps none leaves anything in that register, so a walk
 * reads only inside a stack, and believes only addresses of code, that were recorded beforehand.
 */
#ifndef HSL_DEBUG_TRACE_H
#define HSL_DEBUG_TRACE_H

#include "base/atomic.h"
#include "base/util.h"

#define RANGE_PAGE_SHIFT 12
#define RANGE_LENGTH_BITS 28
#define MAX_RANGES 4096

/*
 * In address order. A range is one word, its first page above its length in pages, so a search
 * beside a rewrite may miss but finds nothing that was not a mapping.
 */
struct ranges {
    _Atomic size_t count;
    _Atomic uint64_t words[MAX_RANGES];
};

struct trace_bounds {
    struct ranges code;
    struct ranges thread_stacks; /* every mapping that could be one */
    _Atomic uint64_t main_stack;
};

extern struct trace_bounds hsl_trace_bounds;

/* trace_bounds.c: reads this process's mappings. Where it cannot, walks find nothing. */
void hsl_trace_record_bounds(void);

/* For a line of /proc/PID/maps. */
static inline bool mapping_is_code(const char *line)
{
    const char *mode = strchr(line, ' ');

    return mode != NULL && strnlen(mode, 4) == 4 && mode[3] == 'x';
}

/* Whether `address` lay in code when the bounds were last recorded. */
bool hsl_trace_knows(uintptr_t address);

/* The return addresses from `frame` outwards, on the caller's own stack. Returns how many. */
unsigned hsl_trace_walk(const void *frame, uintptr_t *addresses, unsigned most);

#endif
