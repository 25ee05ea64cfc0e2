/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A region is one range of a node's memory: its tables, then slabs. Slabs and superslabs are
 * numbered from the 2 MiB boundary at or below its start, so a superslab never crosses a hugepage.
 */
#ifndef HSL_ARENA_REGION_H
#define HSL_ARENA_REGION_H

#include <hugeslab/pool.h>

#include "arena/hint.h"

#define SLAB_BYTES (64 * KIB)
#define SUPERSLAB_SLABS 32
#define SUPERSLAB_BYTES (SUPERSLAB_SLABS * SLAB_BYTES)
#define SPAN_WORDS (SLAB_BYTES / 32 / 64)

enum slab_kind {
    SLAB_NONE, /* free, or a later slab of a large object */
    SLAB_SPAN, /* slots of one class */
    SLAB_LARGE,
    SLAB_POOL,
    SLAB_METADATA,
};

/* What a slab is used for. Dense and rarely written, since every untagged free reads it. */
struct slab_use {
    alignas(4) uint8_t kind;
    uint8_t size_class;
    uint16_t position; /* slabs since the first of its span */
};

/* The descriptor of a run of slabs, found by its first. slab/span.c says how a span uses it. */
struct descriptor {
    alignas(CACHE_LINE) _Atomic uint32_t state;
    uint32_t slabs;
    uint32_t first_offset; /* of slot 0 */
    _Atomic uint32_t taker;
    _Atomic uint64_t free_slots[SPAN_WORDS];
    /* For a pool. Only range_index is kept for every slab of the run. */
    _Atomic uint32_t range_index;
    struct hsl_pool_range range;
    char *next_run;
};

/* The regions of one node. */
struct arena {
    _Atomic(struct region *) first;
    _Atomic int64_t slabs;
    /* Slabs by size class. The extra class holds large objects and pools. */
    alignas(CACHE_LINE) struct gauge class_slabs[HSL_CLASSES + 1];
    _Atomic int64_t claimed_slabs;
};

/* Constant once published, but for `next` and what the tables hold. */
struct region {
    struct hsl_region memory;
    uintptr_t base;
    _Atomic struct slab_use *uses;
    struct descriptor *descriptors;
    _Atomic uint32_t *free_slabs; /* one mask per superslab */
    size_t superslabs;
    size_t first_slab, end_slab; /* the usable ones */
    struct arena *arena;
    _Atomic(struct region *) next;
    struct hints by_longest_run; /* set n - 1: superslabs whose longest free run is n slabs */
    struct hints partial_spans;  /* per class: spans that have a free slot */
};

#define REGION_GRANULE_SHIFT 32
#define REGION_BUCKET_BITS 13
#define REGION_BUCKETS (1u << REGION_BUCKET_BITS)

/* Finds the region of an address. A region has a bucket for each 4 GiB granule that it touches. */
struct region_table {
    _Atomic(struct region *) regions[HSL_MAX_REGIONS];
    _Atomic uint16_t buckets[REGION_BUCKETS]; /* index + 1; open addressing, never removed */
    _Atomic size_t buckets_used;
};

#define FOR_EACH_REGION(each, of_arena)                                                            \
    for (struct region * (each) = atomic_load(&(of_arena)->first); (each) != NULL;                 \
         (each) = atomic_load(&(each)->next))

/* Lays the tables out in zeroed memory, behind its first `skip` bytes. No slab is free yet. */
struct region *hsl_region_format(const struct hsl_region *memory, size_t skip);

/* Makes the region known by its addresses. False if the table is full. */
bool hsl_region_register(struct region_table *table, struct region *region);

static inline unsigned region_bucket(uintptr_t granule)
{
    return (uint32_t)granule * 0x9e3779b1u >> (32 - REGION_BUCKET_BITS);
}

static inline bool region_holds(const struct region *region, const void *address)
{
    return (uintptr_t)address - (uintptr_t)region->memory.address < region->memory.bytes;
}

static inline struct region *region_find(const struct region_table *table, const void *address)
{
    struct region *region = atomic_load(&table->regions[0]);

    if (HSL_LIKELY(region_holds(region, address)))
        return region;
    for (unsigned bucket = region_bucket((uintptr_t)address >> REGION_GRANULE_SHIFT);; bucket++) {
        unsigned entry = atomic_load(&table->buckets[bucket % REGION_BUCKETS]);

        if (entry == 0)
            return NULL;
        region = atomic_load(&table->regions[entry - 1]);
        if (region_holds(region, address))
            return region;
    }
}

static inline size_t arena_free_slabs(const struct arena *arena)
{
    int64_t slabs = PEEK(arena->slabs) - PEEK(arena->claimed_slabs);

    return slabs > 0 ? (size_t)slabs : 0;
}

static inline size_t slab_of(const struct region *region, const void *address)
{
    return ((uintptr_t)address - region->base) / SLAB_BYTES;
}

static inline char *slab_address(const struct region *region, size_t slab)
{
    return (char *)(region->base + slab * SLAB_BYTES);
}

static inline bool slab_is_free(const struct region *region, size_t slab)
{
    return atomic_load(&region->free_slabs[slab / SUPERSLAB_SLABS]) >> slab % SUPERSLAB_SLABS & 1;
}

#endif
