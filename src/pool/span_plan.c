/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/span_plan.h"

/* A span is the shortest that wastes at most this share, among so many lengths. */
#define WASTE_SHARE 16
#define LENGTHS 8
/* The tables of a pool with a vast max_count are for a node of this many times the present size. */
#define HEADROOM 8
#define LEAST_SLABS 2048

/* In slabs. */
static size_t best_length(size_t stride, size_t header)
{
    size_t fewest = max_size(divide_up(stride + header, SLAB_BYTES), 1), best = fewest;

    for (size_t slabs = fewest; slabs < fewest + LENGTHS && slabs <= SUPERSLAB_SLABS; slabs++) {
        if (span_objects(slabs, stride, header) * best > span_objects(best, stride, header) * slabs)
            best = slabs;
        if (span_objects(best, stride, header) * stride >=
            best * (SLAB_BYTES - SLAB_BYTES / WASTE_SHARE))
            break;
    }
    return best;
}

struct span_plan hsl_pool_spans_plan(const struct node *node, bool checked,
                                     const struct pool_shape *shape, size_t header,
                                     size_t max_count)
{
    struct span_plan plan = {.max_count = max_count};

    if (max_count == shape->count)
        return plan;
    size_t best = best_length(shape->stride, header);

    plan.capacity = max_size(span_objects(best, shape->stride, header), 1);
    /* The checked mode has a word for each object, which is too much to keep for a larger node. */
    size_t node_slabs = node_capacity(node) / SLAB_BYTES;
    size_t most = checked ? node_slabs : max_size(node_slabs * HEADROOM, LEAST_SLABS);

    plan.numbers =
        min_size(divide_up(max_count - shape->count, plan.capacity), divide_up(most, best));
    plan.max_count = min_size(max_count, shape->count + plan.numbers * plan.capacity);
    plan.table_words = 2 * plan.numbers;
    plan.hint_bytes = span_hint_bytes(plan.numbers);
    return plan;
}
