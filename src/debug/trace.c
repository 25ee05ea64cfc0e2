/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/trace.h"

/* A longer step is more likely a stray value than a frame. */
#define MAX_FRAME_BYTES (256 * KIB)

struct trace_bounds hsl_trace_bounds;

/* Where a frame pointer points, on x86-64 and arm64 alike. */
struct frame_record {
    uintptr_t outer, return_address;
};

static uintptr_t range_start(uint64_t range)
{
    return range >> RANGE_LENGTH_BITS << RANGE_PAGE_SHIFT;
}

static uintptr_t range_end(uint64_t range)
{
    return range_start(range) + ((range & ((1 << RANGE_LENGTH_BITS) - 1)) << RANGE_PAGE_SHIFT);
}

static bool range_holds(uint64_t range, uintptr_t address)
{
    return address >= range_start(range) && address < range_end(range);
}

/* 0 if there is none. */
static uint64_t find_range(const struct ranges *ranges, uintptr_t address)
{
    for (size_t low = 0, high = PEEK(ranges->count); low < high;) {
        size_t middle = (low + high) / 2;
        uint64_t range = PEEK(ranges->words[middle]);

        if (address < range_start(range))
            high = middle;
        else if (address >= range_end(range))
            low = middle + 1;
        else
            return range;
    }
    return 0;
}

bool hsl_trace_knows(uintptr_t address)
{
    return find_range(&hsl_trace_bounds.code, address) != 0;
}

static uintptr_t thread_pointer(void)
{
#ifdef __x86_64__ /* gcc has the builtin here only from version 11 */
    uintptr_t pointer;

    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return (uintptr_t)__builtin_thread_pointer();
#endif
}

/*
 * 0 on a stack that is not known, such as a coroutine's. The C library keeps a thread's descriptor
 * at the top of its stack, which holds even if the mapping has been replaced since it was recorded.
 */
static uintptr_t stack_end(uintptr_t here)
{
    uintptr_t descriptor = thread_pointer();
    uint64_t main_stack = PEEK(hsl_trace_bounds.main_stack);

    if (range_holds(main_stack, here))
        return range_end(main_stack);
    return range_holds(find_range(&hsl_trace_bounds.thread_stacks, here), descriptor) ? descriptor
                                                                                      : 0;
}

/* A stray pointer leads to words of the stack that belong to no variable. */
__attribute__((no_sanitize("address", "thread"))) unsigned
hsl_trace_walk(const void *frame, uintptr_t *addresses, unsigned most)
{
    uintptr_t inner = (uintptr_t)__builtin_frame_address(0), end = stack_end(inner);
    uintptr_t next = (uintptr_t)frame;
    uint64_t code = 0;
    unsigned count = 0;

    while (count < most && next > inner && next - inner <= MAX_FRAME_BYTES &&
           next % sizeof(uintptr_t) == 0 && next + sizeof(struct frame_record) <= end) {
        const struct frame_record *record = (const struct frame_record *)next;
        /* arm64 may keep a signature in the upper bits. */
        uintptr_t address = record->return_address & (((uintptr_t)1 << 48) - 1);

        if (!range_holds(code, address) &&
            (code = find_range(&hsl_trace_bounds.code, address)) == 0)
            break;
        addresses[count++] = address;
        inner = next;
        next = record->outer;
    }
    return count;
}
