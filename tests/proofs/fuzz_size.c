/* SPDX-License-Identifier: BSD-3-Clause */
/* hsl_size_parse() against a regular expression and the C library's arithmetic. */
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include <hugeslab/hugeslab.h>

#include "fuzz.h"

#define BLANKS "[ \t\r\n]*"
#define WHOLE "[0-9]+\\.?"
#define UNIT BLANKS "[kmgtp]i?b?"

static bool is_size(const char *text)
{
    static regex_t grammar;
    static bool compiled;

    if (!compiled)
        compiled = regcomp(&grammar,
                           "^" BLANKS "(" WHOLE BLANKS "b?|(" WHOLE "|[0-9]*\\.[0-9]+)" UNIT
                           ")" BLANKS "$",
                           REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0;
    assert(compiled);
    return regexec(&grammar, text, 0, NULL, 0) == 0;
}

static long double value_of(const char *text)
{
    static const char units[] = "kmgtp";
    char *rest;
    long double value = strtold(text, &rest);
    const char *unit = strpbrk(rest, "kmgtpKMGTP");

    return unit != NULL ? value * (1ull << 10 * (strchr(units, tolower(*unit)) - units + 1))
                        : value;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct hsl_error error = {0};
    enum hsl_pages pages;
    size_t bytes = 0;

    assert(text != NULL);

    int result = hsl_size_parse(text, &bytes, &error);

    assert(result == -error.code && (result == 0) == (error.message[0] == '\0'));
    assert((result != -EINVAL) == is_size(text));
    /* Both round, each by up to a byte. */
    if (result == 0)
        assert(value_of(text) - bytes < 2 && bytes - value_of(text) < 2);
    else
        assert(bytes == 0 &&
               (result == -EINVAL || (result == -ERANGE && value_of(text) >= SIZE_MAX)));
    result = hsl_pages_parse(text, &pages, NULL);
    assert(result == -EINVAL || (result == 0 && pages <= HSL_PAGES_ANY));
    free(text);
    return 0;
}
