/* SPDX-License-Identifier: BSD-3-Clause */
/* Mixed spans and their guests, and the spare span. The check verifies that no hole is hidden. */
#include "scenarios.h"
#include "setups.h"
#include "slab/span.h"

#define SLOT 4000 /* 15 or 16 to a slab, of about four words of the map each */
#define SMALL_GUEST 900
#define GUEST 5000 /* more than a slot, and less than two */
#define WIDE 4096  /* as an alignment: 16 untagged slots, with nothing left over */
#define MISFIT (32 * KIB)
#define LONE 100

/* Guests are tagged, as the threads allocate, unless a setup says otherwise. */
static void lay_out(size_t align, const char *slots)
{
    stage_open(2 * MIB);
    stage_lay_out(SLOT, align, slots);
    set_up_tight();
}

static void three_free_slots(void)
{
    lay_out(TAGGED_ALIGN, "#...");
}

static void untagged_slots(void)
{
    lay_out(WIDE, "#...");
    hands[1].align = WIDE;
}

static void slot_beside_a_hole(void)
{
    lay_out(WIDE, "#1..2");
}

/* Thread 1 holds all that is left in the span. No spare span is kept while so many slabs are free.
 */
static void last_slot(void)
{
    stage_open(2 * MIB);
    stage_deal(1, SLOT, 1);
    set_up_tight();
}

static void last_guest(void)
{
    last_slot();
    set_up_guest(2, GUEST);
    act_give(1, 1);
    stage_pass(2, 1, 1);
}

/* The hole is long enough for thread 0's guest, and lies wrong for its alignment. */
static void last_guest_and_a_misfit(void)
{
    last_guest();
    hands[0].align = MISFIT;
}

/* One guest is a stranger, and the other is not. */
static void one_hole(size_t align)
{
    lay_out(align, "#..#..");
    set_up_guest(2, GUEST);
    stage_narrow(0);
    hands[1].align = CACHE_LINE;
}

static void one_tagged_hole(void)
{
    one_hole(TAGGED_ALIGN);
}

static void one_untagged_hole(void)
{
    one_hole(WIDE);
}

/* The span has a hole already, so a guest may come before a freed one has been announced. */
static void small_hole_behind(void)
{
    lay_out(WIDE, "#02#.");
    set_up_guest(1, 2 * KIB);
}

/* Thread 2 can take the slot that thread 1 frees, while it is the one of thread 0 that counts. */
static void scattered_slots(void)
{
    lay_out(WIDE, "1#0.");
    hands[2].align = WIDE;
}

static void last_slab(void)
{
    stage_narrow(SLAB_BYTES);
    stage_deal(0, LONE, 1);
    act_give(0, 1);
}

static void spare_span(void)
{
    stage_open(2 * MIB);
    last_slab();
}

/* The span that was spare before has been filled since. */
static void second_spare_span(void)
{
    stage_open(2 * MIB);
    stage_narrow(2 * SLAB_BYTES);
    hands[2].align = SLAB_BYTES;
    stage_deal(2, SLAB_BYTES, 1);
    act_give(2, 1);
    stage_deal(2, SLAB_BYTES, 1);
    stage_deal(0, LONE, 1);
    act_give(0, 1);
}

static void spare_span_in_use(void)
{
    spare_span();
    stage_deal(0, LONE, 1);
    act_attach(1, 0);
}

const struct scenario mixed_scenarios[] = {
    {"mixed: mixing against a taker of tagged slots",
     three_free_slots,
     {{{act_take, GUEST}}, {{act_take, SLOT}}},
     stage_check,
     1,
     2},
    {"mixed: mixing against a taker of untagged slots",
     untagged_slots,
     {{{act_take, GUEST}, {act_give, 1}}, {{act_take, SLOT}, {act_give, 1}}},
     stage_check,
     2,
     2},
    {"mixed: mixing against a late giver",
     slot_beside_a_hole,
     {{{act_take, GUEST}}, {{act_give, 1}}},
     stage_check,
     2,
     3},
    {"mixed: mixing against two late givers",
     slot_beside_a_hole,
     {{{act_take, GUEST}}, {{act_give, 1}}, {{act_give, 1}}},
     stage_check,
     1,
     2},
    {"mixed: two threads mix one span",
     three_free_slots,
     {{{act_take, GUEST}}, {{act_take, GUEST}}},
     stage_check,
     1,
     2},
    {"mixed: mixing against recycling",
     last_slot,
     {{{act_take, GUEST}, {act_give, 1}}, {{act_give, 1}}},
     stage_check,
     2,
     3},
    {"mixed: recycled under a guest that does not fit",
     last_guest_and_a_misfit,
     {{{act_take, MISFIT}}, {{act_give, 1}}},
     stage_check,
     2,
     4},
    {"mixed: recycled under a guest that fits",
     last_guest,
     {{{act_take, GUEST}}, {{act_give, 1}}},
     stage_check,
     2,
     4},
    {"mixed: two guests for one hole of a tagged span",
     one_tagged_hole,
     {{{act_try, GUEST}}, {{act_try, GUEST}}},
     stage_check_one_won,
     2,
     3},
    {"mixed: two guests for one hole of an untagged span",
     one_untagged_hole,
     {{{act_try, GUEST}}, {{act_try, GUEST}}},
     stage_check_one_won,
     2,
     3},
    {"mixed: a guest takes the front of a hole that is being freed",
     small_hole_behind,
     {{{act_give, 1}}, {{act_take, SMALL_GUEST}}},
     stage_check,
     3,
     EXHAUSTIVE},
    {"mixed: two neighbours leave, and a guest comes",
     small_hole_behind,
     {{{act_give, 1}}, {{act_take, SMALL_GUEST}}, {{act_give, 1}}},
     stage_check,
     2,
     3},
    {"mixed: two givers of slots measure their holes under a taker",
     scattered_slots,
     {{{act_give, 1}}, {{act_give, 1}}, {{act_take, SLOT}}},
     stage_check,
     2,
     4},
    {"spare: two threads share the last slab",
     spare_span,
     {{{act_take, LONE}, {act_give, 1}}, {{act_take, LONE}, {act_give, 1}}},
     stage_check,
     3,
     6},
    {"spare: two threads share the last slab, after another class did",
     second_spare_span,
     {{{act_take, LONE}, {act_give, 1}}, {{act_take, LONE}, {act_give, 1}}},
     stage_check,
     2,
     4},
    {"spare: dropped while its last object comes back",
     spare_span_in_use,
     {{{act_give, 1}}, {{act_flush, 0}}},
     stage_check,
     3,
     EXHAUSTIVE},
    {0},
};
