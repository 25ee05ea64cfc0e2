/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads the dump and the profile of the fixture's heap. */
#ifndef TESTS_CORE_READINGS_H
#define TESTS_CORE_READINGS_H

#include <hugeslab/debug.h>
#include <hugeslab/profile.h>

#include "fixture.h"

#define PROFILE (-1)

/* `format` is the dump's, or PROFILE. Valid until the next call. */
static inline const char *reading(int format)
{
    static char *text;
    size_t size;

    free(text);

    FILE *stream = open_memstream(&text, &size);

    require(stream != NULL);
    assert_int_equal(format == PROFILE ? hsl_profile_write(the.heap, stream)
                                       : hsl_heap_dump(the.heap, stream, format),
                     0);
    require(fclose(stream) == 0);
    return text;
}

/* The sum of a field over the text dump's lines that begin with `start` and have `part`. */
static inline long long dump_sum(const char *start, const char *part, const char *field)
{
    long long sum = 0;
    char name[64];

    snprintf(name, sizeof(name), " %s=", field);
    for (char *rest = (char *)reading(HSL_DUMP_TEXT), *line; (line = strsep(&rest, "\n"));)
        if (strncmp(line, start, strlen(start)) == 0 && strstr(line, part) != NULL)
            sum += atoll(strstr(line, name) + strlen(name));
    return sum;
}

static inline long long sampled_bytes(void)
{
    return dump_sum("site ", "", "in_use");
}

#endif
