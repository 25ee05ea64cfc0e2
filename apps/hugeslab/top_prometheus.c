/* SPDX-License-Identifier: BSD-3-Clause */
/* Prometheus's text format. Call sites are left out: a scraper wants few and lasting series. */
#include "top.h"

#define MAX_LABELS 3
#define MAX_METRICS 14

/* A name that ends in "_total" is a counter, and any other a gauge. */
struct metric {
    const char *field, *name, *help;
};

struct family {
    const char *section, *prefix; /* which also names the label that holds the id */
    const char *labels[MAX_LABELS];
    struct metric metrics[MAX_METRICS];
};

/* clang-format off */
#define IN_USE {"in_use", "in_use_bytes", "Bytes in live objects"}
#define CACHED {"cached", "cached_bytes", "Bytes in lcores' caches"}
#define FAILURES {"failed_allocations", "failed_allocations_total", "Allocations that failed"}
#define CALLS {"allocations", "allocations_total", "Objects allocated"}, \
              {"frees", "frees_total", "Objects freed"}
#define POOL {"count", "capacity_objects", "Objects that it can give out"}, \
             {"in_use", "in_use_objects", "Objects given out"}, \
             {"object_size", "object_size_bytes", "The size of its objects"}

static const struct family families[] = {
    {"nodes", "node", {"id"}, {
        {"reserved", "reserved_bytes", "The heap's memory on the node"},
        {"metadata", "metadata_bytes", "Bytes of bookkeeping"},
        IN_USE, CACHED,
        {"free", "free_bytes", "Bytes that nobody holds"},
        {"high_water", "high_water_bytes", "The most that has been in use or cached"},
        {"largest_free_run", "largest_free_run_bytes", "The largest run of free slabs"},
        CALLS, FAILURES,
        {"remote_frees", "remote_frees_total", "Objects sent to another lcore or node"},
        {"ring_overflows", "ring_overflows_total", "Batches that found their ring full"}}},
    {"budgets", "budget", {"id", "name"}, {
        {"limit", "limit_bytes", "The most that may be charged"},
        {"used", "used_bytes", "Bytes charged"},
        {"high_water", "high_water_bytes", "The most that has been charged"},
        {"refusals", "refusals_total", "Allocations refused at the limit"}}},
    {"pools", "pool", {"id", "name"}, {
        POOL,
        {"max_count", "limit_objects", "Objects that it may grow to"},
        {"reserved", "reserved_bytes", "Bytes of the heap that it holds"},
        {"failed_gets", "failed_gets_total", "Gets that failed"}}},
    {"mempools", "mempool", {"name"}, {POOL}},
    {"classes", "class", {"id", "object_size", "tagged"}, {IN_USE, CACHED, FAILURES}},
    {"lcores", "lcore", {"id", "pid", "dpdk_id"}, {CACHED, CALLS, FAILURES}},
    {"profilers", "profiler", {NULL}, {
        {"interval", "interval_bytes", "Bytes between samples, or 0 while stopped"},
        {"dropped_samples", "dropped_samples_total", "Samples that the tables had no room for"},
        {"shortened_stacks", "shortened_stacks_total", "Samples cut to their calling site"}}},
};
/* clang-format on */

static void print_label(const char *name, const json_t *value, FILE *stream)
{
    fprintf(stream, "%s=\"", name);
    if (json_is_integer(value))
        fprintf(stream, "%lld", json_integer_value(value));
    for (const char *text = json_string_value(value); text != NULL && *text != '\0'; text++) {
        if (strchr("\\\"\n", *text) != NULL)
            fprintf(stream, "\\%c", *text == '\n' ? 'n' : *text);
        else /* The format has no escape for the other controls. */
            fputc((unsigned char)*text < ' ' ? '?' : *text, stream);
    }
    fputc('"', stream);
}

static void print_labels(const struct family *family, const json_t *heap, const json_t *record,
                         FILE *stream)
{
    print_label("heap", json_object_get(heap, "name"), stream);
    for (size_t i = 0; i < MAX_LABELS && family->labels[i] != NULL; i++) {
        const char *label = family->labels[i];

        fputc(',', stream);
        print_label(strcmp(label, "id") == 0 ? family->prefix : label,
                    json_object_get(record, label), stream);
    }
}

static void print_metric(const json_t *view, const struct family *family,
                         const struct metric *metric, FILE *stream)
{
    const json_t *heap, *record;
    bool is_announced = false;
    char name[128];

    snprintf(name, sizeof(name), "hugeslab_%s_%s", family->prefix, metric->name);
    FOR_EACH_IN(heap, view, "heaps")
    {
        FOR_EACH_IN(record, heap, family->section)
        {
            if (json_object_get(record, metric->field) == NULL)
                continue;
            if (!is_announced)
                fprintf(stream, "# HELP %s %s.\n# TYPE %s %s\n", name, metric->help, name,
                        strstr(name, "_total") != NULL ? "counter" : "gauge");
            is_announced = true;
            fprintf(stream, "%s{", name);
            print_labels(family, heap, record, stream);
            fprintf(stream, "} %lld\n", member_number(record, metric->field));
        }
    }
}

void top_print_prometheus(const json_t *view, FILE *stream)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (size_t j = 0; j < MAX_METRICS && families[i].metrics[j].field != NULL; j++)
            print_metric(view, &families[i], &families[i].metrics[j], stream);
}
