/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/runs.h"

#include "base/tools.h"
#include "node/supply.h"

/* An lcore that has claimed or released this many slabs in a row gets a superslab to itself. */
#define STREAK 8

static void tally_run(struct node *node, struct account *account, enum slab_kind kind,
                      int64_t slabs)
{
    hsl_tally_slabs(node, account, kind == SLAB_METADATA ? CLASS_PRIVATE : CLASS_LARGE, slabs);
    if (kind == SLAB_LARGE || kind == SLAB_POOL)
        hsl_tally_held(node, account, CLASS_LARGE, slabs);
    if (kind == SLAB_CACHED)
        hsl_tally_used(node, account, slabs * (int64_t)SLAB_BYTES);
}

static bool is_large(enum slab_kind kind)
{
    return kind == SLAB_LARGE || kind == SLAB_CACHED;
}

static struct run adopt(struct node *node, struct account *account, enum slab_kind kind,
                        struct run run)
{
    if (run.region == NULL)
        return run;
    tally_run(node, account, kind, (int64_t)run_slabs(run));
    /* A large object is known by its first slab alone, so its cost does not grow with its size. */
    if (is_large(kind)) {
        slab_label(run.region, run.slab, kind, 0);
        hsl_tally_held(node, account, ROW_LARGE_OBJECTS, 1);
    } else {
        hsl_run_label(run, kind, 0);
        hsl_tools_show(run_address(run), run_slabs(run) * SLAB_BYTES);
    }
    return run;
}

static struct run claim(struct node *node, struct account *account, size_t slabs, size_t align)
{
    struct run run = hsl_run_claim(&node->arena, slabs, align);

    if (run.region == NULL && PEEK(node->spare) != NULL) {
        hsl_supply_drop_spare(node, account);
        run = hsl_run_claim(&node->arena, slabs, align);
    }
    return run;
}

struct run hsl_supply_claim(struct node *node, struct account *account, enum slab_kind kind,
                            size_t slabs, size_t align)
{
    return adopt(node, account, kind, claim(node, account, slabs, align));
}

struct run hsl_supply_claim_anywhere(struct node *node, struct account *account,
                                     enum slab_kind kind, size_t slabs, size_t align)
{
    struct run run = claim(node, account, slabs, align);

    if (run.region == NULL && slabs > SUPERSLAB_SLABS)
        run = hsl_run_claim_anywhere(&node->arena, slabs, align);
    return adopt(node, account, kind, run);
}

/* The spare span stays only while slabs are scarce. */
static void review_spare(struct node *node, struct account *account)
{
    if (PEEK(node->spare) != NULL && node_free_slabs(node) >= SPARE_BELOW)
        hsl_supply_drop_spare(node, account);
}

void hsl_supply_release(struct account *account, struct run run)
{
    struct node *node = node_of(run.region);
    enum slab_kind kind = slab_kind(run.region, run.slab);

    if (is_large(kind)) {
        slab_label(run.region, run.slab, SLAB_NONE, 0);
    } else {
        hsl_tools_vacate(run_address(run), run_slabs(run) * SLAB_BYTES);
        hsl_run_label(run, SLAB_NONE, 0);
    }
    if (kind == SLAB_LARGE)
        hsl_tally_held(node, account, ROW_LARGE_OBJECTS, -1);
    tally_run(node, account, kind, -(int64_t)run_slabs(run));
    hsl_run_release(run, false);
    review_spare(node, account);
}

bool hsl_supply_resize(struct account *account, struct run run, size_t slabs)
{
    int64_t change = (int64_t)(slabs - run_slabs(run));

    if (!hsl_run_resize(run, slabs))
        return false;
    if (change != 0)
        tally_run(node_of(run.region), account, SLAB_LARGE, change);
    return true;
}

struct run hsl_supply_drop_front(struct account *account, struct run run, size_t slabs)
{
    slab_label(run.region, run.slab, SLAB_NONE, 0);
    tally_run(node_of(run.region), account, SLAB_LARGE, -(int64_t)slabs);

    struct run rest = hsl_run_split(run, slabs);

    slab_label(rest.region, rest.slab, SLAB_LARGE, 0);
    hsl_run_release(run, false);
    return rest;
}

void hsl_supply_set_cached(struct account *account, struct run run, bool cached)
{
    int64_t sign = cached ? -1 : 1;

    slab_label(run.region, run.slab, cached ? SLAB_CACHED : SLAB_LARGE, 0);
    hsl_tally_reused(account, sign, sign * (int64_t)run_slabs(run));
}

bool hsl_account_show_superslab(struct account *account, bool forget)
{
    char *kept = atomic_load(&account->superslab);

    if (kept == NULL)
        return false;
    struct run place = run_at(&account->node->shared->regions, kept);
    bool hidden = !hsl_superslab_is_shown(place.region, place.slab / SUPERSLAB_SLABS);

    hsl_superslab_show(place);
    if (forget)
        atomic_store(&account->superslab, NULL);
    return hidden;
}

static bool keeps(const struct account *account, struct run run)
{
    return account != NULL &&
           (uintptr_t)PEEK(account->superslab) / SUPERSLAB_BYTES ==
               (uintptr_t)run_address(run) / SUPERSLAB_BYTES &&
           region_holds(run.region, PEEK(account->superslab));
}

/* Notes one more span in a direction, and says whether the account is to keep its superslab. */
static bool extend_streak(struct account *account, struct run run, int slabs)
{
    if (account == NULL)
        return false;
    int growth = (account->growth < 0) == (slabs < 0) ? account->growth : 0;
    bool streak = __builtin_abs(growth) >= STREAK;

    account->growth = streak ? growth : growth + slabs;
    if (keeps(account, run) && account_may_keep(account))
        return true;
    hsl_account_show_superslab(account, true);
    if (!streak || !account_may_keep(account))
        return false;
    atomic_store(&account->superslab, run_address(run));
    if (slabs > 0)
        hsl_superslab_hide(run);
    return true;
}

struct run hsl_supply_claim_span(struct node *node, struct account *account, unsigned size_class,
                                 size_t fewest, size_t most)
{
    char *kept = account != NULL ? PEEK(account->superslab) : NULL;
    struct run run = {0};

    /*
     * A superslab that it got by releasing spans is likely to lie high, and is better left to
     * empty.
     */
    if (kept != NULL && account->growth > 0)
        run = hsl_run_claim_hidden(run_at(&node->shared->regions, kept), most);
    if (run.region == NULL && kept != NULL)
        hsl_account_show_superslab(account, true);
    for (size_t slabs = most; run.region == NULL && slabs >= fewest; slabs--)
        run = hsl_run_claim(&node->arena, slabs, 1);
    if (run.region != NULL) {
        extend_streak(account, run, (int)run_slabs(run));
        hsl_tally_slabs(node, account, size_class, (int64_t)run_slabs(run));
    }
    return run;
}

void hsl_supply_release_span(struct account *account, struct run run, unsigned size_class)
{
    struct node *node = node_of(run.region);

    hsl_run_label(run, SLAB_NONE, 0);
    hsl_tally_slabs(node, account, size_class, -(int64_t)run_slabs(run));
    hsl_run_release(run, extend_streak(account, run, -(int)run_slabs(run)));
    review_spare(node, account);
}
