/* SPDX-License-Identifier: BSD-3-Clause */
/* Misuse that every build catches, at the faulty call. */
#include "core/fixture.h"
#include "lcore/lcore.h"

static const struct shape {
    size_t size, align;
} shapes[] = {
    {1, 16},  {64, 16},     {1500, 16},  {32000, 16},  {1, 32},
    {64, 64}, {2048, 2048}, {70000, 16}, {300000, 16}, {3 * MIB, 16},
};

static char *make(const struct shape *shape)
{
    char *object = allocate(the.lcore, shape->size, shape->align);

    require(object != NULL);
    return object;
}

/* Every call that takes an object must report it, and leave it alone. */
static void assert_refused(enum hsl_misuse_kind kind, void *pointer)
{
    hsl_free(the.lcore, pointer);
    expect_misuse(kind, pointer);
    hsl_free(the.other, pointer);
    expect_misuse(kind, pointer);
    hsl_heap_free(the.heap, pointer);
    expect_misuse(kind, pointer);
    hsl_free_bulk(the.lcore, &pointer, 1);
    expect_misuse(kind, pointer);
    assert_null(hsl_realloc(the.lcore, pointer, 10));
    expect_misuse(kind, pointer);
    assert_null(hsl_heap_realloc(the.heap, pointer, 10, 16, HSL_NODE_ANY));
    expect_misuse(kind, pointer);
    assert_int_equal(hsl_usable_size(the.lcore, pointer), 0);
    expect_misuse(kind, pointer);
}

TEST(a_second_free_is_caught_wherever_the_object_has_got_to)
{
    fixture_open_fake(2, 16 * MIB, false);
    struct hsl_lcore *freers[] = {the.lcore, the.other, attach(CPU_OF_NODE(1)), NULL};

    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        for (size_t i = 0; i < COUNT_OF(freers); i++) {
            char *object = make(shape), *neighbour = make(shape);

            release(freers[i], object);
            assert_refused(HSL_MISUSE_DOUBLE_FREE, object);
            /* Back in its slab, and then with the slab itself free. */
            if (freers[i] != NULL)
                hsl_lcore_flush(freers[i]);
            assert_refused(HSL_MISUSE_DOUBLE_FREE, object);
            hsl_free(the.lcore, neighbour);
            assert_heap_empty();
            assert_refused(HSL_MISUSE_DOUBLE_FREE, object);
        }
    }
    assert_heap_empty();
}

TEST(a_second_free_is_caught_in_stacks_and_rings)
{
    fixture_open(32 * MIB);
    for (size_t align = 16; align <= 64; align *= 4) {
        struct objects objects = {0};

        while (objects.count < 3000)
            objects_add(&objects, allocate(the.lcore, 100, align));
        hsl_free_bulk(the.other, objects.at, objects.count);
        require(lcore_stats(the.other).events.remote_frees > 0);
        for (size_t i = 0; i < objects.count; i++)
            assert_refused(HSL_MISUSE_DOUBLE_FREE, objects.at[i]);
        free(objects.at);
        assert_heap_empty();
    }
}

TEST(a_second_free_inside_one_bulk_call_is_caught)
{
    fixture_open(64 * MIB);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        size_t count = shape->size < MIB ? 34 : 4;
        void *objects[34];

        for (int round = 0; round < 20; round++) {
            size_t twin = random_between(1, count - 1);

            for (size_t i = 0; i < count; i++)
                objects[i] = i == twin ? objects[random_between(0, i - 1)] : make(shape);
            hsl_free_bulk(the.lcore, objects, count);
            expect_misuse(HSL_MISUSE_DOUBLE_FREE, objects[twin]);
        }
        assert_heap_empty();
    }
}

/* Makes the lowest free slab one on a multiple of 128 KiB, by the stacks of one more lcore. */
static void skip_odd_slab(void)
{
    void *lowest = allocate(NULL, 64, 64);

    release(NULL, lowest);
    if ((uintptr_t)lowest % (128 * KIB) != 0)
        attach(the.cpu);
}

TEST(a_second_free_of_a_large_object_is_caught_once_its_slab_is_a_cached_slot)
{
    fixture_open(64 * MIB);
    need_unwatched_heap();
    skip_odd_slab();
    void *first = allocate(the.lcore, 1, 128 * KIB), *second = allocate(the.lcore, 1, 128 * KIB);

    hsl_free(the.lcore, first);
    hsl_free(the.lcore, second);
    /* Each miss deepens the cache, until a refill takes slots that it does not hand out. */
    struct objects slots = {0};

    do
        objects_add(&slots, allocate(the.lcore, 64 * KIB, 16));
    while (lcore_stats(the.lcore).cached == 0);
    require((char *)slots.at[slots.count - 1] < (char *)second &&
            (char *)second <= (char *)slots.at[slots.count - 1] + lcore_stats(the.lcore).cached);
    assert_refused(HSL_MISUSE_DOUBLE_FREE, second);
    free_all(the.lcore, &slots);
    assert_heap_empty();
}

/* Its first word, never written, travels from an address and back to it. */
TEST(a_live_object_never_inherits_the_mark_of_a_freed_one)
{
    fixture_open(64 * MIB);
    need_unwatched_heap();
    skip_odd_slab();
    void *slot = allocate(NULL, 64, 64);

    release(NULL, slot);
    void *object = allocate(NULL, 1, 128 * KIB), *in_the_way = allocate(NULL, 1, 128 * KIB);

    assert_ptr_equal(object, slot);
    object = hsl_heap_realloc(the.heap, object, 3 * MIB, 16, HSL_NODE_ANY);
    object = hsl_heap_realloc(the.heap, object, 64, 64, HSL_NODE_ANY);
    assert_ptr_equal(object, slot);
    release(NULL, object);
    release(NULL, in_the_way);
    assert_heap_empty();
}

TEST(an_inner_pointer_is_caught)
{
    fixture_open(16 * MIB);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        char *object = make(shape);

        paint(object, shape->size, 1);
        for (size_t offset = 1; offset < shape->size; offset += offset < 200 ? 1 : offset / 8)
            assert_refused(HSL_MISUSE_INNER_POINTER, object + offset);
        for (size_t offset = 64 * KIB; offset < shape->size; offset += 64 * KIB)
            assert_refused(HSL_MISUSE_INNER_POINTER, object + offset);
        require(is_painted(object, shape->size, 1));
        hsl_free(the.lcore, object);
    }
    assert_heap_empty();
}

TEST(a_pointer_from_elsewhere_is_caught)
{
    static _Alignas(32) char global[64];
    _Alignas(32) char local[64] = {0};
    struct hsl_heap *second = hsl_heap_create(
        &(struct hsl_config){.bytes_per_node = 16 * MIB, .pages = HSL_PAGES_ANY}, NULL);
    char *from_malloc = calloc(1, 64);

    fixture_open(4 * MIB);
    require(second != NULL && from_malloc != NULL);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        void *object = hsl_heap_alloc_on(second, shape->size, shape->align, HSL_NODE_ANY);

        assert_refused(HSL_MISUSE_FOREIGN_POINTER, object);
        require(hsl_heap_usable_size(second, object) >= shape->size);
    }
    for (size_t offset = 16; offset <= 32; offset += 16) {
        assert_refused(HSL_MISUSE_FOREIGN_POINTER, global + offset);
        assert_refused(HSL_MISUSE_FOREIGN_POINTER, local + offset);
        assert_refused(HSL_MISUSE_FOREIGN_POINTER, from_malloc + offset);
        assert_refused(HSL_MISUSE_FOREIGN_POINTER, (char *)the.lcore + offset);
    }
    free(from_malloc);
    hsl_heap_destroy(second);
    assert_heap_empty();
}

static void flip_tag(void *object, uint32_t bits)
{
    for (int byte = 0; byte < HSL_TAG_BYTES; byte++)
        flip_bits((char *)hsl_tag_of(object) + byte, (unsigned char)(bits >> 8 * byte));
}

__attribute__((no_sanitize_address, noinline)) static uint32_t read_tag(const void *object)
{
    return *(volatile uint32_t *)hsl_tag_of(object);
}

TEST(any_smashed_tag_is_caught)
{
    fixture_open(16 * MIB);
    for (int round = 0; round < 5000; round++) {
        void *object = hsl_alloc(the.lcore, random_between(0, (size_t)1 << random_between(5, 14)));
        /* One to three bytes, from either side. */
        unsigned width = 8 * (unsigned)random_between(1, 3);
        uint32_t bits = (uint32_t)random_between(1, (1u << width) - 1)
                        << (round % 2 ? 32 - width : 0);

        flip_tag(object, bits);
        assert_refused(read_tag(object) != 0 ? HSL_MISUSE_SMASHED_TAG : HSL_MISUSE_DOUBLE_FREE,
                       object);
        flip_tag(object, bits);
        hsl_free(the.lcore, object);
    }
    assert_heap_empty();
}

/* What the test above samples: with these, no such overrun makes a valid tag under any cookie. */
TEST(tags_differ_at_both_ends_and_look_like_no_common_data)
{
    for (int round = 0; round < 300; round++) {
        uint32_t tags[TAGGED_CLASSES];

        fixture_open_fake(1, 2 * MIB, false);
        for (size_t i = 0; i < COUNT_OF(tags); i++)
            tags[i] = lcore_of(the.lcore)->stacks[i].tag;
        for (size_t i = 0; i < COUNT_OF(tags); i++) {
            require(tags[i] != (tags[i] & 0xff) * 0x01010101u && (tags[i] & 0x80808080) != 0);
            require(tags[i] > 0xffff && tags[i] < 0xffff0000);
            for (size_t j = 0; j < i; j++)
                require((tags[i] ^ tags[j]) >> 24 != 0 && ((tags[i] ^ tags[j]) & 0xff) != 0);
        }
        assert_int_equal(fixture_close(NULL), 0);
    }
}

TEST(an_overrun_into_the_next_object_is_caught_at_its_free)
{
    fixture_open(4 * MIB);
    need_unwatched_heap();
    struct objects pair = allocate_many(the.lcore, 60, 2);

    assert_apart(pair.at, 2, 60);
    assert_ptr_equal((char *)pair.at[0] + 64, pair.at[1]);
    uint32_t tag = read_tag(pair.at[1]);

    for (int byte = 0; byte < 256; byte++) {
        memset(pair.at[0], byte, 64);
        hsl_free(the.lcore, pair.at[1]);
        assert_int_equal(
            expect_misuse(byte == 0 ? HSL_MISUSE_DOUBLE_FREE : HSL_MISUSE_SMASHED_TAG, pair.at[1])
                .size,
            60);
    }
    *hsl_tag_of(pair.at[1]) = tag;
    free_all(the.lcore, &pair);
}

/* Inside a new, large object, each old address is an inner pointer. */
static void assert_no_old_tag(struct objects *old)
{
    size_t size = node_stats(HSL_NODE_ANY).largest_free_run - 64, tried = 0;
    char *cover = hsl_alloc(the.lcore, size);

    require(cover != NULL);
    for (size_t i = 0; i < old->count; i++) {
        if ((uintptr_t)old->at[i] - (uintptr_t)cover < size) {
            hsl_free(the.lcore, old->at[i]);
            expect_misuse(HSL_MISUSE_INNER_POINTER, old->at[i]);
            tried++;
        }
    }
    require(tried > old->count / 2);
    free(old->at);
}

TEST(a_recycled_slab_shows_no_old_tag)
{
    fixture_open(8 * MIB);
    struct objects old = fill_heap(the.lcore, 200);

    for (size_t i = 0; i + 4 <= old.count; i += 4) {
        hsl_free(the.lcore, old.at[i]);
        hsl_heap_free(the.heap, old.at[i + 1]);
        hsl_free_bulk(the.other, &old.at[i + 2], 2);
    }
    hsl_free_bulk(the.lcore, old.at + old.count / 4 * 4, old.count % 4);
    assert_heap_empty();
    assert_no_old_tag(&old);
}

TEST(supplied_memory_shows_no_old_tag)
{
    void *block = aligned_alloc(2 * MIB, 8 * MIB);

    require(block != NULL);
    fixture_open_supplied(block, 8 * MIB);
    struct objects old = fill_heap(the.lcore, 200);
    uint32_t tag = read_tag(old.at[0]);

    assert_int_equal(fixture_close(NULL), 0);
    fixture_open_supplied(block, 8 * MIB);
    /* Gone, and not merely of another cookie. */
    for (size_t i = 0; i < old.count; i++)
        require(read_tag(old.at[i]) != tag);
    assert_no_old_tag(&old);
    assert_int_equal(fixture_close(NULL), 0);
    free(block);
}

static void commit(void *context)
{
    enum hsl_misuse_kind kind = *(enum hsl_misuse_kind *)context;
    static _Alignas(32) char global[64];

    the.default_handler = true;
    fixture_open(4 * MIB);
    char *object = hsl_alloc(the.lcore, 60);

    if (kind == HSL_MISUSE_DOUBLE_FREE)
        hsl_free(the.other, object);
    if (kind == HSL_MISUSE_INNER_POINTER)
        object += 8;
    if (kind == HSL_MISUSE_FOREIGN_POINTER)
        object = global + 16;
    if (kind == HSL_MISUSE_POOL_POINTER)
        object = hsl_pool_get(the.lcore, POOL(.count = 1, .object_size = 60));
    if (kind == HSL_MISUSE_SMASHED_TAG)
        flip_tag(object, 1);
    announce(object);
    hsl_free(the.lcore, object);
}

TEST(the_default_handler_prints_pointer_and_cause_and_aborts)
{
    assert_dies(commit, HSL_MISUSE_DOUBLE_FREE, " bytes): double free");
    assert_dies(commit, HSL_MISUSE_INNER_POINTER, " bytes): inner pointer");
    assert_dies(commit, HSL_MISUSE_FOREIGN_POINTER, ": foreign pointer");
    assert_dies(commit, HSL_MISUSE_POOL_POINTER, ": pool pointer");
    assert_dies(commit, HSL_MISUSE_SMASHED_TAG, " (60 bytes): smashed tag");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_second_free_is_caught_wherever_the_object_has_got_to),
        HEAP_TEST(a_second_free_is_caught_in_stacks_and_rings),
        HEAP_TEST(a_second_free_inside_one_bulk_call_is_caught),
        HEAP_TEST(a_second_free_of_a_large_object_is_caught_once_its_slab_is_a_cached_slot),
        HEAP_TEST(a_live_object_never_inherits_the_mark_of_a_freed_one),
        HEAP_TEST(an_inner_pointer_is_caught),
        HEAP_TEST(a_pointer_from_elsewhere_is_caught),
        HEAP_TEST(any_smashed_tag_is_caught),
        HEAP_TEST(tags_differ_at_both_ends_and_look_like_no_common_data),
        HEAP_TEST(an_overrun_into_the_next_object_is_caught_at_its_free),
        HEAP_TEST(a_recycled_slab_shows_no_old_tag),
        HEAP_TEST(supplied_memory_shows_no_old_tag),
        HEAP_TEST(the_default_handler_prints_pointer_and_cause_and_aborts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
