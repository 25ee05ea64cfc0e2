/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Getting back free memory that lcores hold, without their help. `lcore` is the caller's, of any
 * node, or NULL, and `pid` is the caller's process.
 */
#ifndef HSL_LCORE_RECLAIM_H
#define HSL_LCORE_RECLAIM_H

#include "lcore/lcore.h"

/* Flushes the caller's cache, and empties the node's rings. */
void hsl_reclaim_own(struct node *node, struct lcore *lcore);

/* Takes the large objects that `other` keeps and, if it is parked, its cache. False if it had none.
 */
bool hsl_reclaim_from(struct lcore *other, struct lcore *lcore, int pid);

/* Both, for every lcore of the node. */
void hsl_reclaim_all(struct node *node, struct lcore *lcore, int pid);

/* hsl_reclaim_from() one lcore of the caller's node, a different one for each `turn`. */
void hsl_reclaim_one(struct lcore *lcore, size_t turn);

/* ---- park.c ---- */

/* Empties the cache of an lcore, if it is parked. */
bool hsl_park_empty(struct lcore *lcore, int pid);

/* Goes on where process `dead` was killed in hsl_park_empty() of that lcore. */
void hsl_park_take_over(struct lcore *lcore, int dead, int pid);

/* For an lcore that is being detached: releases its stacks' block, or leaves that to a borrower. */
void hsl_park_abandon(struct lcore *lcore);

/* Neither parked nor on loan. */
bool hsl_park_is_awake(const struct lcore *lcore);

/* Takes the cache back into use if its loan has ended. */
void hsl_park_review(struct lcore *lcore);

/* The handle, or NULL if a slow path has to do without it. `lcore` may be NULL. */
static inline struct lcore *lcore_if_ready(struct lcore *lcore)
{
    if (HSL_UNLIKELY(lcore != NULL && lcore->lent))
        hsl_park_review(lcore);
    return lcore != NULL && !lcore->lent ? lcore : NULL;
}

#endif
