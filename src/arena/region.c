/* SPDX-License-Identifier: BSD-3-Clause */
#include "arena/region.h"

static void *carve(uintptr_t *cursor, size_t bytes)
{
    uintptr_t start = align_up(*cursor, CACHE_LINE);

    *cursor = start + bytes;
    return (void *)start;
}

static void carve_hints(uintptr_t *cursor, struct hints *hints, unsigned sets, size_t indices)
{
    void *memory = carve(cursor, 0);

    *cursor += hsl_hints_format(hints, memory, sets, indices);
}

struct region *hsl_region_format(const struct hsl_region *memory, size_t skip)
{
    uintptr_t start = (uintptr_t)memory->address, end = start + memory->bytes;
    uintptr_t cursor = start + skip;
    struct region *region = carve(&cursor, sizeof(*region));

    region->memory = *memory;
    region->base = align_down(start, SUPERSLAB_BYTES);
    region->superslabs = divide_up(end - region->base, SUPERSLAB_BYTES);

    size_t slabs = region->superslabs * SUPERSLAB_SLABS;

    region->free_slabs = carve(&cursor, region->superslabs * sizeof(*region->free_slabs));
    carve_hints(&cursor, &region->by_longest_run, SUPERSLAB_SLABS, region->superslabs);
    carve_hints(&cursor, &region->partial_spans, HSL_CLASSES, slabs);
    region->uses = carve(&cursor, slabs * sizeof(*region->uses));
    region->descriptors = carve(&cursor, slabs * sizeof(*region->descriptors));
    region->first_slab = divide_up(cursor - region->base, SLAB_BYTES);
    region->end_slab = (end - region->base) / SLAB_BYTES;
    return region;
}

bool hsl_region_register(struct region_table *table, struct region *region)
{
    uintptr_t start = (uintptr_t)region->memory.address;
    uintptr_t first = start >> REGION_GRANULE_SHIFT;
    size_t granules = ((start + region->memory.bytes - 1) >> REGION_GRANULE_SHIFT) - first + 1;
    unsigned index = HSL_MAX_REGIONS;

    /* A quarter of the buckets stay empty, so that a search ends soon. */
    if (atomic_fetch_add(&table->buckets_used, granules) + granules <= REGION_BUCKETS / 4 * 3) {
        for (index = 0; index < HSL_MAX_REGIONS; index++) {
            if (atomic_compare_exchange_strong(&table->regions[index], &(struct region *){NULL},
                                               region))
                break;
        }
    }
    if (index == HSL_MAX_REGIONS) {
        atomic_fetch_sub(&table->buckets_used, granules);
        return false;
    }
    for (uintptr_t granule = first; granule < first + granules; granule++) {
        unsigned bucket = region_bucket(granule);

        while (!atomic_compare_exchange_strong(&table->buckets[bucket % REGION_BUCKETS],
                                               &(uint16_t){0}, (uint16_t)(index + 1)))
            bucket++;
    }
    return true;
}
