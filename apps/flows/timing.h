/* SPDX-License-Identifier: BSD-3-Clause */
/* Time, latency and page faults of the data path. The clock belongs to the meter's lcore. */
#ifndef FLOWS_TIMING_H
#define FLOWS_TIMING_H

#include <stdint.h>

/* Brings in the program's code and static data, so that faults that remain are the allocator's. */
void timing_warm_program(void);

/* Brings in the calling thread's stack, and returns its page faults so far. */
long timing_thread_faults(void);

/* The clock starts out paused. Time and faults count only while it runs. */
void timing_resume(void);
void timing_pause(void);
double timing_seconds(void);
long timing_faults(void);

void timing_add_burst(uint64_t cycles);

/* Nanoseconds within which `share` of the bursts were done; at most 3% too high. */
uint64_t timing_percentile(double share);

#endif
