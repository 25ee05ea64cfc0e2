/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs of consecutive slabs, taken first fit. One of up to 2 MiB lies within a superslab. One of up
 * to 1 GiB crosses a 1 GiB boundary only if it fits nowhere else. `align` is in slabs: a power of
 * two up to SUPERSLAB_SLABS.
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

/* Claims where the trees lead, and sets the descriptor's length. */
struct run hsl_run_claim(struct arena *arena, size_t slabs, size_t align);

/* The same for more than a superslab, by a pass over all the masks. */
struct run hsl_run_claim_anywhere(struct arena *arena, size_t slabs, size_t align);

/*
 * Claims within the superslab of `place`, and leaves the trees as they are. The caller must later
 * bring them up to date with hsl_superslab_show().
 */
struct run hsl_run_claim_hidden(struct run place, size_t slabs);

/* Changes the length without moving. Shrinking always succeeds. */
bool hsl_run_resize(struct run run, size_t slabs);

/* For runs that have a label on their first slab alone. Split returns the rest, which has none. */
struct run hsl_run_split(struct run run, size_t slabs);
struct run hsl_run_join(struct run first, struct run second);

/*
 * The caller has reset the slabs' labels. If `hidden`, searches are not told of the free slabs
 * until it calls hsl_superslab_show().
 */
void hsl_run_release(struct run run, bool hidden);

/* Raises `dirty_end` to slab `end`, before used slabs can be handed out again. Releasing does it.
 */
void hsl_region_mark_dirty(struct region *region, size_t end);

/* Makes searches pass over the superslab of `place`, and find it again. */
void hsl_superslab_hide(struct run place);
void hsl_superslab_show(struct run place);

/* Labels every slab of the run. */
void hsl_run_label(struct run run, enum slab_kind kind, unsigned size_class);

/* By the masks, in time that grows with the arena. */
size_t hsl_arena_free_slabs(const struct arena *arena);

/* The most slabs that a claim could get. */
size_t hsl_arena_longest_run(const struct arena *arena);

/* Whether the tree leads to this superslab's free slabs, for the consistency check. */
bool hsl_superslab_is_shown(const struct region *region, size_t superslab);

static inline struct descriptor *run_descriptor(struct run run)
{
    return &run.region->descriptors[run.slab];
}

static inline size_t run_slabs(struct run run)
{
    return PEEK(run_descriptor(run)->slabs);
}

static inline char *run_address(struct run run)
{
    return slab_address(run.region, run.slab);
}

/* A number below `colours` that varies with the run's place, to spread lines over cache sets. */
static inline size_t run_colour(struct run run, size_t colours)
{
    return (run.slab * 0x9e3779b1u >> 16) % colours;
}

static inline struct run run_at(const struct region_table *table, const void *address)
{
    struct region *region = region_find(table, address);

    return (struct run){region, slab_of(region, address)};
}

#endif
