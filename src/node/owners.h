/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which budget an untagged object is charged to. Once a heap has budgets, each superslab has a
 * table of one slab, with an entry for each cache line: the number of the budget of the object that
 * begins there, or 0. Objects that share a line with another's start are never entered. (A tagged
 * object has the number in its tag, unless the heap is checked.)
 */
#ifndef HSL_NODE_OWNERS_H
#define HSL_NODE_OWNERS_H

#include "node/heap.h"

/* Makes the table of the superslab that holds `address`. False if memory is short. */
bool hsl_owners_provide(struct region *region, const void *address);

/* The same for all that lack one, as far as memory goes. */
void hsl_owners_provide_all(struct shared_heap *shared);

/* NULL if there is no table. Only the object's holder may use the entry. */
static inline uint16_t *owner_entry(const struct region *region, const void *object)
{
    size_t offset = (uintptr_t)object - region->base;
    uint16_t *table = atomic_load(&region->owners[offset / SUPERSLAB_BYTES]);

    return table != NULL ? &table[offset % SUPERSLAB_BYTES / CACHE_LINE] : NULL;
}

#endif
