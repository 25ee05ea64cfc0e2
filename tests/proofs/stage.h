/* SPDX-License-Identifier: BSD-3-Clause */
/* A small heap in the world, and threads that use it through the public interface. */
#ifndef TESTS_PROOFS_STAGE_H
#define TESTS_PROOFS_STAGE_H

#include <hugeslab/budget.h>
#include <hugeslab/pool.h>

#include "explore.h"

#define HAND_ITEMS 4096
#define BULK 20
#define BALLAST MAX_FIBERS /* one more hand, which no thread has */

/* What one thread holds. */
struct hand {
    struct hsl_heap *heap;
    struct hsl_lcore *lcore;   /* NULL: it uses the calls that take none */
    struct hsl_pool *pool;     /* if set, its objects come from here */
    struct hsl_budget *budget; /* if set, they are charged to this */
    size_t align;
    size_t count;
    size_t refusals;
    struct item items[HAND_ITEMS];
};

extern struct hsl_heap *stage;
extern struct hand *hands;

/* Thread n is a process of its own, with this pid. */
#define PID_OF(thread) (100 + (int)(thread))

void stage_open(size_t bytes);

/* Takes that many objects into a hand. */
void stage_deal(unsigned thread, size_t size, size_t count);

/* Leaves only so many bytes of slabs free; the rest stays taken until stage_check(). */
void stage_narrow(size_t bytes);

/* From now on the threads' objects are those of a new pool, of 64 bytes each. */
void stage_pool(size_t count, size_t cache_size);

/* From now on the threads' objects are charged to a new budget. */
void stage_budget(size_t limit);

/* What the objects in the threads' hands are charged at. */
size_t stage_charges(void);

/*
 * Fills a new span with objects of that size and alignment. A character of `slots` says what
 * becomes of each, from the lowest: a thread's number gets it, '.' frees it, and '#' keeps it taken
 * until stage_check(), as are those after the last.
 */
void stage_lay_out(size_t size, size_t align, const char *slots);

/* Moves the newest objects of one hand to another. */
void stage_pass(unsigned from, unsigned to, size_t count);

/* Frees the hand's objects until its next free will send a batch to a ring, or find that full. */
void stage_wind_up(unsigned thread, bool to_overflow);

/* No two held objects overlap, and all are whole. */
void stage_verify_hands(void);

/* The heap passes its check, and counts the lcores that the hands have. */
void stage_verify_books(void);

/* Both, and the heap is empty once all is freed. */
void stage_check(void);

/* That, and of threads 0 and 1 exactly one was refused. */
void stage_check_one_won(void);

/* Actions. */
void act_attach(unsigned thread, size_t cpu);
void act_detach(unsigned thread, size_t unused);
void act_flush(unsigned thread, size_t unused);
void act_try(unsigned thread, size_t size); /* counts a refusal */
void act_take(unsigned thread, size_t size);
void act_give(unsigned thread, size_t count); /* the newest; as many as it has */
void act_give_bulk(unsigned thread, size_t count);
void act_take_bulk(unsigned thread, size_t size); /* BULK of them */
void act_park(unsigned thread, size_t unused);
void act_unpark(unsigned thread, size_t unused);
void act_reclaim(unsigned thread, size_t lcore_id); /* as a call does that is short of memory */
void act_set_limit(unsigned thread, size_t limit);
void act_resize(unsigned thread, size_t size); /* the newest; counts a refusal */

#endif
