/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes and page kinds, read and written. */
#include <errno.h>

#include "os/text.h"
#include "support/unit.h"

TEST(sizes_in_any_usual_spelling)
{
    static const struct {
        const char *text;
        size_t bytes;
    } cases[] = {
        {"0", 0},           {"4096", 4096},       {"4096B", 4096},
        {"010", 10},        {"4k", 4 * KIB},      {"2048kB", 2 * MIB},
        {"2G", 2 * GIB},    {"2GiB", 2 * GIB},    {"2Gi", 2 * GIB},
        {"2 gb", 2 * GIB},  {"2048m", 2 * GIB},   {" 2M\n", 2 * MIB},
        {".5M", 512 * KIB}, {"1.5G", 1536 * MIB}, {"0.001K", 1},
        {"1T", 1024 * GIB}, {"1P", MIB * GIB},    {"18446744073709551615", SIZE_MAX},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t bytes = 7;

        fail_unless(hsl_size_parse(cases[i].text, &bytes, NULL) == 0 && bytes == cases[i].bytes,
                    "\"%s\" gave %zu", cases[i].text, bytes);
    }
}

static void assert_size_refused(const char *text, int code)
{
    struct hsl_error error;
    size_t bytes = 7;

    fail_unless(hsl_size_parse(text, &bytes, &error) == -code, "\"%s\" was not refused", text);
    assert_int_equal(error.code, code);
    assert_int_equal(bytes, 7);
    assert_contains(error.message, text);
}

TEST(other_text_is_no_size)
{
    static const char *const texts[] = {"",    " ",    "G",   ".",   "-1",    "2X",  "2GG",
                                        "1.5", "1,5G", "1e9", "2G2", "2 G B", "%s%n"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_size_refused(texts[i], EINVAL);
}

TEST(sizes_never_wrap)
{
    assert_size_refused("18446744073709551616", ERANGE);
    assert_size_refused("16384P", ERANGE);
    assert_size_refused("340282366920938463463374607431768211457G", ERANGE);
}

static enum hsl_pages pages_of(const char *text)
{
    enum hsl_pages pages;

    assert_int_equal(hsl_pages_parse(text, &pages, NULL), 0);
    return pages;
}

TEST(page_kinds_by_name_or_size)
{
    struct hsl_error error;
    enum hsl_pages pages;

    for (pages = HSL_PAGES_HUGETLB; pages <= HSL_PAGES_ANY; pages++)
        assert_int_equal(pages_of(hsl_pages_name(pages)), pages);
    assert_int_equal(pages_of("THP"), HSL_PAGES_THP);
    assert_int_equal(pages_of("2048kB"), HSL_PAGES_2M);
    assert_int_equal(pages_of("1GiB"), HSL_PAGES_1G);
    assert_int_equal(pages_of("4096"), HSL_PAGES_4K);
    assert_int_equal(hsl_pages_parse("", &pages, NULL), -EINVAL);
    assert_int_equal(hsl_pages_parse("3M", &pages, &error), -EINVAL);
    assert_contains(error.message, "hugetlb, 2M, 1G, thp, 4K or any");
}

TEST(sizes_in_messages)
{
    assert_string_equal(SIZE_TEXT(0), "0 bytes");
    assert_string_equal(SIZE_TEXT(1023), "1023 bytes");
    assert_string_equal(SIZE_TEXT(2 * MIB), "2 MiB");
    assert_string_equal(SIZE_TEXT(2 * MIB - 1), "1.99 MiB");
    assert_string_equal(SIZE_TEXT(1536 * MIB), "1.50 GiB");
    assert_string_equal(SIZE_TEXT(SIZE_MAX), "15.99 EiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_in_any_usual_spelling),
        cmocka_unit_test(other_text_is_no_size),
        cmocka_unit_test(sizes_never_wrap),
        cmocka_unit_test(page_kinds_by_name_or_size),
        cmocka_unit_test(sizes_in_messages),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
