/* SPDX-License-Identifier: BSD-3-Clause */
#include "lines.h"

#include <err.h>
#include <stdlib.h>

#include "proofs/world.h"

struct line {
    uint64_t holders; /* a bit for each lcore that has touched it since the last write */
    uint32_t call;    /* the last that touched it */
    uint32_t foreign, fetched;
    uint8_t writer; /* the last, plus one; 0 for none */
};

static struct {
    uintptr_t start;
    size_t count;
    struct line *lines;
    bool *held_object;
    unsigned lcore;
    uint32_t call, first_counted;
} watch;

void lines_watch(const void *memory, size_t bytes)
{
    watch.lines = calloc(bytes / CACHE_LINE, sizeof(*watch.lines));
    watch.held_object = calloc(bytes / CACHE_LINE, sizeof(*watch.held_object));
    if (watch.lines == NULL || watch.held_object == NULL)
        err(EXIT_FAILURE, "calloc");
    watch.start = (uintptr_t)memory;
    watch.count = bytes / CACHE_LINE;
    watch.call = 0;
    watch.first_counted = UINT32_MAX;
}

void lines_begin_call(unsigned lcore)
{
    watch.lcore = lcore;
    watch.call++;
}

void lines_start_counting(void)
{
    watch.first_counted = watch.call + 1;
}

static size_t line_of(uintptr_t address)
{
    return (address - watch.start) / CACHE_LINE;
}

void lines_note_object(const void *object, size_t size)
{
    uintptr_t start = (uintptr_t)object;
    size_t first = line_of(start);

    memset(watch.held_object + first, true, line_of(start + size - 1) + 1 - first);
}

static void touch(struct line *line, bool writes)
{
    uint64_t bit = UINT64_C(1) << watch.lcore;

    if (line->call != watch.call && watch.call >= watch.first_counted && line->writer != 0 &&
        line->writer != watch.lcore + 1) {
        line->foreign++;
        line->fetched += !(line->holders & bit);
    }
    line->call = watch.call;
    line->holders = writes ? bit : line->holders | bit;
    if (writes)
        line->writer = (uint8_t)(watch.lcore + 1);
}

void world_access(const void *address, size_t bytes, unsigned how)
{
    size_t first = line_of((uintptr_t)address);

    if (first >= watch.count || bytes == 0)
        return;
    for (size_t i = first; i <= line_of((uintptr_t)address + bytes - 1); i++)
        touch(&watch.lines[i], how & WRITES);
}

struct line_totals lines_total(void)
{
    struct line_totals totals = {.calls = watch.call + 1 - watch.first_counted};

    for (size_t i = 0; i < watch.count; i++) {
        const struct line *line = &watch.lines[i];
        struct line_counts *counts = watch.held_object[i] ? &totals.objects : &totals.metadata;

        counts->foreign += line->foreign;
        counts->fetched += line->fetched;
        if (!watch.held_object[i] && line->fetched > totals.hottest) {
            totals.hottest = line->fetched;
            totals.hottest_offset = i * CACHE_LINE;
        }
    }
    watch.count = 0;
    free(watch.lines);
    free(watch.held_object);
    return totals;
}
