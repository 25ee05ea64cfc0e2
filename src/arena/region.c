/* SPDX-License-Identifier: BSD-3-Clause */
#include "arena/region.h"

static void *carve(uintptr_t *cursor, size_t bytes)
{
    uintptr_t start = align_up(*cursor, CACHE_LINE);

    *cursor = start + bytes;
    return (void *)start;
}

static void carve_tree(uintptr_t *cursor, struct fit_tree *tree, size_t indices)
{
    void *memory = carve(cursor, 0);

    *cursor += hsl_fit_format(tree, memory, indices);
}

static size_t first_piece(const struct region *region)
{
    return (uintptr_t)region->memory.address >> DIRECTORY_SHIFT;
}

static size_t pieces_of(const struct region *region)
{
    return (((uintptr_t)region->memory.address + region->memory.bytes - 1) >> DIRECTORY_SHIFT) -
           first_piece(region) + 1;
}

struct region *hsl_region_format(const struct hsl_region *memory, size_t skip, unsigned classes)
{
    uintptr_t start = (uintptr_t)memory->address, end = start + memory->bytes;
    uintptr_t cursor = start + skip;
    struct region *region = carve(&cursor, sizeof(*region));

    region->memory = *memory;
    region->base = align_down(start, SUPERSLAB_BYTES);

    size_t superslabs = divide_up(end - region->base, SUPERSLAB_BYTES);
    size_t slabs = superslabs * SUPERSLAB_SLABS;

    region->superslab_count = superslabs;
    region->directories = carve(&cursor, pieces_of(region) * DIRECTORY_ENTRIES * sizeof(uint16_t));
    region->superslabs = carve(&cursor, superslabs * sizeof(*region->superslabs));
    region->owners = carve(&cursor, superslabs * sizeof(*region->owners));
    carve_tree(&cursor, &region->short_runs, superslabs);
    carve_tree(&cursor, &region->long_runs, superslabs);
    carve_tree(&cursor, &region->holes, slabs);

    void *hints = carve(&cursor, 0);

    cursor += hsl_hints_format(&region->partial_spans, hints, classes, slabs);
    region->slabs = carve(&cursor, slabs * sizeof(*region->slabs));
    region->descriptors = carve(&cursor, slabs * sizeof(*region->descriptors));
    region->maps = carve(&cursor, slabs * MAP_WORDS * sizeof(*region->maps));
    region->first_slab = divide_up(cursor - region->base, SLAB_BYTES);
    region->end_slab = (end - region->base) / SLAB_BYTES;
    POKE(region->dirty_end, region->first_slab);
    return region;
}

/*
 * The directory's entry for the superslab of `address`. If its piece has no directory yet, the
 * region with the number `lender` lends its own; with 0, the result is NULL.
 */
static _Atomic uint16_t *entry_for(const struct region_table *table, uintptr_t address,
                                   unsigned lender)
{
    size_t piece = address >> DIRECTORY_SHIFT;

    for (unsigned bucket = (uint32_t)piece * 0x9e3779b1u >> (32 - REGION_BUCKET_BITS);; bucket++) {
        _Atomic uint16_t *place = (_Atomic uint16_t *)&table->buckets[bucket % REGION_BUCKETS];
        uint16_t number = atomic_load(place);

        if (number == 0 && lender == 0)
            return NULL;
        if (number == 0 && atomic_compare_exchange_strong(place, &number, (uint16_t)lender))
            number = (uint16_t)lender;

        const struct region *region = atomic_load(&table->regions[number - 1]);

        if (piece - first_piece(region) < pieces_of(region))
            return &region->directories[(piece - first_piece(region)) * DIRECTORY_ENTRIES +
                                        address / SUPERSLAB_BYTES % DIRECTORY_ENTRIES];
    }
}

struct region *hsl_region_look_up(const struct region_table *table, const void *address)
{
    /* A region that begins inside a superslab is long enough to hold the first byte of the next. */
    for (size_t ahead = 0; ahead <= SUPERSLAB_BYTES; ahead += SUPERSLAB_BYTES) {
        const _Atomic uint16_t *entry = entry_for(table, (uintptr_t)address + ahead, 0);
        unsigned number = entry != NULL ? atomic_load(entry) : 0;
        struct region *region = number != 0 ? atomic_load(&table->regions[number - 1]) : NULL;

        if (region != NULL && region_holds(region, address))
            return region;
    }
    return NULL;
}

bool hsl_region_register(struct region_table *table, struct region *region)
{
    uintptr_t start = (uintptr_t)region->memory.address;
    size_t pieces = pieces_of(region);
    unsigned index = HSL_MAX_REGIONS;

    /* A quarter of the buckets stay empty, so that a search ends soon. */
    if (atomic_fetch_add(&table->buckets_used, pieces) + pieces <= REGION_BUCKETS / 4 * 3) {
        for (index = 0; index < HSL_MAX_REGIONS; index++) {
            if (atomic_compare_exchange_strong(&table->regions[index], &(struct region *){NULL},
                                               region))
                break;
        }
    }
    if (index == HSL_MAX_REGIONS) {
        atomic_fetch_sub(&table->buckets_used, pieces);
        return false;
    }
    /* Release: the region. Pairs with the load in hsl_region_look_up(). */
    for (uintptr_t at = align_up(start, SUPERSLAB_BYTES); at < start + region->memory.bytes;
         at += SUPERSLAB_BYTES)
        atomic_store_explicit(entry_for(table, at, index + 1), (uint16_t)(index + 1),
                              memory_order_release);
    return true;
}
