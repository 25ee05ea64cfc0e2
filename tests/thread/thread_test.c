/* SPDX-License-Identifier: BSD-3-Clause */
#include <limits.h>
#include <malloc.h>

#include <hugeslab/thread.h>

#include "core/fixture.h"
#include "support/threads.h"

#define THREAD_TEST(name) cmocka_unit_test_teardown(name, close_heap)
#define FIXTURE_LCORES 2

static void open_heap(size_t bytes)
{
    fixture_open_fake(1, bytes, false);
    assert_int_equal(hsl_thread_use_heap(the.heap, NULL), 0);
}

static int close_heap(void **state)
{
    return hsl_thread_use_heap(NULL, NULL) != 0 ? -1 : fixture_close(state);
}

static size_t threads_with_lcore(void)
{
    return node_stats(HSL_NODE_ANY).lcores - FIXTURE_LCORES;
}

static void assert_all_returned(void)
{
    hsl_thread_detach();
    assert_int_equal(threads_with_lcore(), 0);
    assert_heap_empty();
}

#define assert_fails(call, code)                                                                   \
    do {                                                                                           \
        errno = 0;                                                                                 \
        assert_null(call);                                                                         \
        assert_int_equal(errno, code);                                                             \
    } while (0)

TEST(objects_of_every_size_come_from_the_heap)
{
    open_heap(64 * MIB);
    for (size_t size = 0; size < 4 * MIB; size += size / 3 + 1) {
        size_t align = (size_t)1 << random_between(0, 21);
        void *objects[] = {hsl_thread_malloc(size), hsl_thread_aligned_alloc(align, size)};

        assert_int_equal((uintptr_t)objects[1] % align, 0);
        for (size_t i = 0; i < COUNT_OF(objects); i++) {
            require(hsl_heap_owns(the.heap, objects[i]));
            require(hsl_thread_usable_size(objects[i]) >= size);
            memset(objects[i], 0xff, size);
            hsl_thread_free(objects[i]);
        }
        unsigned char *zeros = hsl_thread_calloc(size, 1);

        require(zeros != NULL && memchr(zeros, 0xff, size) == NULL);
        hsl_thread_free(zeros);
    }
    assert_all_returned();
}

TEST(failures_set_errno_and_keep_the_original)
{
    open_heap(8 * MIB);

    void *object = hsl_thread_realloc(NULL, 100);

    paint(object, 100, 1);
    assert_fails(hsl_thread_malloc(8 * MIB), ENOMEM);
    assert_fails(hsl_thread_calloc(SIZE_MAX / 2 + 2, 2), ENOMEM);
    assert_fails(hsl_thread_realloc(object, SIZE_MAX), ENOMEM);
    assert_fails(hsl_thread_aligned_alloc(48, 1), EINVAL);
    assert_fails(hsl_thread_aligned_alloc(2 * HSL_MAX_ALIGN, 1), EINVAL);
    require(is_painted(object, 100, 1));
    assert_fails(hsl_thread_realloc(object, 0), 0);
    assert_all_returned();
}

TEST(without_a_heap_allocation_fails)
{
    assert_null(hsl_thread_heap());
    assert_fails(hsl_thread_malloc(1), ENOMEM);
    hsl_thread_free(NULL);
    hsl_thread_free(malloc(1));
    assert_null(hsl_thread_lcore());
}

/* The linker sends this program's calls of free() here. It keeps back the one that is awaited. */
static void *awaited;
static int arrivals;
void __real_free(void *pointer); /* NOLINT(bugprone-reserved-identifier) */
void __wrap_free(void *pointer); /* NOLINT(bugprone-reserved-identifier) */

void __wrap_free(void *pointer) /* NOLINT(bugprone-reserved-identifier) */
{
    if (pointer != NULL && pointer == awaited)
        arrivals++;
    else
        __real_free(pointer);
}

TEST(a_libc_pointer_goes_to_libc_even_behind_a_valid_tag)
{
    need_unwatched_heap();
    open_heap(8 * MIB);

    char *block = aligned_alloc(64, 256);
    void *ours = hsl_thread_malloc(20);

    awaited = block + 64 + (uintptr_t)ours % 64;
    *hsl_tag_of(awaited) = *hsl_tag_of(ours);
    hsl_thread_free(awaited);
    assert_int_equal(arrivals, 1);
    assert_int_equal(*hsl_tag_of(awaited), *hsl_tag_of(ours));
    awaited = NULL;
    free(block);
    hsl_thread_free(ours);
    assert_all_returned();
}

TEST(libc_objects_are_resized_and_freed_by_libc)
{
    need_no_sanitizer();
    open_heap(8 * MIB);

    void *ours = hsl_thread_malloc(20), *theirs[64];

    /* The window alone decides whether a tag is read. */
    assert_true(hsl_thread_window_holds(ours));
    for (size_t i = 0; i < COUNT_OF(theirs); i++) {
        theirs[i] = malloc(40);
        assert_false(hsl_thread_window_holds(theirs[i]));
    }
    size_t before = mallinfo2().uordblks;

    for (size_t i = 0; i < COUNT_OF(theirs); i++) {
        paint(theirs[i], 40, i);
        theirs[i] = hsl_thread_realloc(theirs[i], 5000);
        require(!hsl_heap_owns(the.heap, theirs[i]) && is_painted(theirs[i], 40, i));
        assert_int_equal(hsl_thread_usable_size(theirs[i]), malloc_usable_size(theirs[i]));
        hsl_thread_free(theirs[i]);
    }
    require(mallinfo2().uordblks <= before);
    hsl_thread_free(ours);
    assert_all_returned();
}

TEST(misuse_is_reported)
{
    open_heap(8 * MIB);

    char *object = hsl_thread_malloc(100);

    hsl_thread_free(object + 32);
    expect_misuse(HSL_MISUSE_INNER_POINTER, object + 32);
    hsl_thread_free(object);
    hsl_thread_free(object);
    expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
    for (size_t size = 10; size < 8 * MIB; size *= 10) {
        assert_null(hsl_thread_realloc(object, size));
        expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
    }
}

TEST(a_realloc_counts_one_failure_at_most)
{
    need_unwatched_heap();
    open_heap(16 * MIB);

    /* There is room for a little more, and none for the quarter that is asked for first. */
    void *object = hsl_thread_malloc(13 * MIB);

    require(object != NULL);
    object = hsl_thread_realloc(object, 13 * MIB + 1);
    require(object != NULL);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, 0);
    assert_fails(hsl_thread_realloc(object, 16 * MIB), ENOMEM);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, 1);
    hsl_thread_free(object);
    assert_all_returned();
}

TEST(objects_of_other_regions_and_nodes_go_home)
{
    fixture_open_fake(2, 4 * MIB, true);
    fixture_add_fake(0, 4 * MIB);
    assert_int_equal(hsl_thread_use_heap(the.heap, NULL), 0);

    struct objects objects = fill_heap(the.lcore, 1000);

    require(objects.count > 8 * MIB / 1000);
    shuffle(&objects);
    for (size_t i = 0; i < objects.count; i++)
        hsl_thread_free(objects.at[i]);
    free(objects.at);
    assert_all_returned();
}

TEST(buffers_that_grow_in_small_steps_are_copied_a_few_times)
{
    need_unwatched_heap();
    open_heap(256 * MIB);

    void *buffers[2] = {0};
    size_t copied = 0, size;

    for (size = 4 * KIB; size < 16 * MIB; size += 4 * KIB) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++) {
            void *grown = hsl_thread_realloc(buffers[i], size);

            require(grown != NULL);
            copied += grown != buffers[i] ? size : 0;
            buffers[i] = grown;
        }
    }
    assert_in_range(copied, 0, 6 * COUNT_OF(buffers) * size);
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffers[i] = hsl_thread_realloc(buffers[i], MIB);
        assert_int_equal(hsl_thread_usable_size(buffers[i]), MIB);
        hsl_thread_free(buffers[i]);
    }
    assert_all_returned();
}

static void *swap_object(void *former)
{
    hsl_thread_free(former);
    return hsl_thread_malloc(100);
}

TEST(threads_give_their_lcores_back)
{
    void *object = NULL;

    open_heap(8 * MIB);
    for (size_t i = 0; i < HSL_MAX_LCORES + 1; i++) {
        object = thread_run(swap_object, object);
        require(hsl_heap_owns(the.heap, object));
    }
    hsl_thread_free(object);
    assert_all_returned();
}

static pthread_key_t late_key;
static int late_rounds;

static void late_destructor(void *object)
{
    object = swap_object(object);
    /* ThreadSanitizer ends a thread in the last round. */
    if (++late_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1)
        pthread_setspecific(late_key, object);
    else
        hsl_thread_free(object);
}

static void *leave_object(void *context)
{
    pthread_setspecific(late_key, hsl_thread_malloc(100));
    return context;
}

TEST(destructors_may_allocate_after_the_lcore_is_gone)
{
    open_heap(8 * MIB);
    pthread_key_create(&late_key, late_destructor);
    thread_run(leave_object, NULL);
    pthread_key_delete(late_key);
    assert_int_equal(late_rounds, PTHREAD_DESTRUCTOR_ITERATIONS - 1);
    assert_all_returned();
}

TEST(a_thread_that_only_frees_gets_an_lcore_once_it_is_worth_it)
{
    open_heap(8 * MIB);
    hsl_thread_free(allocate(the.lcore, 100, 16));
    assert_int_equal(threads_with_lcore(), 0);
    for (size_t i = 0; i < 100; i++)
        hsl_thread_free(allocate(the.lcore, 100, 16));
    assert_int_equal(threads_with_lcore(), 1);
    assert_all_returned();
}

TEST(a_thread_works_without_an_lcore_and_gets_one_later)
{
    struct hsl_lcore *lcore, *last = NULL;

    open_heap(64 * MIB);
    while ((lcore = hsl_lcore_attach(the.heap, the.cpu, NULL)) != NULL)
        last = lcore;

    void *object = hsl_thread_realloc(hsl_thread_malloc(10), 1000);

    assert_null(hsl_thread_lcore());
    require(hsl_heap_owns(the.heap, object) && hsl_thread_usable_size(object) >= 1000);
    hsl_lcore_detach(last);
    for (size_t i = 0; i < 1000; i++)
        object = swap_object(object);
    assert_ptr_equal(hsl_thread_lcore(), last);
}

#define POOL_OBJECTS 100

static struct hsl_pool_stats stats_of(const struct hsl_pool *pool)
{
    struct hsl_pool_stats stats;

    hsl_pool_read_stats(pool, &stats);
    return stats;
}

static struct hsl_pool *cached_pool(void)
{
    struct hsl_pool_config config = {.count = POOL_OBJECTS, .object_size = 200, .cache_size = 32};
    struct hsl_pool *pool = hsl_pool_create(the.heap, HSL_NODE_ANY, &config, NULL);

    require(pool != NULL);
    return pool;
}

/* Takes every object once, and puts them back. Returns the pool if it then has some cached. */
static void *drain_and_refill(void *pool)
{
    void *objects[POOL_OBJECTS + 1];
    bool seen[POOL_OBJECTS] = {0};

    require(hsl_thread_pool_get_bulk(pool, objects, POOL_OBJECTS + 1) == -ENOMEM);
    objects[0] = hsl_thread_pool_get(pool);
    require(hsl_thread_pool_get_bulk(pool, objects + 1, POOL_OBJECTS - 1) == 0);
    require(hsl_thread_pool_get(pool) == NULL);
    for (size_t i = 0; i < POOL_OBJECTS; i++) {
        size_t index = hsl_pool_index(pool, objects[i]);

        require(index < POOL_OBJECTS && !seen[index]);
        seen[index] = true;
    }
    hsl_thread_pool_put_bulk(pool, objects + 1, POOL_OBJECTS - 1);
    hsl_thread_pool_put(pool, objects[0]);
    require(stats_of(pool).in_use == 0);
    return stats_of(pool).cached > 0 ? pool : NULL;
}

TEST(pool_calls_are_cached_until_the_thread_exits)
{
    open_heap(8 * MIB);
    struct hsl_pool *pool = cached_pool();

    for (int i = 0; i < 3; i++) {
        /* A watched pool has no caches. */
        require(thread_run(drain_and_refill, pool) != NULL || heap_is_watched());
        assert_int_equal(stats_of(pool).available, POOL_OBJECTS);
    }
    hsl_pool_destroy(pool);
    assert_all_returned();
}

TEST(pool_calls_work_without_an_lcore)
{
    open_heap(64 * MIB);
    struct hsl_pool *pool = cached_pool();

    while (hsl_lcore_attach(the.heap, the.cpu, NULL) != NULL)
        continue;
    assert_null(thread_run(drain_and_refill, pool));
    assert_int_equal(stats_of(pool).available, POOL_OBJECTS);
}

static pthread_barrier_t barrier;

static void *hold_then_detach(void *context)
{
    hsl_thread_free(hsl_thread_malloc(1));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    hsl_thread_detach();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    (void)context;
    return hsl_thread_malloc(1);
}

TEST(the_heap_changes_only_when_other_threads_have_let_go)
{
    struct hsl_config config = {.bytes_per_node = 4 * MIB, .pages = HSL_PAGES_4K};
    struct hsl_heap *second = hsl_heap_create(&config, NULL);
    struct hsl_error error;

    open_heap(8 * MIB);
    pthread_barrier_init(&barrier, NULL, 2);

    pthread_t thread = thread_start(hold_then_detach, NULL);

    pthread_barrier_wait(&barrier);
    assert_int_equal(hsl_thread_use_heap(second, &error), -EBUSY);
    assert_contains(error.message, "1 other thread has an lcore");
    assert_ptr_equal(hsl_thread_heap(), the.heap);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    assert_int_equal(hsl_thread_use_heap(second, &error), 0);
    pthread_barrier_wait(&barrier);

    void *object = thread_wait(thread);

    require(hsl_heap_owns(second, object));
    hsl_thread_free(object);
    assert_int_equal(hsl_thread_use_heap(NULL, &error), 0);
    hsl_heap_destroy(second);
}

static void has_no_heap(void *context)
{
    (void)context;
    assert_null(hsl_thread_heap());
    assert_fails(hsl_thread_malloc(100), ENOMEM);
}

TEST(a_forked_child_has_no_heap)
{
    open_heap(8 * MIB);
    hsl_thread_free(hsl_thread_malloc(100));
    child_run(has_no_heap, NULL);
    require(hsl_heap_owns(the.heap, thread_run(swap_object, NULL)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        THREAD_TEST(without_a_heap_allocation_fails),
        THREAD_TEST(a_thread_that_only_frees_gets_an_lcore_once_it_is_worth_it),
        THREAD_TEST(objects_of_every_size_come_from_the_heap),
        THREAD_TEST(failures_set_errno_and_keep_the_original),
        THREAD_TEST(a_libc_pointer_goes_to_libc_even_behind_a_valid_tag),
        THREAD_TEST(libc_objects_are_resized_and_freed_by_libc),
        THREAD_TEST(a_realloc_counts_one_failure_at_most),
        THREAD_TEST(misuse_is_reported),
        THREAD_TEST(objects_of_other_regions_and_nodes_go_home),
        THREAD_TEST(buffers_that_grow_in_small_steps_are_copied_a_few_times),
        THREAD_TEST(threads_give_their_lcores_back),
        THREAD_TEST(destructors_may_allocate_after_the_lcore_is_gone),
        THREAD_TEST(a_thread_works_without_an_lcore_and_gets_one_later),
        THREAD_TEST(pool_calls_are_cached_until_the_thread_exits),
        THREAD_TEST(pool_calls_work_without_an_lcore),
        THREAD_TEST(the_heap_changes_only_when_other_threads_have_let_go),
        THREAD_TEST(a_forked_child_has_no_heap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
