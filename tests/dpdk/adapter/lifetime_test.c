/* SPDX-License-Identifier: BSD-3-Clause */
/* lifetime_test EAL_OPTION...: a thread's one handle under both adapters, and the end of a heap. */
#include <unistd.h>

#include <hugeslab/thread.h>

#include "dpdk/fixture.h"
#include "support/threads.h"

static pthread_barrier_t barrier;

static struct hsl_dpdk *make_heap(void)
{
    dpdk = hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = 4 * MIB}, NULL);
    require(dpdk != NULL);
    return dpdk;
}

static void choose_heap(void)
{
    require(hsl_thread_use_heap(hsl_dpdk_heap(dpdk), NULL) == 0);
}

static int use_both(void *thread_first)
{
    struct hsl_lcore *lcore = thread_first != NULL ? hsl_thread_lcore() : hsl_dpdk_lcore(dpdk);
    void *objects[] = {hsl_thread_malloc(100), hsl_rte_malloc(NULL, 100, 0)};

    RTE_VERIFY(lcore != NULL && lcore == hsl_dpdk_lcore(dpdk) && lcore == hsl_thread_lcore());
    RTE_VERIFY(hsl_heap_owns(hsl_dpdk_heap(dpdk), objects[0]) &&
               hsl_heap_owns(hsl_dpdk_heap(dpdk), objects[1]));
    hsl_rte_free(objects[0]);
    hsl_thread_free(objects[1]);
    return 0;
}

static int use_both_and_detach(void *thread_first)
{
    struct hsl_lcore_stats stats;

    use_both(thread_first);

    struct hsl_lcore *lcore = hsl_dpdk_lcore(dpdk);

    /* The other adapter still holds it, so it is only emptied. */
    hsl_thread_detach();
    RTE_VERIFY(hsl_stats_lcore(hsl_dpdk_heap(dpdk), hsl_lcore_id(lcore), &stats) == 0);
    RTE_VERIFY(stats.cached == 0 && hsl_thread_lcore() == lcore);
    return 0;
}

TEST(both_adapters_give_a_thread_the_same_handle)
{
    choose_heap();
    for (unsigned i = 0; i < 2 * THREAD_KINDS; i++) {
        run_on(i / 2, use_both_and_detach, i % 2 == 0 ? &barrier : NULL);
        assert_int_equal(heap_stats().lcores, rte_lcore_count());
    }
}

static int register_for_a_while(void *context __rte_unused)
{
    const uint64_t before = heap_stats().lcores;

    RTE_VERIFY(rte_thread_register() == 0);
    hsl_rte_free(hsl_rte_malloc(NULL, 100, 0));
    RTE_VERIFY(heap_stats().lcores == before + 1);
    rte_thread_unregister();
    hsl_rte_free(hsl_rte_malloc(NULL, 100, 0));
    RTE_VERIFY(heap_stats().lcores == before && heap_stats().in_use == 0);

    /* A handle from before the registration lasts until the exit. */
    struct hsl_lcore *lcore = hsl_dpdk_lcore(dpdk);

    RTE_VERIFY(rte_thread_register() == 0 && hsl_dpdk_lcore(dpdk) == lcore);
    rte_thread_unregister();
    RTE_VERIFY(heap_stats().lcores == before + 1 && hsl_dpdk_lcore(dpdk) == lcore);
    return 0;
}

TEST(a_handle_ends_with_its_last_holder)
{
    run_on(THREAD_UNREGISTERED, register_for_a_while, NULL);
    assert_int_equal(heap_stats().lcores, rte_lcore_count());
}

static pthread_key_t late_key;

static void unregister_late(void *lcore)
{
    RTE_VERIFY(hsl_dpdk_lcore(dpdk) == lcore && heap_stats().lcores == rte_lcore_count());
    hsl_rte_free(hsl_alloc(lcore, 100));
    rte_thread_unregister();
}

static int register_until_exit(void *context __rte_unused)
{
    RTE_VERIFY(rte_thread_register() == 0);
    hsl_rte_free(hsl_rte_malloc(NULL, 100, 0));
    return pthread_setspecific(late_key, hsl_dpdk_lcore(dpdk));
}

TEST(a_destructor_may_use_the_handle_and_unregister)
{
    require(pthread_key_create(&late_key, unregister_late) == 0);
    run_on(THREAD_UNREGISTERED, register_until_exit, NULL);
    assert_int_equal(heap_stats().lcores, rte_lcore_count());
}

static int find_no_heap(void *context __rte_unused)
{
    RTE_VERIFY(hsl_thread_malloc(100) == NULL);
    RTE_VERIFY(hsl_rte_malloc(NULL, 100, 0) == NULL && rte_errno == ENODEV);
    return 0;
}

static void *outlive_a_heap(void *registers)
{
    RTE_VERIFY(registers == NULL || rte_thread_register() == 0);
    use_both(NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    find_no_heap(NULL);
    rte_thread_unregister();
    return NULL;
}

TEST(a_destroy_is_the_whole_teardown_with_threads_alive)
{
    for (int registers = 0; registers < 2; registers++) {
        make_heap();
        choose_heap();
        use_both(NULL);
        run_on(THREAD_WORKER, use_both, NULL);

        pthread_t thread = thread_start(outlive_a_heap, registers ? &barrier : NULL);

        pthread_barrier_wait(&barrier);
        assert_int_equal(hsl_dpdk_destroy(dpdk, NULL), 0);
        pthread_barrier_wait(&barrier);
        thread_wait(thread);
        find_no_heap(NULL);
        run_on(THREAD_WORKER, find_no_heap, NULL);
    }
}

static int use_the_dpdk_adapter_alone(void *context __rte_unused)
{
    void *object = hsl_rte_malloc(NULL, 100, 0);

    RTE_VERIFY(object != NULL && hsl_thread_malloc(100) == NULL);
    hsl_thread_free(object);
    return 0;
}

TEST(idle_workers_do_not_keep_a_heap_chosen)
{
    choose_heap();
    run_on(THREAD_WORKER, use_both, NULL);
    assert_int_equal(hsl_thread_use_heap(NULL, NULL), 0);
    run_on(THREAD_WORKER, use_the_dpdk_adapter_alone, NULL);
    assert_int_equal(heap_stats().lcores, rte_lcore_count());
}

static void *use_and_exit(void *registers)
{
    RTE_VERIFY(registers == NULL || rte_thread_register() == 0);
    hsl_dpdk_free(dpdk, hsl_alloc(hsl_dpdk_lcore(dpdk), 100));
    pthread_barrier_wait(&barrier);
    rte_thread_unregister();
    return NULL;
}

/* The new heap has the old one's address, and the thread must not detach one of its handles. */
TEST(a_thread_may_exit_while_its_heap_is_replaced)
{
    make_heap();
    for (int round = 0; round < 100; round++) {
        pthread_t thread = thread_start(use_and_exit, round % 2 == 0 ? &barrier : NULL);

        pthread_barrier_wait(&barrier);
        assert_int_equal(hsl_dpdk_destroy(dpdk, NULL), 0);
        make_heap();
        thread_wait(thread);
        assert_int_equal(heap_stats().lcores, rte_lcore_count());
    }
    assert_int_equal(hsl_dpdk_destroy(dpdk, NULL), 0);
}

static void *call_until_gone(void *grows)
{
    intptr_t result;

    pthread_barrier_wait(&barrier);
    do {
        result = grows != NULL ? hsl_dpdk_grow(dpdk, rte_socket_id_by_idx(0), 2 * MIB, NULL)
                               : hsl_dpdk_recover(dpdk, NULL, NULL);
        usleep(1); /* a mutex is not fair */
    } while (result == 0 || result == -ENOMEM);
    return (void *)result;
}

TEST(a_grow_or_recover_beside_a_destroy_finishes_or_is_refused)
{
    for (int round = 0; round < 10; round++) {
        make_heap();

        pthread_t thread = thread_start(call_until_gone, round % 2 == 0 ? &barrier : NULL);

        pthread_barrier_wait(&barrier);
        usleep(200 * round);
        assert_int_equal(hsl_dpdk_destroy(dpdk, NULL), 0);
        assert_int_equal((intptr_t)thread_wait(thread), -ENOENT);
        assert_null(rte_memzone_lookup("hsl.default.1"));
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(both_adapters_give_a_thread_the_same_handle),
        HEAP_TEST(a_handle_ends_with_its_last_holder),
        HEAP_TEST(a_destructor_may_use_the_handle_and_unregister),
        cmocka_unit_test(a_destroy_is_the_whole_teardown_with_threads_alive),
        HEAP_TEST(idle_workers_do_not_keep_a_heap_chosen),
        cmocka_unit_test(a_thread_may_exit_while_its_heap_is_replaced),
        cmocka_unit_test(a_grow_or_recover_beside_a_destroy_finishes_or_is_refused),
    };

    if (rte_eal_init(argc, argv) < 0)
        return EXIT_FAILURE;
    pthread_barrier_init(&barrier, NULL, 2);

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    return rte_eal_cleanup() != 0 || failures != 0;
}
