/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a few threads in every order in which their accesses to the world can interleave. */
#ifndef TESTS_PROOFS_EXPLORE_H
#define TESTS_PROOFS_EXPLORE_H

#include <limits.h>

#include "world.h"

#define MAX_ACTIONS 4
#define EXHAUSTIVE UINT_MAX

/* Between two actions a thread keeps nothing outside the world. */
struct action {
    void (*run)(unsigned thread, size_t argument);
    size_t argument;
};

struct scenario {
    const char *name;
    void (*setup)(void);
    struct action threads[MAX_FIBERS][MAX_ACTIONS]; /* each list ends at a NULL or when full */
    void (*check)(void);                            /* once all threads have ended */
    /* The most times that a thread loses its turn before it has ended, or EXHAUSTIVE. */
    unsigned quick, thorough;
};

/* Aborts with the schedule if anything fails, or if a thread running alone does not end. */
void explore(const struct scenario *scenario, unsigned preemptions);

#endif
