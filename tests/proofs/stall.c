/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * stall frozen|killed quick|thorough [PREFIX]
 *
 * Stops thread 0 at each point of a call in turn, while threads 1 and 2 use the heap. A frozen
 * thread then goes on, and nothing may be lost. A killed one is recovered, and little may be lost.
 * The points are before each atomic operation, or, if thorough, before each load and store too.
 */
#include <stdio.h>

#include "stage.h"

#define SMALL 1000
#define LARGE (320 * KIB)
#define VICTIM 0
#define PATIENCE 20000000 /* accesses; the others need far fewer unless they wait */
/* A stack, the free queue and a span. */
#define MOST_LOST (256 + HSL_QUEUE_SLOTS + 64)

struct accident {
    const char *name;
    void (*setup)(void);
    struct action call;
    size_t size;      /* of the objects concerned */
    size_t most_lost; /* of them */
};

static const struct accident *accident;
static bool killed, thorough, victim_ended;
static size_t point, passed, accesses;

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

static void with_large_object(void)
{
    with_lcores();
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

static const struct accident accidents[] = {
    {"remote free", before_remote_free, {act_give, 1}, SMALL, MOST_LOST},
    {"remote free to a full ring", before_overflow, {act_give, 1}, 16 * KIB, 48},
    {"refill from a ring", with_batch_waiting, {act_take, SMALL}, SMALL, MOST_LOST},
    {"refill from old spans", with_partial_spans, {act_take, SMALL}, SMALL, MOST_LOST},
    {"refill from a new span", with_lcores, {act_take, SMALL}, SMALL, MOST_LOST},
    {"moving stacks", with_higher_stacks, {act_take, SMALL / 2}, SMALL, MOST_LOST},
    {"flush and detach", with_full_cache, {act_detach, 0}, SMALL, MOST_LOST},
    {"attach", before_attach, {act_attach, 0}, 16 * KIB, 16},
    {"large allocation", with_lcores, {act_take, LARGE}, LARGE, 1},
    {"large free", with_large_object, {act_give, 1}, LARGE, 1},
    {"pool: first get", with_pool, {act_take, 64}, 64, 32},
    {"pool: get from its shelf", with_shelved_objects, {act_take, 64}, 64, 32},
    {"pool: puts that spill", with_pool_objects, {act_give, 20}, 64, 32},
};

static void observe(UNUSED const void *address, UNUSED size_t bytes, unsigned how)
{
    verify(++accesses < PATIENCE, "a thread waits for the one that stopped");
    /* What a killed thread has read makes no difference. */
    if (fiber_current() == VICTIM && (thorough || how & ATOMIC) && (how & WRITES || !killed) &&
        passed++ == point)
        fiber_switch(MAIN_FIBER);
}

static void run_victim(void)
{
    accident->call.run(VICTIM, accident->call.argument);
    victim_ended = true;
    fiber_switch(MAIN_FIBER);
}

/* Each frees what the other allocated. Nothing may fail. */
static void others_carry_on(void)
{
    size_t count = clamp_size(128 * KIB / accident->size, 1, 40);

    for (unsigned thread = 1; thread <= 2; thread++) {
        stage_deal(thread, accident->size, count);
        stage_pass(thread, 3 - thread, count);
        act_give(3 - thread, count);
    }
    act_flush(1, 0);
}

/* How many objects the hands can hold between them. No object may come twice. */
static size_t exhaust(unsigned thread)
{
    size_t had = hands[thread].count, total = 0;

    for (hands[thread].refusals = 0; hands[thread].refusals == 0;)
        act_try(thread, accident->size);
    stage_verify_hands();
    for (unsigned each = 0; each < MAX_FIBERS; each++)
        total += hands[each].count;
    act_give(thread, hands[thread].count - had);
    return total;
}

/* How many objects the others could reach. */
static size_t run_once(void)
{
    size_t reached;

    passed = accesses = 0;
    victim_ended = false;
    fiber_prepare(VICTIM, run_victim);
    world_observer = observe;
    fiber_switch(VICTIM);
    others_carry_on();
    if (killed) {
        hsl_heap_recover(stage, PID_OF(VICTIM));
        verify(rig_stats(stage, 0).cached == 0, "the dead lcore still caches objects");
        /* Its handle serves the next lcore. */
        act_attach(VICTIM, 0);
        reached = exhaust(VICTIM);
    } else {
        reached = exhaust(1);
        if (!victim_ended)
            fiber_switch(VICTIM);
        stage_check();
    }
    world_observer = NULL;
    world_rewind();
    return reached;
}

static void print_point(void)
{
    fprintf(stderr, "in \"%s\", %s at point %zu\n", accident->name, killed ? "killed" : "frozen",
            point);
}

static void stop_everywhere(void)
{
    size_t most_lost = 0;

    world_reset();
    accident->setup();
    world_mark();
    point = SIZE_MAX;

    uint64_t checksum = world_checksum();
    size_t undisturbed = run_once(), points = passed;

    verify(points > 0, "the call does nothing");
    for (point = 0; point < points; point++) {
        size_t reached = run_once(), lost = undisturbed - min_size(reached, undisturbed);

        verify(lost <= accident->most_lost, "%zu objects are out of reach", lost);
        most_lost = max_size(most_lost, lost);
    }
    verify(world_checksum() == checksum, "a write was not seen");
    printf("%s: %s at %zu points, at most %zu objects of %zu out of reach\n", accident->name,
           killed ? "killed" : "frozen", points, most_lost, undisturbed);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    size_t tried = 0;

    verify(argc == 3 || argc == 4, "usage: %s frozen|killed quick|thorough [PREFIX]", argv[0]);
    killed = strcmp(argv[1], "killed") == 0;
    thorough = strcmp(argv[2], "thorough") == 0;
    on_refute = print_point;
    for (accident = accidents; accident < accidents + COUNT_OF(accidents); accident++) {
        if (argc == 3 || strncmp(accident->name, argv[3], strlen(argv[3])) == 0) {
            stop_everywhere();
            tried++;
        }
    }
    on_refute = NULL;
    verify(tried > 0, "no call begins with \"%s\"", argv[3]);
    return 0;
}
