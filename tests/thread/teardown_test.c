/* SPDX-License-Identifier: BSD-3-Clause */
/* Heaps that are unchosen or destroyed while threads, objects and calls are still about. */
#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include <hugeslab/thread.h>

#include "base/util.h"
#include "support/host.h"
#include "support/threads.h"

static pthread_barrier_t barrier;

static struct hsl_heap *make_heap(void)
{
    struct hsl_config config = {.bytes_per_node = 4 * MIB, .pages = HSL_PAGES_4K};
    struct hsl_heap *heap = hsl_heap_create(&config, NULL);

    require(heap != NULL);
    return heap;
}

static struct hsl_heap *choose_new_heap(void)
{
    struct hsl_heap *heap = make_heap();

    require(hsl_thread_use_heap(heap, NULL) == 0);
    return heap;
}

static struct hsl_node_stats stats_of(const struct hsl_heap *heap)
{
    struct hsl_node_stats stats;

    require(hsl_stats_node(heap, HSL_NODE_ANY, &stats) == 0);
    return stats;
}

static void use_chosen_heap(void)
{
    void *object = hsl_thread_malloc(100);

    require(hsl_heap_owns(hsl_thread_heap(), object));
    hsl_thread_free(object);
}

static void *outlive_a_heap(void *context)
{
    use_chosen_heap();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    hsl_thread_free(malloc(100));
    require(hsl_thread_malloc(100) == NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    use_chosen_heap();
    return context;
}

TEST(a_destroy_takes_the_heap_from_every_thread)
{
    struct hsl_heap *heap = choose_new_heap();
    pthread_t thread = thread_start(outlive_a_heap, NULL);

    use_chosen_heap();
    pthread_barrier_wait(&barrier);
    hsl_heap_destroy(heap);
    assert_null(hsl_thread_heap());
    assert_null(hsl_thread_malloc(100));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    heap = choose_new_heap();
    pthread_barrier_wait(&barrier);
    thread_wait(thread);
    assert_int_equal(stats_of(heap).lcores, 0);
    hsl_heap_destroy(heap);
}

static void *use_and_exit(void *context)
{
    use_chosen_heap();
    pthread_barrier_wait(&barrier);
    return context;
}

TEST(a_thread_may_exit_while_its_heap_is_replaced)
{
    struct hsl_heap *heap = choose_new_heap();

    for (int round = 0; round < 100; round++) {
        pthread_t thread = thread_start(use_and_exit, NULL);

        pthread_barrier_wait(&barrier);
        hsl_heap_destroy(heap);
        heap = choose_new_heap();
        use_chosen_heap();
        thread_wait(thread);
        assert_int_equal(stats_of(heap).lcores, 1);
    }
    hsl_heap_destroy(heap);
}

static pthread_key_t late_key;

static void use_in_the_last_round(void *round)
{
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(late_key, (void *)((uintptr_t)round + 1));
    else
        use_chosen_heap();
}

static void *arm_late_key(void *context)
{
    pthread_setspecific(late_key, (void *)1);
    return context;
}

/* No destructor runs for the lcore, and the thread's storage is unmapped with its stack. */
TEST(a_thread_that_came_too_late_to_detach_is_not_written_to)
{
    need_no_sanitizer();

    struct hsl_heap *heap = choose_new_heap();
    void *stack = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_key_create(&late_key, use_in_the_last_round);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, MIB);
    require(pthread_create(&thread, &attributes, arm_late_key, NULL) == 0);
    thread_wait(thread);
    munmap(stack, MIB);
    assert_int_equal(stats_of(heap).lcores, 1);
    assert_int_equal(hsl_thread_use_heap(NULL, NULL), 0);
    assert_int_equal(stats_of(heap).lcores, 0);
    hsl_heap_destroy(heap);
}

TEST(objects_of_a_former_heap_go_back_to_it)
{
    struct hsl_heap *former = make_heap(), *next[] = {NULL, make_heap()};

    for (size_t i = 0; i < COUNT_OF(next); i++) {
        require(hsl_thread_use_heap(former, NULL) == 0);

        char *kept = hsl_thread_malloc(100), *freed = hsl_thread_aligned_alloc(64, 100);

        memset(kept, 7, 100);
        require(hsl_thread_use_heap(next[i], NULL) == 0);
        hsl_thread_free(freed);
        kept = hsl_thread_realloc(kept, 5000);
        require(hsl_heap_owns(former, kept) && kept[99] == 7);
        assert_int_equal(hsl_thread_usable_size(kept), hsl_heap_usable_size(former, kept));
        assert_null(hsl_thread_realloc(kept, 0));
        assert_int_equal(stats_of(former).in_use, 0);
    }
    hsl_heap_destroy(former);
    hsl_heap_destroy(next[1]);
}

TEST(a_pool_of_a_former_heap_still_works)
{
    const struct hsl_pool_config config = {.count = 2, .object_size = 64, .cache_size = 1};
    struct hsl_heap *former = make_heap(), *next[] = {NULL, make_heap()};
    struct hsl_pool *pool = hsl_pool_create(former, HSL_NODE_ANY, &config, NULL);
    struct hsl_pool_stats stats;
    void *objects[2];

    for (size_t i = 0; i < COUNT_OF(next); i++) {
        require(pool != NULL && hsl_thread_use_heap(former, NULL) == 0);
        require(hsl_thread_pool_get_bulk(pool, objects, 2) == 0);
        require(hsl_thread_use_heap(next[i], NULL) == 0);
        hsl_thread_free(hsl_thread_malloc(100));
        hsl_thread_pool_put(pool, objects[0]);
        assert_ptr_equal(hsl_thread_pool_get(pool), objects[0]);
        hsl_thread_pool_put_bulk(pool, objects, 2);
        hsl_pool_read_stats(pool, &stats);
        assert_int_equal(stats.in_use + stats.cached, 0);
    }
    hsl_heap_destroy(former);
    hsl_heap_destroy(next[1]);
}

static atomic_bool stopping;

static void *free_libc_objects(void *context)
{
    pthread_barrier_wait(&barrier);
    while (!stopping)
        hsl_thread_free(malloc(100));
    return context;
}

/* Each of those frees asks every heap of the process. */
TEST(other_heaps_may_come_and_go_beside_a_free)
{
    pthread_t thread = thread_start(free_libc_objects, NULL);

    pthread_barrier_wait(&barrier);
    for (int round = 0; round < 50; round++)
        hsl_heap_destroy(make_heap());
    stopping = true;
    thread_wait(thread);
}

static void *grow_until_refused(void *heap)
{
    intptr_t result;

    pthread_barrier_wait(&barrier);
    while ((result = hsl_heap_grow(heap, HSL_NODE_ANY, 2 * MIB, NULL)) == 0)
        continue;
    return (void *)result;
}

TEST(a_grow_beside_a_destroy_finishes_or_is_refused)
{
    for (int round = 0; round < 10; round++) {
        struct hsl_heap *heap = make_heap();
        pthread_t thread = thread_start(grow_until_refused, heap);

        pthread_barrier_wait(&barrier);
        usleep(300 * round);
        hsl_heap_destroy(heap);
        assert_int_equal((intptr_t)thread_wait(thread), -ENOENT);
    }
}

/* The parent's heap is not mapped here, so no free may ask it. */
static void free_in_child(void *context)
{
    (void)context;
    hsl_thread_free(malloc(100));
    choose_new_heap();
    use_chosen_heap();
    hsl_thread_free(malloc(100));
    hsl_heap_destroy(hsl_thread_heap());
}

TEST(a_forked_child_leaves_the_parents_heaps_alone)
{
    struct hsl_heap *heap = choose_new_heap();

    use_chosen_heap();
    child_run(free_in_child, NULL);
    use_chosen_heap();
    hsl_heap_destroy(heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_destroy_takes_the_heap_from_every_thread),
        cmocka_unit_test(a_thread_may_exit_while_its_heap_is_replaced),
        cmocka_unit_test(a_thread_that_came_too_late_to_detach_is_not_written_to),
        cmocka_unit_test(objects_of_a_former_heap_go_back_to_it),
        cmocka_unit_test(a_pool_of_a_former_heap_still_works),
        cmocka_unit_test(other_heaps_may_come_and_go_beside_a_free),
        cmocka_unit_test(a_grow_beside_a_destroy_finishes_or_is_refused),
        cmocka_unit_test(a_forked_child_leaves_the_parents_heaps_alone),
    };

    pthread_barrier_init(&barrier, NULL, 2);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
