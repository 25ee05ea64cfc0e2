/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FLOWS_SUMMARY_H
#define FLOWS_SUMMARY_H

#include <stdio.h>

#include "meter.h"

/* What run() measures beside the meter's and the exporters' own counts. */
struct measures {
    uint64_t packets;
    size_t peak_flows;
    size_t peak_memory;
    size_t page_size; /* 0 if no flow was seen */
    int node;         /* -1 if the kernel will not say */
    long page_faults; /* on the meter's lcore */
    double seconds;
};

/* Asks the kernel what `object` lies on. */
void summary_locate(struct measures *measures, void *object);

/* False, after a message, if it could not be written. */
bool summary_print(FILE *out, const struct options *options, const struct source *source,
                   const struct meter *meter, const struct measures *measures);

#endif
