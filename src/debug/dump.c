/* SPDX-License-Identifier: BSD-3-Clause */
/* The dump of a live heap. It only reads, and so disturbs nobody. */
#include <errno.h>

#include <hugeslab/debug.h>

#include "debug/dump_fields.h"
#include "debug/dump_writer.h"
#include "debug/place.h"
#include "debug/sample.h"
#include "debug/trace.h"

static void begin(struct writer *writer, int64_t id)
{
    hsl_dump_record(writer);
    hsl_dump_number(writer, "id", id);
}

/* JSON's readers take no more than INT64_MAX, and a limit may be SIZE_MAX. */
static void write_fields(struct writer *writer, const struct field *field, const void *stats)
{
    for (; field->name != NULL; field++)
        hsl_dump_number(writer, field->name,
                        (int64_t)min_size(field_value(field, stats), INT64_MAX));
}

static void write_nodes(struct writer *writer, const struct hsl_heap *heap)
{
    struct hsl_node_stats stats;

    hsl_dump_section(writer, "nodes", "node");
    for (int id = 0; id < HSL_MAX_NODES; id++) {
        if (hsl_stats_node(heap, id, &stats) != 0)
            continue;
        begin(writer, id);
        hsl_dump_number(writer, "page_size", (int64_t)node_page_size(heap, id));
        write_fields(writer, node_fields, &stats);
    }
}

static void write_budgets(struct writer *writer, const struct hsl_heap *heap)
{
    struct hsl_budget_stats stats;

    hsl_dump_section(writer, "budgets", "budget");
    for (int id = 0, result; (result = hsl_stats_budget(heap, id, &stats)) != -ERANGE; id++) {
        if (result != 0)
            continue;
        begin(writer, id);
        hsl_dump_string(writer, "name", stats.name);
        write_fields(writer, budget_fields, &stats);
    }
}

static void write_pools(struct writer *writer, const struct hsl_heap *heap)
{
    struct hsl_pool_stats stats;

    hsl_dump_section(writer, "pools", "pool");
    for (int id = 0, result; (result = hsl_stats_pool(heap, id, &stats)) != -ERANGE; id++) {
        if (result != 0)
            continue;
        begin(writer, id);
        hsl_dump_string(writer, "name", stats.name);
        hsl_dump_number(writer, "node", stats.node);
        write_fields(writer, pool_fields, &stats);
    }
}

static void write_classes(struct writer *writer, const struct hsl_heap *heap)
{
    struct hsl_class_stats stats;

    hsl_dump_section(writer, "classes", "class");
    for (int id = 0; hsl_stats_class(heap, HSL_NODE_ANY, id, &stats) == 0; id++) {
        if (!class_has_been_used(&stats))
            continue;
        begin(writer, id);
        write_fields(writer, class_fields, &stats);
    }
}

static void write_lcores(struct writer *writer, const struct hsl_heap *heap)
{
    struct hsl_lcore_stats stats;

    hsl_dump_section(writer, "lcores", "lcore");
    for (int id = 0, result; (result = hsl_stats_lcore(heap, id, &stats)) != -ERANGE; id++) {
        if (result != 0)
            continue;
        begin(writer, id);
        if (stats.dpdk_id >= 0)
            hsl_dump_number(writer, "dpdk_id", stats.dpdk_id);
        hsl_dump_number(writer, "cpu", stats.cpu);
        hsl_dump_number(writer, "node", stats.node);
        hsl_dump_number(writer, "pid", process_id_of(stats.pid));
        hsl_dump_number(writer, "in_use", stats.in_use);
        write_fields(writer, lcore_fields, &stats);
    }
}

/* Slab by slab, since a length that was read a moment late could skip a live object. */
static void write_large_objects(struct writer *writer, const struct shared_heap *shared)
{
    struct region *region;

    hsl_dump_section(writer, "large_objects", "large_object");
    for (size_t index = 0; (region = region_by_index(&shared->regions, index)) != NULL; index++) {
        for (struct run run = {region, region->first_slab}; run.slab < region->end_slab;
             run.slab++) {
            if (slab_kind(region, run.slab) != SLAB_LARGE)
                continue;
            hsl_dump_record(writer);
            hsl_dump_address(writer, "address", (uintptr_t)run_address(run));
            hsl_dump_number(writer, "bytes", (int64_t)(run_slabs(run) * SLAB_BYTES));
            hsl_dump_number(writer, "node", region->memory.node);
        }
    }
}

static void write_site(struct writer *writer, const struct site_reading *site, bool is_own)
{
    hsl_dump_record(writer);
    hsl_dump_number(writer, "in_use", (int64_t)site->live.bytes);
    hsl_dump_number(writer, "objects", (int64_t)estimate_objects(site->live));
    hsl_dump_string(writer, "type", site->key->type);
    hsl_dump_string(writer, "budget", site->key->budget);
    hsl_dump_number(writer, "pid", process_id_of(site->key->pid));
    hsl_dump_address(writer, "address", site->key->frames[0]);

    struct place place = is_own ? hsl_place_of(site->key->frames[0]) : (struct place){0};

    if (place.file[0] != '\0') {
        hsl_dump_string(writer, "file", place.file);
        hsl_dump_address(writer, "offset", place.offset);
    }
}

static void write_profiler(struct writer *writer, const struct hsl_heap *heap)
{
    const struct profile *profile = profile_of(heap->shared);
    struct site_reading site;

    hsl_dump_section(writer, "profilers", "profiler");
    if (profile != NULL) {
        hsl_trace_record_bounds();
        hsl_dump_record(writer);
        hsl_dump_number(writer, "interval", (int64_t)PEEK(profile->interval));
        hsl_dump_number(writer, "dropped_samples", PEEK(profile->dropped_samples));
        hsl_dump_number(writer, "shortened_stacks", PEEK(profile->shortened_stacks));
    }
    hsl_dump_section(writer, "sites", "site");
    for (size_t cursor = 0; profile != NULL && hsl_profile_next_site(profile, &cursor, &site);)
        if (site.live.bytes != 0)
            write_site(writer, &site, site.key->pid == heap->pid);
}

int hsl_heap_dump(const struct hsl_heap *heap, FILE *stream, enum hsl_dump_format format)
{
    struct writer writer = {.stream = stream, .json = format == HSL_DUMP_JSON};

    if (format != HSL_DUMP_TEXT && format != HSL_DUMP_JSON)
        return -EINVAL;
    if (writer.json)
        fputc('{', stream);
    write_nodes(&writer, heap);
    write_budgets(&writer, heap);
    write_pools(&writer, heap);
    write_classes(&writer, heap);
    write_lcores(&writer, heap);
    write_large_objects(&writer, heap->shared);
    write_profiler(&writer, heap);
    hsl_dump_finish(&writer);
    if (writer.json)
        fputs("}\n", stream);
    return hsl_dump_flush(stream);
}
