/* SPDX-License-Identifier: BSD-3-Clause */
/* From samples to medians and ratios. */
#ifndef BENCH_FIGURES_H
#define BENCH_FIGURES_H

#include <jansson.h>

#include "schedule.h"

/* Of a sample, less is better. The percentiles follow METRIC_P50 in order. */
enum metric {
    METRIC_COST,
    METRIC_P50,
    METRIC_P99,
    METRIC_P999,
    METRIC_P9999
};

/* A median and the quartiles around it. */
struct figure {
    double median;
    double low;
    double high;
};

/*
 * Of `row` over `base`, sample by sample, so that what slowed both cancels. Both have samples. With
 * no base, the row's own figure.
 */
struct figure figure_ratio(const struct result *result, const struct row *row,
                           const struct row *base, enum metric metric);

json_t *figure_json(struct figure figure);

/* A path need not be UTF-8, and JSON must be. */
json_t *text_json(const char *text);

/* The workload and its rows. */
json_t *result_json(const struct result *result);

#endif
