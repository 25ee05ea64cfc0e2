/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/settings.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "heap/format.h"
#include "os/text.h"

#define DEFAULT_RESERVE (256 * MIB)

static int parse_number(const char *text, int most, int *number, struct hsl_error *error)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (end == text || end[strspn(end, " \t\r\n")] != '\0' || value < 0 || value > most)
        return hsl_error_set(error, EINVAL, "\"%.64s\" is not a number from 0 to %d", text, most);
    *number = (int)value;
    return 0;
}

static int parse_reserve(const char *text, size_t *bytes, struct hsl_error *error)
{
    int result = hsl_size_parse(text, bytes, error);

    if (result == 0 && (*bytes < REGION_MIN_BYTES || *bytes > REGION_MAX_BYTES))
        return hsl_error_set(error, EINVAL, "%s is not from %s to %s", SIZE_TEXT(*bytes),
                             SIZE_TEXT(REGION_MIN_BYTES), SIZE_TEXT(REGION_MAX_BYTES));
    return result;
}

int hsl_setting_parse(struct settings *settings, const char *variable, const char *value,
                      struct hsl_error *error)
{
    if (strcmp(variable, RESERVE_VARIABLE) == 0)
        return parse_reserve(value, &settings->reserve, error);
    if (strcmp(variable, PAGES_VARIABLE) == 0)
        return hsl_pages_parse(value, &settings->pages, error);
    if (strcmp(variable, NODE_VARIABLE) == 0)
        return parse_number(value, HSL_MAX_NODES - 1, &settings->node, error);
    if (strcmp(variable, COMMAND_VARIABLE) == 0)
        return parse_number(value, INT_MAX, &settings->command, error);
    if (strcmp(variable, REPORT_VARIABLE) == 0)
        return parse_number(value, INT_MAX, &settings->report, error);
    char name[2];

    settings->prefault = value;
    if (!hsl_names_next(&value, name, sizeof(name)))
        return hsl_error_set(error, EINVAL, "\"%.64s\" names no program", settings->prefault);
    return 0;
}

int hsl_settings_read(struct settings *settings, struct hsl_error *error)
{
    static const char *const variables[] = {RESERVE_VARIABLE,  PAGES_VARIABLE,   NODE_VARIABLE,
                                            PREFAULT_VARIABLE, COMMAND_VARIABLE, REPORT_VARIABLE};

    *settings = (struct settings){.pages = HSL_PAGES_ANY, .node = HSL_NODE_ANY, .report = -1};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = secure_getenv(variables[i]);
        struct hsl_error cause;

        if (value != NULL && value[0] != '\0' &&
            hsl_setting_parse(settings, variables[i], value, &cause) != 0)
            return hsl_error_set(error, cause.code, "%s: %s", variables[i], cause.message);
    }
    settings->insists = settings->reserve != 0 || settings->pages != HSL_PAGES_ANY ||
                        settings->node != HSL_NODE_ANY;
    if (settings->reserve == 0)
        settings->reserve = DEFAULT_RESERVE;
    /* Rounding down, as a heap does, would overflow a program that was given enough. */
    settings->reserve = whole_pages(settings->reserve, settings->pages);
    return 0;
}

bool hsl_names_next(const char **list, char *name, size_t size)
{
    const char *start = *list + strspn(*list, ", ");
    const char *end = strchrnul(start, ','), *slash = memrchr(start, '/', end - start);

    *list = end;
    if (slash != NULL)
        start = slash + 1;
    while (end > start && end[-1] == ' ')
        end--;
    snprintf(name, size, "%.*s", (int)(end - start), start);
    return end > start || slash != NULL;
}
