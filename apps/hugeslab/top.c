/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab top: options, and the forms that print once. */
#include "top.h"

#include <err.h>
#include <getopt.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include <hugeslab/profile.h>

#include "commands.h"
#include "debug/dump_writer.h"

#define ROWS_ONCE 5
#define MIN_SECONDS 0.01
#define MAX_SECONDS 3600

static const char usage[] =
    "usage: hugeslab top [OPTION...] [FILE_PREFIX | SOCKET]\n"
    "\n"
    "Shows who holds the memory of a running DPDK program; with no argument, of the only one.\n"
    "\n"
    "  --heap NAME       only this heap\n"
    "  --delay SECONDS   between readings (default 1)\n"
    "and one of:\n"
    "  --once            print one screen\n"
    "  --json            print the data\n"
    "  --prometheus      print metrics for a scraper\n"
    "  --profiler STATE  switch sampling: on, off, or on with this many bytes between samples\n"
    "  --profile FILE    fetch a heap profile, for pprof; - is the standard output\n";

enum form {
    FORM_LIVE,
    FORM_ONCE,
    FORM_JSON,
    FORM_PROMETHEUS,
    FORM_PROFILER,
    FORM_PROFILE,
    FORMS
};

struct request {
    enum form form;
    const char *argument; /* the form's */
    const char *heap, *which;
    double seconds;
};

static double parse_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);

    if (*end != '\0' || !(seconds >= MIN_SECONDS && seconds <= MAX_SECONDS))
        errx(EXIT_USAGE, "--delay: \"%s\" is not a number of seconds from %g to %d", text,
             MIN_SECONDS, MAX_SECONDS);
    return seconds;
}

static void check_setting(const char *text)
{
    size_t interval;

    if (strcmp(text, "on") != 0 && strcmp(text, "off") != 0 &&
        (hsl_size_parse(text, &interval, NULL) != 0 || interval - 1 >= HSL_PROFILE_MAX_INTERVAL))
        errx(EXIT_USAGE, "--profiler: \"%s\" is not on, off, or a size from 1 to 1G", text);
}

static struct request parse(int argc, char **argv)
{
    static const struct option options[] = {{"once", no_argument, NULL, FORM_ONCE},
                                            {"json", no_argument, NULL, FORM_JSON},
                                            {"prometheus", no_argument, NULL, FORM_PROMETHEUS},
                                            {"profiler", required_argument, NULL, FORM_PROFILER},
                                            {"profile", required_argument, NULL, FORM_PROFILE},
                                            {"heap", required_argument, NULL, 'n'},
                                            {"delay", required_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct request request = {.seconds = 1};

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'n') {
            request.heap = optarg;
        } else if (option == 'd') {
            request.seconds = parse_seconds(optarg);
        } else if (option >= FORMS) {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
        } else if (request.form == FORM_LIVE ||
                   (request.form == FORM_ONCE && option != FORM_ONCE)) {
            request.form = option;
            request.argument = optarg;
        } else if (option != FORM_ONCE) { /* which all the others imply */
            errx(EXIT_USAGE, "choose one of --json, --prometheus, --profiler and --profile");
        }
    }
    if (argc - optind > 1)
        errx(EXIT_USAGE, "unexpected argument \"%s\"", argv[optind + 1]);
    if (request.form == FORM_PROFILER)
        check_setting(request.argument);
    if (request.form == FORM_LIVE && !isatty(STDOUT_FILENO))
        request.form = FORM_ONCE;
    request.which = argv[optind];
    return request;
}

static void set_profilers(const struct target *program, const struct request *request)
{
    json_t *names = top_fetch_names(program, request->heap);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        char *refusal = top_set_profiler(program, name, request->argument);

        if (refusal != NULL)
            errx(EXIT_FAILURE, "heap %s: %s", name, refusal);
        printf("The profiler is %s in heap %s of process %d.\n",
               strcmp(request->argument, "off") == 0 ? "off" : "on", name, program->pid);
    }
    json_decref(names);
}

/* The file is opened last, so a profile that cannot be had leaves an older one alone. */
static void save_profile(const struct target *program, const struct request *request)
{
    json_t *names = top_fetch_names(program, request->heap);

    if (json_array_size(names) > 1)
        errx(EXIT_FAILURE, "process %d has the heaps %s; choose one with --heap", program->pid,
             json_dumps(names, JSON_ENSURE_ASCII));

    char *text = top_fetch_profile(program, json_string_value(json_array_get(names, 0)));
    bool is_file = strcmp(request->argument, "-") != 0;
    FILE *file = is_file ? fopen(request->argument, "we") : stdout;

    if (file == NULL || fputs(text, file) == EOF || (is_file && fclose(file) != 0))
        err(EXIT_FAILURE, "cannot write %s", request->argument);
    if (strstr(text, "\n# dropped_samples 0\n# shortened_stacks 0\n") == NULL)
        warnx("the profiler's tables overflowed; the profile's first comments say by how much");
    free(text);
    json_decref(names);
}

static void print_view(const struct target *program, const struct request *request)
{
    json_t *view = top_fetch_view(program, request->heap);

    if (request->form == FORM_JSON) {
        json_dumpf(view, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (request->form == FORM_PROMETHEUS) {
        top_print_prometheus(view, stdout);
    } else {
        usleep((useconds_t)(request->seconds * 1e6));

        json_t *later = top_fetch_view(program, request->heap);

        top_print_screen(later, view, ROWS_ONCE, stdout);
        json_decref(later);
    }
    json_decref(view);
}

int top_main(int argc, char **argv)
{
    const struct request request = parse(argc, argv);
    const struct target program = top_connect(request.which);

    setlocale(LC_CTYPE, "");
    if (request.form == FORM_LIVE)
        top_watch(&program, request.heap, request.seconds);
    else if (request.form == FORM_PROFILER)
        set_profilers(&program, &request);
    else if (request.form == FORM_PROFILE)
        save_profile(&program, &request);
    else
        print_view(&program, &request);
    free(program.path);

    int result = hsl_dump_flush(stdout);

    if (result != 0)
        errx(EXIT_FAILURE, "cannot write the output: %s", strerror(-result));
    return EXIT_SUCCESS;
}
