/* SPDX-License-Identifier: BSD-3-Clause */
/* The workloads and allocators that can be chosen by name. */
#ifndef BENCH_CATALOGUE_H
#define BENCH_CATALOGUE_H

#include "plan.h"

/* Ends the name of a row that runs in the baseline's program. */
#define BASELINE_SUFFIX "@base"

/* Each list ends with an empty name. */
extern const struct workload workloads[];
extern const struct allocator allocators[];

/* Whether the allocator has the calls and sizes that the workload needs. */
bool catalogue_pairs(const struct workload *workload, const struct allocator *allocator);

#endif
