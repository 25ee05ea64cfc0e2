/* SPDX-License-Identifier: BSD-3-Clause */
/* Handles: many of them, in several heaps, passed between threads, and left by a dead process. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <hugeslab/debug.h>

#include "base/tools.h"
#include "core/fixture.h"

TEST(a_cpu_that_does_not_exist_is_named)
{
    static const int cpus[] = {-2, HSL_MAX_CPUS - 1, HSL_MAX_CPUS, INT32_MAX};
    struct hsl_error error;

    fixture_open(2 * MIB);
    for (size_t i = 0; i < COUNT_OF(cpus); i++) {
        assert_null(hsl_lcore_attach(the.heap, cpus[i], NULL));
        assert_null(hsl_lcore_attach(the.heap, cpus[i], &error));
        assert_int_equal(error.code, EINVAL);
        assert_contains(error.message, "no CPU");
    }
    assert_ptr_equal(hsl_lcore_heap(the.lcore), the.heap);
}

/* Each lcore frees what the one before it allocated. */
static void pass_round(struct hsl_lcore **lcores, size_t count, size_t each)
{
    struct objects objects = {0};

    for (size_t i = 0; i < count * each; i++)
        objects_add(&objects, hsl_alloc(lcores[i / each], 100));
    for (size_t i = 0; i < count * each; i++)
        paint(objects.at[i], 100, i);
    for (size_t i = 0; i < count * each; i++) {
        require(is_painted(objects.at[i], 100, i));
        hsl_free(lcores[(i / each + 1) % count], objects.at[i]);
    }
    free(objects.at);
    for (size_t i = 0; i < count; i++)
        hsl_lcore_detach(lcores[i]);
    assert_heap_empty();
}

TEST(a_default_heap_serves_256_lcores)
{
    struct hsl_lcore *lcores[256];

    fixture_open(256 * MIB);
    for (size_t i = 0; i < COUNT_OF(lcores); i++)
        lcores[i] = attach(the.cpu);
    assert_int_equal(node_stats(HSL_NODE_ANY).lcores, 258);
    assert_in_range(node_stats(HSL_NODE_ANY).metadata, 1, 256 * MIB / 6);
    pass_round(lcores, COUNT_OF(lcores), 700);
    require(node_stats(HSL_NODE_ANY).events.remote_frees > 0);
}

TEST(the_last_lcore_attaches_and_one_more_does_not)
{
    static struct hsl_lcore *lcores[HSL_MAX_LCORES - 2];
    static bool taken[HSL_MAX_LCORES];
    struct hsl_error error;

    fixture_open_fake(1, 256 * MIB, false);
    for (size_t i = 0; i < COUNT_OF(lcores); i++) {
        lcores[i] = attach(the.cpu);
        require(hsl_lcore_id(lcores[i]) < HSL_MAX_LCORES && !taken[hsl_lcore_id(lcores[i])]);
        taken[hsl_lcore_id(lcores[i])] = true;
    }
    assert_null(hsl_lcore_attach(the.heap, the.cpu, &error));
    assert_int_equal(error.code, EMFILE);
    assert_contains(error.message, "4096");
    hsl_lcore_detach(lcores[7]);
    lcores[7] = attach(the.cpu);
    pass_round(lcores, COUNT_OF(lcores), 4);
}

TEST(a_full_heap_refuses_more_lcores_until_it_has_room)
{
    struct hsl_lcore *lcore;
    struct hsl_error error;

    fixture_open(4 * MIB);
    struct objects objects = fill_heap(the.lcore, 1000);

    while ((lcore = hsl_lcore_attach(the.heap, the.cpu, &error)) != NULL) {
        /* Even one that found no room for its cache can free and allocate. */
        hsl_free(lcore, objects.at[0]);
        objects.at[0] = hsl_alloc(lcore, 1000);
        require(objects.at[0] != NULL);
    }
    assert_int_equal(error.code, ENOMEM);
    assert_contains(error.message, "is full");
    free_all(the.lcore, &objects);
    hsl_lcore_flush(the.lcore);
    attach(the.cpu);
}

TEST(an_lcore_without_a_cache_does_not_build_one_from_the_last_free_slabs)
{
    fixture_open(16 * MIB);
    struct objects objects = fill_heap(the.lcore, 250 * KIB), rest = fill_heap(the.lcore, 1000);
    struct hsl_lcore *late = attach(the.cpu);

    hsl_heap_free(the.heap, objects.at[0]);
    objects.at[0] = hsl_alloc(late, 250 * KIB);
    require(objects.at[0] != NULL);
    free_all(the.lcore, &objects);
    free_all(the.lcore, &rest);
    hsl_lcore_flush(the.lcore);
    /* Once there is room to spare, it gets one. */
    for (int round = 0; round < 2000; round++)
        hsl_free(late, hsl_alloc(late, 64 * KIB));
    require(lcore_stats(late).cached > 0);
}

TEST(more_lcores_find_the_room_that_waits_in_a_ring)
{
    fixture_open(16 * MIB);
    struct objects objects = fill_heap(the.lcore, 30000), rest = fill_heap(the.lcore, 1000);

    while (hsl_lcore_attach(the.heap, the.cpu, NULL) != NULL)
        continue;
    while (lcore_stats(the.other).events.remote_frees < 32)
        hsl_free(the.other, objects.at[--objects.count]);
    assert_int_equal(hsl_lcore_fill(the.lcore).unassigned, 0);
    attach(the.cpu);
    free_all(the.lcore, &objects);
    free_all(the.lcore, &rest);
}

TEST(attaching_again_and_again_costs_no_memory)
{
    fixture_open(8 * MIB);
    size_t before = capacity();

    for (size_t round = 0; round <= HSL_MAX_LCORES; round++) {
        struct hsl_lcore *lcore = attach(the.cpu);

        hsl_free(lcore, hsl_alloc(lcore, round % 500));
        hsl_lcore_detach(lcore);
    }
    assert_int_equal(capacity(), before);
    assert_heap_empty();
}

TEST(a_node_can_have_a_tebibyte)
{
    const size_t bytes = 1024 * GIB;

    need_unwatched_heap();
    need_real_kernel();
    need_no_sanitizer();
    fixture_open_fake(1, bytes, false);
    the.unchecked = true;
    require(capacity() > bytes / 1000 * 985);

    struct objects giants = fill_heap(the.lcore, 100 * GIB);

    assert_int_equal(giants.count, 10);
    assert_apart(giants.at, giants.count, 100 * GIB);
    assert_int_equal(hsl_usable_size(the.lcore, giants.at[9]), 100 * GIB);
    assert_int_equal(node_stats(0).in_use, 1000 * GIB);

    /* Small objects, at the far end. */
    struct objects small = allocate_many(the.lcore, 2000, 3000);

    require((char *)small.at[small.count - 1] > (char *)giants.at[9]);
    free_all(the.other, &small);
    free_all(the.other, &giants);
    assert_heap_empty();
    require(node_stats(0).largest_free_run > bytes / 1000 * 985);
}

TEST(heaps_coexist_in_one_thread)
{
    struct hsl_heap *second = hsl_heap_create(
        &(struct hsl_config){.bytes_per_node = 4 * MIB, .pages = HSL_PAGES_ANY}, NULL);

    fixture_open(4 * MIB);
    require(second != NULL);
    struct hsl_lcore *lcore = hsl_lcore_attach(second, the.cpu, NULL);

    require(lcore != NULL);
    for (int round = 0; round < 2000; round++) {
        size_t size = random_between(1, 2000);
        void *ours = hsl_alloc(the.lcore, size), *theirs = hsl_alloc(lcore, size);

        require(hsl_heap_owns(the.heap, ours) && !hsl_heap_owns(second, ours));
        require(hsl_heap_owns(second, theirs) && !hsl_heap_owns(the.heap, theirs));
        hsl_free(the.lcore, ours);
        hsl_free(lcore, theirs);
    }
    hsl_heap_destroy(second);
    assert_heap_empty();
}

static void *allocate_one(void *lcore)
{
    return hsl_alloc(lcore, 100);
}

TEST(a_cache_belongs_to_the_handle_and_not_to_the_thread)
{
    pthread_t thread;
    void *object;

    fixture_open(16 * MIB);
    hsl_free(the.lcore, hsl_alloc(the.lcore, 100));
    uint64_t cached = lcore_stats(the.lcore).cached;

    assert_int_equal(lcore_stats(the.other).cached, 0);
    assert_int_equal(pthread_create(&thread, NULL, allocate_one, the.lcore), 0);
    assert_int_equal(pthread_join(thread, &object), 0);
    require(object != NULL);
    assert_int_equal(lcore_stats(the.lcore).cached + node_stats(HSL_NODE_ANY).in_use, cached);
    hsl_free(the.lcore, object);
    assert_heap_empty();
}

#define SHARED_BYTES (32 * MIB)
#define KEPT 10

/* Leaves two lcores attached, with objects in their caches and KEPT live. */
static struct hsl_heap *join_and_work(void *block, int pid)
{
    struct hsl_heap *heap = hsl_heap_join(block, &(struct hsl_config){.pid = pid}, NULL);

    require(heap != NULL);
    struct hsl_lcore *first = hsl_lcore_attach(heap, the.cpu, NULL);
    struct hsl_lcore *second = hsl_lcore_attach(heap, the.cpu, NULL);

    require(first != NULL && second != NULL);
    struct objects objects = allocate_many(first, 1000, 3000 + KEPT);

    objects.count -= KEPT;
    free_all(second, &objects);
    return heap;
}

static void assert_recovered(int pid, size_t capacity_before)
{
    struct hsl_lcore_stats stats;
    uint64_t cached = 0, in_use = node_stats(HSL_NODE_ANY).in_use;

    assert_int_equal(node_stats(HSL_NODE_ANY).lcores, 4);
    assert_int_equal(hsl_heap_recover(the.heap, getpid()).lcores, 0);
    assert_int_equal(hsl_heap_recover(the.heap, 0).lcores, 0);
    assert_int_equal(hsl_heap_recover(the.heap, pid + 1).lcores, 0);
    for (unsigned id = 0; id < HSL_MAX_LCORES; id++) {
        if (hsl_stats_lcore(the.heap, id, &stats) == 0 && stats.pid == pid)
            cached += stats.cached;
    }
    struct hsl_recovery recovery = hsl_heap_recover(the.heap, pid);

    assert_int_equal(recovery.lcores, 2);
    require(cached > 0);
    assert_int_equal(recovery.recovered, cached);
    assert_int_equal(recovery.in_use, in_use);
    assert_int_equal(hsl_heap_recover(the.heap, pid).lcores, 0);

    assert_int_equal(hsl_heap_walk(the.heap, NULL, NULL), KEPT);
    assert_int_equal(node_stats(HSL_NODE_ANY).lcores, 2);
    assert_int_equal(node_stats(HSL_NODE_ANY).cached, 0);
    assert_int_equal(capacity(), capacity_before);
}

static void *open_shared(void)
{
    void *block =
        mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    require(block != MAP_FAILED);
    fixture_open_supplied(block, SHARED_BYTES);

    /* Handles stay once they are made, so make those that the other process will want. */
    struct hsl_lcore *third = attach(the.cpu);

    hsl_lcore_detach(attach(the.cpu));
    hsl_lcore_detach(third);
    return block;
}

TEST(lcores_are_taken_back_by_the_pid_that_they_were_given)
{
    const int pid = 1 << 30;
    void *block = open_shared();
    size_t before = capacity();
    struct hsl_heap *joined = join_and_work(block, pid);

    assert_recovered(pid, before);
    hsl_heap_destroy(joined);
    assert_int_equal(fixture_close(NULL), 0);
    munmap(block, SHARED_BYTES);
}

static void join_and_die(void *block)
{
    join_and_work(block, 0);
    kill(getpid(), SIGKILL);
}

TEST(the_lcores_of_a_killed_process_are_taken_back)
{
    if (hsl_tools_present())
        skip_because("AddressSanitizer and Valgrind know nothing of another process's allocations");
    void *block = open_shared();
    size_t before = capacity();
    pid_t child = child_start(join_and_die, block);

    assert_int_equal(child_wait(child), 128 + SIGKILL);
    assert_recovered(child, before);
    assert_int_equal(fixture_close(NULL), 0);
    munmap(block, SHARED_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_cpu_that_does_not_exist_is_named),
        HEAP_TEST(a_default_heap_serves_256_lcores),
        HEAP_TEST(the_last_lcore_attaches_and_one_more_does_not),
        HEAP_TEST(a_full_heap_refuses_more_lcores_until_it_has_room),
        HEAP_TEST(an_lcore_without_a_cache_does_not_build_one_from_the_last_free_slabs),
        HEAP_TEST(more_lcores_find_the_room_that_waits_in_a_ring),
        HEAP_TEST(attaching_again_and_again_costs_no_memory),
        HEAP_TEST(a_node_can_have_a_tebibyte),
        HEAP_TEST(heaps_coexist_in_one_thread),
        HEAP_TEST(a_cache_belongs_to_the_handle_and_not_to_the_thread),
        HEAP_TEST(lcores_are_taken_back_by_the_pid_that_they_were_given),
        HEAP_TEST(the_lcores_of_a_killed_process_are_taken_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
