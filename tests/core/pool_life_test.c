/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating and destroying pools beside other threads, and in processes that are killed. */
#include <signal.h>
#include <sys/mman.h>

#include "core/fixture.h"
#include "pool/registry.h"

#define CONFIG(...) (&(struct hsl_pool_config){__VA_ARGS__})
#define HEAP_BYTES (16 * MIB)
#define MOST .name = "rx", .count = 5000, .object_size = 2176 /* more than half of the heap */

static void *shared_memory;

static void open_shared(void)
{
    if (shared_memory == NULL)
        shared_memory = mmap(NULL, HEAP_BYTES + 2 * MIB, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared_memory != MAP_FAILED);
    shared_memory = (void *)align_up((uintptr_t)shared_memory, 2 * MIB);
    fixture_open_supplied(shared_memory, HEAP_BYTES);
}

static struct hsl_heap *join(void)
{
    struct hsl_heap *heap = hsl_heap_join(shared_memory, NULL, NULL);

    require(heap != NULL);
    return heap;
}

static void kill_and_recover(void (*victim)(void *context))
{
    pid_t child = child_start(victim, NULL);

    assert_int_equal(child_wait(child), 128 + SIGKILL);
    hsl_heap_recover(the.heap, child);
}

static void die_halfway(__attribute__((unused)) void *object, size_t index,
                        __attribute__((unused)) void *context)
{
    if (index == 2500)
        raise(SIGKILL);
}

static void die_creating(__attribute__((unused)) void *context)
{
    hsl_pool_create(join(), HSL_NODE_ANY, CONFIG(MOST, .construct = die_halfway), NULL);
}

TEST(a_creator_that_is_killed_leaves_neither_memory_nor_name)
{
    open_shared();
    kill_and_recover(die_creating);
    assert_null(hsl_pool_find(the.heap, "rx"));
    assert_heap_empty();
    POOL(MOST);
}

static void die_with_pins(__attribute__((unused)) void *context)
{
    struct hsl_heap *heap = join();
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);

    require(hsl_registry_pin(&registrar, 0, PIN_TO_READ).item != NULL);
    require(hsl_registry_pin(&registrar, 0, PIN_TO_WORK).item != NULL);
    raise(SIGKILL);
}

TEST(a_reader_that_is_killed_keeps_no_pool)
{
    open_shared();
    struct hsl_pool *pool = POOL(MOST);

    kill_and_recover(die_with_pins);
    hsl_pool_destroy(pool);
    assert_heap_empty();

    /* And if the pool is destroyed before the recovery. */
    pool = POOL(MOST);
    pid_t child = child_start(die_with_pins, NULL);

    assert_int_equal(child_wait(child), 128 + SIGKILL);
    hsl_pool_destroy(pool);
    hsl_heap_recover(the.heap, child);
    assert_heap_empty();
}

TEST(a_stalled_reader_keeps_one_slab_of_a_destroyed_pool)
{
    fixture_open(HEAP_BYTES);
    struct hsl_pool *pool = POOL(.name = "rx", .count = 100000, .object_size = 64);
    struct registrar registrar = hsl_pool_registrar(the.heap->shared, the.heap->pid);
    struct pin pin = hsl_registry_pin(&registrar, 0, PIN_TO_READ);

    hsl_pool_destroy(pool);
    assert_int_equal(node_stats(HSL_NODE_ANY).in_use, 64 * KIB);
    assert_int_equal(pool_stats(pool).count, 100000);
    hsl_pool_destroy(POOL(.name = "rx", .count = 100000, .object_size = 64));
    hsl_registry_unpin(&registrar, pin);
    assert_heap_empty();
}

static void assert_refusal_takes_nothing(const struct hsl_pool_config *config)
{
    const struct gauge *slabs = &node_by_id(the.heap->shared, 0)->class_slabs[CLASSES];
    struct hsl_error error;

    POKE(((struct gauge *)slabs)->peak, PEEK(slabs->now));
    assert_null(hsl_pool_create(the.heap, 0, config, &error));
    assert_int_equal(error.code, ENOMEM);
    assert_int_equal(PEEK(slabs->peak), PEEK(slabs->now));
}

TEST(a_refused_pool_takes_nothing_even_for_a_moment)
{
    fixture_open_fake(1, 32 * MIB, false);
    void *part = hsl_alloc(the.lcore, 12 * MIB);
    size_t left = capacity() - 12 * MIB;

    assert_refusal_takes_nothing(CONFIG(.count = left / 2176 + 1, .object_size = 2176));
    /* The objects would fit, but not their tables. */
    assert_refusal_takes_nothing(CONFIG(.count = left / 64 * 9 / 10, .object_size = 64));
    /* The bytes are there, but half of each page could not be used. */
    assert_refusal_takes_nothing(CONFIG(.count = 12, .object_size = MIB + 64, .within_page = true));

    /* Enough slabs, of which few lie together. */
    struct objects kept = fragment_heap();

    hsl_free(the.lcore, part);
    assert_refusal_takes_nothing(CONFIG(.count = 120, .object_size = 128 * KIB));
    assert_refusal_takes_nothing(CONFIG(.count = 7000, .object_size = 2048, .dense = true));
    hsl_pool_destroy(POOL(.count = 90, .object_size = 128 * KIB));
    free_all(the.lcore, &kept);
}

static void create_rival(__attribute__((unused)) void *object, size_t index, void *rival)
{
    if (index == 0)
        *(struct hsl_pool **)rival = POOL(.name = "rx", .count = 1, .object_size = 64);
}

TEST(the_loser_of_a_name_can_find_the_winner)
{
    struct hsl_pool *rival = NULL;
    struct hsl_error error;

    fixture_open(HEAP_BYTES);
    assert_null(hsl_pool_create(the.heap, HSL_NODE_ANY,
                                CONFIG(MOST, .construct = create_rival, .context = &rival),
                                &error));
    assert_int_equal(error.code, EEXIST);
    assert_ptr_equal(hsl_pool_find(the.heap, "rx"), rival);
    hsl_pool_destroy(rival);
    assert_heap_empty();
}

TEST(a_field_that_the_library_lacks_is_refused)
{
    struct {
        struct hsl_pool_config known;
        size_t newer;
    } config = {.known = {.count = 1, .object_size = 64}};
    struct hsl_error error;

    fixture_open(4 * MIB);
    assert_non_null(hsl_pool_create_sized(the.heap, -1, &config.known, sizeof(config), &error));
    config.newer = 1;
    assert_null(hsl_pool_create_sized(the.heap, -1, &config.known, sizeof(config), &error));
    assert_int_equal(error.code, E2BIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_creator_that_is_killed_leaves_neither_memory_nor_name),
        HEAP_TEST(a_reader_that_is_killed_keeps_no_pool),
        HEAP_TEST(a_stalled_reader_keeps_one_slab_of_a_destroyed_pool),
        HEAP_TEST(a_refused_pool_takes_nothing_even_for_a_moment),
        HEAP_TEST(the_loser_of_a_name_can_find_the_winner),
        HEAP_TEST(a_field_that_the_library_lacks_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
