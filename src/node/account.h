/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An lcore's account with its node: its part of the counts, and the spans and superslab that it
 * keeps out of the others' searches for now. Both exist so that lcores which allocate side by side
 * write no cache line in common. Its thread alone writes it.
 *
 * An `account` argument is always the caller's own. It may be with another node than the memory in
 * hand, or NULL for a thread without an lcore.
 */
#ifndef HSL_NODE_ACCOUNT_H
#define HSL_NODE_ACCOUNT_H

#include "node/heap.h"

struct account {
    struct node *node;
    unsigned number; /* what spans and rings know the lcore by: its id + 1 */
    int growth;      /* slabs that it has lately claimed for spans; negative: released */
    /* Not yet added to the node's counts. */
    _Atomic int64_t unreported_bytes;
    _Atomic int64_t unreported_slabs;
    _Atomic int16_t unreported_class_slabs[CLASSES + 1];
    /* Of any node: since the handle was made, and since the attach. */
    _Atomic int64_t frees, objects;
    struct gauge held; /* bytes */
    _Atomic int64_t since[TALLY_FAILURES + 1];
    /* On its own node, since the handle was made. */
    _Atomic int64_t ledger[ROWS][TALLY_RING_OVERFLOWS];
    /* The span of each class that may have free slots and no hint. Its holes are known to all. */
    _Atomic(char *) span[CLASSES];
    /* An address in the superslab that searches pass over, or NULL. */
    _Atomic(char *) superslab;
};

/* The account if it is with that node, or else NULL. */
static inline struct account *account_with(struct account *account, const struct node *node)
{
    return account != NULL && account->node == node ? account : NULL;
}

static inline unsigned account_number(const struct account *account)
{
    return account != NULL ? account->number : 0;
}

/* For events: not TALLY_HELD, TALLY_TAKEN or TALLY_GIVEN. */
void hsl_tally(struct node *node, struct account *account, unsigned row, enum tally tally,
               int64_t amount);

/*
 * Counts objects that the caller took from the node or (negative) gave back. Until then they are
 * "held", whether live or cached.
 */
void hsl_tally_held(struct node *node, struct account *account, unsigned row, int64_t amount);

/* The two halves of that, for large objects that an lcore keeps: the fill level goes on counting
 * them. */
void hsl_tally_reused(struct account *account, int64_t objects, int64_t slabs);
void hsl_tally_used(struct node *node, struct account *account, int64_t bytes);

/* Counts slabs that were claimed or (negative) released. CLASS_PRIVATE stands for metadata. */
void hsl_tally_slabs(struct node *node, struct account *account, unsigned size_class,
                     int64_t slabs);

/* Brings the node's counts up to date with this account. */
void hsl_account_report(struct account *account);

/* Decides again whether the node is tight. */
void hsl_node_review(struct node *node);

#endif
