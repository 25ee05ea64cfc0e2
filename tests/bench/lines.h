/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Follows each cache line of a heap from lcore to lcore. The engine is compiled so that it reports
 * every access, as for the proofs (see proofs/world.h), and one thread plays all the lcores.
 */
#ifndef TESTS_BENCH_LINES_H
#define TESTS_BENCH_LINES_H

#include <stddef.h>
#include <stdint.h>

#define LCORES 64 /* the bits of a word */

struct line_counts {
    uint64_t foreign; /* lines that a call touched and another lcore wrote last, once a call */
    uint64_t fetched; /* those that the lcore had not touched since that write: cache misses */
};

struct line_totals {
    uint64_t calls;
    struct line_counts metadata;
    struct line_counts objects; /* lines on which an object has lain */
    uint64_t hottest;           /* the fetches of the one line of metadata that had most */
    size_t hottest_offset;
};

/* From now on. No lcore has written any of it. */
void lines_watch(const void *memory, size_t bytes);

/* The accesses that follow are one call's, by this lcore. */
void lines_begin_call(unsigned lcore);

void lines_note_object(const void *object, size_t size);

/* Calls before this leave their mark on the lines, and are not counted. */
void lines_start_counting(void);

/* Ends the watch. */
struct line_totals lines_total(void);

#endif
