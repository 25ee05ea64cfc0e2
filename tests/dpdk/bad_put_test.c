/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * bad_put_test EAL_OPTION... -d DRIVER: mempools of a heap that checks, which it does in the
 * checked build, under AddressSanitizer and under Valgrind.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

#define MBUFS 511

static char **arguments;

static struct rte_mempool *make_mbufs(const char *name)
{
    struct rte_mempool *pool =
        hsl_dpdk_pktmbuf_pool_create(dpdk, name, MBUFS, 32, 0, 1024, SOCKET_ID_ANY);

    require(pool != NULL);
    assert_int_equal(pool->cache_size, 0);
    return pool;
}

/* Each object is there once, and then the pool is freed. */
static void check_whole(struct rte_mempool *pool)
{
    void *objects[MBUFS];

    assert_int_equal(rte_mempool_avail_count(pool), MBUFS);
    require(rte_mempool_get_bulk(pool, objects, MBUFS) == 0);
    assert_true(rte_mempool_empty(pool));
    rte_mempool_put_bulk(pool, objects, MBUFS);
    assert_int_equal(claim_misuse(), -1);
    rte_mempool_free(pool);
}

static int free_mbuf(void *mbuf)
{
    rte_pktmbuf_free(mbuf);
    return 0;
}

TEST(a_second_free_of_an_mbuf_is_reported_on_any_thread)
{
    /* No thread can register in a process that has had a secondary. */
    const enum thread_kind kinds[] = {THREAD_MAIN, THREAD_WORKER, THREAD_UNREGISTERED};
    struct rte_mempool *pool = make_mbufs("mbufs");

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

        rte_pktmbuf_free(mbuf);
        assert_int_equal(claim_misuse(), -1);
        run_on(kinds[i], free_mbuf, mbuf);
        assert_int_equal(claim_misuse(), HSL_MISUSE_DOUBLE_FREE);
    }
    check_whole(pool);
}

TEST(a_bulk_put_keeps_all_but_the_bad_object)
{
    struct rte_mempool *pool =
        hsl_dpdk_mempool_create(dpdk, "objects", MBUFS, 24, 32, 0, NULL, NULL, NULL, NULL,
                                SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_CACHE_ALIGN);
    void *objects[5];

    require(pool != NULL && rte_mempool_get_bulk(pool, objects, 4) == 0);
    objects[4] = objects[2];
    objects[2] = objects[0];
    rte_mempool_put_bulk(pool, objects, 5);
    assert_int_equal(claim_misuse(), HSL_MISUSE_DOUBLE_FREE);
    check_whole(pool);
}

TEST(a_put_of_what_the_pool_never_had_is_reported)
{
    struct rte_mempool *pool = make_mbufs("mbufs"), *other = make_mbufs("other");
    struct rte_mbuf *own = rte_pktmbuf_alloc(pool), *others = rte_pktmbuf_alloc(other);
    void *object = hsl_alloc(hsl_dpdk_lcore(dpdk), 100);
    void *const wrong[] = {others, object, own->buf_addr, (char *)own + 1, &pool, (void *)8, NULL};

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        rte_mempool_put(pool, wrong[i]);
        assert_int_equal(claim_misuse(), HSL_MISUSE_FOREIGN_POINTER);
    }
    hsl_dpdk_free(dpdk, object);
    rte_pktmbuf_free(own);
    rte_pktmbuf_free(others);
    check_whole(pool);
    check_whole(other);
}

/* It has not joined the heap, like DPDK's own tools. */
static int free_twice_as_secondary(void)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(rte_mempool_lookup("mbufs"));

    rte_pktmbuf_free(mbuf);
    rte_pktmbuf_free(mbuf);
    return EXIT_SUCCESS;
}

TEST(a_secondary_aborts_with_the_cause)
{
    if (!rte_eal_has_hugepages())
        skip_because("a secondary needs hugepages");

    struct rte_mempool *pool = make_mbufs("mbufs");
    FILE *messages = tmpfile();
    char text[4096] = "";
    int status;
    pid_t child = fork();

    if (child == 0) {
        dup2(fileno(messages), STDERR_FILENO);
        execv("/proc/self/exe", arguments);
        _exit(EXIT_FAILURE);
    }
    require(waitpid(child, &status, 0) == child && pread(fileno(messages), text, 4095, 0) >= 0);
    fclose(messages);
    assert_contains(text, "double put into a mempool");
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    check_whole(pool);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest bad_puts[] = {
        HEAP_TEST(a_secondary_aborts_with_the_cause),
        HEAP_TEST(a_second_free_of_an_mbuf_is_reported_on_any_thread),
        HEAP_TEST(a_bulk_put_keeps_all_but_the_bad_object),
        HEAP_TEST(a_put_of_what_the_pool_never_had_is_reported),
    };

    /* EAL rearranges the array that it is given. */
    arguments = memcpy(calloc(argc + 1, sizeof(*argv)), argv, argc * sizeof(*argv));
    if (rte_eal_init(argc, argv) < 0)
        return EXIT_FAILURE;
    if (rte_eal_process_type() == RTE_PROC_SECONDARY)
        return free_twice_as_secondary();

    int failures = cmocka_run_group_tests(bad_puts, NULL, NULL);

    rte_eal_cleanup();
    return failures != 0;
}
