/* SPDX-License-Identifier: BSD-3-Clause */
/* A secondary process, which is this program again, uses the primary's elastic mempools. */
#include <unistd.h>

#include <hugeslab/pool.h>

#include "dpdk/fixture.h"
#include "support/host.h"

#define GUARANTEED 10
#define MOST 1000

static char **arguments;
static unsigned made;

static void count_made(struct rte_mempool *pool __rte_unused, void *counter,
                       void *object __rte_unused, unsigned index __rte_unused)
{
    ++*(unsigned *)counter;
}

static bool gives(struct rte_mempool *pool, unsigned count)
{
    struct rte_mbuf *mbufs[MOST];

    if (rte_pktmbuf_alloc_bulk(pool, mbufs, count) != 0)
        return false;
    rte_pktmbuf_free_bulk(mbufs, count);
    return true;
}

static int secondary_main(void)
{
    struct hsl_dpdk *joined = hsl_dpdk_join(&(struct hsl_dpdk_config){.name = "test"}, NULL);
    struct rte_mempool *own_init = rte_mempool_lookup("own_init");
    struct hsl_pool_stats plain;

    RTE_VERIFY(joined != NULL && gives(rte_mempool_lookup("plain"), MOST));
    hsl_pool_read_stats(hsl_pool_find(hsl_dpdk_heap(joined), "plain"), &plain);
    RTE_VERIFY(plain.failed_gets == 0);
    RTE_VERIFY(gives(own_init, GUARANTEED) && !gives(own_init, GUARANTEED + 1));
    RTE_VERIFY(hsl_dpdk_elastic_set_callbacks(joined, own_init, NULL, NULL, NULL, NULL) == -EINVAL);
    RTE_VERIFY(hsl_dpdk_elastic_set_callbacks(joined, own_init, count_made, NULL, &made, NULL) ==
               0);
    RTE_VERIFY(gives(own_init, MOST) && made == MOST - GUARANTEED);
    return hsl_dpdk_destroy(joined, NULL) != 0 || rte_eal_cleanup() != 0;
}

static void become_secondary(void *context __rte_unused)
{
    cpu_set_t all;

    /* EAL has pinned this thread, and would find too few CPUs. */
    memset(&all, 0xff, sizeof(all));
    sched_setaffinity(0, sizeof(all), &all);
    execv("/proc/self/exe", arguments);
    fail();
}

TEST(a_secondary_grows_what_it_has_the_callbacks_for)
{
    struct hsl_dpdk_elastic_config config = {
        .name = "plain", .count = GUARANTEED, .max_count = MOST};
    struct rte_mempool *pools[2];

    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        pools[i] =
            hsl_dpdk_elastic_pktmbuf_pool_create(dpdk, &config, 0, 2176, SOCKET_ID_ANY, NULL);
        require(pools[i] != NULL && gives(pools[i], GUARANTEED));
        config.name = "own_init";
        config.object_init = count_made;
        config.argument = &made;
    }
    child_run(become_secondary, NULL);
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        require(rte_mempool_full(pools[i]) && gives(pools[i], MOST));
        rte_mempool_free(pools[i]);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {HEAP_TEST(a_secondary_grows_what_it_has_the_callbacks_for)};

    /* Before EAL reorders them. */
    RTE_VERIFY((arguments = calloc(argc + 1, sizeof(*arguments))) != NULL);
    memcpy(arguments, argv, argc * sizeof(*argv));
    RTE_VERIFY(rte_eal_init(argc, argv) >= 0);
    if (rte_eal_process_type() == RTE_PROC_SECONDARY)
        return secondary_main();

    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    return rte_eal_cleanup() != 0 || failed != 0;
}
