/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/owners.h"

#include "node/runs.h"

_Static_assert(SUPERSLAB_BYTES / CACHE_LINE * sizeof(uint16_t) <= SLAB_BYTES,
               "a table is one slab");

bool hsl_owners_provide(struct region *region, const void *address)
{
    _Atomic(uint16_t *) *place = &region->owners[slab_of(region, address) / SUPERSLAB_SLABS];

    if (atomic_load(place) != NULL)
        return true;
    struct run run = hsl_supply_claim(node_of(region), NULL, SLAB_METADATA, 1, 1);

    if (run.region == NULL)
        return atomic_load(place) != NULL;
    if (!atomic_compare_exchange_strong(place, &(uint16_t *){NULL},
                                        memset(run_address(run), 0, SLAB_BYTES)))
        hsl_supply_release(NULL, run);
    return true;
}

void hsl_owners_provide_all(struct shared_heap *shared)
{
    for (uint64_t nodes = atomic_load(&shared->node_mask); nodes != 0; nodes &= nodes - 1) {
        FOR_EACH_REGION(region, &node_by_id(shared, __builtin_ctzll(nodes))->arena) {
            for (size_t slab = region->first_slab; slab < region->end_slab;
                 slab = align_up(slab + 1, SUPERSLAB_SLABS)) {
                if (!hsl_owners_provide(region, slab_address(region, slab)))
                    break;
            }
        }
    }
}
