/* SPDX-License-Identifier: BSD-3-Clause */
/* The report of `hugeslab run` is one JSON object, described in docs/drop-in.md. The text comes
 * from it. */
#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "os/supply.h"
#include "run.h"

#define PROGRAMS_SHOWN 12

/* A name may hold any bytes. Those that are not UTF-8, or would steer a terminal, become '?'. */
static json_t *name_text(const char *name)
{
    char text[PROGRAM_NAME_SIZE];

    snprintf(text, sizeof(text), "%.*s", PROGRAM_NAME_SIZE - 1, name);
    json_t *valid = json_string(text);

    for (char *byte = text; *byte != '\0'; byte++) {
        if (iscntrl((unsigned char)*byte) || (valid == NULL && !isascii(*byte)))
            *byte = '?';
    }
    json_decref(valid);
    return json_string(text);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void add_warning(json_t *summary, const char *before, const char *name, const char *after)
{
    json_t *text = name_text(name);

    json_array_append_new(json_object_get(summary, "warnings"),
                          json_sprintf("%s%s%s", before, json_string_value(text), after));
    json_decref(text);
}

static json_t *describe_program(const struct program *program, bool is_last)
{
    return json_pack("{so sI sI sI sf sI sI sI}", "name",
                     name_text(is_last ? "(others)" : program->name), "processes",
                     (json_int_t)program->processes, "prefaulted", (json_int_t)program->prefaulted,
                     "without_heap", (json_int_t)program->heapless, "setup_seconds",
                     (double)program->setup_ns / 1e9, "peak_bytes", (json_int_t)program->peak_bytes,
                     "overflow_allocations", (json_int_t)program->overflows, "overflow_bytes",
                     (json_int_t)program->overflow_bytes);
}

/* The next run may place things a little differently. */
static size_t sufficient_reserve(size_t needed, enum hsl_pages pages)
{
    return whole_pages(needed + needed / 8 + HUGE_PAGE, pages);
}

static void add_programs(json_t *summary, const struct report *report, enum hsl_pages pages)
{
    json_t *programs = json_array();
    size_t peak = 0, needed = 0;
    json_int_t overflows = 0, overflow_bytes = 0;

    for (size_t i = 0; i < REPORT_PROGRAMS; i++) {
        const struct program *program = &report->programs[i];

        if (program->processes == 0)
            continue;
        json_array_append_new(programs, describe_program(program, i == REPORT_PROGRAMS - 1));
        peak = max_size(peak, program->peak_bytes);
        needed = max_size(needed, program->needed_bytes);
        overflows += program->overflows;
        overflow_bytes += program->overflow_bytes;
        if (program->heapless != 0)
            add_warning(summary, "", program->name,
                        " could not map a heap and ran on glibc's memory; see ulimit -v and -d");
    }
    json_object_update_new(summary, json_pack("{sI sI sI sI so}", "peak_bytes", (json_int_t)peak,
                                              "overflow_allocations", overflows, "overflow_bytes",
                                              overflow_bytes, "sufficient_reserve_bytes",
                                              (json_int_t)sufficient_reserve(needed, pages),
                                              "programs", programs));
}

static bool was_prefaulted(const struct report *report, const char *name)
{
    for (size_t i = 0; i < REPORT_PROGRAMS; i++) {
        if (strncmp(report->programs[i].name, name, PROGRAM_NAME_SIZE) == 0)
            return report->programs[i].prefaulted != 0;
    }
    return false;
}

static void add_warnings(json_t *summary, const struct report *report,
                         const struct outcome *outcome, const char *names, const char *command)
{
    char name[PROGRAM_NAME_SIZE];

    if (report->command_task[0] == '\0')
        add_warning(summary, "the preload did not apply to ", command,
                    ": it is static, setuid or setgid, has file capabilities, or is built for "
                    "another libc or architecture");
    else if (outcome->last_task[0] != '\0' &&
             strncmp(outcome->last_task, report->command_task, TASK_NAME_SIZE) != 0)
        add_warning(summary, "the command ended as ", outcome->last_task,
                    "; the preload did not apply to that program (static, setuid or a cleared "
                    "environment), unless it only renamed itself or started as another user");
    else if (number_at(summary, "peak_bytes") == 0)
        add_warning(summary, "", command,
                    " allocated nothing from hugeslab; it may have an allocator of its own");
    while (names != NULL && hsl_names_next(&names, name, sizeof(name))) {
        if (!was_prefaulted(report, name))
            add_warning(summary, "no program named ", name, " ran on hugeslab");
    }
}

static json_t *describe_heap(const struct report *report)
{
    const struct hsl_region *heap = &report->heap;

    if (!report->has_heap)
        return json_null();
    return json_pack("{sI ss sI si sI}", "bytes", (json_int_t)heap->bytes, "pages",
                     hsl_pages_name(heap->pages), "page_size", (json_int_t)heap->page_size, "node",
                     heap->node, "address", (json_int_t)(uintptr_t)heap->address);
}

static json_int_t at_least_zero(int64_t value)
{
    return value > 0 ? value : 0;
}

static json_t *summarise(const struct report *report, const struct outcome *outcome,
                         const struct settings *settings, const char *command)
{
    int status = outcome->status;
    int64_t faults = outcome->usage.ru_minflt + outcome->usage.ru_majflt;
    json_t *summary = json_pack(
        "{so sb si so sf sf sI s[]}", "command", name_text(command), "preloaded",
        report->command_task[0] != '\0', "exit_status",
        WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), "heap",
        describe_heap(report), "setup_seconds", (double)report->prefault_ns / 1e9, "run_seconds",
        (double)at_least_zero(outcome->wall_ns - report->prefault_ns) / 1e9, "faults_after_setup",
        at_least_zero(faults - report->setup_faults), "warnings");

    add_programs(summary, report, settings->pages);
    add_warnings(summary, report, outcome, settings->prefault, command);
    return summary;
}

static void print_programs(FILE *out, const json_t *programs)
{
    size_t count = json_array_size(programs);

    for (size_t i = 0; i < min_size(count, PROGRAMS_SHOWN); i++) {
        const json_t *program = json_array_get(programs, i);

        fprintf(out, "  %-11s%s: %lld started, %lld prefaulted, peak %s\n",
                i == 0 ? "programs" : "", text_at(program, "name"), number_at(program, "processes"),
                number_at(program, "prefaulted"), SIZE_TEXT(number_at(program, "peak_bytes")));
    }
    if (count > PROGRAMS_SHOWN)
        fprintf(out, "  %-11sand %zu more, which --json lists\n", "", count - PROGRAMS_SHOWN);
}

static void print_figures(FILE *out, const json_t *summary)
{
    const json_t *heap = json_object_get(summary, "heap");

    fprintf(out, "hugeslab: %s\n", text_at(summary, "command"));
    if (json_is_object(heap))
        fprintf(out, "  pages      %lld x %s (%s), %s on node %lld\n",
                number_at(heap, "bytes") / number_at(heap, "page_size"),
                SIZE_TEXT(number_at(heap, "page_size")), text_at(heap, "pages"),
                SIZE_TEXT(number_at(heap, "bytes")), number_at(heap, "node"));
    else
        fputs("  pages      none prefaulted\n", out);
    fprintf(out, "  set-up     %.3f s\n  run        %.3f s\n",
            json_real_value(json_object_get(summary, "setup_seconds")),
            json_real_value(json_object_get(summary, "run_seconds")));
    fprintf(out, "  faults     %lld after set-up, counting code, stacks and other mappings\n",
            number_at(summary, "faults_after_setup"));
    fprintf(out, "  peak use   %s\n", SIZE_TEXT(number_at(summary, "peak_bytes")));
    if (number_at(summary, "overflow_allocations") == 0)
        fputs("  overflow   none\n", out);
    else
        fprintf(out, "  overflow   %lld allocations, %s in all, came from glibc\n",
                number_at(summary, "overflow_allocations"),
                SIZE_TEXT(number_at(summary, "overflow_bytes")));
    fprintf(out, "  enough     --reserve %lldM\n",
            number_at(summary, "sufficient_reserve_bytes") >> 20);
    print_programs(out, json_object_get(summary, "programs"));
}

static void print_text(FILE *out, const json_t *summary)
{
    const json_t *warning;
    size_t index;

    if (json_array_size(json_object_get(summary, "programs")) != 0)
        print_figures(out, summary);
    json_array_foreach(json_object_get(summary, "warnings"), index, warning)
        fprintf(out, "hugeslab: %s\n", json_string_value(warning));
}

void run_print_report(const struct report *report, const struct outcome *outcome,
                      const struct settings *settings, const char *command, bool as_json)
{
    json_t *summary = summarise(report, outcome, settings, command);

    setvbuf(stderr, NULL, _IOFBF, 0);
    if (as_json) {
        json_dumpf(summary, stderr, JSON_COMPACT | JSON_REAL_PRECISION(6));
        fputc('\n', stderr);
    } else {
        print_text(stderr, summary);
    }
    fflush(stderr);
    json_decref(summary);
}
