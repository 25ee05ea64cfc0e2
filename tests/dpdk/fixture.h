/* SPDX-License-Identifier: BSD-3-Clause */
/* What the tests that run inside EAL share. Other threads check with RTE_VERIFY(), not cmocka. */
#ifndef TESTS_DPDK_FIXTURE_H
#define TESTS_DPDK_FIXTURE_H

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>

#include <hugeslab/dpdk.h>

#include "base/util.h"
#include "support/unit.h"

#define WORKER 1
#define SPARE_LCORE 2
#define HEAP_BYTES (32 * MIB)

#define assert_fails_with(call, code)                                                              \
    do {                                                                                           \
        rte_errno = 0;                                                                             \
        assert_null(call);                                                                         \
        assert_int_equal(rte_errno, code);                                                         \
    } while (0)

enum thread_kind {
    THREAD_MAIN,
    THREAD_WORKER,
    THREAD_REGISTERED,
    THREAD_UNREGISTERED,
    THREAD_KINDS
};

/* Runs `body` on such a thread, and waits for it. */
void run_on(enum thread_kind kind, lcore_function_t *body, void *context);

/* A heap named "test" for each test, which must leave it empty and with no misuse unclaimed. */
#define HEAP_TEST(name) cmocka_unit_test_setup_teardown(name, heap_setup, heap_teardown)
int heap_setup(void **state);
int heap_teardown(void **state);
extern struct hsl_dpdk *dpdk;

/* The kind of the one misuse since the last call, or -1. */
int claim_misuse(void);

struct hsl_node_stats heap_stats(void);

/* By the kernel's page map, where IOVA is PA. */
void assert_contiguous(const char *address, rte_iova_t iova, size_t size);

/* The parts of adapter_test. Each returns how many of its tests failed. */
int test_heaps(void);
int test_counterparts(void);
int test_dma(void);
int test_telemetry(void);
int test_mempools(void);

#endif
