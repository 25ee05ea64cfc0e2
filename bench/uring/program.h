/* SPDX-License-Identifier: BSD-3-Clause */
/* The io_uring programs. Each is compiled twice: as it is, and behind on_malloc.h. */
#ifndef BENCH_URING_PROGRAM_H
#define BENCH_URING_PROGRAM_H

#include <hugeslab/uring.h>

#include "adapters/heap.h"

struct program {
    void (*open)(const struct plan *plan);
    /* Does BURST messages or reads and checks them. Returns the nanoseconds that count. */
    uint64_t (*round)(void);
    void **buffers; /* BURST places where buffers have been */
};

extern const struct program echo_program, echo_program_on_malloc;
extern const struct program read_program, read_program_on_malloc;

/* Opens bench_heap and makes a pool in it. */
struct hsl_pool *program_pool(const struct plan *plan, const struct hsl_pool_config *config,
                              struct hsl_lcore **lcore);

/* Passes on a system call's result, or ends the worker if it is negative. */
long program_check(long result, const char *what);

#endif
