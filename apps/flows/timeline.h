/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The time that has passed in a capture. Its timestamps may come from several clocks, one for each
 * interface, and a clock may be set. A step from one clock to another is no time passed, and must
 * not end flows. All times are in milliseconds.
 */
#ifndef FLOWS_TIMELINE_H
#define FLOWS_TIMELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TIMELINE_LOOKAHEAD 4096
#define TIMELINE_CLOCKS 16

/* A clock's latest timestamp, and the time that it stands for. */
struct reading {
    int64_t stamp;
    uint64_t time;
};

struct timeline {
    int64_t timeout;
    uint64_t now; /* never runs backwards */
    struct reading followed;
    struct reading others[TIMELINE_CLOCKS]; /* the oldest is overwritten */
    size_t others_seen;
    size_t unsettled; /* frames to go until the last step back is TIMELINE_LOOKAHEAD behind */
};

struct timeline timeline_start(uint32_t timeout, int64_t first_stamp);

/* Whether only the next TIMELINE_LOOKAHEAD timestamps can tell what this one means. */
bool timeline_needs_lookahead(struct timeline *timeline, int64_t stamp);

/*
 * Goes on to stamps[0], and returns the time since the frame before. The rest of the `count`
 * timestamps are those that follow it, as far as they are known.
 */
uint64_t timeline_advance(struct timeline *timeline, const int64_t *stamps, size_t count);

#endif
