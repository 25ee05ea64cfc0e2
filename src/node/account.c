/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/account.h"

/* An lcore reports to the node's counts once it is this share of the node out. */
#define REPORT_SHARE 1024
/* A node is tight while less than this share of its slabs is free. */
#define TIGHT_SHARE 8

void hsl_tally(struct node *node, struct account *account, unsigned row, enum tally tally,
               int64_t amount)
{
    if (account != NULL)
        count_add_alone(&account->since[tally], amount);
    if (account_with(account, node) != NULL && tally < TALLY_RING_OVERFLOWS)
        count_add_alone(&account->ledger[row][tally], amount);
    else
        count_add(&node->ledger[row][tally], amount);
}

static void report_bytes(struct account *account)
{
    int64_t bytes = PEEK(account->unreported_bytes);

    POKE(account->unreported_bytes, 0);
    if (bytes != 0)
        gauge_add(&account->node->used, bytes);
}

void hsl_tally_used(struct node *node, struct account *account, int64_t bytes)
{
    if (account_with(account, node) == NULL)
        gauge_add(&node->used, bytes);
    else if ((size_t)__builtin_labs(count_add_alone(&account->unreported_bytes, bytes)) >
             node_capacity(node) / REPORT_SHARE)
        report_bytes(account);
}

static void count_held(struct account *account, int64_t objects, int64_t bytes)
{
    count_add_alone(&account->objects, objects);
    if (count_add_alone(&account->held.now, bytes) > PEEK(account->held.peak))
        POKE(account->held.peak, PEEK(account->held.now));
}

void hsl_tally_reused(struct account *account, int64_t objects, int64_t slabs)
{
    count_held(account, objects, slabs * (int64_t)SLAB_BYTES);
    count_add_alone(&account->ledger[CLASS_LARGE][TALLY_HELD], slabs);
}

void hsl_tally_held(struct node *node, struct account *account, unsigned row, int64_t amount)
{
    int64_t bytes = row != ROW_LARGE_OBJECTS ? amount * hsl_classes[row].charge : 0;

    if (account == NULL) {
        count_add(&node->ledger[row][amount > 0 ? TALLY_TAKEN : TALLY_GIVEN],
                  __builtin_labs(amount));
    } else {
        count_held(account, row != CLASS_LARGE ? amount : 0, bytes);
        if (account->node == node)
            count_add_alone(&account->ledger[row][TALLY_HELD], amount);
        else
            count_add(&node->ledger[row][TALLY_HELD], amount);
    }
    if (bytes != 0)
        hsl_tally_used(node, account, bytes);
}

void hsl_node_review(struct node *node)
{
    bool tight = node_free_slabs(node) * TIGHT_SHARE < (size_t)PEEK(node->arena.slabs);

    if (tight != PEEK(node->tight))
        POKE(node->tight, tight);
}

static void report_slabs(struct account *account, bool always)
{
    struct node *node = account->node;
    int64_t slabs = PEEK(account->unreported_slabs);

    if (slabs != 0 && (always || PEEK(node->tight) ||
                       __builtin_labs(slabs) * REPORT_SHARE > PEEK(node->arena.slabs))) {
        POKE(account->unreported_slabs, 0);
        count_add(&node->claimed_slabs, slabs);
        hsl_node_review(node);
    }
}

static void report_class(struct account *account, unsigned size_class, int64_t slabs)
{
    POKE(account->unreported_class_slabs[size_class], 0);
    gauge_add(&account->node->class_slabs[size_class], slabs);
}

void hsl_tally_slabs(struct node *node, struct account *account, unsigned size_class, int64_t slabs)
{
    if (size_class == CLASS_PRIVATE || account_with(account, node) == NULL) {
        if (size_class == CLASS_PRIVATE)
            count_add(&node->metadata_slabs, slabs);
        else
            gauge_add(&node->class_slabs[size_class], slabs);
        count_add(&node->claimed_slabs, slabs);
        hsl_node_review(node);
        return;
    }
    int64_t of_class = PEEK(account->unreported_class_slabs[size_class]) + slabs;

    if (__builtin_labs(of_class) >
        (int64_t)min_size((size_t)PEEK(node->arena.slabs) / REPORT_SHARE, INT16_MAX))
        report_class(account, size_class, of_class);
    else
        POKE(account->unreported_class_slabs[size_class], (int16_t)of_class);
    count_add_alone(&account->unreported_slabs, slabs);
    report_slabs(account, false);
}

void hsl_account_report(struct account *account)
{
    report_bytes(account);
    report_slabs(account, true);
    for (unsigned size_class = 0; size_class <= CLASS_LARGE; size_class++) {
        if (PEEK(account->unreported_class_slabs[size_class]) != 0)
            report_class(account, size_class, PEEK(account->unreported_class_slabs[size_class]));
    }
}
