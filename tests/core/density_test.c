/* SPDX-License-Identifier: BSD-3-Clause */
/* How much of a reservation a full heap holds, in bytes asked for. */
#include "core/fixture.h"

static void assert_holds(size_t percent, size_t smallest, size_t largest, size_t align)
{
    struct objects objects = {0};
    size_t held = 0, reserved = node_stats(HSL_NODE_ANY).reserved;

    for (;;) {
        size_t size = random_between(smallest, largest);
        void *object = allocate(the.lcore, size, align);

        if (object == NULL)
            break;
        objects_add(&objects, object);
        held += size;
    }
    print_message("%zu to %zu bytes: %.1f%%\n", smallest, largest,
                  100.0 * (double)held / (double)reserved);
    assert_in_range(held * 100 / reserved, percent, 99);
    free_all(the.lcore, &objects);
    assert_heap_empty();
}

static void open_plain(size_t bytes)
{
    need_unwatched_heap();
    /* Large objects are not written to, so a large heap need not be present. */
    if (bytes > 256 * MIB)
        fixture_open_fake(1, bytes, false);
    else
        fixture_open(bytes);
    assert_int_equal(node_stats(HSL_NODE_ANY).reserved, bytes);
}

TEST(tiny_objects_fill_90_percent)
{
    open_plain(256 * MIB);
    assert_holds(90, 16, KIB, 16);
}

TEST(middling_objects_fill_80_percent)
{
    open_plain(256 * MIB);
    assert_holds(80, KIB, 32 * KIB, 16);
}

TEST(large_objects_fill_80_percent)
{
    open_plain(GIB);
    assert_holds(80, 32 * KIB, 8 * MIB, 16);
}

TEST(each_power_of_two_fills_80_percent)
{
    open_plain(256 * MIB);
    for (size_t size = 256; size <= 4 * MIB; size *= 2)
        assert_holds(80, size, size, 16);
}

/* Its spans are shorter than usual, and a shorter span must not be mostly tail. */
TEST(big_sizes_fill_60_percent_of_a_small_heap)
{
    open_plain(8 * MIB);
    for (size_t size = 34000; size <= 256 * KIB; size += size / 16)
        assert_holds(60, size, size, 16);
}

TEST(aligned_frames_fill_95_percent)
{
    open_plain(256 * MIB);
    assert_holds(95, 2 * KIB, 2 * KIB, 2 * KIB);
    assert_holds(95, 2 * MIB, 2 * MIB, 2 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(tiny_objects_fill_90_percent),
        HEAP_TEST(middling_objects_fill_80_percent),
        HEAP_TEST(large_objects_fill_80_percent),
        HEAP_TEST(each_power_of_two_fills_80_percent),
        HEAP_TEST(aligned_frames_fill_95_percent),
        HEAP_TEST(big_sizes_fill_60_percent_of_a_small_heap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
