/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes runs of slabs from a node and gives them back, and keeps the books of that. */
#ifndef HSL_NODE_RUNS_H
#define HSL_NODE_RUNS_H

#include "arena/run.h"
#include "node/account.h"

/* Runs of kind SLAB_LARGE, SLAB_POOL or SLAB_METADATA. `align` is in slabs. */
struct run hsl_supply_claim(struct node *node, struct account *account, enum slab_kind kind,
                            size_t slabs, size_t align);

/* The same, but also reads every superslab's mask before it refuses more than a superslab. */
struct run hsl_supply_claim_anywhere(struct node *node, struct account *account,
                                     enum slab_kind kind, size_t slabs, size_t align);

/* Takes those kinds, and SLAB_CACHED. */
void hsl_supply_release(struct account *account, struct run run);

/* For large objects: hsl_run_resize(), and freeing the first `slabs` to return the rest. */
bool hsl_supply_resize(struct account *account, struct run run, size_t slabs);
struct run hsl_supply_drop_front(struct account *account, struct run run, size_t slabs);

/* Turns a large object into a run of kind SLAB_CACHED, which nobody holds, and back. */
void hsl_supply_set_cached(struct account *account, struct run run, bool cached);

/* The slabs of a span: from `fewest` to `most`, and back. `account` is with that node, or NULL. */
struct run hsl_supply_claim_span(struct node *node, struct account *account, unsigned size_class,
                                 size_t fewest, size_t most);
void hsl_supply_release_span(struct account *account, struct run run, unsigned size_class);

/*
 * Lets searches find the account's private superslab again, and returns whether it was hidden. Any
 * thread may call it, but only the account's own may pass `forget`, which also gives the superslab
 * up.
 */
bool hsl_account_show_superslab(struct account *account, bool forget);

/* Whether the account may keep memory from others, because they have plenty. */
static inline bool account_may_keep(const struct account *account)
{
    return account != NULL && !PEEK(account->node->tight) &&
           node_capacity(account->node) >= 32 * MIB * (size_t)PEEK(account->node->attached);
}

/* With fewer free slabs than this, a node keeps a spare span. */
#define SPARE_BELOW 16

#endif
