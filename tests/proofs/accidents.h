/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls in which stall.c stops a thread. */
#ifndef TESTS_PROOFS_ACCIDENTS_H
#define TESTS_PROOFS_ACCIDENTS_H

#include "stage.h"

#define VICTIM 0

struct accident {
    const char *name;
    void (*setup)(void);
    struct action call;
    size_t size;      /* of the objects that the others allocate, and count afterwards */
    size_t most_lost; /* of them */
};

/* The last has no name. */
extern const struct accident accidents[];

/* A setup may set these. */
extern struct circumstances {
    struct action meanwhile; /* what thread 1 does first, once the victim has stopped */
    size_t limit;            /* of the threads' budget */
} circumstances;

#endif
