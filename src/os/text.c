/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int visit_lines(int file, hsl_line_visitor *visit, void *context)
{
    char chunk[1024], line[8 * KIB];
    size_t length = 0;
    ssize_t count;

    while ((count = TEMP_FAILURE_RETRY(read(file, chunk, sizeof(chunk)))) > 0) {
        for (ssize_t i = 0; i < count; i++) {
            if (chunk[i] != '\n' && chunk[i] != '\0') {
                line[length] = chunk[i];
                length += length < sizeof(line) - 1;
                continue;
            }
            line[length] = '\0';
            length = 0;
            if (!visit(line, context))
                return 0;
        }
    }
    return count < 0 ? -errno : 0;
}

int hsl_file_visit(const char *path, hsl_line_visitor *visit, void *context)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return -errno;
    int result = visit_lines(file, visit, context);

    close(file);
    return result;
}

bool hsl_file_is_out_of_reach(int code)
{
    return code == ENOENT || code == EACCES || code == EPERM || code == EMFILE;
}

struct buffer {
    char *text;
    size_t size;
};

static bool keep_line(char *line, void *context)
{
    const struct buffer *buffer = context;

    snprintf(buffer->text, buffer->size, "%.*s", (int)buffer->size - 1, line);
    return false;
}

int hsl_file_line(const char *path, char *text, size_t size)
{
    text[0] = '\0';
    return hsl_file_visit(path, keep_line, &(struct buffer){text, size});
}

int hsl_file_number(const char *directory, const char *name, size_t *value)
{
    char path[2 * PATH_BYTES], text[32];

    snprintf(path, sizeof(path), "%s/%s", directory, name);
    int result = hsl_file_line(path, text, sizeof(text));

    if (result == 0)
        *value = strcmp(text, "max") == 0 ? SIZE_MAX : strtoull(text, NULL, 10);
    return result;
}

size_t hsl_line_bytes(const char *line, const char *key)
{
    size_t length = strlen(key);

    return strncmp(line, key, length) == 0 ? strtoull(line + length, NULL, 10) * KIB : 0;
}

struct size_text hsl_size_text(size_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned unit = (63 - __builtin_clzll(bytes | 1)) / 10;
    size_t whole = bytes >> (10 * unit), rest = bytes - (whole << (10 * unit));
    struct size_text size;

    if (rest == 0)
        snprintf(size.text, sizeof(size.text), "%zu %s", whole, units[unit]);
    else
        snprintf(size.text, sizeof(size.text), "%zu.%02u %s", whole,
                 (unsigned)((__uint128_t)rest * 100 >> (10 * unit)), units[unit]);
    return size;
}

int hsl_error_system(struct hsl_error *error, int code, const char *action, ...)
{
    char text[256], cause[128];
    va_list arguments;

    va_start(arguments, action);
    vsnprintf(text, sizeof(text), action, arguments);
    va_end(arguments);
    return hsl_error_set(error, code, "cannot %s: %s", text,
                         strerror_r(code, cause, sizeof(cause)));
}
