/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls of hugeslab/profile.h. */
#include <errno.h>

#include <hugeslab/profile.h>

#include "debug/dump_writer.h"
#include "debug/sample.h"
#include "debug/trace.h"
#include "node/runs.h"
#include "os/text.h"

#define NODE_FRACTION 128
#define MAX_TABLE_BYTES (16 * MIB)

/* A heap that leaks may be nearly full, and small tables are better than none. */
static struct run claim_tables(const struct hsl_heap *heap)
{
    struct run run = {0};

    for (int id = 0; id < HSL_MAX_NODES && run.region == NULL; id++) {
        struct node *node = node_by_id(heap->shared, id);

        if (node == NULL)
            continue;
        size_t bytes = clamp_size(node_capacity(node) / NODE_FRACTION, SLAB_BYTES, MAX_TABLE_BYTES);

        for (size_t slabs = divide_up(bytes, SLAB_BYTES); slabs > 0 && run.region == NULL;
             slabs /= 2)
            run = hsl_supply_claim(node, NULL, SLAB_METADATA, slabs, 1);
    }
    return run;
}

static int make_tables(const struct hsl_heap *heap, struct hsl_error *error)
{
    struct run run = claim_tables(heap);

    if (run.region == NULL)
        return hsl_error_set(error, ENOMEM,
                             "the heap has no free 64 KiB for the profiler's tables; start it "
                             "earlier, or grow the heap");
    size_t bytes = run_slabs(run) * SLAB_BYTES;

    if (!hsl_sampler_install(heap->shared,
                             hsl_profile_format(memset(run_address(run), 0, bytes), bytes)))
        hsl_supply_release(NULL, run);
    return 0;
}

int hsl_profile_start(struct hsl_heap *heap, size_t interval, struct hsl_error *error)
{
    if (interval > HSL_PROFILE_MAX_INTERVAL)
        return hsl_error_set(error, EINVAL, "the profiler's interval is at most 1 GiB, not %s",
                             SIZE_TEXT(interval));
    int result = profile_of(heap->shared) == NULL ? make_tables(heap, error) : 0;

    if (result != 0)
        return result;
    hsl_trace_record_bounds();
    hsl_sampler_start(heap->shared, interval != 0 ? interval : HSL_PROFILE_INTERVAL);
    return 0;
}

void hsl_profile_stop(struct hsl_heap *heap)
{
    struct profile *profile = profile_of(heap->shared);

    if (profile != NULL)
        profile->interval = 0;
}

static bool print_code_mapping(char *line, void *stream)
{
    if (mapping_is_code(line))
        fprintf(stream, "%s\n", line);
    return true;
}

int hsl_profile_write(const struct hsl_heap *heap, FILE *stream)
{
    const struct profile *profile = profile_of(heap->shared);

    if (profile == NULL)
        return -ENODATA;
    hsl_trace_record_bounds();
    hsl_profile_print(profile, heap->pid, true, stream);

    int result = hsl_file_visit("/proc/self/maps", print_code_mapping, stream);

    return result != 0 ? result : hsl_dump_flush(stream);
}
