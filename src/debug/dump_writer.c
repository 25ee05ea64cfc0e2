/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/dump_writer.h"

#include <errno.h>
#include <inttypes.h>

#define REPLACEMENT_CHARACTER 0xfffd

void hsl_dump_finish(struct writer *writer)
{
    if (writer->records != 0)
        fputc(writer->json ? '}' : '\n', writer->stream);
    if (writer->sections != 0 && writer->json)
        fputc(']', writer->stream);
    writer->records = 0;
}

void hsl_dump_section(struct writer *writer, const char *plural, const char *singular)
{
    hsl_dump_finish(writer);
    if (writer->json)
        fprintf(writer->stream, "%s\"%s\":[", writer->sections != 0 ? ",\n" : "", plural);
    writer->sections++;
    writer->record = singular;
}

void hsl_dump_record(struct writer *writer)
{
    if (writer->json)
        fputs(writer->records != 0 ? "},\n{" : "\n{", writer->stream);
    else
        fprintf(writer->stream, "%s%s", writer->records != 0 ? "\n" : "", writer->record);
    writer->records++;
    writer->fields = 0;
}

static void begin_field(struct writer *writer, const char *name)
{
    if (writer->json)
        fprintf(writer->stream, "%s\"%s\":", writer->fields++ != 0 ? "," : "", name);
    else
        fprintf(writer->stream, " %s=", name);
}

void hsl_dump_number(struct writer *writer, const char *name, int64_t value)
{
    begin_field(writer, name);
    fprintf(writer->stream, "%" PRId64, value);
}

void hsl_dump_address(struct writer *writer, const char *name, uintptr_t value)
{
    begin_field(writer, name);
    fprintf(writer->stream, writer->json ? "\"0x%" PRIxPTR "\"" : "0x%" PRIxPTR, value);
}

void hsl_dump_string(struct writer *writer, const char *name, const char *text)
{
    begin_field(writer, name);
    hsl_dump_quote(writer->stream, text, SIZE_MAX);
}

/* The length of the character at `text`, or 0 if RFC 3629 forbids it. mbrtowc() needs a locale. */
static size_t decode(const unsigned char *text, size_t available, uint32_t *code)
{
    static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t length = __builtin_clz(~((uint32_t)text[0] << 24));

    *code = text[0] & 0xffu >> length;
    if (length == 0)
        return 1;
    if (length == 1 || length > min_size(available, 4))
        return 0;
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    return *code >= lowest[length] && *code <= 0x10ffff && *code >> 11 != 0xd800 >> 11 ? length : 0;
}

void hsl_dump_quote(FILE *stream, const char *text, size_t most)
{
    const char *end = text + strnlen(text, min_size(most, PTRDIFF_MAX));

    fputc('"', stream);
    while (text < end) {
        uint32_t code;
        size_t length = decode((const unsigned char *)text, end - text, &code);

        if (length == 0 || code < ' ' || (code >= 0x7f && code < 0xa0))
            fprintf(stream, "\\u%04x", length == 0 ? REPLACEMENT_CHARACTER : code);
        else
            fprintf(stream, "%s%.*s", code == '"' || code == '\\' ? "\\" : "", (int)length, text);
        text += max_size(length, 1);
    }
    fputc('"', stream);
}

int hsl_dump_flush(FILE *stream)
{
    return fflush(stream) != 0 ? -errno : ferror(stream) ? -EIO : 0;
}
