/* SPDX-License-Identifier: BSD-3-Clause */
/* An elastic pool among processes, which have callbacks of their own or none, and may be killed. */
#include <signal.h>
#include <sys/mman.h>

#include <hugeslab/debug.h>

#include "core/fixture.h"

#define HEAP_BYTES (8 * MIB)
#define GUARANTEED 4
#define MOST 100
#define GROWN (MOST - GUARANTEED)
#define SPAN 16 /* objects */

static void *memory, *objects[MOST];
static size_t calls, fatal_call; /* each process has its own */

static void count_call(void *object, size_t index, void *context)
{
    require(object != NULL && index < MOST && context == &calls);
    if (++calls == fatal_call)
        raise(SIGKILL);
}

static int open_heap(void **state)
{
    (void)state;
    memory =
        mmap(NULL, HEAP_BYTES + 2 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    memory = (void *)align_up((uintptr_t)memory, 2 * MIB);
    fixture_open_supplied(memory, HEAP_BYTES);
    return 0;
}

static struct hsl_pool *create(void)
{
    return POOL(.name = "rx", .count = GUARANTEED, .max_count = MOST,
                .object_size = 64 * KIB / SPAN, .construct = count_call, .destruct = count_call,
                .context = &calls);
}

static struct hsl_pool *join(struct hsl_heap **heap)
{
    calls = 0;
    require((*heap = hsl_heap_join(memory, NULL, NULL)) != NULL);
    return hsl_pool_find(*heap, "rx");
}

static void use_without_callbacks(void *held)
{
    size_t count = *(size_t *)held;
    struct hsl_heap *heap;
    struct hsl_pool *pool = join(&heap);
    struct hsl_error error;

    hsl_heap_pool_put(heap, pool, objects, count);
    assert_null(hsl_heap_alloc(heap, capacity() - 64 * KIB));
    assert_int_equal(pool_stats(pool).count, count);
    assert_int_equal(hsl_heap_pool_get(heap, pool, objects, count + 1), -ENOMEM);
    assert_int_equal(calls, 0);
    assert_int_equal(hsl_pool_set_callbacks(heap, pool, count_call, NULL, &calls, &error), -EINVAL);
    assert_contains(error.message, "a destructor");
}

static void use_with_callbacks(void *context)
{
    struct hsl_heap *heap;
    struct hsl_pool *pool = join(&heap);

    assert_int_equal(hsl_pool_set_callbacks(heap, pool, count_call, count_call, context, NULL), 0);
    assert_int_equal(hsl_pool_set_callbacks(heap, pool, count_call, count_call, NULL, NULL),
                     -EEXIST);
    assert_int_equal(hsl_heap_pool_get(heap, pool, objects, MOST), 0);
    hsl_heap_pool_put(heap, pool, objects, MOST);
    hsl_pool_destroy(pool);
    assert_int_equal(calls, GROWN + MOST);
}

TEST(only_a_process_with_callbacks_grows_and_shrinks_a_pool)
{
    struct hsl_pool *pool = create();
    size_t held = GUARANTEED + 3 * SPAN;

    assert_int_equal(hsl_heap_pool_get(the.heap, pool, objects, held), 0);
    child_run(use_without_callbacks, &held);

    /* What that process freed goes back when this one is short. */
    struct objects ballast = fill_heap(the.lcore, 60 * KIB);

    assert_int_equal(pool_stats(pool).count, GUARANTEED);
    free_all(the.lcore, &ballast);
    hsl_lcore_flush(the.lcore);
    child_run(use_with_callbacks, &calls);
    assert_heap_empty();
}

/* The pool that is left, or NULL. */
static struct hsl_pool *kill_at(size_t call)
{
    create();
    fatal_call = call;

    pid_t child = child_start(use_with_callbacks, &calls);

    fatal_call = 0;
    assert_int_equal(child_wait(child), 128 + SIGKILL);
    hsl_heap_recover(the.heap, child);
    assert_int_equal(hsl_heap_check(the.heap, NULL), 0);
    return hsl_pool_find(the.heap, "rx");
}

static void assert_only_lost(struct hsl_pool *pool, size_t lost)
{
    assert_int_equal(pool_stats(pool).in_use, lost);
    assert_int_equal(hsl_heap_pool_get(the.heap, pool, objects, MOST - lost), 0);
    hsl_pool_destroy(pool);
    assert_heap_empty();
}

TEST(a_kill_in_any_callback_loses_only_the_objects_held)
{
    assert_only_lost(kill_at(1), GUARANTEED);
    assert_only_lost(kill_at(SPAN + 9), GUARANTEED + SPAN);
    /* In a destructor of the first span to be freed. */
    assert_only_lost(kill_at(GROWN + 5), GROWN - SPAN);
    /* In the pool's destruction. */
    assert_null(kill_at(2 * GROWN + 2));
    assert_heap_empty();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_a_process_with_callbacks_grows_and_shrinks_a_pool,
                                        open_heap, fixture_close),
        cmocka_unit_test_setup_teardown(a_kill_in_any_callback_loses_only_the_objects_held,
                                        open_heap, fixture_close),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
