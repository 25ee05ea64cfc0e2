/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs of consecutive slabs. One of up to 2 MiB lies within a superslab. One of up to 1 GiB crosses
 * a 1 GiB boundary only if it fits nowhere else.
 */
#ifndef HSL_ARENA_RUN_H
#define HSL_ARENA_RUN_H

#include "arena/region.h"

struct run {
    struct region *region; /* NULL: no run */
    size_t slab;
};

/* Makes all usable slabs of a new region free, and part of `arena`. */
void hsl_arena_add(struct arena *arena, struct region *region);

/*
 * Claims where the hints lead, and sets the descriptor's length. `align` is in slabs: a power of
 * two up to SUPERSLAB_SLABS.
 */
struct run hsl_run_try_claim(struct arena *arena, size_t slabs, size_t align);

/* The same, but reads every superslab's mask before it gives up. */
struct run hsl_run_claim(struct arena *arena, size_t slabs, size_t align);

/* Changes the length without moving. Shrinking always succeeds. */
bool hsl_run_resize(struct run run, size_t slabs);

/* The caller has reset the uses of the run's slabs. */
void hsl_run_release(struct run run);

/* Sets the use of every slab of the run. */
void hsl_run_label(struct run run, enum slab_kind kind, unsigned size_class);

/* The most slabs such that a claim of that many, or of any fewer, would succeed. */
size_t hsl_arena_longest_run(const struct arena *arena);

/* Whether the hints lead to this superslab's free slabs, for the consistency check. */
bool hsl_superslab_is_hinted(const struct region *region, size_t superslab);

static inline struct descriptor *run_descriptor(struct run run)
{
    return &run.region->descriptors[run.slab];
}

static inline char *run_address(struct run run)
{
    return slab_address(run.region, run.slab);
}

static inline struct run run_at(const struct region_table *table, const void *address)
{
    struct region *region = region_find(table, address);

    return (struct run){region, slab_of(region, address)};
}

#endif
