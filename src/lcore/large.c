/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The runs that an lcore keeps are a small heap of its own: they are split to fit and joined to
 * their neighbours. A slot holds a run's address plus its length in slabs, and whoever swaps it for
 * 0 has the run.
 */
#include "lcore/large.h"

#include "node/runs.h"

/*
 * An lcore keeps runs only once it has switched this often between freeing and allocating large
 * objects. large_turns counts the switches, and is odd after a free.
 */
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

static struct run take_slot(struct lcore *lcore, size_t index)
{
    lcore->run_lengths[index] = 0;
    lcore->run_slots &= ~((uint32_t)1 << index);
    return empty_slot(lcore, index);
}

static void fill_slot(struct lcore *lcore, size_t index, struct run run)
{
    size_t slabs = run_slabs(run);

    lcore->run_starts[index] = (uint16_t)((uintptr_t)run_address(run) / SLAB_BYTES);
    lcore->run_lengths[index] = (int16_t)slabs;
    lcore->run_slots |= (uint32_t)1 << index;
    /* Release: the last use of its memory. Pairs with the exchange in empty_slot(). */
    atomic_store_explicit(&lcore->runs[index], (uintptr_t)run_address(run) + slabs,
                          memory_order_release);
}

/* What fits in a superslab has to lie within one. `first` counts slabs from address 0. */
static bool lies_well(size_t first, size_t slabs, size_t align)
{
    return (first & (align - 1)) == 0 &&
           (slabs > SUPERSLAB_SLABS || first % SUPERSLAB_SLABS + slabs <= SUPERSLAB_SLABS);
}

struct run hsl_large_get(struct lcore *lcore, size_t slabs, size_t align)
{
    if (lcore->large_turns < TURNS) {
        lcore->large_turns += lcore->large_turns % 2;
        return (struct run){0};
    }
    for (size_t least = slabs; least <= LONGEST;) {
        int best = best_fit(lcore, least);

        if (best < 0)
            break;
        size_t index = (size_t)best % RUN_SLOTS, length = least + (size_t)best / RUN_SLOTS;
        size_t first = PEEK(lcore->runs[index]) / SLAB_BYTES, excess = length - slabs;
        bool at_front = lies_well(first, slabs, align);
        struct run run, rest;

        least = length + 1;
        if ((!at_front && !lies_well(first + excess, slabs, align)) ||
            (run = take_slot(lcore, index)).region == NULL)
            continue;
        if (excess != 0) {
            rest = hsl_run_split(run, at_front ? slabs : excess);
            slab_label(rest.region, rest.slab, SLAB_CACHED, 0);
            fill_slot(lcore, index, at_front ? rest : run);
            run = at_front ? run : rest;
        }
        hsl_supply_set_cached(&lcore->account, run, false);
        return run;
    }
    return (struct run){0};
}

/* Joins a run to the one in a slot, which lies just before or after it. */
static struct run join(struct lcore *lcore, struct run run, size_t index)
{
    uintptr_t slot = PEEK(lcore->runs[index]), start = (uintptr_t)run_address(run);
    uintptr_t seam = max_size(start, slot - slabs_in(slot));

    /* Every region begins with its tables, so two runs that touch are of one region. */
    if (run_slabs(run) + slabs_in(slot) > LONGEST || seam % GIB == 0)
        return run;
    struct run other = take_slot(lcore, index);

    if (other.region == NULL)
        return run;
    return other.slab < run.slab ? hsl_run_join(other, run) : hsl_run_join(run, other);
}

/* The slots whose runs may touch [start, end), by the low 16 bits of their slabs' numbers. */
static uint32_t maybe_touching(const struct lcore *lcore, uint16_t start, uint16_t end)
{
    uint16_t halves[2] = {0, 0};

    for (size_t half = 0; half < 2; half++) {
        static const uint16_t bits[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                        256, 512, 1024, 2048, 4096, 8192, 16384, 32768};

#pragma GCC unroll 1
        for (size_t i = 0; i < COUNT_OF(bits); i++) {
            uint16_t first = lcore->run_starts[half * 16 + i];
            uint16_t after = (uint16_t)(first + lcore->run_lengths[half * 16 + i]);

            halves[half] |= bits[i] & -((first == end) | (after == start));
        }
    }
    return (halves[0] | (uint32_t)halves[1] << 16) & lcore->run_slots;
}

static struct run join_neighbours(struct lcore *lcore, struct run run)
{
    uintptr_t start = (uintptr_t)run_address(run), end = start + run_slabs(run) * SLAB_BYTES;

    for (uint32_t slots =
             maybe_touching(lcore, (uint16_t)(start / SLAB_BYTES), (uint16_t)(end / SLAB_BYTES));
         slots != 0; slots &= slots - 1) {
        size_t index = (size_t)__builtin_ctz(slots);
        uintptr_t slot = PEEK(lcore->runs[index]), first = slot - slabs_in(slot);

        if (first == end || first + slabs_in(slot) * SLAB_BYTES == start)
            run = join(lcore, run, index);
    }
    return run;
}

/* Releases the shortest runs, which serve least, until there is a slot and room for `slabs` more.
 */
static void make_room(struct lcore *lcore, size_t slabs, size_t allowed)
{
    while (lcore->run_slots == UINT32_MAX ||
           (lcore->run_slots != 0 && total_length(lcore) + slabs > allowed)) {
        struct run run = take_slot(lcore, (size_t)best_fit(lcore, 1) % RUN_SLOTS);

        if (run.region != NULL)
            hsl_supply_release(&lcore->account, run);
    }
}

void hsl_large_put(struct lcore *lcore, struct run run)
{
    size_t allowed = node_share(lcore->node) / 2 / SLAB_BYTES;

    if (lcore->large_turns < TURNS || run_slabs(run) > min_size(allowed / 2, LONGEST) ||
        PEEK(lcore->node->tight)) {
        lcore->large_turns |= 1;
        hsl_supply_release(&lcore->account, run);
        return;
    }
    hsl_region_mark_dirty(run.region, run.slab + run_slabs(run));
    hsl_supply_set_cached(&lcore->account, run, true);
    run = join_neighbours(lcore, run);
    make_room(lcore, run_slabs(run), allowed);
    if (run_slabs(run) > allowed) {
        hsl_supply_release(&lcore->account, run);
        return;
    }
    if (!PEEK(lcore->has_runs))
        atomic_store(&lcore->has_runs, true);
    fill_slot(lcore, (size_t)__builtin_ctz(~lcore->run_slots), run);
}

void hsl_large_flush(struct lcore *keeper, struct account *account)
{
    if (!atomic_load(&keeper->has_runs))
        return;
    for (size_t index = 0; index < RUN_SLOTS; index++) {
        struct run run =
            PEEK(keeper->runs[index]) != 0 ? empty_slot(keeper, index) : (struct run){0};

        if (run.region != NULL)
            hsl_supply_release(account, run);
    }
    if (account == &keeper->account) {
        memset(keeper->run_lengths, 0, sizeof(keeper->run_lengths));
        keeper->run_slots = 0;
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
