/* SPDX-License-Identifier: BSD-3-Clause */
/* Changing an object's size. */
#include "core/fixture.h"

static void *resize(struct hsl_lcore *lcore, void *object, size_t size, size_t align)
{
    if (lcore == NULL)
        return hsl_heap_realloc(the.heap, object, size, align, HSL_NODE_ANY);
    return align == 16 ? hsl_realloc(lcore, object, size)
                       : hsl_realloc_aligned(lcore, object, size, align);
}

static void *allocate_painted(size_t size)
{
    void *object = hsl_alloc(the.lcore, size);

    require(object != NULL);
    paint(object, size, 1);
    return object;
}

TEST(contents_and_neighbours_survive_any_change)
{
    struct {
        void *object;
        size_t size;
        int seed;
    } slots[16] = {0};

    fixture_open(64 * MIB);
    struct hsl_lcore *callers[] = {the.lcore, the.other, NULL};

    for (int round = 0; round < 1500; round++) {
        __auto_type slot = &slots[random_between(0, COUNT_OF(slots) - 1)];
        size_t size = random_between(0, (size_t)1 << random_between(4, round % 64 == 0 ? 22 : 18));
        size_t align = round % 3 == 0 ? (size_t)1 << random_between(0, 21) : 16;
        void *object = resize(callers[random_between(0, 2)], slot->object, size, align);

        require(object != NULL && (uintptr_t)object % max_size(align, 16) == 0);
        require(hsl_usable_size(the.lcore, object) >= size);
        require(is_painted(object, min_size(size, slot->size), slot->seed));
        paint(object, size, round);
        slot->object = object;
        slot->size = size;
        slot->seed = round;
    }
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        hsl_free(the.lcore, slots[i].object);
    assert_heap_empty();
}

TEST(all_usable_bytes_are_carried_over)
{
    fixture_open(16 * MIB);
    for (size_t size = 1; size < MIB; size = size * 3 + 1) {
        void *object = hsl_alloc(the.lcore, size);
        size_t usable = hsl_usable_size(the.lcore, object);

        paint(object, usable, size);
        object = hsl_realloc(the.lcore, object, 2 * usable + 1);
        require(object != NULL && is_painted(object, usable, size));
        hsl_free(the.lcore, object);
    }
}

TEST(null_allocates_and_zero_keeps_an_object)
{
    fixture_open(16 * MIB);
    for (size_t size = 0; size < 4 * MIB; size = size * 16 + 1) {
        void *object = hsl_realloc(the.lcore, NULL, size);

        require(object != NULL && hsl_usable_size(the.lcore, object) >= size);
        object = hsl_realloc(the.lcore, object, 0);
        require(object != NULL);
        assert_in_range(node_stats(HSL_NODE_ANY).in_use, 1, 256);
        hsl_free(the.lcore, object);
    }
    assert_heap_empty();
}

TEST(an_object_stays_while_its_slot_suits)
{
    fixture_open(16 * MIB);
    need_unwatched_heap();
    for (size_t size = 1; size < 4 * MIB; size = size * 2 + 1) {
        void *object = hsl_alloc(the.lcore, size);
        size_t usable = hsl_usable_size(the.lcore, object);

        assert_ptr_equal(resize(the.lcore, object, usable, 16), object);
        assert_ptr_equal(resize(NULL, object, usable, 16), object);
        assert_ptr_equal(resize(the.other, object, usable - usable / 4, 16), object);
        hsl_free(the.lcore, object);
    }
    assert_heap_empty();
}

TEST(a_large_object_grows_and_shrinks_in_place)
{
    fixture_open(32 * MIB);
    need_unwatched_heap();
    void *object = allocate_painted(3 * MIB);

    /* There is no room for a copy. */
    assert_ptr_equal(hsl_realloc(the.lcore, object, 20 * MIB), object);
    assert_ptr_equal(hsl_realloc(the.lcore, object, 26 * MIB), object);
    assert_int_equal(node_stats(HSL_NODE_ANY).in_use, 26 * MIB);
    assert_ptr_equal(hsl_realloc(the.lcore, object, MIB), object);
    assert_int_equal(node_stats(HSL_NODE_ANY).in_use, MIB);
    require(is_painted(object, MIB, 1));

    void *tail = hsl_alloc(the.other, 26 * MIB);

    require(tail != NULL);
    hsl_free(the.lcore, tail);
    hsl_free(the.lcore, object);
    assert_heap_empty();
}

TEST(a_failure_keeps_the_original)
{
    static const size_t sizes[] = {40, 5000, 100000, MIB};
    void *objects[COUNT_OF(sizes)];

    fixture_open(8 * MIB);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        objects[i] = allocate_painted(sizes[i]);
    struct objects rest = fill_heap(the.lcore, 2000);

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_null(resize(the.lcore, objects[i], 2 * MIB, 16));
        assert_null(resize(NULL, objects[i], 2 * MIB, 16));
        assert_null(resize(the.lcore, objects[i], SIZE_MAX, 16));
        assert_null(resize(the.lcore, objects[i], SIZE_MAX - 63, 64));
        require(is_painted(objects[i], sizes[i], 1));
        hsl_free(the.lcore, objects[i]);
    }
    free_all(the.lcore, &rest);
    assert_heap_empty();
}

TEST(shrinking_works_in_a_full_heap)
{
    fixture_open(4 * MIB);
    need_unwatched_heap();
    void *small = allocate_painted(5000), *large = allocate_painted(MIB);
    struct objects rest = fill_heap(the.lcore, 100);

    small = hsl_realloc(the.lcore, small, 50);
    large = hsl_realloc(the.lcore, large, 50);
    require(small != NULL && is_painted(small, 50, 1));
    require(large != NULL && is_painted(large, 50, 1));
    objects_add(&rest, small);
    objects_add(&rest, large);
    free_all(the.lcore, &rest);
    assert_heap_empty();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(contents_and_neighbours_survive_any_change),
        HEAP_TEST(all_usable_bytes_are_carried_over),
        HEAP_TEST(null_allocates_and_zero_keeps_an_object),
        HEAP_TEST(an_object_stays_while_its_slot_suits),
        HEAP_TEST(a_large_object_grows_and_shrinks_in_place),
        HEAP_TEST(a_failure_keeps_the_original),
        HEAP_TEST(shrinking_works_in_a_full_heap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
