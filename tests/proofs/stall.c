/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * stall frozen|killed quick|thorough [PREFIX]
 *
 * Stops thread 0 at each point of a call in turn, while threads 1 and 2 use the heap. A frozen
 * thread then goes on, and nothing may be lost. A killed one is recovered, and little may be lost.
 * The points are before each atomic operation, or, if thorough, before each load and store too.
 */
#include <stdio.h>

#include <hugeslab/debug.h>

#include "accidents.h"

#define PATIENCE 20000000 /* accesses; the others need far fewer unless they wait */

static const struct accident *accident;
static bool killed, thorough, victim_ended;
static size_t point, passed, accesses;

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

    if (circumstances.meanwhile.run != NULL)
        circumstances.meanwhile.run(1, circumstances.meanwhile.argument);
    for (unsigned thread = 1; thread <= 2; thread++) {
        stage_deal(thread, accident->size, count);
        stage_pass(thread, 3 - thread, count);
        act_give(3 - thread, count);
    }
    if (hands[1].lcore != NULL)
        act_flush(1, 0);
}

/* How many objects the hands can hold between them. No object may come twice. */
static size_t exhaust(unsigned thread)
{
    size_t had = hands[thread].count, total = 0;

    for (hands[thread].refusals = 0; hands[thread].refusals == 0;)
        act_try(thread, accident->size);
    stage_verify_hands();
    verify(circumstances.limit == 0 || stage_charges() <= circumstances.limit,
           "the budget's objects have %zu bytes", stage_charges());
    for (unsigned each = 0; each < MAX_FIBERS; each++)
        total += hands[each].count;
    act_give(thread, hands[thread].count - had);
    return total;
}

/* The heap blames nobody for what the victim left, and still knows every object that is held. */
static void recover(void)
{
    size_t held = 0;

    hsl_heap_recover(stage, PID_OF(VICTIM));
    hands[VICTIM].lcore = NULL;
    for (unsigned thread = 1; thread < MAX_FIBERS; thread++) {
        if (hands[thread].lcore != NULL)
            act_flush(thread, 0);
    }
    verify(rig_stats(stage, 0).cached == 0, "the dead lcore still caches objects");
    stage_verify_books();
    for (unsigned thread = 0; thread < MAX_FIBERS && hands[thread].pool == NULL; thread++)
        held += hands[thread].count;
    verify(hsl_heap_walk(stage, NULL, NULL) >= held, "the walk misses live objects");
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
        recover();
        /* Its handle serves the next lcore. */
        act_attach(VICTIM, 0);
        reached = exhaust(VICTIM);
        verify_consistent(stage);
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

    circumstances = (struct circumstances){0};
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
    for (accident = accidents; accident->name != NULL; accident++) {
        if (argc == 3 || strncmp(accident->name, argv[3], strlen(argv[3])) == 0) {
            stop_everywhere();
            tried++;
        }
    }
    on_refute = NULL;
    verify(tried > 0, "no call begins with \"%s\"", argv[3]);
    return 0;
}
