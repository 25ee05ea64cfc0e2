/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * secondary_test EAL_OPTION... -- KILLS: a primary, and secondaries with the same lcore ids, which
 * are this program again. They swap objects through a table, since a ring does not survive a kill.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_random.h>

#include "fixture.h"
#include "support/host.h"

#define ROLE "HUGESLAB_TEST_ROLE"
#define BURST 32
#define LARGEST (300 * KIB)
/* For each thread: a batch or one large object, and what it has yet to put in the table. */
#define LOSS_PER_KILL (3 * 2 * LARGEST)
/* For each thread: what its last call was moving, which its handle has counted or has not. */
#define UNREPORTED_PER_KILL (2 * (LARGEST + 64 * KIB))
#define POOL_OBJECTS 4095

static struct board {
    atomic_uint ready; /* threads of the secondary */
    atomic_size_t hoarded;
    size_t *_Atomic table[512];
} * board;

static char **arguments;
static unsigned long kills;
static bool lookups_pause;
static atomic_bool stopping;
static atomic_ulong forwarded;

/* An object starts with its size, and has a seal in each cache line. */
static size_t *seal(size_t *object, size_t size)
{
    RTE_VERIFY(object != NULL);
    object[0] = size;
    for (size_t word = 1; word < min_size(size, 4 * KIB) / sizeof(*object); word += 8)
        object[word] = (uintptr_t)object ^ size;
    return object;
}

static size_t *unseal(size_t *object)
{
    for (size_t word = 1; object != NULL && word < min_size(*object, 4 * KIB) / sizeof(*object);
         word += 8) {
        RTE_VERIFY(object[word] == ((uintptr_t)object ^ *object));
        object[word] = 0;
    }
    return object;
}

static size_t *swap(size_t *object)
{
    return unseal(atomic_exchange(&board->table[rte_rand_max(COUNT_OF(board->table))], object));
}

/* Every kind of object and call, and enough at once to refill and flush the caches. */
static void swap_objects(struct hsl_lcore *lcore)
{
    size_t small = 16 + rte_rand_max(2000);
    size_t any = 16 + (rte_rand_max(LARGEST - 16) >> rte_rand_max(8));
    void *burst[BURST];

    hsl_free(lcore, swap(seal(hsl_alloc(lcore, any), any)));
    hsl_rte_free(swap(seal(hsl_rte_malloc(NULL, small, 0), small)));
    RTE_VERIFY(hsl_alloc_bulk(lcore, small, burst, BURST) == 0);
    for (size_t i = 0; i < BURST; i++)
        burst[i] = swap(seal(burst[i], small));
    hsl_free_bulk(lcore, burst, BURST);
    hsl_heap_free(hsl_dpdk_heap(dpdk), hsl_heap_alloc(hsl_dpdk_heap(dpdk), small));
    if (rte_rand_max(64) == 0)
        hsl_lcore_flush(lcore);
}

static void empty_table(void)
{
    for (size_t i = 0; i < COUNT_OF(board->table); i++)
        hsl_dpdk_free(dpdk, unseal(atomic_exchange(&board->table[i], NULL)));
}

/* ---- The secondary ---- */

static int churn(void *context __rte_unused)
{
    struct rte_mempool *pool = rte_mempool_lookup("objects");
    void *burst[BURST];

    for (board->ready++;;) {
        swap_objects(hsl_dpdk_lcore(dpdk));
        if (pool != NULL && rte_mempool_get_bulk(pool, burst, BURST) == 0)
            rte_mempool_put_bulk(pool, burst, BURST);
    }
    return 0;
}

/* Takes what the primary's lcores of the same ids have freed, and frees it. */
static void drain_pool(struct rte_mempool *pool)
{
    static void *objects[POOL_OBJECTS];

    RTE_VERIFY(strcmp(rte_mempool_get_ops(pool->ops_index)->name, "hugeslab") == 0);
    RTE_VERIFY(rte_mempool_get_bulk(pool, objects, POOL_OBJECTS) == 0 && rte_mempool_empty(pool));
    rte_mempool_put_bulk(pool, objects, POOL_OBJECTS);
}

/* Keeps half of what it allocates, and waits for the kill between two calls. */
static void hoard(void)
{
    for (size_t size = 64; size <= 256 * KIB; size *= 2) {
        hsl_rte_free(hsl_rte_malloc(NULL, size, 0));
        board->hoarded += hsl_heap_usable_size(hsl_dpdk_heap(dpdk), hsl_rte_malloc(NULL, size, 0));
    }
    for (board->ready = 2;;)
        pause();
}

static void exit_on_abort(int signal __rte_unused)
{
    _exit(SIGABRT);
}

/* Replaces EAL's, to hold a join between finding the heap and entering it. */
const struct rte_memzone *rte_memzone_lookup(const char *name)
{
    const struct rte_memzone *(*real)(const char *) = dlsym(RTLD_NEXT, "rte_memzone_lookup");
    const struct rte_memzone *found = real(name);

    if (lookups_pause) {
        lookups_pause = false; /* EAL's clean-up may look up zones too */
        for (board->ready = 2; board->ready != 0;)
            usleep(1000);
    }
    return found;
}

/* Exits with the error's code if it cannot join. */
static int secondary_main(const char *role)
{
    struct hsl_error error;

    board = rte_memzone_lookup("board")->addr;
    if (strcmp(role, "outsider") == 0) {
        signal(SIGABRT, exit_on_abort);
        hsl_rte_free(board->table[1]);
        board->table[1] = NULL;
        hsl_rte_free(board->table[0]);
        return 0;
    }
    lookups_pause = strcmp(role, "slow") == 0;
    dpdk = hsl_dpdk_join(&(struct hsl_dpdk_config){.name = "test"}, &error);
    if (dpdk == NULL)
        return error.code;
    if (strcmp(role, "churn") == 0) {
        rte_eal_remote_launch(churn, NULL, WORKER);
        churn(NULL);
    } else if (strcmp(role, "hoard") == 0) {
        hoard();
    } else if (strcmp(role, "drain") == 0) {
        drain_pool(rte_mempool_lookup("objects"));
    } else {
        empty_table();
        board->table[0] = seal(hsl_alloc(hsl_dpdk_lcore(dpdk), 777), 777);
    }
    RTE_VERIFY(hsl_dpdk_destroy(dpdk, NULL) == 0);
    return rte_eal_cleanup();
}

/* ---- The primary ---- */

static void become_secondary(void *role)
{
    cpu_set_t all;

    memset(&all, 0xff, sizeof(all));
    sched_setaffinity(0, sizeof(all), &all);
    setenv(ROLE, role, 1);
    execv("/proc/self/exe", arguments);
    fail();
}

static pid_t start_secondary(const char *role)
{
    board->ready = 0;
    return child_start(become_secondary, (void *)role);
}

static pid_t start_until_ready(const char *role)
{
    pid_t secondary = start_secondary(role);

    for (int waited = 0; board->ready < 2; waited++) {
        fail_unless(waited < 60000, "the secondary did not start");
        usleep(1000);
    }
    return secondary;
}

static void kill_and_recover(pid_t secondary, struct hsl_recovery *total)
{
    require(kill(secondary, SIGKILL) == 0);
    assert_int_equal(child_wait(secondary), 128 + SIGKILL);
    assert_int_equal(hsl_dpdk_recover(dpdk, total, NULL), 1);
    assert_int_equal(heap_stats().lcores, rte_lcore_count());
}

TEST(each_process_frees_what_the_other_allocated)
{
    for (int i = 0; i < 100; i++)
        swap_objects(hsl_dpdk_lcore(dpdk));
    assert_int_equal(child_wait(start_secondary("visit")), 0);
    require(board->table[0] != NULL);
    assert_int_equal(*board->table[0], 777);
    assert_int_equal(heap_stats().lcores, rte_lcore_count());
    assert_int_equal(hsl_dpdk_recover(dpdk, NULL, NULL), 0);
    empty_table();
}

TEST(another_layout_is_refused)
{
    uint64_t *format = rte_memzone_lookup("hsl.test")->addr;

    ++*format;
    assert_int_equal(child_wait(start_secondary("visit")), EPROTO);
    --*format;
}

TEST(a_process_that_has_not_joined_frees_eal_objects_only)
{
    void *ours = hsl_rte_malloc(NULL, 64, 0);

    board->table[0] = ours;
    board->table[1] = rte_malloc(NULL, 64, 0);
    assert_int_equal(child_wait(start_secondary("outsider")), SIGABRT);
    assert_null(board->table[1]);
    board->table[0] = NULL;
    hsl_rte_free(ours);
}

TEST(the_heap_outlasts_a_join_that_has_found_it)
{
    struct hsl_error error;
    pid_t secondary = start_until_ready("slow");
    int result = hsl_dpdk_destroy(dpdk, &error);

    board->ready = 0;
    assert_int_equal(child_wait(secondary), 0);
    assert_int_equal(result, -EBUSY);
    assert_contains(error.message, "joining");
    empty_table();
}

TEST(a_kill_between_calls_loses_exactly_what_it_reports)
{
    struct hsl_recovery total = {0};

    heap_setup(NULL);
    kill_and_recover(start_until_ready("hoard"), &total);
    assert_int_equal(total.in_use, heap_stats().in_use);
    /* An object counts with its share of its span's tail, and with any guard zone. */
    assert_in_range(total.in_use, board->hoarded,
                    board->hoarded + board->hoarded / (HSL_CHECKED ? 1 : 128));
    assert_int_equal(hsl_dpdk_destroy(dpdk, NULL), 0);
}

static struct rte_mempool *make_pool(void)
{
    struct rte_mempool *pool = hsl_dpdk_mempool_create(dpdk, "objects", POOL_OBJECTS, 64, 0, 0,
                                                       NULL, NULL, NULL, NULL, SOCKET_ID_ANY, 0);

    require(pool != NULL);
    return pool;
}

TEST(the_driver_withholds_nothing_from_another_process)
{
    struct rte_mempool *pool = make_pool();

    drain_pool(pool);
    assert_int_equal(child_wait(start_secondary("drain")), 0);
    drain_pool(pool);
    rte_mempool_free(pool);
}

static int forward(void *pool)
{
    struct rte_mbuf *mbufs[BURST];
    void *burst[BURST];

    while (!stopping) {
        uint16_t count = rte_eth_rx_burst(0, 0, mbufs, BURST);

        RTE_VERIFY(rte_eth_tx_burst(0, 0, mbufs, count) == count);
        forwarded += count;
        swap_objects(hsl_dpdk_lcore(dpdk));
        if (rte_mempool_get_bulk(pool, burst, BURST) == 0)
            rte_mempool_put_bulk(pool, burst, BURST);
    }
    return 0;
}

static struct rte_mempool *start_port(void)
{
    struct rte_mempool *mbufs =
        hsl_dpdk_pktmbuf_pool_create(dpdk, "mbufs", 1023, 0, 0, 512, SOCKET_ID_ANY);

    require(mbufs != NULL && rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){0}) == 0);
    require(rte_eth_rx_queue_setup(0, 0, 128, 0, NULL, mbufs) == 0);
    require(rte_eth_tx_queue_setup(0, 0, 128, 0, NULL) == 0 && rte_eth_dev_start(0) == 0);
    return mbufs;
}

static int64_t own_net_allocation(void)
{
    struct hsl_lcore_stats stats;
    int64_t sum = 0;

    for (int id = 0, result; (result = hsl_stats_lcore(hsl_dpdk_heap(dpdk), id, &stats)) != -ERANGE;
         id++)
        sum += result == 0 ? stats.in_use : 0;
    return sum;
}

/* Nothing is handed out twice, and the memory can still be had. */
static size_t fill_and_empty(void)
{
    static size_t *objects[8 * HEAP_BYTES / 4000];
    size_t count = 0;

    while (count < COUNT_OF(objects) &&
           (objects[count] = hsl_alloc(hsl_dpdk_lcore(dpdk), 4000)) != NULL)
        seal(objects[count++], 4000);
    for (size_t i = 0; i < count; i++)
        hsl_free(hsl_dpdk_lcore(dpdk), unseal(objects[i]));
    return count * 4000;
}

TEST(the_primary_survives_random_kills_under_traffic)
{
    struct hsl_recovery total = {0};

    heap_setup(NULL);
    require(hsl_dpdk_grow(dpdk, (int)rte_socket_id(), 7 * HEAP_BYTES, NULL) == 0);

    struct rte_mempool *mbufs = start_port();
    struct rte_mempool *pool = make_pool();

    require(rte_eal_remote_launch(forward, pool, WORKER) == 0);
    for (unsigned long i = 0; i < kills; i++) {
        pid_t secondary = start_until_ready("churn");

        assert_int_equal(hsl_dpdk_recover(dpdk, &total, NULL), 0);
        usleep(rte_rand_max(20000));
        kill_and_recover(secondary, &total);
        for (unsigned long before = forwarded; forwarded == before;)
            usleep(100);
    }
    stopping = true;
    rte_eal_wait_lcore(WORKER);
    require(rte_eth_dev_stop(0) == 0);
    assert_true(rte_mempool_full(mbufs));

    unsigned objects_lost = rte_mempool_in_use_count(pool);

    rte_mempool_free(mbufs);
    rte_mempool_free(pool);
    empty_table();

    uint64_t lost = heap_stats().in_use;
    int64_t reported = total.in_use + own_net_allocation();
    size_t usable = fill_and_empty();

    print_message("%lu kills, %lu packets: %" PRIu64 " bytes lost, %" PRId64 " reported, %zu MiB "
                  "usable, %u pool objects lost\n",
                  kills, (unsigned long)forwarded, lost, reported, usable / MIB, objects_lost);
    assert_int_equal(total.lcores, kills * rte_lcore_count());
    assert_in_range(lost, 0, kills * LOSS_PER_KILL);
    assert_in_range(llabs((int64_t)lost - reported), 0, kills * UNREPORTED_PER_KILL);
    assert_in_range(objects_lost, 0, kills * 2 * 2 * BURST);
    assert_true(usable > 4 * HEAP_BYTES);
    assert_int_equal(hsl_dpdk_destroy(dpdk, NULL), 0);
}

TEST(the_heap_outlasts_a_live_secondary)
{
    struct hsl_error error;

    heap_setup(NULL);

    pid_t secondary = start_until_ready("churn");

    assert_int_equal(hsl_dpdk_destroy(dpdk, &error), -EBUSY);
    assert_contains(error.message, "still uses");
    require(kill(secondary, SIGKILL) == 0);
    assert_int_equal(child_wait(secondary), 128 + SIGKILL);
    empty_table();
    assert_int_equal(hsl_dpdk_destroy(dpdk, &error), 0);
    assert_int_equal(child_wait(start_secondary("visit")), ENOENT);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest secondaries[] = {
        HEAP_TEST(each_process_frees_what_the_other_allocated),
        HEAP_TEST(another_layout_is_refused),
        HEAP_TEST(the_driver_withholds_nothing_from_another_process),
        HEAP_TEST(a_process_that_has_not_joined_frees_eal_objects_only),
        HEAP_TEST(the_heap_outlasts_a_join_that_has_found_it),
        cmocka_unit_test(a_kill_between_calls_loses_exactly_what_it_reports),
        cmocka_unit_test(the_heap_outlasts_a_live_secondary),
        cmocka_unit_test(the_primary_survives_random_kills_under_traffic),
    };
    const char *role = getenv(ROLE);

    /* Before EAL reorders them. */
    arguments = calloc(argc + 2, sizeof(*arguments));
    RTE_VERIFY(arguments != NULL);
    arguments[0] = argv[0];
    arguments[1] = (char *)"--proc-type=secondary";
    memcpy(arguments + 2, argv + 1, (argc - 1) * sizeof(*argv));
    kills = strtoul(argv[argc - 1], NULL, 10);
    if (kills == 0 || rte_eal_init(argc, argv) < 0)
        return EXIT_FAILURE;
    if (role != NULL)
        return secondary_main(role);
    rte_srand(kills);
    board = rte_memzone_reserve("board", sizeof(*board), SOCKET_ID_ANY, 0)->addr;
    memset(board, 0, sizeof(*board));

    int failures = cmocka_run_group_tests(secondaries, NULL, NULL);

    stopping = true;
    rte_eal_mp_wait_lcore();
    rte_eal_cleanup();
    return failures != 0;
}
