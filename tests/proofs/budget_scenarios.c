/* SPDX-License-Identifier: BSD-3-Clause */
/* A budget's limit is never exceeded, it refuses no earlier than promised, and its books are exact.
 */
#include "scenarios.h"
#include "slab/span.h"
#include "stage.h"

#define SMALL 2000
#define BIG (50 * KIB)
#define LARGE (576 * KIB)
#define LIMIT (640 * KIB) /* one LARGE and one BIG fit, and little more */

static void open_budget(size_t limit)
{
    stage_open(8 * MIB); /* or no span has two slabs */
    stage_budget(limit);
}

/* Threads 0 and 2 have leases, and credit. */
static void with_credit(size_t limit)
{
    open_budget(limit);
    act_attach(0, 0);
    act_attach(2, 0);
    stage_deal(0, SMALL, 1);
    stage_deal(2, SMALL, 1);
}

static void room_for_one(void)
{
    open_budget(LIMIT);
    act_attach(0, 0);
    stage_deal(2, LARGE, 1);
}

static void nearly_full(void)
{
    with_credit(LIMIT);
    stage_deal(1, LARGE, 1);
}

static void about_to_be_lowered(void)
{
    with_credit(MIB);
    stage_deal(1, LARGE, 1);
}

/* The new limit has room for one of the two leases. */
static void lowered(void)
{
    about_to_be_lowered();
    act_set_limit(0, LIMIT);
}

static void two_runs(void)
{
    open_budget(14 * SLAB_BYTES);
    stage_deal(1, SMALL, 1);
    stage_deal(0, 5 * SLAB_BYTES, 1);
}

/* Thread 2 has objects without a budget in the first slab of a span. The second has free slots. */
static void one_span_for_two(void)
{
    open_budget(MIB);
    act_attach(2, 0);
    for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
        hands[thread].align = CACHE_LINE;
    hands[2].budget = NULL;
    stage_deal(2, SMALL, SLAB_BYTES / SMALL + 1);
    act_flush(2, 0);
}

/* Whatever the threads can still get, from credit too, fits the limit and nearly fills it. */
static void limit_holds(void)
{
    for (unsigned thread = 0; thread < MAX_FIBERS; thread++) {
        for (size_t before = hands[thread].refusals; hands[thread].refusals == before;)
            act_try(thread, SMALL);
    }
    size_t charges = stage_charges();

    verify(charges <= LIMIT, "the budget's objects have %zu bytes", charges);
    verify(charges + SMALL >= LIMIT / 10 * 9, "the budget refuses at %zu bytes", charges);
    stage_check();
}

/* One bulk free, of an object without a budget and then of those with one. */
static void freed_together(void)
{
    struct item first = hands[2].items[0];

    hands[2].items[0] = hands[2].items[--hands[2].count];
    act_give(2, SIZE_MAX);
    stage_pass(0, 2, 1);
    stage_pass(1, 2, 1);
    hands[2].items[hands[2].count++] = first;
    act_give_bulk(2, 3);
    stage_check();
}

const struct scenario budget_scenarios[] = {
    {"budget: two charges, and room for one",
     room_for_one,
     {{{act_try, BIG}}, {{act_try, BIG}}},
     stage_check_one_won,
     2,
     4},
    {"budget: a charge against a repayment and a flush",
     nearly_full,
     {{{act_try, BIG}}, {{act_try, BIG / 2}, {act_give, 1}}, {{act_give, 1}, {act_flush, 0}}},
     limit_holds,
     1,
     2},
    {"budget: the limit is lowered under a charge",
     about_to_be_lowered,
     {{{act_try, BIG}}, {{act_set_limit, LIMIT}, {act_try, SMALL}}},
     limit_holds,
     2,
     4},
    {"budget: two changes of the limit",
     about_to_be_lowered,
     {{{act_set_limit, LIMIT}, {act_try, SMALL}}, {{act_set_limit, LIMIT}, {act_try, BIG}}},
     limit_holds,
     2,
     4},
    {"budget: a charge that overlooks credit, while credit becomes good again",
     lowered,
     {{{act_park, 0}, {act_unpark, 0}}, {{act_try, BIG}}, {{act_try, 3 * LIMIT}}},
     limit_holds,
     2,
     4},
    {"budget: growing in place against a charge",
     two_runs,
     {{{act_resize, 10 * SLAB_BYTES}}, {{act_try, 5 * SLAB_BYTES}}},
     stage_check_one_won,
     2,
     4},
    {"budget: two untagged objects enter a span that has others",
     one_span_for_two,
     {{{act_take, SMALL}}, {{act_take, SMALL}}},
     freed_together,
     1,
     3},
    {0},
};
