/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves small objects out of a node's spans and back, and keeps the books of that. */
#ifndef HSL_NODE_SUPPLY_H
#define HSL_NODE_SUPPLY_H

#include "node/runs.h"

/*
 * Up to `wanted` objects: free slots of the class, or those of a new span, or guests. Untagged ones
 * carry the free mark. A guest is aligned to `align` or a cache line, whatever its stride.
 */
size_t hsl_supply_take(struct node *node, struct account *account, unsigned size_class,
                       size_t align, void **objects, size_t wanted);

/*
 * One object in a mixed span, where the free of an untagged one is not inline; or NULL. Tries the
 * span at `*hint`, and then a new one, since mixing a busy span would slow its other objects'
 * frees.
 */
void *hsl_supply_take_guest(struct node *node, struct account *account, unsigned size_class,
                            size_t align, _Atomic(char *) *hint);

/* Returns objects of `node` to their spans, and says in how many groups of neighbours. */
size_t hsl_supply_give(struct node *node, struct account *account, unsigned size_class,
                       void *const *objects, size_t count);

/* Returns the batch in one slot of a ring, if any, to its spans. */
void hsl_supply_drain_slot(struct node *node, struct account *account, struct ring *ring,
                           unsigned slot);

/* The same for every ring of the node, from slot `first` on. */
void hsl_supply_drain(struct node *node, struct account *account, unsigned first);

/* Recycles the node's spare span, if it has one and that is empty. */
void hsl_supply_drop_spare(struct node *node, struct account *account);

/* Whether freeing `object` would help to empty a span that is better left. */
bool hsl_supply_wants_back(const struct node *node, unsigned size_class, const void *object);

/* Gives up the spans and the superslab that the account has to itself, and reports its counts. */
void hsl_account_settle(struct account *account);

/*
 * A span that is being made, mixed or recycled is out of reach for a moment. So before it refuses,
 * a caller notes this, searches, and asks whether to search again. That waits, but not for long.
 */
static inline uint64_t supply_reshaping(const struct node *node)
{
    return atomic_load(&node->reshaping);
}

bool hsl_supply_may_have_missed(struct node *node, uint64_t noted);

#endif
