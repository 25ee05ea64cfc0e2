/* SPDX-License-Identifier: BSD-3-Clause */
#include "figures.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(const double *sorted, size_t count, double rank)
{
    double position = rank * (double)(count - 1);
    size_t below = (size_t)position;
    size_t above = min_size(below + 1, count - 1);

    return sorted[below] + (sorted[above] - sorted[below]) * (position - (double)below);
}

static double value_of(const struct result *result, const struct row *row, size_t index,
                       enum metric metric)
{
    if (metric != METRIC_COST)
        return row->samples[index].burst_ns[metric - METRIC_P50];
    if (result->workload->suites == SUITE_CAPACITY)
        return row->samples[index].percent;
    if (result->workload->loop == LOOP_SHIFT)
        return (double)row->reservation / MIB;
    return row->samples[index].ns_per_pair;
}

struct figure figure_ratio(const struct result *result, const struct row *row,
                           const struct row *base, enum metric metric)
{
    double values[MAX_REPEATS] = {0};

    for (size_t i = 0; i < row->count; i++)
        values[i] = value_of(result, row, i, metric) /
                    (base != NULL ? value_of(result, base, i, metric) : 1);
    qsort(values, row->count, sizeof(values[0]), compare_doubles);
    return (struct figure){quantile(values, row->count, 0.5), quantile(values, row->count, 0.25),
                           quantile(values, row->count, 0.75)};
}

json_t *figure_json(struct figure figure)
{
    return json_pack("{sf sf sf}", "median", figure.median, "low", figure.low, "high", figure.high);
}

json_t *text_json(const char *text)
{
    json_t *string = json_string(text);

    if (string != NULL)
        return string;
    char *ascii = strdup(text);

    for (char *c = ascii; *c != '\0'; c++)
        *c = *c & 0x80 ? '?' : *c;
    string = json_string(ascii);
    free(ascii);
    return string;
}

/* Whether every sample ran on the pages that the row is meant to show. */
static bool pages_as_wanted(const struct row *row, const char **pages)
{
    const struct allocator *allocator = row->allocator;

    for (size_t i = 0; i < row->count; i++) {
        *pages = row->samples[i].pages;
        if (allocator->pages != HSL_PAGES_ANY && allocator->kind != KIND_FLOOR && **pages != '\0' &&
            strcmp(*pages, hsl_pages_name(allocator->pages)) != 0)
            return false;
    }
    return true;
}

static json_t *row_json(const struct result *result, const struct row *row, const struct row *base)
{
    static const char *const percentiles[PERCENTILES] = {"p50", "p99", "p99.9", "p99.99"};
    const struct allocator *allocator = row->allocator;
    json_t *json = json_pack("{so sb}", "allocator", text_json(allocator->name), "ours",
                             allocator->ours && !allocator->baseline);

    if (row->count == 0) {
        json_object_set_new(json, "error", text_json(row->failure.error));
        return json;
    }
    json_t *samples = json_array();
    struct sample total = {0};
    const char *pages = "";

    for (size_t i = 0; i < row->count; i++) {
        json_array_append_new(samples, json_real(value_of(result, row, i, METRIC_COST)));
        total.pairs += row->samples[i].pairs * result->threads;
        total.faults += row->samples[i].faults;
        total.resident = max_size(total.resident, row->samples[i].resident);
        total.used = max_size(total.used, row->samples[i].used);
    }
    if (result->workload->suites == SUITE_CAPACITY) {
        json_object_update_new(json,
                               json_pack("{so so sI sI}", "percent",
                                         figure_json(figure_ratio(result, row, NULL, METRIC_COST)),
                                         "samples", samples, "allocations", (json_int_t)total.pairs,
                                         "worst_size", (json_int_t)row->samples->worst_size));
        return json;
    }
    if (!pages_as_wanted(row, &pages))
        json_object_set_new(json, "pages_wanted", json_string(hsl_pages_name(allocator->pages)));
    json_object_update_new(
        json, json_pack("{so so so sI sI sI sI ss}", "cost",
                        figure_json(figure_ratio(result, row, NULL, METRIC_COST)), "ratio",
                        figure_json(figure_ratio(result, row, base, METRIC_COST)), "samples",
                        samples, "pairs", (json_int_t)total.pairs, "faults",
                        (json_int_t)total.faults, "resident_bytes", (json_int_t)total.resident,
                        "used_bytes", (json_int_t)total.used, "pages", pages));
    if (row->samples->burst_ns[0] > 0) {
        json_t *bursts = json_object();

        for (int rank = 0; rank < PERCENTILES; rank++)
            json_object_set_new(
                bursts, percentiles[rank],
                json_real(figure_ratio(result, row, NULL, METRIC_P50 + rank).median));
        json_object_set_new(json, "burst_ns", bursts);
    }
    return json;
}

json_t *result_json(const struct result *result)
{
    const struct workload *workload = result->workload;
    const char *unit = workload->loop == LOOP_SHIFT ? "MiB needed"
                       : workload->unit[0] != '\0'  ? workload->unit
                                                    : "ns/pair";
    const struct row *base = NULL;
    json_t *rows = json_array();

    for (size_t i = 0; i < result->row_count; i++) {
        if (base == NULL && result->rows[i].count > 0)
            base = &result->rows[i];
        json_array_append_new(rows, row_json(result, &result->rows[i], base));
    }
    if (workload->suites == SUITE_CAPACITY)
        return json_pack("{ss si sI sI sI sI si si so}", "name", workload->name, "lcores",
                         result->lcores, "heap_bytes", (json_int_t)result->rows->reservation,
                         "min_size", (json_int_t)workload->min_size, "max_size",
                         (json_int_t)workload->max_size, "fill_size",
                         (json_int_t)workload->fill_size, "required", workload->required, "goal",
                         workload->goal, "rows", rows);
    return json_pack("{ss ss sb sI sI sI si si so}", "name", workload->name, "unit", unit,
                     "in_mean", workload->suites & SUITE_MEAN, "live", (json_int_t)workload->live,
                     "min_size", (json_int_t)workload->min_size, "max_size",
                     (json_int_t)workload->max_size, "threads", result->threads, "most_ns",
                     workload->most_ns, "rows", rows);
}
