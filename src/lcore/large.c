/* SPDX-License-Identifier: BSD-3-Clause */
/* A slot holds a run's address plus its length in slabs. Whoever swaps it for 0 has the run. */
#include "lcore/large.h"

#include "node/runs.h"

/* An lcore keeps runs only once it has turned this often between freeing and allocating them. */
#define TURNS 8

static size_t slabs_in(uintptr_t slot)
{
    return slot % SLAB_BYTES;
}

static struct run empty_slot(struct lcore *keeper, size_t index)
{
    uintptr_t slot = atomic_exchange(&keeper->runs[index], 0);

    return slot != 0 ? run_at(&keeper->node->shared->regions, (void *)slot) : (struct run){0};
}

static void release_slot(struct lcore *keeper, size_t index, struct account *account)
{
    struct run run = empty_slot(keeper, index);

    if (run.region != NULL)
        hsl_supply_release(account, run);
}

struct run hsl_large_get(struct lcore *lcore, size_t slabs, size_t most, size_t align)
{
    size_t best = SIZE_MAX;

    if (lcore->large_turns < TURNS) {
        lcore->large_turns += lcore->large_turns % 2;
        return (struct run){0};
    }
    /* What fits in a superslab has to lie within one. */
    most = slabs <= SUPERSLAB_SLABS ? min_size(most, SUPERSLAB_SLABS) : most;
    for (size_t index = 0; index < RUN_SLOTS; index++)
        best = min_size(best, (slabs_in(PEEK(lcore->runs[index])) - slabs) * RUN_SLOTS + index);
    if (best / RUN_SLOTS > most - slabs ||
        PEEK(lcore->runs[best % RUN_SLOTS]) / SLAB_BYTES % align != 0)
        return (struct run){0};
    struct run run = empty_slot(lcore, best % RUN_SLOTS);

    if (run.region != NULL)
        hsl_supply_set_cached(&lcore->account, run, false);
    return run;
}

void hsl_large_put(struct lcore *lcore, struct run run)
{
    size_t slabs = run_slabs(run), kept = slabs, vacant = RUN_SLOTS;
    size_t allowed = min_size(node_share(lcore->node) / 4 / SLAB_BYTES, SLAB_BYTES - 1);

    if (lcore->large_turns < TURNS || slabs > allowed / 2 || PEEK(lcore->node->tight)) {
        lcore->large_turns |= 1;
        hsl_supply_release(&lcore->account, run);
        return;
    }
    for (size_t index = 0; index < RUN_SLOTS; index++) {
        size_t length = slabs_in(PEEK(lcore->runs[index]));

        kept += length;
        vacant = length == 0 ? index : vacant;
    }
    for (size_t tries = 0; (kept > allowed || vacant == RUN_SLOTS) && tries < RUN_SLOTS; tries++) {
        vacant = lcore->run_victim++ % RUN_SLOTS;
        kept -= slabs_in(PEEK(lcore->runs[vacant]));
        release_slot(lcore, vacant, &lcore->account);
    }
    hsl_region_mark_dirty(run.region, run.slab + slabs);
    hsl_supply_set_cached(&lcore->account, run, true);
    if (!PEEK(lcore->has_runs))
        atomic_store(&lcore->has_runs, true);
    /* Release: the last use of the object. Pairs with the exchange in empty_slot(). */
    atomic_store_explicit(&lcore->runs[vacant], (uintptr_t)run_address(run) + slabs,
                          memory_order_release);
}

void hsl_large_flush(struct lcore *keeper, struct account *account)
{
    if (!atomic_load(&keeper->has_runs))
        return;
    for (size_t index = 0; index < RUN_SLOTS; index++) {
        if (PEEK(keeper->runs[index]) != 0)
            release_slot(keeper, index, account);
    }
    if (account == &keeper->account)
        POKE(keeper->has_runs, false);
}

size_t hsl_large_kept_slabs(const struct lcore *lcore)
{
    size_t slabs = 0;

    for (size_t index = 0; index < RUN_SLOTS; index++)
        slabs += slabs_in(PEEK(lcore->runs[index]));
    return slabs;
}
