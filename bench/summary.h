/* SPDX-License-Identifier: BSD-3-Clause */
/* The ratios that the project is judged by. */
#ifndef BENCH_SUMMARY_H
#define BENCH_SUMMARY_H

#include "figures.h"

/* Adds "means", "fastest" and "targets" to the report: lists of peers' costs over hugeslab's. */
void summary_add(json_t *report, const struct options *options, const struct result *results);

#endif
