/* SPDX-License-Identifier: BSD-3-Clause */
/* Spans, runs, remote frees and handles, through the public interface. */
#include "scenarios.h"
#include "stage.h"

#define TWO_A_SPAN (128 * KIB)
#define ONE_SLAB 1000 /* its span is one slab, with one word of free bits */
#define TWO_WORDS 500 /* 128 slots */
#define FEW_A_BATCH 30000

static void one_object_left(void)
{
    stage_open(2 * MIB);
    stage_deal(0, ONE_SLAB, 1);
}

static void two_objects_left(void)
{
    one_object_left();
    stage_deal(1, ONE_SLAB, 1);
}

static void full_span(void)
{
    stage_open(2 * MIB);
    stage_deal(0, TWO_A_SPAN, 1);
    stage_deal(1, TWO_A_SPAN, 1);
}

/* The heap has one span of 63 slots, and all are taken. */
static void full_heap(void)
{
    stage_open(2 * MIB);
    stage_deal(0, ONE_SLAB, 1);
    stage_deal(1, ONE_SLAB, 62);
    stage_narrow(0);
    act_try(1, ONE_SLAB);
    verify(hands[1].refusals-- == 1, "the heap still had room");
}

/* Only the last slot is free, and thread 0 is about to free the first. */
static void free_slots_far_apart(void)
{
    stage_open(2 * MIB);
    stage_deal(0, TWO_WORDS, 1);
    stage_deal(1, TWO_WORDS, 125);
}

static void one_superslab(void)
{
    stage_open(4 * MIB);
    stage_narrow(2 * MIB);
    stage_deal(0, 512 * KIB, 1);
}

/* Room to grow in place, and none to move. */
static void half_a_superslab(void)
{
    stage_open(2 * MIB);
    stage_narrow(MIB);
    stage_deal(0, 512 * KIB, 1);
}

static void three_superslabs(void)
{
    stage_open(8 * MIB);
    stage_narrow(6 * MIB);
}

static void long_run_taken(void)
{
    three_superslabs();
    stage_deal(0, 3 * MIB, 1);
}

/* Thread 0's next free sends a batch to thread 1, whose next allocation looks for one. */
static void about_to_send(bool ring_full)
{
    stage_open(16 * MIB);
    act_attach(0, 0);
    act_attach(1, 0);
    stage_deal(1, FEW_A_BATCH, ring_full ? 320 : 40);
    act_flush(1, 0);
    stage_pass(1, 0, hands[1].count);
    stage_wind_up(0, ring_full);
}

static void ring_has_room(void)
{
    about_to_send(false);
}

static void ring_is_full(void)
{
    about_to_send(true);
}

static void third_lcore(void)
{
    ring_has_room();
    act_attach(2, 0);
}

static void one_lcore(void)
{
    stage_open(4 * MIB);
    act_attach(0, 0);
    stage_deal(0, FEW_A_BATCH, 1);
}

const struct scenario heap_scenarios[] = {
    {"span: recycled under a taker",
     one_object_left,
     {{{act_give, 1}}, {{act_take, ONE_SLAB}}},
     stage_check,
     4,
     EXHAUSTIVE},
    {"span: changes class under a taker",
     one_object_left,
     {{{act_give, 1}, {act_take, TWO_WORDS}}, {{act_take, ONE_SLAB}}},
     stage_check,
     3,
     7},
    {"span: its last two objects come back under a taker",
     two_objects_left,
     {{{act_give, 1}}, {{act_give, 1}}, {{act_take, ONE_SLAB}}},
     stage_check,
     2,
     5},
    {"span: full, partial and empty",
     full_span,
     {{{act_give, 1}}, {{act_give, 1}, {act_take, TWO_A_SPAN}}},
     stage_check,
     3,
     EXHAUSTIVE},
    {"span: a freed slot is found while an earlier giver stalls",
     full_heap,
     {{{act_give, 1}}, {{act_give, 1}, {act_take, ONE_SLAB}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"span: two takers and a giver in two words",
     free_slots_far_apart,
     {{{act_give, 1}}, {{act_take, TWO_WORDS}}, {{act_take, TWO_WORDS}}},
     stage_check,
     2,
     5},
    {"run: a claim while the superslab changes its set",
     one_superslab,
     {{{act_give, 1}}, {{act_take, 512 * KIB}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"run: growing in place against a claim",
     half_a_superslab,
     {{{act_resize, 768 * KIB}}, {{act_try, 320 * KIB}}},
     stage_check_one_won,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"run: two long claims, and room for one",
     three_superslabs,
     {{{act_try, 4 * MIB}}, {{act_try, 5 * MIB}}},
     stage_check_one_won,
     3,
     7},
    {"run: a long claim against a release and a short claim",
     long_run_taken,
     {{{act_give, 1}}, {{act_try, 5 * MIB}}, {{act_try, MIB}}},
     stage_check,
     2,
     5},
    {"remote: a send against a refill",
     ring_has_room,
     {{{act_give, 1}}, {{act_take, FEW_A_BATCH}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"remote: an overflow against a refill",
     ring_is_full,
     {{{act_give, 1}}, {{act_take, FEW_A_BATCH}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"remote: a send against the receiver's detach",
     ring_has_room,
     {{{act_give, 1}}, {{act_detach, 0}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"remote: a send, a refill and a third lcore's flush",
     third_lcore,
     {{{act_give, 1}}, {{act_take, FEW_A_BATCH}}, {{act_flush, 0}}},
     stage_check,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"handle: an attach against a detach",
     one_lcore,
     {{{act_detach, 0}}, {{act_attach, 0}, {act_take, FEW_A_BATCH}}},
     stage_check,
     1,
     1},
    {"handle: two attaches",
     one_object_left,
     {{{act_attach, 0}, {act_take, ONE_SLAB}}, {{act_attach, 0}, {act_take, ONE_SLAB}}},
     stage_check,
     1,
     1},
    {0},
};
