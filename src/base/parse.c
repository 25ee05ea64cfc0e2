/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes and page kinds as people type them. No locale and no malloc: the drop-in calls these. */
#include <errno.h>
#include <strings.h>

#include "base/error.h"
#include "base/util.h"

#define BLANKS " \t\r\n"
#define MAX_DECIMALS 18

static const char *const page_names[] = {
    [HSL_PAGES_HUGETLB] = "hugetlb", [HSL_PAGES_2M] = "2M", [HSL_PAGES_1G] = "1G",
    [HSL_PAGES_THP] = "thp",         [HSL_PAGES_4K] = "4K", [HSL_PAGES_ANY] = "any",
};

/* Whether `text` is `word` in any case, followed by blanks alone. */
static bool is_word(const char *text, const char *word)
{
    size_t length = strlen(word);

    return strncasecmp(text, word, length) == 0 &&
           text[length + strspn(text + length, BLANKS)] == '\0';
}

/* The unit's power of two, or -1. */
static int unit_shift(const char *unit)
{
    static const char prefixes[] = "kmgtp";

    if (is_word(unit, "") || is_word(unit, "b"))
        return 0;
    const char *prefix = strchr(prefixes, *unit | 0x20);

    unit++;
    if (prefix == NULL ||
        !(is_word(unit, "") || is_word(unit, "b") || is_word(unit, "i") || is_word(unit, "ib")))
        return -1;
    return 10 * (int)(prefix - prefixes + 1);
}

int hsl_size_parse(const char *text, size_t *bytes, struct hsl_error *error)
{
    const char *whole = text + strspn(text, BLANKS);
    size_t digits = strspn(whole, "0123456789");
    const char *fraction = whole + digits + (whole[digits] == '.');
    size_t decimals = strspn(fraction, "0123456789");
    int shift = unit_shift(fraction + decimals + strspn(fraction + decimals, BLANKS));

    if (digits + decimals == 0 || shift < 0 || (decimals > 0 && shift == 0))
        return hsl_error_set(
            error, EINVAL, "\"%.64s\" is not a size; write it like 4096, 512M, 2GiB or 1.5G", text);
    __uint128_t value = 0, part = 0, scale = 1;

    for (size_t i = 0; i < digits && value <= SIZE_MAX; i++)
        value = value * 10 + (unsigned)(whole[i] - '0');
    for (size_t i = 0; i < min_size(decimals, MAX_DECIMALS); i++, scale *= 10)
        part = part * 10 + (unsigned)(fraction[i] - '0');
    value = (value << shift) + (part << shift) / scale;
    if (value > SIZE_MAX)
        return hsl_error_set(error, ERANGE, "the size \"%.64s\" does not fit in 64 bits", text);
    *bytes = (size_t)value;
    return 0;
}

int hsl_pages_parse(const char *text, enum hsl_pages *pages, struct hsl_error *error)
{
    size_t wanted = 0, size = 0;
    bool is_size = hsl_size_parse(text, &wanted, NULL) == 0;

    for (size_t kind = 0; kind < COUNT_OF(page_names); kind++) {
        if (is_size ? hsl_size_parse(page_names[kind], &size, NULL) == 0 && size == wanted
                    : is_word(text + strspn(text, BLANKS), page_names[kind])) {
            *pages = (enum hsl_pages)kind;
            return 0;
        }
    }
    return hsl_error_set(error, EINVAL,
                         "\"%.64s\" is not a kind of page; use hugetlb, 2M, 1G, thp, 4K or any",
                         text);
}

const char *hsl_pages_name(enum hsl_pages pages)
{
    return (size_t)pages < COUNT_OF(page_names) ? page_names[pages] : "unknown";
}
