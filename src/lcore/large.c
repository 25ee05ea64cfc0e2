/* SPDX-License-Identifier: BSD-3-Clause */
/* A slot holds a run's address plus its length in slabs. Whoever swaps it for 0 has the run. */
#include "lcore/large.h"

#include "node/runs.h"

/* An lcore keeps runs only once it has turned this often between freeing and allocating them. */
#define TURNS 8
#define LONGEST (INT16_MAX / RUN_SLOTS) /* in slabs */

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

/* Of the lengths that are at least `slabs`: the least excess * RUN_SLOTS + index; else negative. */
static int best_fit(const struct lcore *lcore, size_t slabs)
{
    int16_t best = INT16_MAX;

    /* In 16 bits and with a bias, so that it compiles to a few vector instructions. */
    for (int16_t index = 0; index < RUN_SLOTS; index++) {
        int16_t key =
            (int16_t)((lcore->run_lengths[index] - (int16_t)slabs) * RUN_SLOTS + index + INT16_MIN);

        best = key < best ? key : best;
    }
    return (int16_t)(best - INT16_MIN);
}

static size_t total_length(const struct lcore *lcore)
{
    int16_t total = 0;

    for (size_t index = 0; index < RUN_SLOTS; index++)
        total = (int16_t)(total + lcore->run_lengths[index]);
    return (size_t)total;
}

struct run hsl_large_get(struct lcore *lcore, size_t slabs, size_t most, size_t align)
{
    if (lcore->large_turns < TURNS) {
        lcore->large_turns += lcore->large_turns % 2;
        return (struct run){0};
    }
    /* What fits in a superslab has to lie within one. */
    most = slabs <= SUPERSLAB_SLABS ? min_size(most, SUPERSLAB_SLABS) : most;

    size_t best = slabs <= LONGEST ? (size_t)best_fit(lcore, slabs) : SIZE_MAX;
    size_t index = best % RUN_SLOTS;

    if (best / RUN_SLOTS > most - slabs ||
        (PEEK(lcore->runs[index]) / SLAB_BYTES & (align - 1)) != 0)
        return (struct run){0};
    struct run run = empty_slot(lcore, index);

    lcore->run_lengths[index] = 0;
    if (run.region != NULL)
        hsl_supply_set_cached(&lcore->account, run, false);
    return run;
}

/* Releases runs in turn until one of `slabs` more has a slot and is allowed. Returns that slot. */
static size_t make_room(struct lcore *lcore, size_t slabs, size_t allowed)
{
    size_t kept = total_length(lcore), shortest = (size_t)best_fit(lcore, 0);
    size_t vacant = shortest < RUN_SLOTS ? shortest : SIZE_MAX;

    while (kept + slabs > allowed || vacant == SIZE_MAX) {
        vacant = lcore->run_victim++ % RUN_SLOTS;
        if (lcore->run_lengths[vacant] != 0)
            release_slot(lcore, vacant, &lcore->account);
        kept -= (size_t)lcore->run_lengths[vacant];
        lcore->run_lengths[vacant] = 0;
    }
    return vacant;
}

void hsl_large_put(struct lcore *lcore, struct run run)
{
    size_t slabs = run_slabs(run), allowed = node_share(lcore->node) / 4 / SLAB_BYTES;

    if (lcore->large_turns < TURNS || slabs > min_size(allowed / 2, LONGEST) ||
        PEEK(lcore->node->tight)) {
        lcore->large_turns |= 1;
        hsl_supply_release(&lcore->account, run);
        return;
    }
    size_t vacant = make_room(lcore, slabs, allowed);

    hsl_supply_set_cached(&lcore->account, run, true);
    if (!PEEK(lcore->has_runs))
        atomic_store(&lcore->has_runs, true);
    lcore->run_lengths[vacant] = (int16_t)slabs;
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
    if (account == &keeper->account) {
        memset(keeper->run_lengths, 0, sizeof(keeper->run_lengths));
        POKE(keeper->has_runs, false);
    }
}

size_t hsl_large_kept_slabs(const struct lcore *lcore)
{
    size_t slabs = 0;

    for (size_t index = 0; index < RUN_SLOTS; index++)
        slabs += slabs_in(PEEK(lcore->runs[index]));
    return slabs;
}
