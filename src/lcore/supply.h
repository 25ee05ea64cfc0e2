/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moves objects out of a node and back, and keeps its books. `lcore` is the caller's: on any node,
 * or NULL.
 */
#ifndef HSL_LCORE_SUPPLY_H
#define HSL_LCORE_SUPPLY_H

#include "arena/run.h"
#include "lcore/lcore.h"

void hsl_tally(struct node *node, struct lcore *lcore, unsigned size_class, enum tally tally,
               int64_t amount);

/* Counts objects that the caller has come to hold, or (negative) has stopped holding. */
void hsl_tally_held(struct node *node, struct lcore *lcore, unsigned size_class, int64_t objects);

/* Brings the node's fill level up to date with this lcore. */
void hsl_tally_report(struct lcore *lcore);

/* Up to `wanted` objects from spans, old or new. */
size_t hsl_supply_take(struct node *node, struct lcore *lcore, unsigned size_class, void **objects,
                       size_t wanted);

/* Returns objects of `node` to their spans. */
void hsl_supply_give(const struct shared_heap *shared, struct node *node, struct lcore *lcore,
                     unsigned size_class, void *const *objects, size_t count);

/* Returns the batch in one slot of a ring, if any, to its spans. */
void hsl_supply_drain_slot(const struct shared_heap *shared, struct lcore *lcore, struct ring *ring,
                           unsigned slot);

/* The same for every ring of the node. */
void hsl_supply_drain(const struct shared_heap *shared, struct node *node, struct lcore *lcore);

/* Runs of kind SLAB_LARGE, SLAB_POOL or SLAB_METADATA. `align` is in slabs. */
struct run hsl_supply_claim(struct node *node, struct lcore *lcore, enum slab_kind kind,
                            size_t slabs, size_t align);
bool hsl_supply_resize(struct lcore *lcore, struct run run, size_t slabs);
void hsl_supply_release(struct lcore *lcore, struct run run);

static inline size_t node_rings_in_use(const struct node *node)
{
    return min_size(node->ring_count, (size_t)PEEK(node->handles));
}

#endif
