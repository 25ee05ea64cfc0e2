/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes, alignments and zeroing, with an lcore and without. */
#include "core/fixture.h"

#define EDGE_BYTES 64

static size_t offset_in(const void *object, size_t unit)
{
    return (uintptr_t)object % unit;
}

/* Writes the two ends of all that may be used: an overlap or a misplaced tag shows there. */
static void *allocate_checked(struct hsl_lcore *lcore, size_t size, size_t align)
{
    char *object = allocate(lcore, size, align);

    fail_unless(object != NULL, "no object of %zu bytes at %zu", size, align);
    size_t usable = hsl_usable_size(the.lcore, object), edge = min_size(usable, EDGE_BYTES);

    fail_unless(offset_in(object, max_size(align, 16)) == 0 && usable >= size,
                "%p with %zu bytes, for %zu at %zu", (void *)object, usable, size, align);
    assert_int_equal(hsl_heap_usable_size(the.heap, object), usable);
    require(hsl_heap_owns(the.heap, object) && hsl_heap_owns(the.heap, object + usable - !!usable));
    memset(object, 0xff, edge);
    memset(object + usable - edge, 0xff, edge);
    return object;
}

static void try_size(struct hsl_lcore *lcore, size_t size, size_t align)
{
    void *objects[3];

    for (size_t i = 0; i < COUNT_OF(objects); i++)
        objects[i] = allocate_checked(lcore, size, align);
    assert_apart(objects, COUNT_OF(objects), hsl_usable_size(the.lcore, objects[0]));
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        release(lcore, objects[i]);
}

TEST(every_small_size_works)
{
    fixture_open(64 * MIB);
    for (size_t size = 0; size <= 4200; size++) {
        try_size(the.lcore, size, 16);
        try_size(NULL, size, 16);
    }
    assert_heap_empty();
}

TEST(sizes_around_every_class_edge_work)
{
    struct hsl_class_stats stats;
    unsigned index = 0;

    fixture_open(64 * MIB);
    for (; hsl_stats_class(the.heap, HSL_NODE_ANY, index, &stats) == 0; index++) {
        if (stats.object_size == 0)
            continue;
        /* Far enough below to cross the edge with a guard zone too. */
        for (size_t size = stats.object_size - 28; size <= stats.object_size + 5; size++) {
            try_size(the.lcore, size, 16);
            try_size(the.lcore, size, 32);
        }
        try_size(NULL, stats.object_size, stats.tagged ? 16 : 32);
        hsl_lcore_flush(the.lcore);
    }
    require(index > 32);
    assert_heap_empty();
}

TEST(a_class_serves_exactly_its_size)
{
    struct hsl_class_stats stats;

    fixture_open(64 * MIB);
    need_unwatched_heap();
    for (unsigned index = 0; hsl_stats_class(the.heap, HSL_NODE_ANY, index, &stats) == 0; index++) {
        if (stats.object_size == 0)
            continue;
        /* Above 1 KiB some classes serve only wide alignments, and big ones whole steps of 256 B.
         */
        size_t size = stats.object_size, wide = min_size(size & -size, 4 * KIB);
        void *object =
            stats.tagged
                ? allocate_checked(the.lcore, size, 16)
                : allocate_checked(the.lcore, size > 33 * KIB ? align_down(size, 256) : size, wide);

        assert_int_equal(hsl_usable_size(the.lcore, object), stats.object_size);
        hsl_free(the.lcore, object);
    }
}

TEST(sizes_around_slabs_and_superslabs_work)
{
    static const size_t edges[] = {64 * KIB, 320 * KIB, MIB, 2 * MIB - 64 * KIB, 2 * MIB, 4 * MIB};
    static const int steps[] = {-25, -24, -5, -4, -1, 0, 1};

    fixture_open(64 * MIB);
    for (size_t edge = 0; edge < COUNT_OF(edges); edge++) {
        for (size_t step = 0; step < COUNT_OF(steps); step++)
            try_size(step % 2 ? the.lcore : NULL, edges[edge] + steps[step], 16);
    }
    assert_heap_empty();
}

TEST(the_largest_free_run_can_be_allocated_and_no_more)
{
    fixture_open(32 * MIB);
    need_unwatched_heap();
    size_t largest = node_stats(HSL_NODE_ANY).largest_free_run;

    require(largest > 28 * MIB);
    assert_null(hsl_alloc(the.lcore, largest + 1));
    hsl_free(the.lcore, allocate_checked(the.lcore, largest, 16));

    /* And at every step of cutting up a heap that is full of holes. */
    struct objects objects = fill_heap(the.lcore, 320 * KIB), kept = {0};

    for (size_t i = 0; i < objects.count; i++) {
        if (random_between(0, 5) == 0)
            objects_add(&kept, objects.at[i]);
        else
            hsl_free(the.lcore, objects.at[i]);
    }
    free(objects.at);
    while ((largest = node_stats(HSL_NODE_ANY).largest_free_run) > 256 * KIB) {
        assert_null(hsl_alloc(the.lcore, largest + 1));
        objects_add(&kept, allocate_checked(the.lcore, largest, 16));
    }
    free_all(the.lcore, &kept);
    assert_heap_empty();
}

TEST(impossible_sizes_fail_and_take_nothing)
{
    static const size_t sizes[] = {
        16 * MIB,           4 * GIB,          4 * GIB + 64,       (size_t)1 << 48,
        SIZE_MAX / 2,       SIZE_MAX / 2 + 1, SIZE_MAX - 2 * MIB, SIZE_MAX - 64 * KIB,
        SIZE_MAX - 4 * KIB, SIZE_MAX - 24,    SIZE_MAX - 3,       SIZE_MAX,
    };
    void *objects[2];

    fixture_open(16 * MIB);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_null(hsl_alloc(the.lcore, sizes[i]));
        assert_null(hsl_zalloc(the.lcore, sizes[i]));
        assert_null(hsl_heap_alloc(the.heap, sizes[i]));
        assert_null(hsl_realloc(the.lcore, NULL, sizes[i]));
        assert_int_equal(hsl_alloc_bulk(the.lcore, sizes[i], objects, 2), -ENOMEM);
        for (size_t align = 1; align <= HSL_MAX_ALIGN; align *= 2)
            assert_null(hsl_alloc_aligned(the.lcore, sizes[i], align));
    }
    assert_heap_empty();
}

TEST(every_alignment_is_kept)
{
    fixture_open(64 * MIB);
    for (size_t align = 1; align <= HSL_MAX_ALIGN; align *= 2) {
        const size_t sizes[] = {0, 1, 100, align - 1, align, align + 1, 3 * align, 70000, 300000};

        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            try_size(the.lcore, sizes[i], align);
            try_size(NULL, sizes[i], align);
        }
        for (size_t size = align; align >= 32 && size <= 256 * KIB; size += align + size / 16)
            try_size(the.lcore, size, align);
        hsl_lcore_flush(the.lcore);
    }
    assert_heap_empty();
}

TEST(a_bad_alignment_fails)
{
    static const size_t aligns[] = {0,       3, 24, 48, 4097, 2 * HSL_MAX_ALIGN, SIZE_MAX / 2 + 1,
                                    SIZE_MAX};

    fixture_open(16 * MIB);
    void *object = hsl_alloc(the.lcore, 64);

    for (size_t i = 0; i < COUNT_OF(aligns); i++) {
        assert_null(hsl_alloc_aligned(the.lcore, 64, aligns[i]));
        assert_null(hsl_heap_alloc_on(the.heap, 64, aligns[i], HSL_NODE_ANY));
        assert_null(hsl_realloc_aligned(the.lcore, object, 64, aligns[i]));
        assert_null(hsl_heap_realloc(the.heap, object, 64, aligns[i], HSL_NODE_ANY));
    }
    hsl_free(the.lcore, object);
    assert_int_equal(node_stats(HSL_NODE_ANY).events.failed_allocations, 0);
    assert_heap_empty();
}

TEST(aligned_objects_take_exactly_their_size)
{
    fixture_open(16 * MIB);
    need_unwatched_heap();
    for (size_t size = 32; size <= 256 * KIB; size *= 2) {
        void *object = allocate_checked(the.lcore, size, min_size(size, 4096));

        assert_int_equal(node_stats(HSL_NODE_ANY).in_use, size);
        hsl_free(the.lcore, object);
    }
}

TEST(an_object_that_fits_a_hugepage_lies_within_one)
{
    struct objects objects = {0};

    fixture_open(64 * MIB);
    need_unwatched_heap();
    for (int round = 0; round < 4000; round++) {
        size_t size = random_between(1, (size_t)1 << random_between(12, 21));
        void *object = NULL;

        if (objects.count > 0 && round % 4 == 0) {
            object = objects.at[--objects.count];
            void *resized = hsl_realloc(the.lcore, object, size);

            size = resized != NULL ? size : 1;
            object = resized != NULL ? resized : object;
        } else if ((object = hsl_alloc(the.lcore, size)) == NULL) {
            shuffle(&objects);
            for (size_t left = objects.count / 2; objects.count > left;)
                hsl_free(the.lcore, objects.at[--objects.count]);
            continue;
        }
        fail_unless(offset_in(object, 2 * MIB) + size <= 2 * MIB, "%zu bytes at %p", size, object);
        objects_add(&objects, object);
    }
    free_all(the.lcore, &objects);
    assert_heap_empty();
}

TEST(zalloc_clears_used_memory)
{
    static const size_t sizes[] = {0, 1, 8, 28, 100, 1500, 9000, 32768, 70000, 300000, 3 * MIB};

    fixture_open(8 * MIB);
    struct objects dirty = fill_heap(the.lcore, 60000);

    for (size_t i = 0; i < dirty.count; i++)
        memset(dirty.at[i], 0xff, 60000);
    free_all(the.lcore, &dirty);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2];
        char *object = hsl_zalloc(the.lcore, size);

        require(object != NULL);
        require(size == 0 || (object[0] == 0 && memcmp(object, object + 1, size - 1) == 0));
        memset(object, 0xff, size);
        hsl_free(the.lcore, object);
    }
}

TEST(null_is_fine)
{
    fixture_open(2 * MIB);
    hsl_free(the.lcore, NULL);
    hsl_heap_free(the.heap, NULL);
    hsl_lcore_detach(NULL);
    hsl_heap_destroy(NULL);
    assert_int_equal(hsl_usable_size(the.lcore, NULL), 0);
    assert_int_equal(hsl_heap_usable_size(the.heap, NULL), 0);
    assert_heap_empty();
}

TEST(ownership_can_be_asked_of_any_address)
{
    fixture_open_fake(3, 4 * MIB, false);
    const struct hsl_region *region;
    unsigned index = 0;

    for (; (region = hsl_heap_region(the.heap, index)) != NULL; index++) {
        const char *start = region->address, *end = start + region->bytes;

        assert_ptr_equal(hsl_heap_region_of(the.heap, start), region);
        assert_ptr_equal(hsl_heap_region_of(the.heap, end - 1), region);
        assert_ptr_not_equal(hsl_heap_region_of(the.heap, start - 1), region);
        assert_ptr_not_equal(hsl_heap_region_of(the.heap, end), region);
        for (unsigned bit = 32; bit < 64; bit++)
            assert_false(hsl_heap_owns(the.heap, (void *)((uintptr_t)start ^ (uintptr_t)1 << bit)));
    }
    assert_int_equal(index, 3);
    assert_null(hsl_heap_region(the.heap, UINT32_MAX));
    assert_false(hsl_heap_owns(the.heap, NULL));
    assert_false(hsl_heap_owns(the.heap, (void *)UINTPTR_MAX));
    assert_false(hsl_heap_owns(the.heap, &index));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(every_small_size_works),
        HEAP_TEST(sizes_around_every_class_edge_work),
        HEAP_TEST(a_class_serves_exactly_its_size),
        HEAP_TEST(sizes_around_slabs_and_superslabs_work),
        HEAP_TEST(the_largest_free_run_can_be_allocated_and_no_more),
        HEAP_TEST(impossible_sizes_fail_and_take_nothing),
        HEAP_TEST(every_alignment_is_kept),
        HEAP_TEST(a_bad_alignment_fails),
        HEAP_TEST(aligned_objects_take_exactly_their_size),
        HEAP_TEST(an_object_that_fits_a_hugepage_lies_within_one),
        HEAP_TEST(zalloc_clears_used_memory),
        HEAP_TEST(null_is_fine),
        HEAP_TEST(ownership_can_be_asked_of_any_address),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
