/* SPDX-License-Identifier: BSD-3-Clause */
/* The dump. Its JSON is parsed by the tests of `hugeslab top`. */
#include "debug/dump_writer.h"
#include "readings.h"

TEST(the_dump_has_each_node_pool_lcore_and_large_object)
{
    char line[128];

    fixture_open_fake(2, 32 * MIB, false);

    void *small = hsl_alloc(the.lcore, 100), *large[2];
    struct hsl_pool *pool = POOL(.name = "two\nlines", .count = 10, .object_size = 64);

    for (int node = 0; node < 2; node++) {
        large[node] = hsl_heap_alloc_on(the.heap, (node + 1) * MIB - 100, 16, node);
        snprintf(line, sizeof(line), "\nlarge_object address=%p bytes=%zu node=%d\n", large[node],
                 (node + 1) * MIB, node);
        assert_contains(reading(HSL_DUMP_TEXT), line);
    }
    assert_contains(reading(HSL_DUMP_TEXT), " name=\"two\\u000alines\" ");
    assert_contains(reading(HSL_DUMP_JSON), "\"name\":\"two\\u000alines\"");
    assert_int_equal(dump_sum("node id=1", "", "in_use"), node_stats(1).in_use);
    assert_int_equal(dump_sum("class ", " tagged=1 ", "objects"), 1);
    assert_int_equal(dump_sum("lcore ", "", "allocations"), 1);
    assert_null(strstr(reading(HSL_DUMP_TEXT), "dpdk_id"));

    /* The lcore keeps it for reuse, but it is nobody's. */
    hsl_free(the.lcore, large[0]);
    assert_int_equal(dump_sum("large_object ", "", "bytes"), 2 * MIB);
    hsl_free(the.lcore, large[1]);
    hsl_free(the.lcore, small);
    hsl_pool_destroy(pool);
}

TEST(a_failed_write_and_a_wrong_format_are_errors)
{
    FILE *full = fopen("/dev/full", "w");

    require(full != NULL);
    fixture_open_fake(1, 8 * MIB, false);
    assert_int_equal(hsl_heap_dump(the.heap, full, 2), -EINVAL);
    assert_int_equal(hsl_heap_dump(the.heap, full, HSL_DUMP_JSON), -ENOSPC);
    fclose(full);
}

TEST(only_valid_utf8_passes_through_quotes)
{
    static const char *const cases[][2] = {
        {"a\"\\\x7f\xc2\x9b", "\"a\\\"\\\\\\u007f\\u009b\""},
        {"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", "\"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\""},
        {"\xc0\xa2", "\"\\ufffd\\ufffd\""},                       /* overlong */
        {"\xed\xa0\x80", "\"\\ufffd\\ufffd\\ufffd\""},            /* a surrogate */
        {"\xf4\x90\x80\x80", "\"\\ufffd\\ufffd\\ufffd\\ufffd\""}, /* past U+10FFFF */
        {"\xff\xe2\x82", "\"\\ufffd\\ufffd\\ufffd\""},            /* cut short */
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[64] = "";
        FILE *stream = fmemopen(text, sizeof(text), "w");

        require(stream != NULL);
        hsl_dump_quote(stream, cases[i][0], SIZE_MAX);
        fclose(stream);
        assert_string_equal(text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(the_dump_has_each_node_pool_lcore_and_large_object),
        HEAP_TEST(a_failed_write_and_a_wrong_format_are_errors),
        cmocka_unit_test(only_valid_utf8_passes_through_quotes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
