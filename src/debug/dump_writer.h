/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes sections of records of fields: as members of a JSON object, or as a line for each record.
 */
#ifndef HSL_DEBUG_DUMP_WRITER_H
#define HSL_DEBUG_DUMP_WRITER_H

#include <stdio.h>

#include "base/util.h"

struct writer {
    FILE *stream;
    bool json;
    const char *record; /* what the section's records are called */
    size_t sections, records, fields;
};

/* Each of the three ends the one before it. The caller writes the braces around all. */
void hsl_dump_section(struct writer *writer, const char *plural, const char *singular);
void hsl_dump_record(struct writer *writer);
void hsl_dump_finish(struct writer *writer);

void hsl_dump_number(struct writer *writer, const char *name, int64_t value);
void hsl_dump_address(struct writer *writer, const char *name, uintptr_t value);
void hsl_dump_string(struct writer *writer, const char *name, const char *text);

/*
 * Up to `most` bytes as a JSON string that is also safe on a terminal: controls are escaped, and
 * what is not UTF-8 becomes U+FFFD.
 */
void hsl_dump_quote(FILE *stream, const char *text, size_t most);

/* Flushes. Returns 0, or -errno if anything could not be written. */
int hsl_dump_flush(FILE *stream);

#endif
