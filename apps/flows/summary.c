/* SPDX-License-Identifier: BSD-3-Clause */
/* The summary, for people or as JSON. */
#include "summary.h"

#include <err.h>
#include <jansson.h>
#include <numaif.h>
#include <stdlib.h>

#include <rte_lcore.h>

#include "os/text.h"
#include "timing.h"

void summary_locate(struct measures *measures, void *object)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    char *line = NULL;
    size_t capacity;
    bool inside = false;

    while (maps != NULL && measures->page_size == 0 && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);

        if (*rest == '-')
            inside = (uintptr_t)object >= start && (uintptr_t)object < strtoull(rest + 1, NULL, 16);
        else if (inside && strncmp(line, "KernelPageSize:", 15) == 0)
            measures->page_size = strtoull(line + 15, NULL, 10) << 10;
    }
    free(line);
    if (maps != NULL)
        fclose(maps);
    if (get_mempolicy(&measures->node, NULL, 0, object, MPOL_F_NODE | MPOL_F_ADDR) != 0)
        measures->node = -1;
}

static void put(json_t *summary, const char *name, uint64_t value)
{
    json_object_set_new(summary, name, json_integer((json_int_t)value));
}

static long long get(const json_t *summary, const char *name)
{
    return json_integer_value(json_object_get(summary, name));
}

static void add(json_t *summary, const char *name, uint64_t value)
{
    put(summary, name, get(summary, name) + value);
}

static json_t *gather(const struct options *options, const struct source *source,
                      const struct meter *meter, const struct measures *measures)
{
    double seconds = measures->seconds;
    json_t *summary = json_pack("{ss ss sf sf}", "allocator", options->engine->allocator->name,
                                "source", source->name, "seconds", seconds, "mpps",
                                seconds > 0 ? (double)measures->packets / seconds / 1e6 : 0.0);
    uint64_t digest = 0;

    put(summary, "lcores", rte_lcore_count());
    put(summary, "packets", measures->packets);
    put(summary, "other", meter->other);
    put(summary, "malformed", meter->malformed);
    put(summary, "dropped", meter->dropped);
    put(summary, "dropped_segments", meter->dropped_segments);
    put(summary, "page_faults", measures->page_faults);
    for (unsigned i = 0; i < meter->exporter_count; i++) {
        const struct exporter *exporter = &meter->exporters[i];

        add(summary, "flows", exporter->flows);
        add(summary, "flow_packets", exporter->packets);
        add(summary, "flow_bytes", exporter->bytes);
        add(summary, "segments", exporter->segments);
        add(summary, "page_faults", exporter->page_faults);
        digest += exporter->digest;
    }
    json_object_set_new(summary, "digest", json_sprintf("%016" PRIx64, digest));
    put(summary, "burst_p50_ns", timing_percentile(0.5));
    put(summary, "burst_p99_ns", timing_percentile(0.99));
    put(summary, "burst_p999_ns", timing_percentile(0.999));
    put(summary, "burst_max_ns", timing_percentile(1));
    put(summary, "peak_flows", measures->peak_flows);
    put(summary, "peak_memory", measures->peak_memory);
    put(summary, "page_size", measures->page_size);
    put(summary, "node", measures->node);
    json_object_set_new(summary, "interrupted", json_boolean(stopping));
    return summary;
}

static void print_text(FILE *out, const json_t *summary)
{
    long long page_size = get(summary, "page_size");

    fprintf(out, "allocator      %s, on %lld lcore%s\n",
            json_string_value(json_object_get(summary, "allocator")), get(summary, "lcores"),
            get(summary, "lcores") == 1 ? "" : "s");
    fprintf(out,
            "packets        %lld (%s%s): %lld in flows, %lld other, %lld malformed, %lld dropped\n",
            get(summary, "packets"), json_string_value(json_object_get(summary, "source")),
            stopping ? ", interrupted" : "", get(summary, "flow_packets"), get(summary, "other"),
            get(summary, "malformed"), get(summary, "dropped"));
    fprintf(out, "flows          %lld with %lld bytes, at most %lld at a time\n",
            get(summary, "flows"), get(summary, "flow_bytes"), get(summary, "peak_flows"));
    fprintf(out, "segments       %lld inspected, %lld dropped, digest %s\n",
            get(summary, "segments"), get(summary, "dropped_segments"),
            json_string_value(json_object_get(summary, "digest")));
    fprintf(out, "rate           %.2f Mpps over %.4f s\n",
            json_real_value(json_object_get(summary, "mpps")),
            json_real_value(json_object_get(summary, "seconds")));
    fprintf(out, "burst latency  p50 %lld ns, p99 %lld ns, p99.9 %lld ns, max %lld ns\n",
            get(summary, "burst_p50_ns"), get(summary, "burst_p99_ns"),
            get(summary, "burst_p999_ns"), get(summary, "burst_max_ns"));
    fprintf(out, "page faults    %lld on the data path\n", get(summary, "page_faults"));
    fprintf(out, "peak memory    %s", SIZE_TEXT(get(summary, "peak_memory")));
    if (page_size != 0)
        fprintf(out, ", in %s pages", SIZE_TEXT(page_size));
    if (get(summary, "node") >= 0)
        fprintf(out, " on node %lld", get(summary, "node"));
}

bool summary_print(FILE *out, const struct options *options, const struct source *source,
                   const struct meter *meter, const struct measures *measures)
{
    json_t *summary = gather(options, source, meter, measures);

    if (options->json)
        json_dumpf(summary, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    else
        print_text(out, summary);
    json_decref(summary);
    if (fputc('\n', out) != EOF && fflush(out) == 0)
        return true;
    warn("cannot write the summary");
    return false;
}
