/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of `hugeslab top`. What cannot go on says why and exits with 1. */
#ifndef HUGESLAB_TOP_H
#define HUGESLAB_TOP_H

#include <jansson.h>
#include <stdio.h>

#include "base/util.h"

/* A connection to a DPDK program's telemetry socket. */
struct target {
    int socket;
    int pid; /* as this process sees it */
    char *path;
};

/* top_connect.c. `which` is a socket's path, a file prefix, or NULL for the only program. */
struct target top_connect(const char *which);

/* The answer to "COMMAND" or "COMMAND,PARAMETERS". The caller owns every json_t returned here. */
json_t *top_ask(const struct target *program, const char *command, const char *parameters);

/* top_fetch.c: the names of the program's heaps, or just `only` unless that is NULL. Never none. */
json_t *top_fetch_names(const struct target *program, const char *only);

/* What `--json` prints. */
json_t *top_fetch_view(const struct target *program, const char *only);

/* The text of a profile, for free(). */
char *top_fetch_profile(const struct target *program, const char *heap);

/* `setting` is "on", "off" or an interval. Returns NULL, or the program's refusal for free(). */
char *top_set_profiler(const struct target *program, const char *heap, const char *setting);

/* top_sites.c: merges a heap's sites by calling site, biggest first, and names the first ones. */
void top_rank_sites(json_t *heap, int pid);

/* top_screen.c. Rates are since the view `earlier`. At most `rows` lines a table. */
void top_print_screen(const json_t *view, const json_t *earlier, size_t rows, FILE *stream);

/* top_terminal.c: redraws until the user quits. */
void top_watch(const struct target *program, const char *only, double seconds);

/* top_prometheus.c */
void top_print_prometheus(const json_t *view, FILE *stream);

/* 0 if there is no such member. */
static inline json_int_t member_number(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

/* "" if there is no such member. */
static inline const char *member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text != NULL ? text : "";
}

/* NULL until it has been started. */
static inline const json_t *profiler_of(const json_t *heap)
{
    return json_array_get(json_object_get(heap, "profilers"), 0);
}

#define FOR_EACH_IN(element, object, name)                                                         \
    for (size_t element##_index = 0;                                                               \
         ((element) = json_array_get(json_object_get(object, name), element##_index)) != NULL;     \
         element##_index++)

/* top_fetch.c: a new array of the elements, by falling value of their member `name`. */
json_t *top_sorted_by(const json_t *array, const char *name);

#endif
