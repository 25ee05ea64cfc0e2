/* SPDX-License-Identifier: BSD-3-Clause */
/* The consistency check finds each kind of damage. These tests reach into the heap to do it. */
#include <hugeslab/debug.h>

#include "core/fixture.h"
#include "debug/object.h"

/* Flips bits of a value, expects the check to say `words`, and flips them back. */
__attribute__((no_sanitize_address)) static void assert_found(void *place, uint8_t bits,
                                                              const char *words)
{
    struct hsl_error error;

    *(volatile uint8_t *)place ^= bits;
    int without_error = hsl_heap_check(the.heap, NULL), result = hsl_heap_check(the.heap, &error);

    *(volatile uint8_t *)place ^= bits;
    fail_unless(result == -EUCLEAN && without_error == result, "\"%s\" went unnoticed", words);
    assert_int_equal(error.code, EUCLEAN);
    assert_contains(error.message, words);
    fail_unless(hsl_heap_check(the.heap, &error) == 0, "once repaired: %s", error.message);
}

static struct run run_of(const void *pointer)
{
    struct object object;

    object_locate(the.heap->shared, pointer, &object);
    require(object.run.region != NULL);
    return object.run;
}

/* Its span has live and free slots, and no cache holds any. */
static void *lone_object(size_t size)
{
    void *object = hsl_heap_alloc(the.heap, size);

    require(object != NULL);
    return object;
}

/* A live slot and a free one have changed places. Which of them shows first depends on the build.
 */
static const char *either_slot(void)
{
    return heap_is_watched() ? "0x" : "free";
}

TEST(damage_to_a_span_is_found)
{
    fixture_open(8 * MIB);
    struct run span = run_of(lone_object(5000));
    struct descriptor *descriptor = run_descriptor(span);

    assert_found(&descriptor->state, 2, "the span at");
    assert_found(&descriptor->free_slots[0], 1, "its bitmap has");
    assert_found(&descriptor->free_slots[0], 2, "its bitmap has");
    assert_found(&descriptor->free_slots[0], 3, either_slot());
    assert_found((char *)&descriptor->state + 3, 1, "damaged descriptor");
    assert_found((char *)&descriptor->first_offset + 3, 1, "damaged descriptor");
    assert_found(&descriptor->slabs, 0x80, "neither free nor in use");
    assert_found(&span.region->slabs[span.slab + 1].facts, 1, "mislabelled");
}

static void assert_mask_damage_found(struct region *region, size_t slab, const char *words)
{
    assert_found((char *)&region->superslabs[slab / 32].free_slabs + slab % 32 / 8, 1 << slab % 8,
                 words);
}

TEST(damage_to_the_slab_masks_is_found)
{
    fixture_open(8 * MIB);
    void *freed = lone_object(MIB);
    struct run large = run_of(lone_object(MIB)), hole = run_of(freed);

    hsl_heap_free(the.heap, freed);
    assert_mask_damage_found(large.region, large.slab, "both free and in use");
    assert_mask_damage_found(large.region, large.slab + 3, "mislabelled");
    assert_mask_damage_found(hole.region, hole.slab, "neither free nor in use");
}

static bool never(__attribute__((unused)) const void *context, __attribute__((unused)) unsigned set,
                  __attribute__((unused)) size_t index)
{
    return false;
}

static void assert_lost_hint_found(struct hints *hints, unsigned set, size_t index)
{
    struct hsl_error error;

    hsl_hint_clear(hints, set, index, never, NULL);
    assert_int_equal(hsl_heap_check(the.heap, &error), -EUCLEAN);
    assert_contains(error.message, "no hint");
    hsl_hint_set(hints, set, index);
}

static size_t no_room(__attribute__((unused)) const void *context,
                      __attribute__((unused)) size_t index, __attribute__((unused)) size_t enough)
{
    return 0;
}

static void assert_lost_bound_found(struct fit_tree *tree, size_t index)
{
    struct hsl_error error;

    hsl_fit_lower(tree, index, no_room, NULL);
    assert_int_equal(hsl_heap_check(the.heap, &error), -EUCLEAN);
    assert_contains(error.message, "no hint");
    hsl_fit_raise(tree, index, FIT_UNKNOWN);
}

TEST(a_lost_hint_is_found)
{
    fixture_open(8 * MIB);
    struct run span = run_of(lone_object(100));

    assert_lost_hint_found(&span.region->partial_spans,
                           span_class(PEEK(run_descriptor(span)->state)), span.slab);
    assert_lost_bound_found(&span.region->short_runs, 2);
    assert_lost_bound_found(&span.region->holes, span.slab);
}

TEST(wrong_counts_are_found)
{
    fixture_open(8 * MIB);
    struct run span = run_of(lone_object(100));
    struct node *node = node_of(span.region);
    unsigned size_class = span_class(PEEK(run_descriptor(span)->state));

    assert_found(&node->claimed_slabs, 1, "counts of slabs");
    assert_found(&node->metadata_slabs, 1, "counts of slabs");
    assert_found(&node->class_slabs[size_class].now, 2, "counts of slabs");
    assert_found(&node->ledger[size_class][TALLY_HELD], 2, "live objects of class");
}

TEST(a_smashed_tag_is_found_before_the_free)
{
    fixture_open(8 * MIB);
    for (int byte = 1; byte <= HSL_TAG_BYTES; byte++)
        assert_found((char *)lone_object(100) - byte, 0x10, "smashed tag");
}

static void assert_wrong_entry_found(void **entry, void *wrong, const char *words)
{
    struct hsl_error error;
    void *right = *entry;

    *entry = wrong;
    int result = hsl_heap_check(the.heap, &error);

    *entry = right;
    assert_int_equal(result, -EUCLEAN);
    assert_contains(error.message, words);
    fail_unless(hsl_heap_check(the.heap, &error) == 0, "once repaired: %s", error.message);
}

TEST(a_wrong_pointer_in_a_cache_is_found)
{
    fixture_open(8 * MIB);
    void *other_class = lone_object(5000), *live = hsl_alloc(the.lcore, 100);
    unsigned size_class = span_class(PEEK(run_descriptor(run_of(live))->state));
    void **newest = lcore_of(the.lcore)->stacks[size_class].top - 1, *uncached = lone_object(100);

    hsl_heap_free(the.heap, uncached);
    assert_wrong_entry_found(newest, newest[-1], "cached twice");
    assert_wrong_entry_found(newest, other_class, "no slot of that class");
    assert_wrong_entry_found(newest, &live, "no slot of that class");
    assert_wrong_entry_found(newest, (char *)*newest + 32, "no slot of that class");
    assert_wrong_entry_found(newest, uncached, "its span has free");
    assert_wrong_entry_found(newest, live, either_slot());
}

TEST(a_wrong_pointer_in_a_ring_is_found)
{
    fixture_open(8 * MIB);
    struct objects objects = allocate_many(the.lcore, 100, 3000);
    struct ring *ring = lcore_ring(lcore_of(the.lcore));
    unsigned slot = 0;

    free_all(the.other, &objects);
    while (ring_count(PEEK(ring->state[slot])) < 2)
        require(++slot < RING_SLOTS);
    assert_wrong_entry_found(&ring->batch[slot][0], ring->batch[slot][1], "cached twice");
}

TEST(a_second_put_into_a_full_pool_is_found)
{
    struct hsl_error error;

    need_unwatched_heap();
    fixture_open(8 * MIB);
    struct hsl_pool *pool = POOL(.name = "twice", .count = 10, .object_size = 8, .cache_size = 4);
    void *object = hsl_pool_get(the.lcore, pool);

    hsl_pool_put(the.lcore, pool, object);
    hsl_pool_put(the.lcore, pool, object);
    assert_int_equal(hsl_heap_check(the.heap, &error), -EUCLEAN);
    assert_contains(error.message, "\"twice\"");
    hsl_pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(damage_to_a_span_is_found),
        HEAP_TEST(damage_to_the_slab_masks_is_found),
        HEAP_TEST(a_lost_hint_is_found),
        HEAP_TEST(wrong_counts_are_found),
        HEAP_TEST(a_smashed_tag_is_found_before_the_free),
        HEAP_TEST(a_wrong_pointer_in_a_cache_is_found),
        HEAP_TEST(a_wrong_pointer_in_a_ring_is_found),
        HEAP_TEST(a_second_put_into_a_full_pool_is_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
