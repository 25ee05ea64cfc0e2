/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Credit leaves an lcore before it leaves `charged`, and enters `charged` first. So whoever looks
 * or is killed in between takes it for live objects, and the limit holds.
 *
 * After a change of the limit, sleeping lcores may hold more credit than the new one allows. So the
 * budget turns strict: nobody may spend credit, and a charge leaves it all out of the reckoning.
 * That lasts until the books fit the new limit.
 */
#include "lcore/budget.h"

#define LEASE_SHARE 16
/*
 * Added to `charged` with every update, so that a swap notices one that left the amount as it was.
 */
#define CHANGE ((uint64_t)1 << 42) /* 2^42 granules are more than a heap has */
/* A floor with this bit is above any credit. The bits below tell one strict spell from the next. */
#define STRICT 0x40000000

static uint64_t amount_in(uint64_t charged)
{
    return charged % CHANGE;
}

static uint64_t limit_of(const struct budget *budget)
{
    return min_size(atomic_load(&budget->limit) / GRANULE, CHANGE - 1);
}

static int32_t floor_of(const struct budget *budget)
{
    return __atomic_load_n(&budget->hot.floor, __ATOMIC_SEQ_CST);
}

/* Orders nothing. What lowers `charged` afterwards publishes a credit that was lowered. */
static size_t exchange_credit(struct hsl_credit *credit, size_t have)
{
    size_t had = __atomic_load_n(&credit->have, __ATOMIC_RELAXED);

    HSL_PUBLISH(credit->have, (uint16_t)have);
    return had;
}

/* `charged` was read before this. */
static uint64_t less_all_credit(const struct budget *budget, uint64_t charged)
{
    FOR_EACH_LCORE(lcore, budget->shared)
        charged -= min_size(charged, __atomic_load_n(&lcore->hot.credits[budget->hot.number].have,
                                                     __ATOMIC_RELAXED));
    return charged;
}

static void uncharge(struct budget *budget, size_t granules)
{
    if (granules != 0)
        atomic_fetch_add(&budget->charged, CHANGE - granules);
}

static void end_lease(struct budget *budget, struct hsl_credit *credit)
{
    int64_t lease = credit->lease;

    if (lease != 0) {
        uncharge(budget, exchange_credit(credit, 0));
        HSL_PUBLISH(credit->lease, 0);
        atomic_fetch_sub(&budget->leased, lease);
    }
}

static bool leases_fit(const struct budget *budget, int64_t leased)
{
    return (uint64_t)leased <= limit_of(budget) / LEASE_SHARE;
}

/* An even share among today's lcores, if one is left. */
static void begin_lease(struct budget *budget, struct lcore *lcore, struct hsl_credit *credit)
{
    size_t lcores = (size_t)PEEK(lcore->node->attached) *
                    (size_t)__builtin_popcountll(PEEK(budget->shared->node_mask));
    int64_t lease =
        (int64_t)min_size(limit_of(budget) / LEASE_SHARE / max_size(lcores, 1), UINT16_MAX);

    if (lease == 0 || !leases_fit(budget, atomic_load(&budget->leased) + lease))
        return;
    if (leases_fit(budget, atomic_fetch_add(&budget->leased, lease) + lease))
        HSL_PUBLISH(credit->lease, (uint16_t)lease);
    else
        atomic_fetch_sub(&budget->leased, lease);
}

/* No two are the same, so a new floor fails whoever was about to relax the budget. */
static int32_t new_strict_floor(struct budget *budget)
{
    return STRICT | (int32_t)(atomic_fetch_add(&budget->floors, 1) % STRICT);
}

static bool swap_floor(struct budget *budget, int32_t seen, int32_t next)
{
    return __atomic_compare_exchange_n(&budget->hot.floor, &seen, next, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

/*
 * A charge that leaves credit out of the reckoning changes the floor and then `charged`. Relaxing
 * changes them in the other order. So of two that overlap, one fails a swap.
 */
static bool stays_strict(struct budget *budget)
{
    int32_t floor = floor_of(budget);

    return floor != 0 &&
           (swap_floor(budget, floor, new_strict_floor(budget)) || floor_of(budget) != 0);
}

static void try_to_relax(struct budget *budget)
{
    int32_t floor = floor_of(budget);
    uint64_t word = atomic_load(&budget->charged);

    if (floor != 0 && leases_fit(budget, atomic_load(&budget->leased)) &&
        amount_in(word) <= limit_of(budget) &&
        atomic_compare_exchange_strong(&budget->charged, &word, word + CHANGE))
        swap_floor(budget, floor, 0);
}

/* The lcore's credit, with a lease if it can have one; NULL if it has none. */
static struct hsl_credit *review_lease(struct budget *budget, struct lcore *lcore)
{
    struct hsl_credit *credit = lcore != NULL ? &lcore->hot.credits[budget->hot.number] : NULL;

    if (HSL_UNLIKELY(floor_of(budget) != 0)) {
        if (credit != NULL)
            end_lease(budget, credit);
        try_to_relax(budget);
        return NULL;
    }
    if (credit != NULL && credit->lease == 0)
        begin_lease(budget, lcore, credit);
    return credit != NULL && credit->lease != 0 ? credit : NULL;
}

static void note_peak(struct budget *budget, uint64_t used)
{
    for (uint64_t peak = atomic_load(&budget->peak);
         used > peak && !atomic_compare_exchange_weak(&budget->peak, &peak, used);)
        continue;
}

bool hsl_budget_charge(struct budget *budget, struct lcore *lcore, size_t granules)
{
    struct hsl_credit *credit = review_lease(budget, lcore);
    size_t had = credit != NULL ? exchange_credit(credit, 0) : 0, extra;

    if (had >= granules) {
        if (credit != NULL)
            exchange_credit(credit, had - granules);
        return true;
    }
    uint64_t word = atomic_load(&budget->charged), others, limit;

    /* A change of the limit changes the word too, and so fails the swap. */
    do {
        limit = limit_of(budget);
        others = amount_in(word) - had;
        if (others + granules > limit && stays_strict(budget))
            others = less_all_credit(budget, others);
        if (others > limit || granules > limit - others) {
            if (credit != NULL)
                exchange_credit(credit, had);
            count_add(&budget->refusals, 1);
            return false;
        }
        extra = credit != NULL ? min_size(credit->lease / 2, (limit - others - granules) / 2) : 0;
    } while (!atomic_compare_exchange_weak(&budget->charged, &word,
                                           word + CHANGE - had + granules + extra));
    if (credit != NULL)
        exchange_credit(credit, extra);
    note_peak(budget, others + granules);
    return true;
}

void hsl_budget_repay(struct budget *budget, struct lcore *lcore, size_t granules)
{
    if (lcore != NULL && granules <= UINT16_MAX &&
        budget_repay_cached(lcore, budget->hot.number, (uint32_t)granules))
        return;
    struct hsl_credit *credit = review_lease(budget, lcore);

    if (credit != NULL) {
        size_t total = exchange_credit(credit, 0) + granules;
        size_t kept = min_size(total, credit->lease / 2);

        exchange_credit(credit, kept);
        granules = total - kept;
    }
    uncharge(budget, granules);
}

void hsl_budgets_settle(struct lcore *lcore)
{
    const struct shared_heap *shared = lcore->node->shared;

    for (unsigned number = budget_numbers(shared); number > 0; number--) {
        if (lcore->hot.credits[number].lease != 0)
            end_lease(budget_by_number(shared, number), &lcore->hot.credits[number]);
    }
}

void hsl_budget_set_limit(struct hsl_budget *hot, size_t limit)
{
    struct budget *budget = budget_of(hot);

    atomic_store(&budget->limit, limit);
    atomic_fetch_add(&budget->charged, CHANGE);
    __atomic_store_n(&hot->floor, new_strict_floor(budget), __ATOMIC_SEQ_CST);
    try_to_relax(budget);
}

size_t hsl_budget_used(const struct hsl_budget *hot)
{
    const struct budget *budget = budget_of(hot);

    return less_all_credit(budget, amount_in(atomic_load(&budget->charged))) * GRANULE;
}
