/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The books of a budget. Amounts are granules.
 *
 * charged = the live objects + every lcore's credit, and never rises above the limit. An lcore pays
 * from its credit and is repaid into it, with no atomic operation. It may hold credit only up to
 * its lease, and all leases together are 1/16 of the limit at most, so a refusal is never early by
 * more than that, whoever sleeps.
 */
#ifndef HSL_LCORE_BUDGET_H
#define HSL_LCORE_BUDGET_H

#include <hugeslab/budget.h>

#include "lcore/lcore.h"

struct budget {
    alignas(CACHE_LINE) struct hsl_budget hot;
    _Atomic uint64_t limit; /* in bytes */
    struct shared_heap *shared;
    struct registry_item item;

    alignas(CACHE_LINE) _Atomic uint64_t charged; /* and above it, a count of changes */
    _Atomic int64_t leased;
    _Atomic uint64_t peak;
    _Atomic int64_t refusals;
    _Atomic uint32_t floors; /* strict ones, so far */
};

/* Made with a heap's first budget. A budget's memory stays, so its objects may outlive it. */
struct budgets {
    struct registry registry;
    struct budget by_id[HSL_MAX_BUDGETS];
};

static inline struct budget *budget_of(const struct hsl_budget *hot)
{
    return (struct budget *)hot;
}

/* `number` is an id + 1 that has been in use. */
static inline struct budget *budget_by_number(const struct shared_heap *shared, unsigned number)
{
    return &atomic_load(&shared->budgets)->by_id[number - 1];
}

/* The highest number that a budget has had. */
static inline unsigned budget_numbers(const struct shared_heap *shared)
{
    const struct budgets *budgets = atomic_load(&shared->budgets);

    return budgets != NULL ? registry_ids_used(&budgets->registry) : 0;
}

/* False at the limit, and then counts a refusal. `lcore` is the caller's, or NULL. */
bool hsl_budget_charge(struct budget *budget, struct lcore *lcore, size_t granules);
void hsl_budget_repay(struct budget *budget, struct lcore *lcore, size_t granules);

/* Gives back the lcore's credit and lease with every budget. */
void hsl_budgets_settle(struct lcore *lcore);

/* hsl_budget_repay() into the lcore's credit, if that has the room. Orders nothing. */
static inline bool budget_repay_cached(struct lcore *lcore, size_t number, uint32_t granules)
{
    struct hsl_credit *credit = &lcore->hot.credits[number];
    uint32_t have = __atomic_load_n(&credit->have, __ATOMIC_RELAXED) + granules;

    if (HSL_UNLIKELY(have > credit->lease))
        return false;
    __atomic_store_n(&credit->have, (uint16_t)have, __ATOMIC_RELAXED);
    return true;
}

#endif
