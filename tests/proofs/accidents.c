/* SPDX-License-Identifier: BSD-3-Clause */
#include "accidents.h"

#include "stage_pools.h"

#include "setups.h"
#include "slab/class.h"

#define SMALL 1000
#define LARGE (320 * KIB)
#define ELASTIC (16 * KIB)
#define GUEST 5000
#define CHARGED 16000
/* A stack, the free queue and a span. */
#define MOST_LOST (256 + HSL_QUEUE_SLOTS + 64)

struct circumstances circumstances;

static void with_lcores(void)
{
    stage_open(16 * MIB);
    act_attach(VICTIM, 0);
    act_attach(1, 0);
    stage_narrow(MIB);
}

static void before_remote_free(void)
{
    with_lcores();
    stage_deal(1, SMALL, 400);
    stage_pass(1, VICTIM, 400);
    stage_wind_up(VICTIM, false);
}

/* Small batches fill the ring. */
static void before_overflow(void)
{
    stage_open(8 * MIB);
    act_attach(VICTIM, 0);
    act_attach(1, 0);
    stage_deal(1, 16 * KIB, 250);
    stage_pass(1, VICTIM, 250);
    stage_wind_up(VICTIM, true);
}

static void with_batch_waiting(void)
{
    with_lcores();
    stage_deal(VICTIM, SMALL, 400);
    act_flush(VICTIM, 0);
    stage_pass(VICTIM, 1, 400);
    stage_wind_up(1, false);
    act_give(1, 1);
}

static void with_partial_spans(void)
{
    with_lcores();
    stage_deal(2, SMALL, 1);
    stage_deal(1, SMALL, 100);
    act_flush(1, 0);
}

static void with_full_cache(void)
{
    with_batch_waiting();
    stage_pass(1, VICTIM, 100);
    act_give(VICTIM, 100);
}

/* The victim's first allocation of a lower class moves these stacks. */
static void with_higher_stacks(void)
{
    with_lcores();
    stage_deal(VICTIM, SMALL, 20);
    stage_deal(VICTIM, 2 * SMALL, 8);
    act_give(VICTIM, 28);
}

static void before_attach(void)
{
    with_lcores();
    act_detach(VICTIM, 0);
}

static void with_every_handle_taken(void)
{
    before_attach();
    act_attach(2, 0);
    act_attach(BALLAST, 0);
}

static void with_large_object(void)
{
    with_lcores();
    stage_deal(VICTIM, LARGE, 1);
}

/* The lowest hole is in a span of slots. Narrowing has made the node tight. */
static void before_mixing(void)
{
    with_lcores();
    act_detach(VICTIM, 0);
    stage_lay_out(4000, TAGGED_ALIGN, "#.#...#0");
}

static void before_mixing_untagged(void)
{
    with_lcores();
    act_detach(VICTIM, 0);
    stage_lay_out(4000, CACHE_LINE, "#.#...#1");
}

static void with_guest(void)
{
    before_mixing_untagged();
    set_up_guest(VICTIM, GUEST);
}

static void with_last_guest(void)
{
    with_lcores();
    act_detach(VICTIM, 0);
    stage_deal(2, SMALL, 1);
    set_up_guest(VICTIM, GUEST);
    act_give(2, 1);
}

static void with_private_span(void)
{
    stage_open(ROOMY);
    act_attach(VICTIM, 0);
    set_up_private_span(VICTIM, SMALL / 4);
    stage_narrow(MIB);
}

static void with_private_superslab(void)
{
    stage_open(ROOMY);
    act_attach(VICTIM, 0);
    set_up_private_superslab(VICTIM, 30000);
}

static void with_kept_run(unsigned keeper, size_t size)
{
    stage_open(16 * MIB);
    act_attach(VICTIM, 0);
    act_attach(1, 0);
    set_up_kept_run(keeper, size);
}

static void with_own_kept_run(void)
{
    with_kept_run(VICTIM, 3 * LARGE);
}

static void before_keeping_a_run(void)
{
    with_own_kept_run();
    stage_deal(VICTIM, LARGE, 1);
}

static void before_theft(void)
{
    with_kept_run(1, LARGE);
}

static void with_parked_lcore(void)
{
    with_lcores();
    stage_deal(1, SMALL, 40);
    act_give(1, 40);
    act_park(1, 0);
    circumstances.meanwhile = (struct action){act_unpark, 0};
}

static void with_parked_lcore_that_detaches(void)
{
    with_parked_lcore();
    circumstances.meanwhile = (struct action){act_detach, 0};
}

static void before_parking(void)
{
    with_lcores();
    stage_deal(VICTIM, SMALL, 40);
    act_give(VICTIM, 40);
}

static void sleep_once(unsigned thread, UNUSED size_t unused)
{
    act_park(thread, 0);
    act_unpark(thread, 0);
}

static void draining(void)
{
    stage_open(4 * MIB);
    act_attach(VICTIM, 0);
    act_attach(1, 0);
    stage_deal(VICTIM, 4 * SMALL, 400);
    set_up_draining(VICTIM);
}

static void with_aligned_objects(void)
{
    with_lcores();
    hands[VICTIM].align = CACHE_LINE;
    stage_deal(VICTIM, SMALL, BULK);
}

static void give_room(UNUSED unsigned thread, UNUSED size_t unused)
{
    act_give(2, SIZE_MAX);
}

/* Thread 2 gives the others room, once the victim has found none to move to. */
static void before_sliding(void)
{
    stage_open(8 * MIB);
    stage_deal(2, LARGE, 3);
    set_up_astride(VICTIM, 2 * MIB + SLAB_BYTES);
    circumstances.meanwhile = (struct action){give_room, 0};
}

static void with_budget(void)
{
    stage_open(8 * MIB);
    circumstances.limit = 2 * MIB;
    stage_budget(circumstances.limit);
    act_attach(VICTIM, 0);
    act_attach(1, 0);
}

static void with_charged_objects(void)
{
    with_budget();
    hands[VICTIM].align = CACHE_LINE;
    stage_deal(VICTIM, CHARGED, BULK);
}

static void with_charged_run(void)
{
    with_budget();
    stage_deal(VICTIM, LARGE, 1);
}

static void with_pool(void)
{
    with_lcores();
    stage_pool(500, 16);
    stage_deal(1, 64, 1);
}

static void with_pool_objects(void)
{
    with_pool();
    stage_deal(VICTIM, 64, 40);
}

static void with_shelved_objects(void)
{
    with_pool_objects();
    act_give(VICTIM, 40);
    act_flush(VICTIM, 0);
}

/* Four objects to a span. */
static void with_elastic_pool(void)
{
    with_lcores();
    stage_elastic_pool(2, 50, ELASTIC);
    stage_deal(1, ELASTIC, 2);
}

static void with_grown_objects(void)
{
    with_elastic_pool();
    act_detach(VICTIM, 0);
    stage_deal(VICTIM, ELASTIC, 8);
}

static void with_grown_objects_shelved(void)
{
    with_elastic_pool();
    stage_deal(1, ELASTIC, 8);
    act_give(1, 10);
}

const struct accident accidents[] = {
    {"remote free", before_remote_free, {act_give, 1}, SMALL, MOST_LOST},
    {"remote free to a full ring", before_overflow, {act_give, 1}, 16 * KIB, 48},
    {"refill from a ring", with_batch_waiting, {act_take, SMALL}, SMALL, MOST_LOST},
    {"refill from old spans", with_partial_spans, {act_take, SMALL}, SMALL, MOST_LOST},
    {"refill from a new span", with_lcores, {act_take, SMALL}, SMALL, MOST_LOST},
    {"moving stacks", with_higher_stacks, {act_take, SMALL / 2}, SMALL, MOST_LOST},
    {"flush and detach", with_full_cache, {act_detach, 0}, SMALL, MOST_LOST},
    {"attach", before_attach, {act_attach, 0}, 16 * KIB, 16},
    {"making handles", with_every_handle_taken, {act_attach, 0}, 16 * KIB, 16},
    {"large allocation", with_lcores, {act_take, LARGE}, LARGE, 1},
    {"large free", with_large_object, {act_give, 1}, LARGE, 1},
    {"mixing a tagged span", before_mixing, {act_take, GUEST}, GUEST, 13},
    {"mixing an untagged span", before_mixing_untagged, {act_take, GUEST}, GUEST, 13},
    {"placing a guest", with_guest, {act_take, SMALL}, GUEST, 13},
    {"freeing a guest", with_guest, {act_give, 1}, GUEST, 13},
    {"freeing the last guest", with_last_guest, {act_give, 1}, GUEST, 13},
    {"giving up a private span", with_private_span, {act_flush, 0}, 16 * KIB, 8},
    {"claiming in a private superslab", with_private_superslab, {act_take, 20000}, MIB / 2, 1},
    {"joining a run to a kept one", before_keeping_a_run, {act_give, 1}, LARGE, 3},
    {"splitting a kept run", with_own_kept_run, {act_take, LARGE}, LARGE, 3},
    {"taking another's kept run", before_theft, {act_reclaim, 1}, LARGE, 1},
    {"parking", before_parking, {sleep_once, 0}, 4 * SMALL, 32},
    {"a loan whose owner wakes", with_parked_lcore, {act_reclaim, 1}, 4 * SMALL, 32},
    {"a loan whose owner detaches",
     with_parked_lcore_that_detaches,
     {act_reclaim, 1},
     4 * SMALL,
     48},
    {"draining", draining, {act_give, 8}, 4 * SMALL, 48},
    {"bulk allocation", with_aligned_objects, {act_take_bulk, SMALL}, 4 * SMALL, 32},
    {"bulk free", with_aligned_objects, {act_give_bulk, BULK}, 4 * SMALL, 32},
    {"sliding realloc", before_sliding, {act_resize, 2 * SLAB_BYTES}, LARGE, 7},
    {"budget: first charge", with_budget, {act_take, CHARGED}, CHARGED, 8},
    {"budget: bulk allocation", with_charged_objects, {act_take_bulk, CHARGED}, CHARGED, BULK + 8},
    {"budget: frees", with_charged_objects, {act_give, 6}, CHARGED, 8},
    {"budget: realloc", with_charged_run, {act_resize, 2 * LARGE}, CHARGED, 48},
    {"budget: setting the limit", with_charged_objects, {act_set_limit, 2 * MIB}, CHARGED, 8},
    {"budget: detach", with_charged_objects, {act_detach, 0}, CHARGED, 8},
    {"pool: first get", with_pool, {act_take, 64}, 64, 32},
    {"pool: get from its shelf", with_shelved_objects, {act_take, 64}, 64, 32},
    {"pool: puts that spill", with_pool_objects, {act_give, 20}, 64, 32},
    {"elastic pool: growing", with_elastic_pool, {act_take, ELASTIC}, ELASTIC, 8},
    {"elastic pool: shrinking", with_grown_objects, {act_give, 8}, ELASTIC, 8},
    {"elastic pool: giving back", with_grown_objects_shelved, {act_shrink, 0}, ELASTIC, 10},
    {0},
};
