/* SPDX-License-Identifier: BSD-3-Clause */
/* Three elastic mbuf pools take turns at one heap, under traffic through memif ports. */
#include <pthread.h>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_eal.h>

#include <hugeslab/debug.h>

#include "base/util.h"
#include "support/host.h"
#include "support/unit.h"
#include "traffic.h"

#define HEAP_BYTES (96 * MIB)

static struct outcome outcome;

/* Any system call but those named ends the process, so the thread ends without libc's help. */
static void *forward(void *traffic)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

    RTE_VERIFY(rte_thread_register() == 0);
    traffic_warm(traffic);
    RTE_VERIFY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(getrusage), 0) == 0 &&
               seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit), 0) == 0 &&
               seccomp_load(filter) == 0);
    outcome = traffic_run(traffic);
    syscall(SYS_exit, 0);
    return NULL;
}

TEST(each_pool_holds_most_of_the_heap_and_nothing_is_lost)
{
    struct rte_mempool *pools[SIZES];
    struct hsl_error error;
    pthread_t thread;

    need_real_kernel();
    need_no_sanitizer();

    struct hsl_dpdk *dpdk =
        hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = HEAP_BYTES}, &error);

    fail_unless(dpdk != NULL, "%s", error.message);
    pools_create_elastic(dpdk, HEAP_BYTES, pools);

    struct traffic *traffic = traffic_open(pools, HEAP_BYTES);

    require(pthread_create(&thread, NULL, forward, traffic) == 0 &&
            pthread_join(thread, NULL) == 0);
    traffic_close(traffic);
    for (unsigned i = 0; i < PHASES; i++) {
        const struct phase *phase = &outcome.phases[i];

        assert_int_equal(phase->size, "\0\1\2\1\0"[i]);
        assert_in_range(phase->most_held * size_stride(phase->size), HEAP_BYTES / 4 * 3,
                        HEAP_BYTES);
    }
    assert_int_equal(outcome.lost, 0);
    assert_int_equal(outcome.damaged, 0);
    assert_int_equal(outcome.page_faults, 0);
    for (unsigned size = 0; size < SIZES; size++)
        require(rte_mempool_full(pools[size]));
    assert_int_equal(hsl_heap_check(hsl_dpdk_heap(dpdk), NULL), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pool_holds_most_of_the_heap_and_nothing_is_lost),
    };

    RTE_VERIFY(rte_eal_init(argc, argv) >= 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
