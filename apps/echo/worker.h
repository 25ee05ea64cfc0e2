/* SPDX-License-Identifier: BSD-3-Clause */
/* One thread's share of the server: a ring, an lcore, a pool and the connections that it accepts.
 */
#ifndef ECHO_WORKER_H
#define ECHO_WORKER_H

#include <sys/queue.h>

#include <hugeslab/uring.h>

#define BUFFER_BYTES 8192
#define RING_BUFFERS 256
#define DEFAULT_BUFFERS 512 /* in a pool: a full ring, and as many being sent */

struct counts {
    uint64_t connections;
    uint64_t failed;  /* connections that ended in an error, such as a reset */
    uint64_t refused; /* connections that the heap had no room for */
    uint64_t echoed;  /* bytes */
    uint64_t parked;  /* bytes moved to the heap, as their client was not reading */
    uint64_t waits;   /* receives that found the buffer ring empty */
};

TAILQ_HEAD(connections, connection);

struct worker {
    /* Set by the caller, who zeroes the rest. */
    struct hsl_lcore *lcore;
    struct hsl_pool *pool; /* of BUFFER_BYTES objects, for this worker alone */
    int listener;
    int stop; /* becomes readable when the worker is to end */

    struct io_uring ring;
    struct hsl_uring_buffers *buffers;
    struct connections changed;   /* by this batch of completions */
    struct connections waiting;   /* for their turn to receive */
    struct connections streaming; /* with a multishot receive */
    unsigned requests;            /* in flight */
    bool stopping;
    struct counts counts;
};

/* All three run on the worker's thread. */
bool worker_open(struct worker *worker, struct hsl_error *error);

/* Waits for completions and handles them. False once stopped, with every connection closed. */
bool worker_step(struct worker *worker);

bool worker_close(struct worker *worker, struct hsl_error *error);

#endif
