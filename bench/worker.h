/* SPDX-License-Identifier: BSD-3-Clause */
/* The process that runs one workload on one allocator. */
#ifndef BENCH_WORKER_H
#define BENCH_WORKER_H

/* What makes hugeslab-bench a worker. A build whose messages have other sizes refuses it. */
const char *worker_argument(void);

/*
 * Standard input is a socket to the scheduler. Reads a struct plan, sets up and answers with a
 * struct sample; then answers each byte with another, until the socket is closed.
 */
__attribute__((noreturn)) void worker_main(void);

#endif
