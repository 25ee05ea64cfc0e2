/* SPDX-License-Identifier: BSD-3-Clause */
/* What an lcore has to itself, and others take: spans, a superslab, large runs, a parked cache. */
#include "heap/format.h"
#include "scenarios.h"
#include "setups.h"

#define TINY 200
#define FEW_A_SPAN 30000
#define LARGE (320 * KIB)
#define OWNER 0 /* the id of thread 0's lcore */

static void private_span(void)
{
    stage_open(ROOMY);
    act_attach(0, 0);
    set_up_private_span(0, TINY);
    stage_narrow(0);
}

/* Narrowing leaves the hidden slabs, which are then the only free ones. */
static void private_superslab(void)
{
    stage_open(ROOMY);
    act_attach(0, 0);
    set_up_private_superslab(0, FEW_A_SPAN);
    stage_narrow(0);
}

static void roomy_private_superslab(void)
{
    stage_open(ROOMY);
    act_attach(0, 0);
    set_up_private_superslab(0, FEW_A_SPAN);
}

static void with_kept_run(void)
{
    stage_open(8 * MIB);
    act_attach(0, 0);
    set_up_kept_run(0, LARGE);
}

static void only_a_kept_run(void)
{
    with_kept_run();
    stage_narrow(0);
}

static void about_to_keep(void)
{
    with_kept_run();
    stage_deal(0, LARGE, 1);
}

/* It holds the first part of what was one kept run, and keeps the rest. */
static void about_to_join(void)
{
    stage_open(16 * MIB);
    act_attach(0, 0);
    set_up_kept_run(0, 3 * LARGE);
    stage_deal(0, LARGE, 1);
}

/* It holds one object, and has others in its queue and on a stack. */
static void parked(void)
{
    stage_open(4 * MIB);
    act_attach(0, 0);
    stage_deal(0, TINY, 3);
    act_give(0, 2);
    act_park(0, 0);
}

static void parked_in_a_full_heap(void)
{
    stage_open(4 * MIB);
    act_attach(0, 0);
    stage_deal(0, TINY, 1);
    act_give(0, 1);
    act_park(0, 0);
    stage_narrow(0);
}

/* What hsl_heap_destroy() does in a process that has joined: it detaches what is left. */
static void leave(unsigned thread, UNUSED size_t unused)
{
    hsl_heap_close(hands[thread].heap, false);
}

const struct scenario reclaim_scenarios[] = {
    {"private: the slots of a span are found while its lcore gives it up",
     private_span,
     {{{act_flush, 0}}, {{act_take, TINY}}, {{act_take, TINY}}},
     stage_check,
     2,
     3},
    {"private: the slabs of a superslab are found while its lcore uses them",
     private_superslab,
     {{{act_take, FEW_A_SPAN / 2}}, {{act_take, LARGE}}},
     stage_check,
     1,
     2},
    {"private: a superslab is shown while its lcore claims and gives it up",
     roomy_private_superslab,
     {{{act_take, FEW_A_SPAN / 2}, {act_flush, 0}}, {{act_reclaim, OWNER}, {act_take, LARGE}}},
     stage_check,
     1,
     2},
    {"kept: a run's keeper against a thief",
     only_a_kept_run,
     {{{act_try, LARGE}}, {{act_try, LARGE}}},
     stage_check_one_won,
     2,
     4},
    {"kept: a run is put and got again under two thieves",
     about_to_keep,
     {{{act_give, 1}, {act_take, LARGE}}, {{act_reclaim, OWNER}}, {{act_reclaim, OWNER}}},
     stage_check,
     2,
     4},
    {"kept: runs are joined and split under a thief",
     about_to_join,
     {{{act_give, 1}, {act_take, 2 * LARGE}}, {{act_reclaim, OWNER}, {act_take, LARGE}}},
     stage_check,
     2,
     4},
    {"park: a full heap takes the cache of a sleeper",
     parked_in_a_full_heap,
     {{{act_unpark, 0}, {act_park, 0}}, {{act_try, SLAB_BYTES - KIB}}},
     stage_check,
     2,
     4},
    {"park: the owner wakes and works during a loan",
     parked,
     {{{act_unpark, 0}, {act_take, TINY}, {act_give, 2}, {act_take, TINY}}, {{act_reclaim, OWNER}}},
     stage_check,
     2,
     3},
    {"park: the owner wakes and parks again under two borrowers",
     parked,
     {{{act_unpark, 0}, {act_park, 0}, {act_unpark, 0}, {act_take, TINY}},
      {{act_reclaim, OWNER}},
      {{act_reclaim, OWNER}}},
     stage_check,
     2,
     4},
    {"park: the owner detaches during a loan, and another attaches",
     parked,
     {{{act_detach, 0}, {act_attach, 0}, {act_take, TINY}}, {{act_reclaim, OWNER}}},
     stage_check,
     2,
     3},
    {"park: the owner detaches and leaves during a loan",
     parked,
     {{{act_detach, 0}, {leave, 0}}, {{act_reclaim, OWNER}, {act_attach, 0}}},
     stage_check,
     2,
     2},
    {0},
};
