/* SPDX-License-Identifier: BSD-3-Clause */
/* The counts of each kind of statistics, by name, for the dump and for telemetry. */
#ifndef HSL_DEBUG_DUMP_FIELDS_H
#define HSL_DEBUG_DUMP_FIELDS_H

#include <hugeslab/budget.h>
#include <hugeslab/pool.h>

#include "base/util.h"

/* A list ends with a NULL name. */
struct field {
    const char *name;
    size_t offset; /* of a uint64_t */
};

static inline uint64_t field_value(const struct field *field, const void *stats)
{
    return *(const uint64_t *)((const char *)stats + field->offset);
}

/* clang-format off */
#define FIELD(kind, name) {#name, offsetof(struct hsl_##kind##_stats, name)}
#define EVENT(kind, name) {#name, offsetof(struct hsl_##kind##_stats, events.name)}
#define EVENTS(kind) \
    EVENT(kind, remote_frees), EVENT(kind, ring_overflows), EVENT(kind, failed_allocations)

static const struct field node_fields[] = {
    FIELD(node, reserved), FIELD(node, metadata), FIELD(node, in_use), FIELD(node, cached),
    FIELD(node, free), FIELD(node, pinned), FIELD(node, high_water), FIELD(node, largest_free_run),
    FIELD(node, lcores), FIELD(node, allocations), FIELD(node, frees), EVENTS(node), {0},
};

static const struct field class_fields[] = {
    FIELD(class, object_size), FIELD(class, tagged), FIELD(class, objects), FIELD(class, reserved),
    FIELD(class, in_use), FIELD(class, cached), FIELD(class, free), FIELD(class, pinned),
    FIELD(class, high_water), EVENTS(class), {0},
};

static const struct field lcore_fields[] = {
    FIELD(lcore, cached), FIELD(lcore, cache_limit), FIELD(lcore, high_water),
    FIELD(lcore, allocations), FIELD(lcore, frees), EVENTS(lcore), {0},
};

static const struct field budget_fields[] = {
    FIELD(budget, limit), FIELD(budget, used), FIELD(budget, high_water), FIELD(budget, refusals), {0},
};

static const struct field pool_fields[] = {
    FIELD(pool, count), FIELD(pool, object_size), FIELD(pool, stride), FIELD(pool, cache_size),
    FIELD(pool, ranges), FIELD(pool, reserved), FIELD(pool, available), FIELD(pool, cached),
    FIELD(pool, in_use), FIELD(pool, failed_gets), FIELD(pool, min_count), FIELD(pool, max_count),
    FIELD(pool, peak_count), {0},
};
/* clang-format on */

/* hugeslab-dpdk tells processes of one pid apart by the bits above PID_MAX_LIMIT. */
static inline int process_id_of(int owner)
{
    return owner & ((1 << 22) - 1);
}

static inline bool class_has_been_used(const struct hsl_class_stats *stats)
{
    return stats->high_water != 0 || stats->in_use != 0 || stats->events.failed_allocations != 0;
}

/* The smallest of the node's, or of all with HSL_NODE_ANY. */
static inline size_t node_page_size(const struct hsl_heap *heap, int node)
{
    const struct hsl_region *region;
    size_t page_size = SIZE_MAX;

    for (unsigned i = 0; (region = hsl_heap_region(heap, i)) != NULL; i++)
        if (node == HSL_NODE_ANY || region->node == node)
            page_size = min_size(page_size, region->page_size);
    return page_size;
}

#endif
