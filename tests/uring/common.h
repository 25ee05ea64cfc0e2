/* SPDX-License-Identifier: BSD-3-Clause */
/* A ring beside the fixture's heap, and loopback sockets. */
#ifndef TESTS_URING_COMMON_H
#define TESTS_URING_COMMON_H

#include <unistd.h>

#include <hugeslab/uring.h>

#include "core/fixture.h"

extern struct io_uring ring;
extern struct hsl_error error;

/* Skips the test, saying why, if the host has no io_uring of Linux 6.0 or later. */
void ring_open(void);
int ring_close(void **state);
#define RING_TEST(name) cmocka_unit_test_teardown(name, ring_close)

/* Submits, and takes the next completion, which lasts until the next call. Waits ten seconds. */
const struct io_uring_cqe *next_completion(void);

/* Skip the test if the memlock limit is what stands in the way. NULL stands for the heap. */
struct hsl_uring_table *registered(const struct hsl_pool *pool);

struct hsl_pool *pool_of(size_t count, size_t object_size);
size_t pool_in_use(const struct hsl_pool *pool);

struct sockets {
    int near, far;
};

/* A TCP connection whose buffers together hold well under 1 MiB. */
struct sockets connected(void);
void disconnect(struct sockets sockets);

#endif
