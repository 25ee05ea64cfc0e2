/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs one workload on every allocator, taking turns. */
#ifndef BENCH_SCHEDULE_H
#define BENCH_SCHEDULE_H

#include "options.h"

struct row {
    const struct allocator *allocator;
    struct sample *samples; /* samples[i] of all rows were taken one after another */
    size_t count;           /* 0 if it failed */
    struct sample failure;
    size_t reservation; /* as planned; for LOOP_SHIFT, the least that the row needs */
};

struct result {
    const struct workload *workload;
    unsigned threads;
    unsigned lcores; /* SUITE_CAPACITY */
    struct row rows[MAX_ALLOCATORS];
    size_t row_count;
};

void schedule_run(const struct options *options, const struct workload *workload,
                  struct result *result);

#endif
