/* SPDX-License-Identifier: BSD-3-Clause */
/* The drop-in's heap through a process's life: start, faults, overflow, threads and fork. */
#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <hugeslab/hugeslab.h>

#include "malloc/drop_in.h"
#include "support/threads.h"

#define BLOCK (8 * KIB)
#define WORKERS 3
#define SLOTS 512

static void *early_object;
static void *(*first_child_handler_thread)(void *);
static pthread_t started_by_handler;

static void first_child_handler(void)
{
    if (first_child_handler_thread != NULL) {
        started_by_handler = thread_start(first_child_handler_thread, NULL);
        usleep(2000);
    }
}

/* Runs before libc or any library is initialised. */
static void before_start(void)
{
    early_object = filled(100, 9);
    pthread_atfork(NULL, NULL, first_child_handler);
}
__attribute__((section(".preinit_array"), used)) static void (*run_early)(void) = before_start;

/* Allocates until a block is not the heap's. Frees them all, and returns the bytes that were. */
static size_t room_in_heap(void)
{
    void **newest = NULL;
    size_t bytes = 0;

    for (; newest == NULL || in_heap(newest); bytes += BLOCK) {
        void **block = malloc(BLOCK);

        require(block != NULL);
        *block = newest;
        newest = block;
    }
    while (newest != NULL) {
        void **next = *newest;

        free(newest);
        newest = next;
    }
    return bytes;
}

TEST(the_heap_takes_no_faults)
{
    static void *objects[2000];
    unsigned seed = 1;

    need_real_kernel();
    memset(objects, 0, sizeof(objects));
    long before = page_faults();

    for (size_t i = 0; i < 50000; i++) {
        void **slot = &objects[rand_r(&seed) % COUNT_OF(objects)];
        size_t size = 1 + rand_r(&seed) % (i % 1000 == 0 ? MIB : 8 * KIB);

        if (i % 2 == 0) {
            free(*slot);
            *slot = calloc(1, size);
        } else {
            *slot = memset(realloc(*slot, size), 1, size);
        }
    }
    assert_int_equal(page_faults() - before, 0);
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        free(objects[i]);
}

TEST(pointers_from_before_start_up_and_from_glibc_go_back)
{
    void *(*libc_malloc)(size_t) = dlsym(dlopen("libc.so.6", RTLD_NOW), "malloc");
    void *theirs[] = {early_object, memset(libc_malloc(100), 9, 100)};

    for (size_t i = 0; i < COUNT_OF(theirs); i++) {
        require(!in_heap(theirs[i]) && malloc_usable_size(theirs[i]) >= 100);
        void *moved = realloc(theirs[i], 200);

        require(in_heap(moved) && holds_only(moved, 100, 9));
        free(moved);
    }
    size_t before = mallinfo2().uordblks;

    free(libc_malloc(5000));
    assert_int_equal(mallinfo2().uordblks, before);
}

TEST(a_full_heap_overflows_and_serves_again)
{
    static void *objects[2 * RESERVE / BLOCK];
    size_t room = room_in_heap(), outside = 0;

    require(room > RESERVE / 4 * 3);
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        objects[i] = filled(BLOCK, i);
    for (size_t i = 0; i < COUNT_OF(objects); i += 7) {
        objects[i] = realloc(objects[i], 3 * BLOCK);
        require(objects[i] != NULL);
    }
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        require(holds_only(objects[i], BLOCK, i));
        outside += !in_heap(objects[i]);
        free(objects[i]);
    }
    require(outside >= COUNT_OF(objects) / 2 && mallinfo2().uordblks < MIB);
    require(room_in_heap() > room - MIB);
}

TEST(a_buffer_that_grows_past_the_heap_is_seldom_resized)
{
    char *buffer = filled(MIB, 5);
    size_t resizes = 0;

    for (size_t size = MIB, room = 0; size < 8 * RESERVE;
         size += size < RESERVE ? 7 * MIB : 4 * KIB) {
        buffer = realloc(buffer, size);
        require(buffer != NULL);
        resizes += size > RESERVE && malloc_usable_size(buffer) != room;
        room = malloc_usable_size(buffer);
    }
    /* Eighteen steps of an eighth make a factor of 8. */
    assert_in_range(resizes, 1, 19);
    require(holds_only(buffer, MIB, 5));
    free(buffer);
}

static size_t resident_pages(void *block, size_t size)
{
    static unsigned char states[RESERVE / (4 * KIB)];
    size_t page = getpagesize(), count = 0;

    require(mincore((void *)align_up((uintptr_t)block, page), size - page, states) == 0);
    for (size_t i = 0; i < size / page - 1; i++)
        count += states[i] & 1;
    return count;
}

TEST(a_large_calloc_is_cleared_in_the_heap_once)
{
    size_t size = RESERVE / 8 * 5;
    char *table = calloc(1, size);

    require(in_heap(table) && holds_only(table, size, 0));
    free(memset(table, 1, size));
    /* That one may have needed no clearing. */
    table = calloc(1, size);
    require(holds_only(table, size, 0));
    free(memset(table, 1, size));
    for (int round = 0; round < 3; round++) {
        table = calloc(1, size);
        /* glibc writes a header, which may bring in a transparent hugepage. */
        require(table != NULL && resident_pages(table, size) <= 2 * MIB / getpagesize());
        require(holds_only(table, size, 0));
        free(memset(table, 1, MIB));
    }
}

static void free_twice(void *context)
{
    void *volatile object = malloc(100);

    (void)context;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGABRT, SIG_DFL);
    free(object);
    free(object); /* NOLINT(clang-analyzer-unix.Malloc): the fault under test */
}

TEST(a_double_free_aborts)
{
    assert_int_equal(child_wait(child_start(free_twice, NULL)), 128 + SIGABRT);
}

/* Threads swap objects through the slots. Each holds its size, then one repeated byte. */
static _Atomic(size_t *) slots[SLOTS];
static atomic_bool stop;

static void check_and_free(size_t *object)
{
    if (object != NULL && !holds_only(object + 1, *object - sizeof(*object), *object))
        abort();
    free(object);
}

static void churn(unsigned *seed, size_t rounds)
{
    for (size_t i = 0; i < rounds; i++) {
        size_t size = 8 + rand_r(seed) % (i % 256 == 255 ? 400 * KIB : 600);
        size_t *object = filled(size, size);

        *object = size;
        check_and_free(atomic_exchange(&slots[rand_r(seed) % SLOTS], object));
    }
}

static void *churn_briefly(void *seed)
{
    churn(&(unsigned){(uintptr_t)seed}, 2000);
    return NULL;
}

/* By way of short threads, so that a fork also meets attaching and detaching. */
static void *churn_until_stopped(void *first_seed)
{
    for (char *seed = first_seed; !stop; seed += WORKERS)
        thread_run(churn_briefly, seed);
    return NULL;
}

static void use_inherited_heap(void *context)
{
    pthread_t thread = thread_start(churn_briefly, &thread);

    churn_briefly(NULL);
    thread_wait(thread);
    if (context != NULL)
        child_run(use_inherited_heap, NULL);
    for (size_t i = 0; i < SLOTS; i++)
        check_and_free(slots[i]);
    require(room_in_heap() > RESERVE / 2);
}

TEST(fork_beside_busy_threads_leaves_two_whole_heaps)
{
    pthread_t workers[WORKERS];

    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = thread_start(churn_until_stopped, (void *)i);
    for (size_t i = 0; i < 20; i++)
        child_run(use_inherited_heap, i % 4 == 0 ? workers : NULL);
    stop = true;
    for (size_t i = 0; i < WORKERS; i++)
        thread_wait(workers[i]);
    for (size_t i = 0; i < SLOTS; i++)
        check_and_free(atomic_exchange(&slots[i], NULL));
}

static void *churn_long(void *context)
{
    churn(&(unsigned){1}, 100000);
    return context;
}

static void churn_beside_handlers_thread(void *context)
{
    thread_run(churn_long, context);
    thread_wait(started_by_handler);
}

TEST(an_earlier_fork_handler_may_start_threads)
{
    first_child_handler_thread = churn_long;
    child_run(churn_beside_handlers_thread, NULL);
    first_child_handler_thread = NULL;
}

static pthread_barrier_t barrier;

static void *cache_and_sleep(void *context)
{
    room_in_heap();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return context;
}

static void has_room(void *room)
{
    require(room_in_heap() > *(size_t *)room - 512 * KIB);
}

TEST(a_child_gets_what_the_other_threads_had_cached)
{
    pthread_t sleepers[8];
    size_t room = room_in_heap();

    pthread_barrier_init(&barrier, NULL, COUNT_OF(sleepers) + 1);
    for (size_t i = 0; i < COUNT_OF(sleepers); i++)
        sleepers[i] = thread_start(cache_and_sleep, NULL);
    pthread_barrier_wait(&barrier);
    require(room_in_heap() < room - MIB);
    child_run(has_room, &room);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT_OF(sleepers); i++)
        thread_wait(sleepers[i]);
    pthread_barrier_destroy(&barrier);
}

static pthread_key_t late_key;

static void *hold_objects(void *context)
{
    void *object = filled(100, 3);

    pthread_setspecific(late_key, filled(50, 0));
    pthread_barrier_wait(&barrier);
    bool whole = in_heap(object) && holds_only(object, 100, 3);

    free(object);
    return whole ? context : NULL;
}

TEST(more_threads_than_lcores_work_at_once)
{
    static pthread_t threads[HSL_MAX_LCORES + 100];

    pthread_key_create(&late_key, free);
    pthread_barrier_init(&barrier, NULL, COUNT_OF(threads));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start(hold_objects, threads);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_non_null(thread_wait(threads[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_heap_takes_no_faults), /* before any fork */
        cmocka_unit_test(pointers_from_before_start_up_and_from_glibc_go_back),
        cmocka_unit_test(a_full_heap_overflows_and_serves_again),
        cmocka_unit_test(a_buffer_that_grows_past_the_heap_is_seldom_resized),
        cmocka_unit_test(a_large_calloc_is_cleared_in_the_heap_once),
        cmocka_unit_test(a_double_free_aborts),
        cmocka_unit_test(fork_beside_busy_threads_leaves_two_whole_heaps),
        cmocka_unit_test(an_earlier_fork_handler_may_start_threads),
        cmocka_unit_test(a_child_gets_what_the_other_threads_had_cached),
        cmocka_unit_test(more_threads_than_lcores_work_at_once), /* its handles stay */
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
