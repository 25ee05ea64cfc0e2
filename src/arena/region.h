/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A region is one range of a node's memory: its tables, then slabs. Slabs and superslabs are
 * numbered from the 2 MiB boundary at or below its start, so a superslab never crosses a hugepage.
 * docs/design.md has a glossary of the engine's words.
 */
#ifndef HSL_ARENA_REGION_H
#define HSL_ARENA_REGION_H

#include <hugeslab/pool.h>

#include "arena/fit.h"
#include "arena/hint.h"

#define SLAB_BYTES ((size_t)1 << HSL_SLAB_SHIFT)
#define SUPERSLAB_SLABS 32
#define SUPERSLAB_BYTES (SUPERSLAB_SLABS * SLAB_BYTES)
#define GRANULE ((size_t)32) /* every stride is a multiple of it */
#define SLAB_GRANULES (SLAB_BYTES / GRANULE)
#define SPAN_WORDS (SLAB_GRANULES / 64)
#define MAP_WORDS (SLAB_GRANULES / 32) /* for each slab of a mixed span */

/* In bits 8 to 10 of a slab's facts. */
enum slab_kind {
    SLAB_NONE, /* free, or a later slab of a large object */
    SLAB_SPAN, /* small objects */
    SLAB_LARGE,
    SLAB_CACHED, /* a freed large object that an lcore keeps */
    SLAB_POOL,
    SLAB_METADATA,
};

/* The descriptor of a run of slabs, found by its first. slab/span.h says how a span uses it. */
struct descriptor {
    alignas(CACHE_LINE) _Atomic uint64_t state;
    _Atomic uint32_t slabs;
    uint32_t first_offset; /* of slot 0 */
    uint32_t stride;
    uint32_t reciprocal;          /* 2^32 / stride, rounded up */
    _Atomic uint32_t taker;       /* id + 1 of the lcore that last took from the span, or 0 */
    _Atomic uint32_t range_index; /* for a pool, in every slab of the run */
    _Atomic uint64_t free_slots[SPAN_WORDS];
    /* For a pool. */
    struct hsl_pool_range range;
    char *next_run;
};

/* A cache line each, so that lcores in different superslabs share nothing. */
struct superslab {
    alignas(CACHE_LINE) _Atomic uint32_t free_slabs;
};

/* The regions of one node. */
struct arena {
    _Atomic(struct region *) first;
    _Atomic int64_t slabs;
};

/* Constant once published, but for `next`, `dirty_end` and what the tables hold. */
struct region {
    struct hsl_region memory;
    uintptr_t base;
    struct hsl_slab *slabs; /* dense and rarely written, since every untagged free reads it */
    struct descriptor *descriptors;
    struct superslab *superslabs;
    _Atomic uint64_t *maps;      /* MAP_WORDS for each slab */
    _Atomic(uint16_t *) *owners; /* by superslab; see node/owners.h */
    size_t superslab_count;
    size_t first_slab, end_slab; /* the usable ones */
    struct arena *arena;
    _Atomic(struct region *) next;
    _Atomic uint16_t *directories; /* one for each 4 GiB that it touches; see region_find() */
    _Atomic size_t dirty_end;      /* no slab from here on has been used and given back */
    struct fit_tree short_runs;    /* by superslab: its longest run of free slabs */
    struct fit_tree long_runs;     /* the same for runs that go on into a neighbour */
    struct fit_tree holes;         /* by span: its longest run of free granules */
    struct hints partial_spans;    /* for each class: spans that have a free slot */
};

#define DIRECTORY_SHIFT 32
#define DIRECTORY_ENTRIES (((size_t)1 << DIRECTORY_SHIFT) / SUPERSLAB_BYTES)
#define REGION_BUCKET_BITS 13
#define REGION_BUCKETS (1u << REGION_BUCKET_BITS)

/*
 * Finds the region of an address in constant time. The address space is cut into pieces of 4 GiB.
 * The first region to touch a piece lends it a directory, which the buckets find by hashing. For
 * each superslab of the piece, that names the region which holds its first byte.
 */
struct region_table {
    _Atomic(struct region *) regions[HSL_MAX_REGIONS];
    _Atomic uint16_t buckets[REGION_BUCKETS]; /* index + 1; open addressing, never removed */
    _Atomic size_t buckets_used;
};

#define FOR_EACH_REGION(each, of_arena)                                                            \
    for (struct region * (each) = atomic_load(&(of_arena)->first); (each) != NULL;                 \
         (each) = atomic_load(&(each)->next))

/* Lays the tables out in zeroed memory, behind its first `skip` bytes. No slab is free yet. */
struct region *hsl_region_format(const struct hsl_region *memory, size_t skip, unsigned classes);

/* Makes the region known by its addresses. False if the table is full. */
bool hsl_region_register(struct region_table *table, struct region *region);

struct region *hsl_region_look_up(const struct region_table *table, const void *address);

static inline bool region_holds(const struct region *region, const void *address)
{
    return (uintptr_t)address - (uintptr_t)region->memory.address < region->memory.bytes;
}

/* NULL if no region holds the address. */
static inline struct region *region_find(const struct region_table *table, const void *address)
{
    struct region *region = atomic_load(&table->regions[0]);

    return HSL_LIKELY(region_holds(region, address)) ? region : hsl_region_look_up(table, address);
}

/* NULL past the last. */
static inline struct region *region_by_index(const struct region_table *table, size_t index)
{
    return index < HSL_MAX_REGIONS ? atomic_load(&table->regions[index]) : NULL;
}

static inline size_t slab_of(const struct region *region, const void *address)
{
    return ((uintptr_t)address - region->base) / SLAB_BYTES;
}

static inline char *slab_address(const struct region *region, size_t slab)
{
    return (char *)(region->base + slab * SLAB_BYTES);
}

static inline uint32_t superslab_mask(const struct region *region, size_t superslab)
{
    return atomic_load(&region->superslabs[superslab].free_slabs);
}

static inline bool slab_is_free(const struct region *region, size_t slab)
{
    return superslab_mask(region, slab / SUPERSLAB_SLABS) >> slab % SUPERSLAB_SLABS & 1;
}

/* Orders nothing: the atomic that hands over an object or a run publishes its slabs' entries. */
static inline uint32_t slab_facts(const struct region *region, size_t slab)
{
    return __atomic_load_n(&region->slabs[slab].facts, __ATOMIC_RELAXED);
}

static inline enum slab_kind slab_kind(const struct region *region, size_t slab)
{
    return (enum slab_kind)(slab_facts(region, slab) >> 8 & 7);
}

static inline void slab_label(struct region *region, size_t slab, enum slab_kind kind,
                              unsigned size_class)
{
    __atomic_store_n(&region->slabs[slab].facts, (uint32_t)kind << 8 | size_class,
                     __ATOMIC_RELAXED);
}

#endif
