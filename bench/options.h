/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "plan.h"

#define MAX_WORKLOADS 64
#define MAX_ALLOCATORS 64
#define MAX_REPEATS 1000

struct options {
    struct workload workloads[MAX_WORKLOADS]; /* with the user's sizes and live set */
    size_t workload_count;
    struct allocator allocators[MAX_ALLOCATORS];
    size_t allocator_count;
    int cpus[MAX_THREADS];
    unsigned cpu_count;
    uint64_t seed;
    uint64_t run_ns;
    unsigned lcores;
    unsigned threads;   /* 0: the workload's own */
    unsigned repeats;   /* likewise */
    size_t reservation; /* likewise */
    const char *json;
    const char *baseline; /* another build of this program, or NULL */
};

/* Exits after --help or --list, and with status 2 on a bad argument. */
void options_parse(struct options *options, int argc, char **argv);

#endif
