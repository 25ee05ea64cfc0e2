/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's text files, and words for errors. The drop-in calls these too. */
#ifndef HSL_OS_TEXT_H
#define HSL_OS_TEXT_H

#include "base/error.h"
#include "base/util.h"

#define PATH_BYTES 512
/* Not /proc/self, which shows no memory once the main thread has called pthread_exit(). */
#define OWN_PROC "/proc/thread-self"

/* Returns whether to go on. `line` has no newline, and may be written to. */
typedef bool hsl_line_visitor(char *line, void *context);

/* Visits a file's lines, which a NUL ends too, cutting any above 8 KiB. Returns 0 or -errno. */
int hsl_file_visit(const char *path, hsl_line_visitor *visit, void *context);

/* Whether such an errno means that this process cannot read the file at all, as in a chroot. */
bool hsl_file_is_out_of_reach(int code);

/* Reads the first line. Returns 0 or -errno. */
int hsl_file_line(const char *path, char *text, size_t size);

/* Reads a file that holds one number; "max" is SIZE_MAX. Returns 0 or -errno. */
int hsl_file_number(const char *directory, const char *name, size_t *value);

/* The bytes in a line like "Size:   8 kB" if it starts with `key`, else 0. */
size_t hsl_line_bytes(const char *line, const char *key);

struct size_text {
    char text[32];
};

/* "2 MiB" or "1.50 GiB". The text lasts to the end of the caller's expression. */
struct size_text hsl_size_text(size_t bytes);
#define SIZE_TEXT(bytes) (hsl_size_text(bytes).text)

/* Sets "cannot ACTION: what `code` means", and returns -code. */
int hsl_error_system(struct hsl_error *error, int code, const char *action, ...)
    __attribute__((format(printf, 3, 4)));

#endif
