/* SPDX-License-Identifier: BSD-3-Clause */
/* Making pools, where their objects lie, and ending them. */
#include "core/fixture.h"

struct tour {
    struct hsl_pool *pool; /* NULL while it is being made */
    size_t size, visits;
};

static void construct(void *object, size_t index, void *context)
{
    struct tour *tour = context;

    tour->visits++;
    paint(object, min_size(tour->size, 256), index);
}

static void inspect(void *object, size_t index, void *context)
{
    struct tour *tour = context;

    assert_int_equal(index, tour->visits++);
    assert_ptr_equal(hsl_pool_at(tour->pool, index), object);
    require(is_painted(object, min_size(tour->size, 256), index));
}

static void assert_range(const struct hsl_pool *pool, const struct hsl_pool_config *config,
                         const struct hsl_pool_range *range)
{
    size_t align = config->align != 0 ? config->align : 64;
    size_t stride = align_up(config->object_size, align);

    assert_int_equal(pool_stats(pool).stride, stride);
    for (size_t i = 0; i < range->count; i++) {
        char *object = (char *)range->address + i * stride;

        require((uintptr_t)object % align == 0 && hsl_heap_owns(the.heap, object + stride - 1));
        require(hsl_pool_at(pool, range->first_index + i) == object);
        require(hsl_pool_index(pool, object) == range->first_index + i);
        require(hsl_pool_object_of(pool, object + config->object_size - 1) == object);
        require(!config->within_page ||
                (uintptr_t)object % (2 * MIB) + config->object_size <= 2 * MIB);
    }
}

/* Makes the pool, and checks all that the configuration promises about it. */
static struct hsl_pool *create_checked(struct hsl_pool_config config)
{
    struct tour tour = {.size = config.object_size};
    const struct hsl_pool_range *range;
    size_t ranges = 0, objects = 0;

    config.construct = construct;
    config.context = &tour;
    tour.pool = create_pool(&config);
    assert_int_equal(tour.visits, config.count);
    for (; (range = hsl_pool_range(tour.pool, ranges)) != NULL; ranges++) {
        assert_int_equal(range->first_index, objects);
        assert_range(tour.pool, &config, range);
        objects += range->count;
    }
    assert_int_equal(objects, config.count);
    assert_int_equal(pool_stats(tour.pool).ranges, ranges);
    assert_int_equal(pool_stats(tour.pool).available, config.count);
    assert_null(hsl_pool_at(tour.pool, config.count));
    require(!config.dense ||
            (ranges == 1 && (uintptr_t)hsl_pool_at(tour.pool, 0) % (64 * KIB) == 0));

    /* The walk takes in objects that are out, and the constructor does not run again. */
    void *out = hsl_pool_get(the.lcore, tour.pool);

    tour.visits = 0;
    hsl_pool_walk(tour.pool, inspect, &tour);
    hsl_pool_put(the.lcore, tour.pool, out);
    assert_int_equal(tour.visits, config.count);
    return tour.pool;
}

static void assert_refused(struct hsl_pool_config config, int code, const char *words)
{
    uint64_t before = node_stats(HSL_NODE_ANY).in_use;
    struct hsl_error error;

    assert_null(hsl_pool_create(the.heap, HSL_NODE_ANY, &config, NULL));
    assert_null(hsl_pool_create(the.heap, HSL_NODE_ANY, &config, &error));
    assert_contains(error.message, words);
    assert_int_equal(error.code, code);
    assert_int_equal(node_stats(HSL_NODE_ANY).in_use, before);
}

#define CONFIG(...) ((struct hsl_pool_config){__VA_ARGS__})

TEST(stride_and_alignment_are_exact)
{
    fixture_open(64 * MIB);
    for (int round = 0; round < 80; round++) {
        struct hsl_pool_config config = {
            .object_size = random_between(1, (size_t)1 << random_between(0, 21)),
            .align = round % 4 == 0 ? 0 : (size_t)1 << random_between(0, round % 4 == 1 ? 21 : 8),
            .dense = round % 3 == 1,
            .within_page = round % 3 == 2,
        };
        size_t stride = align_up(config.object_size, max_size(config.align, 64));

        config.count = random_between(1, min_size(6 * MIB / stride, 3000));
        hsl_pool_destroy(create_checked(config));
        assert_heap_empty();
    }
}

TEST(a_dense_pool_crosses_hugepages_and_a_dma_pool_does_not)
{
    fixture_open(64 * MIB);
    create_checked(CONFIG(.count = 4000, .object_size = 2368, .dense = true));
    create_checked(CONFIG(.count = 4000, .object_size = 2368, .within_page = true));
    create_checked(CONFIG(.count = 4000, .object_size = 2048, .dense = true, .within_page = true));
    create_checked(
        CONFIG(.count = 20, .object_size = 512 * KIB, .dense = true, .within_page = true));
    create_checked(CONFIG(.count = 800, .object_size = 2368, .dense = true, .within_page = true));
    create_checked(CONFIG(.count = 2, .object_size = 5 * MIB));
    assert_refused(CONFIG(.count = 4000, .object_size = 2368, .dense = true, .within_page = true),
                   EINVAL, "power of two");
}

TEST(a_fragmented_heap_holds_any_pool_but_a_dense_one)
{
    fixture_open(32 * MIB);
    struct objects kept = fragment_heap();

    assert_refused(CONFIG(.count = 100, .object_size = 2048, .dense = true), ENOMEM, "dense");
    for (size_t size = 64; size <= 64 * KIB; size = size * 6 + 64) {
        struct hsl_pool *pool = create_checked(
            CONFIG(.count = 6 * MIB / size, .object_size = size, .within_page = size > KIB));

        require(pool_stats(pool).ranges > 50);
        for (size_t i = 0; i < kept.count; i++)
            require(hsl_pool_index(pool, kept.at[i]) == SIZE_MAX);
        hsl_pool_destroy(pool);
    }
    free_all(the.lcore, &kept);
    assert_heap_empty();
}

/* With all in one set, a mix of five pools ran at half speed. */
TEST(pools_begin_in_varied_cache_sets)
{
    uint64_t sets = 0;

    fixture_open(64 * MIB);
    for (int i = 0; i < 16; i++) {
        struct hsl_pool *pool = create_checked(CONFIG(.count = 100, .object_size = 64));

        sets |= (uint64_t)1 << (uintptr_t)pool / 64 % 64;
    }
    assert_in_range(__builtin_popcountll(sets), 8, 16);
}

TEST(a_pool_can_span_regions)
{
    fixture_open_fake(1, 4 * MIB, false);
    fixture_add_fake(0, 4 * MIB);
    fixture_add_fake(0, 4 * MIB);
    create_checked(CONFIG(.count = 4500, .object_size = 2048));
}

TEST(no_other_address_is_an_object)
{
    fixture_open(8 * MIB);
    struct hsl_pool *first = POOL(.count = 1000, .object_size = 100);
    struct hsl_pool *pool = POOL(.count = 1000, .object_size = 100);
    const struct hsl_region *region = hsl_heap_region(the.heap, 0);
    char *start = hsl_pool_at(pool, 0);

    assert_null(hsl_pool_object_of(pool, hsl_pool_at(first, 5)));
    assert_null(hsl_pool_object_of(pool, hsl_alloc(the.lcore, 100)));
    assert_null(hsl_pool_object_of(pool, NULL));
    assert_null(hsl_pool_object_of(pool, (void *)UINTPTR_MAX));
    assert_null(hsl_pool_object_of(pool, &pool));
    for (size_t offset = 0; offset <= region->bytes; offset += 64) {
        char *address = (char *)region->address + offset;
        size_t place = ((uintptr_t)address - (uintptr_t)start) / 128;

        require(hsl_pool_index(pool, address) == (place < 1000 ? place : SIZE_MAX));
    }
}

TEST(destroy_returns_all_the_memory)
{
    fixture_open(16 * MIB);
    size_t largest = node_stats(HSL_NODE_ANY).largest_free_run;

    for (int round = 0; round < 20; round++) {
        struct hsl_pool *pool = POOL(.count = 6000, .object_size = 2048, .cache_size = 512);

        /* With objects out and cached. */
        require(hsl_pool_get(the.lcore, pool) != NULL && hsl_pool_get(the.other, pool) != NULL);
        assert_in_range(pool_stats(pool).reserved, 6000 * 2048, 6000 * 2048 + MIB);
        assert_int_equal(node_stats(HSL_NODE_ANY).in_use, pool_stats(pool).reserved);
        hsl_pool_destroy(pool);
        assert_int_equal(node_stats(HSL_NODE_ANY).largest_free_run, largest);
    }
    hsl_pool_destroy(NULL);

    struct objects objects = fill_heap(the.lcore, 500);

    free_all(the.lcore, &objects);
    assert_heap_empty();
}

TEST(a_pool_that_does_not_fit_takes_nothing)
{
    fixture_open(4 * MIB);
    /* From well too many down to the most that fit: each step of the making fails in turn. */
    for (size_t count = 4 * MIB / 64;; count -= 200) {
        struct hsl_error error;
        struct hsl_pool *pool =
            hsl_pool_create(the.heap, HSL_NODE_ANY,
                            &CONFIG(.name = "same", .count = count, .object_size = 64), &error);

        if (pool != NULL) {
            assert_in_range(count * 64, capacity() / 2, capacity());
            return;
        }
        assert_int_equal(error.code, ENOMEM);
        assert_heap_empty();
    }
}

TEST(bad_configurations_are_named)
{
    fixture_open(4 * MIB);
    assert_null(hsl_pool_create(the.heap, HSL_NODE_ANY, NULL, NULL));
    assert_refused(CONFIG(.object_size = 8), EINVAL, "count");
    assert_refused(CONFIG(.count = HSL_POOL_MAX_COUNT + 1, .object_size = 8), EINVAL, "count");
    assert_refused(CONFIG(.count = 1), EINVAL, "object_size");
    assert_refused(CONFIG(.count = 1, .object_size = 8, .align = 24), EINVAL, "align");
    assert_refused(CONFIG(.count = 1, .object_size = 8, .align = 4 * MIB), EINVAL, "align");
    assert_refused(CONFIG(.count = 1, .object_size = 8, .cache_size = HSL_POOL_MAX_CACHE + 1),
                   EINVAL, "cache_size");
    assert_refused(CONFIG(.name = "a name that is 32 bytes long....", .count = 1, .object_size = 8),
                   EINVAL, "name");
    assert_refused(CONFIG(.count = 1, .object_size = 2 * MIB + 1, .within_page = true), EINVAL,
                   "within");
    assert_refused(CONFIG(.count = HSL_POOL_MAX_COUNT, .object_size = 8), ENOMEM, "grow the heap");
    assert_refused(CONFIG(.count = 1, .object_size = SIZE_MAX), ENOMEM, "no heap");
    assert_refused(CONFIG(.count = 1, .object_size = SIZE_MAX, .align = 1), ENOMEM, "heap");
    assert_refused(CONFIG(.count = 4, .object_size = SIZE_MAX / 4 + 1), ENOMEM, "no heap");
}

TEST(a_pool_lies_on_the_node_that_is_named)
{
    struct hsl_pool_config config = {.count = 1000, .object_size = 2048};
    struct hsl_error error;

    fixture_open_fake(2, 4 * MIB, true);
    struct hsl_pool *pool = hsl_pool_create(the.heap, 1, &config, NULL);

    require(pool != NULL);
    assert_int_equal(pool_stats(pool).node, 1);
    assert_int_equal(hsl_heap_region_of(the.heap, hsl_pool_get(the.lcore, pool))->node, 1);
    assert_null(hsl_pool_create(the.heap, 1, &config, &error));
    assert_int_equal(error.code, ENOMEM);
    assert_null(hsl_pool_create(the.heap, 2, &config, &error));
    assert_int_equal(error.code, ENODEV);
    assert_int_equal(node_stats(0).in_use, 0);
}

TEST(pools_are_found_by_name_and_listed_by_id)
{
    char name[] = "a name that is 31 bytes long...";
    struct hsl_pool_stats stats;
    size_t listed = 0;

    fixture_open(4 * MIB);
    struct hsl_pool *first = POOL(.name = "first", .count = 1, .object_size = 8);
    struct hsl_pool *second = POOL(.name = name, .count = 2, .object_size = 9, .cache_size = 3);

    POOL(.count = 4, .object_size = 8);
    POOL(.name = "", .count = 8, .object_size = 8);
    assert_refused(CONFIG(.name = "first", .count = 1, .object_size = 8), EEXIST, "\"first\"");
    assert_ptr_equal(hsl_pool_find(the.heap, "first"), first);
    assert_ptr_equal(hsl_pool_find(the.heap, name), second);
    assert_null(hsl_pool_find(the.heap, "firs"));
    assert_null(hsl_pool_find(the.heap, ""));
    assert_null(hsl_pool_find(the.heap, NULL));
    stats = pool_stats(second);
    assert_string_equal(stats.name, name);
    require(stats.count == 2 && stats.object_size == 9 && stats.cache_size == 3);

    hsl_pool_destroy(first);
    assert_null(hsl_pool_find(the.heap, "first"));
    for (unsigned id = 0; id < HSL_MAX_POOLS; id++) {
        int result = hsl_stats_pool(the.heap, id, &stats);

        require(result == 0 || result == -ENOENT);
        listed += result == 0 ? stats.count : 0;
    }
    assert_int_equal(listed, 2 + 4 + 8);
    assert_int_equal(hsl_stats_pool(the.heap, HSL_MAX_POOLS, &stats), -ERANGE);
    POOL(.name = "first", .count = 1, .object_size = 8);
}

TEST(the_last_pool_is_made_and_one_more_is_not)
{
    struct hsl_pool *last = NULL;

    fixture_open_fake(1, 144 * MIB, false);
    for (int i = 0; i < HSL_MAX_POOLS; i++)
        last = POOL(.count = 4, .object_size = 8, .cache_size = 4);
    assert_refused(CONFIG(.count = 1, .object_size = 8), EMFILE, "1024");
    hsl_pool_put(the.lcore, last, hsl_pool_get(the.lcore, last));
    hsl_lcore_flush(the.lcore);
    assert_int_equal(pool_stats(last).available, 4);
    hsl_pool_destroy(last);
    POOL(.count = 1, .object_size = 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(stride_and_alignment_are_exact),
        HEAP_TEST(a_dense_pool_crosses_hugepages_and_a_dma_pool_does_not),
        HEAP_TEST(a_fragmented_heap_holds_any_pool_but_a_dense_one),
        HEAP_TEST(pools_begin_in_varied_cache_sets),
        HEAP_TEST(a_pool_can_span_regions),
        HEAP_TEST(no_other_address_is_an_object),
        HEAP_TEST(destroy_returns_all_the_memory),
        HEAP_TEST(a_pool_that_does_not_fit_takes_nothing),
        HEAP_TEST(bad_configurations_are_named),
        HEAP_TEST(a_pool_lies_on_the_node_that_is_named),
        HEAP_TEST(pools_are_found_by_name_and_listed_by_id),
        HEAP_TEST(the_last_pool_is_made_and_one_more_is_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
