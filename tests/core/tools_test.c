/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * AddressSanitizer and Valgrind see a heap's objects as they see malloc's. With UNDER_VALGRIND the
 * program starts itself again under Valgrind; otherwise it is built with the sanitizer.
 */
#include <unistd.h>

#include <hugeslab/debug.h>

#include "core/fixture.h"

struct bug {
    enum {
        PAST_END,
        BEFORE_START,
        AFTER_FREE,
        AFTER_REALLOC
    } kind;
    size_t size, align; /* an align of 0 stands for a pool's object */
};

static volatile char sink;

static void commit(void *context)
{
    const struct bug *bug = context;

    fixture_open_fake(1, 4 * MIB, false);
    struct hsl_pool *pool = bug->align == 0 ? POOL(.count = 4, .object_size = bug->size) : NULL;

    /* What lies before a slab's first object may be the heap's own, and readable. */
    require(pool != NULL || allocate(the.lcore, bug->size, bug->align) != NULL);
    char *object =
        pool != NULL ? hsl_pool_get(the.lcore, pool) : allocate(the.lcore, bug->size, bug->align);

    memset(object, 1, bug->size);
    if (bug->kind == AFTER_FREE && pool != NULL)
        hsl_pool_put(the.lcore, pool, object);
    if (bug->kind == AFTER_FREE && pool == NULL)
        hsl_free(the.other, object);
    if (bug->kind == AFTER_REALLOC)
        require(hsl_realloc(the.lcore, object, bug->size + 1) != NULL);
    sink = object[bug->kind == PAST_END ? (long)bug->size : bug->kind == BEFORE_START ? -1 : 0];
    assert_int_equal(fixture_close(NULL), 0);
}

#ifdef UNDER_VALGRIND
#include <valgrind/memcheck.h>

static void assert_caught(struct bug bug)
{
    unsigned before = VALGRIND_COUNT_ERRORS;

    commit(&bug);
    fail_unless(VALGRIND_COUNT_ERRORS == before + 1, "bug %d on %zu bytes gave %u errors", bug.kind,
                bug.size, VALGRIND_COUNT_ERRORS - before);
}

static unsigned errors_so_far(void)
{
    return VALGRIND_COUNT_ERRORS;
}

TEST(new_memory_is_undefined_until_written)
{
    char undefined[8];

    fixture_open(4 * MIB);
    char *object = hsl_zalloc(the.lcore, 4);

    object = hsl_realloc(the.lcore, object, 8);
    assert_int_equal(VALGRIND_GET_VBITS(object, undefined, 8), 1);
    assert_memory_equal(undefined, "\0\0\0\0\xff\xff\xff\xff", 8);
}

static unsigned long bytes_not_freed(void)
{
    unsigned long lost, dubious, reachable, suppressed;

    VALGRIND_DO_QUICK_LEAK_CHECK;
    VALGRIND_COUNT_LEAKS(lost, dubious, reachable, suppressed);
    return lost + dubious + reachable + suppressed;
}

TEST(the_leak_check_counts_live_objects)
{
    fixture_open(4 * MIB);
    unsigned long before = bytes_not_freed();
    void *object = hsl_alloc(the.lcore, 12345);

    assert_int_equal(bytes_not_freed() - before, 12345);
    hsl_free(the.lcore, object);
    assert_int_equal(bytes_not_freed(), before);
}
#else
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "symbolize=0";
}

static void assert_caught(struct bug bug)
{
    char text[1024];

    fail_unless(child_capture(commit, &bug, text, sizeof(text)) != 0,
                "bug %d on %zu bytes went unnoticed", bug.kind, bug.size);
    assert_contains(text, "AddressSanitizer");
    assert_contains(text, "READ of size 1");
}

/* The first would have ended the program. */
static unsigned errors_so_far(void)
{
    return 0;
}
#endif

TEST(stray_reads_of_any_kind_of_object_are_caught)
{
    static const size_t shapes[][2] = {{13, 16}, {28, 16}, {64, 64}, {65536, 16}, {320 * KIB, 16}};

    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (int kind = PAST_END; kind <= AFTER_REALLOC; kind++)
            assert_caught((struct bug){kind, shapes[i][0], shapes[i][1]});
    }
    assert_caught((struct bug){PAST_END, 100, 0});
    assert_caught((struct bug){AFTER_FREE, 100, 0});
}

static void touch(void *object, size_t size, __attribute__((unused)) void *context)
{
    memset(object, 1, size);
}

static void touch_pooled(void *object, __attribute__((unused)) size_t index, void *context)
{
    touch(object, 100, context);
}

TEST(correct_use_draws_no_report)
{
    unsigned before = errors_so_far();
    void *batch[40];

    fixture_open(4 * MIB);
    for (size_t size = 500; size < MIB; size *= 5) {
        struct hsl_pool *pool = POOL(.count = 50, .object_size = 100, .construct = touch_pooled);
        struct hsl_lcore *passing = attach(the.cpu);

        assert_int_equal(hsl_alloc_bulk(passing, 64, batch, 40), 0);
        batch[0] = hsl_realloc_aligned(passing, batch[0], size, 4096);
        hsl_free_bulk(the.lcore, batch, 40);
        assert_int_equal(hsl_pool_get_bulk(passing, pool, batch, 40), 0);
        hsl_pool_put_bulk(the.lcore, pool, batch, 20);
        hsl_pool_walk(pool, touch_pooled, NULL);
        hsl_lcore_detach(passing);

        struct objects objects = fill_heap(the.lcore, size);

        assert_int_equal(hsl_heap_walk(the.heap, touch, NULL), objects.count);
        assert_int_equal(hsl_heap_check(the.heap, NULL), 0);
        free_all(the.other, &objects);
        hsl_pool_destroy(pool);
        assert_heap_empty();
    }
    assert_int_equal(errors_so_far(), before);
}

TEST(supplied_memory_is_usable_again_after_destroy)
{
    unsigned before = errors_so_far();
    char *block = aligned_alloc(2 * MIB, 4 * MIB);

    require(block != NULL);
    fixture_open_supplied(block, 4 * MIB);
    require(hsl_alloc(the.lcore, 100) != NULL);
    assert_int_equal(fixture_close(NULL), 0);
    explicit_bzero(block, 4 * MIB);
    sink = block[2 * MIB];
    free(block);
    assert_int_equal(errors_so_far(), before);
}

int main(__attribute__((unused)) int argc, __attribute__((unused)) char **argv)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(correct_use_draws_no_report),
        HEAP_TEST(supplied_memory_is_usable_again_after_destroy),
        HEAP_TEST(stray_reads_of_any_kind_of_object_are_caught),
#ifdef UNDER_VALGRIND
        HEAP_TEST(new_memory_is_undefined_until_written),
        HEAP_TEST(the_leak_check_counts_live_objects),
#endif
    };

#ifdef UNDER_VALGRIND
    if (!RUNNING_ON_VALGRIND) {
        execlp("valgrind", "valgrind", "-q", "--leak-check=no", argv[0], NULL);
        print_message("skipped: valgrind is not installed\n");
        return 77;
    }
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
