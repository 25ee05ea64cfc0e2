/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A depth-first search over schedules, each replayed from the start. Two things cut it short, and
 * neither loses an outcome:
 *
 * - Threads switch only before an access to a contended place: one that two threads have touched
 *   and one has written, in any schedule so far. Finding another restarts the search.
 * - A schedule ends at a state that was seen before. A state is the world's contents and all that
 *   each thread has read in its present action, as a 64-bit hash.
 */
#include "explore.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_STEPS 20000
#define PLACE_BYTES 4
#define WRITTEN (1u << MAX_FIBERS) /* beside a bit for each thread */

struct step {
    uint8_t thread;
    uint8_t untried; /* a bit for each thread */
};

static const struct scenario *scene;
static unsigned threads, bound;
static uint8_t *places;
static bool contention_grew;

static struct step path[MAX_STEPS];
static size_t path_length;

/* The schedule that is running. */
static struct schedule {
    size_t depth;
    unsigned started, alive, preemptions;
    uint64_t history[MAX_FIBERS];
    bool complete;
} now;

/* A set of hashes: open addressing, at most half full. */
static uint64_t *states;
static size_t state_count, state_room;

static bool insert(uint64_t hash)
{
    size_t slot = hash & (state_room - 1);

    for (; states[slot] != 0; slot = (slot + 1) & (state_room - 1)) {
        if (states[slot] == hash)
            return false;
    }
    states[slot] = hash;
    return true;
}

static bool remember(uint64_t hash)
{
    if (2 * state_count >= state_room) {
        uint64_t *old = states;
        size_t old_room = state_room;

        state_room = max_size(4 * state_room, 1024);
        states = calloc(state_room, sizeof(*states));
        verify(states != NULL, "no memory for %zu states", state_count);
        for (size_t slot = 0; slot < old_room; slot++) {
            if (old[slot] != 0)
                insert(old[slot]);
        }
        free(old);
    }
    bool is_new = insert(hash != 0 ? hash : 1);

    state_count += is_new;
    return is_new;
}

static uint64_t state_hash(void)
{
    uint64_t hash = world_hash();

    for (unsigned thread = 0; thread < threads; thread++)
        hash = hash_add(hash, now.history[thread]);
    if (bound != EXHAUSTIVE && now.alive != 0)
        hash = hash_add(hash, now.preemptions * MAX_FIBERS + fiber_current());
    return hash;
}

/* Extends the path, first with the running thread: so a thread that waits is caught spinning. */
static bool extend(unsigned running)
{
    unsigned allowed = running != 0 && now.preemptions == bound ? running : now.alive;

    /* Hashing costs more than a step, so not while a thread runs on with no choice to make. */
    if ((running == 0 || allowed != running) && !remember(state_hash()))
        return false;
    now.complete = now.alive == 0;
    if (now.complete)
        return false;
    verify(path_length < MAX_STEPS, "thread %u does not end: it waits for another",
           fiber_current());

    unsigned thread = (unsigned)__builtin_ctz(running != 0 ? running : now.alive);

    path[path_length++] = (struct step){(uint8_t)thread, (uint8_t)(allowed & ~(1u << thread))};
    return true;
}

/* Who goes next. At first each thread runs up to its first contended access. */
static unsigned choose(void)
{
    unsigned running = now.alive & 1u << fiber_current();

    if (now.started < threads)
        return now.started++;
    if (now.depth == 0)
        running = 0;
    if (now.depth == path_length && !extend(running))
        return MAIN_FIBER;
    unsigned thread = path[now.depth++].thread;

    now.preemptions += running != 0 && thread != fiber_current();
    return thread;
}

static bool is_contended(unsigned place)
{
    return (place & WRITTEN) && !is_power_of_two(place & ~WRITTEN);
}

static void observe(const void *address, size_t bytes, unsigned how)
{
    unsigned thread = fiber_current();
    size_t offset = world_offset(address);
    bool contended = false;

    for (size_t at = offset / PLACE_BYTES; at * PLACE_BYTES < offset + bytes; at++) {
        unsigned was = places[at], is = was | 1u << thread | (how & WRITES ? WRITTEN : 0);

        places[at] = (uint8_t)is;
        contended |= is_contended(is);
        contention_grew |= is_contended(is) != is_contended(was);
    }
    if (contended)
        fiber_switch(choose());

    uint64_t value = 0;

    for (size_t i = 0; how & READS && i < bytes; i++) {
        value = value << 8 | ((const unsigned char *)address)[i];
        if (i % 8 == 7)
            now.history[thread] = hash_add(now.history[thread], value);
    }
    now.history[thread] = hash_add(now.history[thread], value);
}

static void run_thread(void)
{
    unsigned thread = fiber_current();
    const struct action *actions = scene->threads[thread];

    for (size_t i = 0; i < MAX_ACTIONS && actions[i].run != NULL; i++) {
        now.history[thread] = i + 1;
        actions[i].run(thread, actions[i].argument);
    }
    now.history[thread] = 0;
    now.alive &= ~(1u << thread);
    fiber_switch(choose());
}

static bool run_schedule(void)
{
    now = (struct schedule){.alive = (1u << threads) - 1};
    for (unsigned thread = 0; thread < threads; thread++)
        fiber_prepare(thread, run_thread);
    world_observer = observe;
    fiber_switch(choose());
    world_observer = NULL;
    if (now.complete)
        scene->check();
    world_rewind();
    return now.complete;
}

static bool backtrack(void)
{
    while (path_length > 0 && path[path_length - 1].untried == 0)
        path_length--;
    if (path_length == 0)
        return false;
    struct step *step = &path[path_length - 1];

    step->thread = (uint8_t)__builtin_ctz(step->untried);
    step->untried &= step->untried - 1;
    return true;
}

/* Returns how many different ends there are. */
static size_t search(void)
{
    size_t outcomes;

    do {
        contention_grew = false;
        outcomes = path_length = state_count = state_room = 0;
        do {
            outcomes += run_schedule();
        } while (!contention_grew && backtrack());
    } while (contention_grew);
    return outcomes;
}

static void print_schedule(void)
{
    fprintf(stderr, "in \"%s\", after these steps (thread x count):", scene->name);
    for (size_t from = 0, to = 0; from < now.depth; from = to) {
        while (to < now.depth && path[to].thread == path[from].thread)
            to++;
        fprintf(stderr, " %ux%zu", path[from].thread, to - from);
    }
    fputc('\n', stderr);
}

void explore(const struct scenario *scenario, unsigned preemptions)
{
    scene = scenario;
    now.depth = 0;
    on_refute = print_schedule;
    for (threads = 0; threads < MAX_FIBERS && scene->threads[threads][0].run != NULL;)
        threads++;
    places = calloc(WORLD_BYTES / PLACE_BYTES, sizeof(*places));
    verify(places != NULL, "calloc failed");
    world_reset();
    scene->setup();
    world_mark();

    uint64_t checksum = world_checksum();

    /* Short searches first: they find most of the contention, and the simplest failures. */
    for (bound = 0; bound < min_size(preemptions, 2); bound++)
        search();
    bound = preemptions;

    size_t outcomes = search();

    printf("%s: %u threads, ", scene->name, threads);
    if (bound == EXHAUSTIVE)
        printf("every interleaving");
    else
        printf("up to %u preemptions", bound);
    printf(", %zu states, %zu outcomes\n", state_count, outcomes);
    fflush(stdout);
    verify(world_checksum() == checksum, "a write was not seen");
    verify(outcomes > 1, "the threads never meet");
    free(places);
}
