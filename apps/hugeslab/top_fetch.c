/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands under /hugeslab/, from the client's side. */
#include <ctype.h>
#include <err.h>
#include <stdlib.h>

#include "malloc/report.h"
#include "top.h"

#define MAX_DOCUMENT GIB

json_t *top_fetch_names(const struct target *program, const char *only)
{
    json_t *names = top_ask(program, "/hugeslab/heaps", NULL), *name;
    size_t index;

    if (json_array_size(names) == 0)
        errx(EXIT_FAILURE, "process %d, at %s, has no hugeslab heap", program->pid, program->path);
    json_array_foreach(names, index, name)
    {
        if (!json_is_string(name))
            errx(EXIT_FAILURE, "%s lists a heap without a name", program->path);
        if (only != NULL && strcmp(json_string_value(name), only) == 0) {
            json_decref(names);
            return json_pack("[s]", only);
        }
    }
    if (only != NULL)
        errx(EXIT_FAILURE, "process %d has no heap named \"%s\", only %s", program->pid, only,
             json_dumps(names, JSON_ENSURE_ASCII));
    return names;
}

/* Undoes percent-encoding, into `room` bytes at most. Returns how many it wrote. */
static size_t decode(char *to, size_t room, const char *from)
{
    size_t length = 0;

    for (; *from != '\0' && length < room; length++) {
        bool escaped = from[0] == '%' && isxdigit(from[1]) && isxdigit(from[2]);

        to[length] = escaped ? (char)strtoul((char[]){from[1], from[2], '\0'}, NULL, 16) : *from;
        from += escaped ? 3 : 1;
    }
    return length;
}

/* NULL if the command succeeded, and otherwise the reason, for free(). */
static char *refusal_in(const json_t *answer)
{
    if (!json_is_object(answer))
        return strdup("the heap is gone, or the program has an older hugeslab");
    return json_object_get(answer, "error") != NULL ? strdup(member_text(answer, "error")) : NULL;
}

static char *fetch_document(const struct target *program, const char *command, const char *heap)
{
    json_t *answer = top_ask(program, command, heap);
    size_t size = member_number(answer, "bytes");
    char *refusal = refusal_in(answer);

    json_decref(answer);
    if (refusal != NULL)
        errx(EXIT_FAILURE, "heap %s: %s", heap, refusal);

    char *text = size <= MAX_DOCUMENT ? calloc(size + 1, 1) : NULL;

    if (text == NULL)
        errx(EXIT_FAILURE, "heap %s: no room for an answer of %zu bytes", heap, size);
    for (size_t have = 0, got; have < size; have += got) {
        json_t *piece = top_ask(program, "/hugeslab/read", NULL);

        got =
            json_is_string(piece) ? decode(text + have, size - have, json_string_value(piece)) : 0;
        json_decref(piece);
        if (got == 0)
            errx(EXIT_FAILURE, "heap %s: the answer ends after %zu of %zu bytes", heap, have, size);
    }
    return text;
}

char *top_fetch_profile(const struct target *program, const char *heap)
{
    return fetch_document(program, "/hugeslab/profile", heap);
}

static json_t *fetch_heap(const struct target *program, const char *name)
{
    char *text = fetch_document(program, "/hugeslab/dump", name);
    json_error_t error;
    json_t *dump = json_loads(text, 0, &error);

    if (dump == NULL)
        errx(EXIT_FAILURE, "heap %s: the dump is not JSON: %s", name, error.text);

    json_t *heap = json_pack("{s:s}", "name", name);

    json_object_update(heap, json_object_get(dump, "heap"));
    json_object_set(heap, "mempools", json_object_get(dump, "mempools"));
    top_rank_sites(heap, program->pid);
    json_decref(dump);
    free(text);
    return heap;
}

json_t *top_fetch_view(const struct target *program, const char *only)
{
    json_t *names = top_fetch_names(program, only), *heaps = json_array(), *name;
    double seconds = (double)monotonic_ns() / 1e9;
    size_t index;

    json_array_foreach(names, index, name)
    {
        json_array_append_new(heaps, fetch_heap(program, json_string_value(name)));
    }
    json_decref(names);
    return json_pack("{s:i, s:f, s:o}", "pid", program->pid, "seconds", seconds, "heaps", heaps);
}

char *top_set_profiler(const struct target *program, const char *heap, const char *setting)
{
    char parameters[128];

    snprintf(parameters, sizeof(parameters), "%s,%s", heap, setting);

    json_t *answer = top_ask(program, "/hugeslab/profiler", parameters);
    char *refusal = refusal_in(answer);

    json_decref(answer);
    return refusal;
}

static int compare_falling(const void *left, const void *right, void *name)
{
    json_int_t a = member_number(*(json_t *const *)left, name);
    json_int_t b = member_number(*(json_t *const *)right, name);

    return (a < b) - (a > b);
}

json_t *top_sorted_by(const json_t *array, const char *name)
{
    size_t count = json_array_size(array);
    json_t **elements = calloc(count + 1, sizeof(*elements)), *sorted = json_array();

    if (elements == NULL)
        err(EXIT_FAILURE, "cannot sort");
    for (size_t i = 0; i < count; i++)
        elements[i] = json_array_get(array, i);
    qsort_r(elements, count, sizeof(*elements), compare_falling, (void *)name);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, elements[i]);
    free(elements);
    return sorted;
}
