/* SPDX-License-Identifier: BSD-3-Clause */
/* One thread's random use of a heap, with objects passing between threads. */
#ifndef TESTS_PROOFS_TRAFFIC_H
#define TESTS_PROOFS_TRAFFIC_H

#include <stdalign.h>
#include <stdatomic.h>

#include <hugeslab/pool.h>

#include "rig.h"

#define WORKER_ITEMS 256
#define MAILBOXES 64
#define POOL_OBJECT 64
#define BUDGET_LIMIT (2 * MIB) /* the highest that it is set to */

struct traffic {
    struct hsl_heap *heap;
    int nodes;
    bool may_fail;             /* the heap is too small on purpose */
    bool in_turn;              /* one thread drives all workers */
    struct hsl_pool *pools[2]; /* of POOL_OBJECT bytes; one has caches */
    struct hsl_budget *budget; /* of some parcels' objects */
    _Atomic size_t charged;    /* never more than those have. It orders nothing. */
    _Atomic(struct parcel *) mailboxes[MAILBOXES];
};

struct worker {
    alignas(CACHE_LINE) struct traffic *traffic;
    struct hsl_lcore *lcore; /* NULL while it has none */
    uint64_t random;
    bool producer;       /* fills mailboxes more often than it empties them */
    uint64_t operations; /* objects allocated, resized or freed */
    struct item items[WORKER_ITEMS];
};

/* Does one thing, of up to a few hundred operations. */
void worker_step(struct worker *worker);

/* Frees its own objects and those in the mailboxes, and detaches. */
void worker_finish(struct worker *worker);

#endif
