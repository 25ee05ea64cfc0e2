/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab run: its options, and the environment that puts a command on the drop-in. */
#include "run.h"

#include <err.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/util.h"
#include "commands.h"

static const char usage[] =
    "usage: hugeslab run [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
    "Runs COMMAND with hugeslab as its malloc, then reports on stderr.\n\n"
    "  --reserve SIZE   the heap of each process (default 256M)\n"
    "  --pages KIND     thp, 4K, hugetlb, 2M, 1G, or any: thp, else 4K (the default)\n"
    "  --node N         take the memory from this NUMA node\n"
    "  --prefault NAME  prefault the programs of this name, not COMMAND; may be repeated\n"
    "  --profile FILE   keep a heap profile in FILE, for pprof\n"
    "  --json           report as one line of JSON\n";

static void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        err(EXIT_REFUSED, "cannot set %s", name);
}

static void prepend(const char *name, const char *value, char separator)
{
    const char *rest = getenv(name);
    char *joined;

    if (rest == NULL || rest[0] == '\0') {
        set_variable(name, value);
        return;
    }
    if (asprintf(&joined, "%s%c%s", value, separator, rest) < 0)
        err(EXIT_REFUSED, "cannot set %s", name);
    set_variable(name, joined);
    free(joined);
}

static const char *checked(const char *option, const char *variable, const char *value)
{
    struct settings settings;
    struct hsl_error error;

    if (hsl_setting_parse(&settings, variable, value, &error) != 0)
        errx(EXIT_USAGE, "--%s: %s", option, error.message);
    return value;
}

/* The heap's options become their variables. Returns whether --json was given. */
static bool read_options(int argc, char **argv, const char **profile)
{
    static const char *const variables[] = {RESERVE_VARIABLE, PAGES_VARIABLE, NODE_VARIABLE,
                                            PREFAULT_VARIABLE};
    static const struct option options[] = {
        {"reserve", required_argument, NULL, 'v'}, {"pages", required_argument, NULL, 'v'},
        {"node", required_argument, NULL, 'v'},    {"prefault", required_argument, NULL, 'p'},
        {"profile", required_argument, NULL, 'f'}, {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    bool as_json = false, named = false;
    int option, index = 0;

    while ((option = getopt_long(argc, argv, "+h", options, &index)) != -1) {
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
        }
        if (option == 'j')
            as_json = true;
        else if (option == 'f')
            *profile = optarg;
        else if (option == 'p' && named)
            prepend(variables[index], checked(options[index].name, variables[index], optarg), ',');
        else
            set_variable(variables[index], checked(options[index].name, variables[index], optarg));
        named |= option == 'p';
    }
    if (optind == argc)
        errx(EXIT_USAGE, "run needs a command, as in: hugeslab run -- sqlite3 app.db");
    return as_json;
}

/* In the build tree, in an installed tree wherever that was moved, or where it was installed. */
static void find_library(char library[PATH_MAX])
{
    static const char *const places[] = {"../../src/malloc", "../" HUGESLAB_LIBDIR};
    char self[PATH_MAX], path[2 * PATH_MAX];
    bool located = realpath("/proc/self/exe", self) != NULL ||
                   realpath((const char *)getauxval(AT_EXECFN), self) != NULL;
    const char *directory = located ? dirname(self) : NULL;

    for (size_t i = 0; directory != NULL && i < COUNT_OF(places); i++) {
        snprintf(path, sizeof(path), "%s/%s/" DROP_IN_LIBRARY, directory, places[i]);
        if (realpath(path, library) != NULL)
            return;
    }
    if (realpath(HUGESLAB_FULL_LIBDIR "/" DROP_IN_LIBRARY, library) == NULL)
        err(EXIT_REFUSED, "cannot find " HUGESLAB_FULL_LIBDIR "/" DROP_IN_LIBRARY);
}

/* The dynamic linker splits LD_PRELOAD at spaces and colons, and has no escape for either. */
static void preload(void)
{
    char library[PATH_MAX];

    find_library(library);
    if (strpbrk(library, " :") == NULL) {
        prepend("LD_PRELOAD", library, ':');
        return;
    }
    if (strpbrk(library, ":;") != NULL)
        errx(EXIT_REFUSED, "%s cannot be preloaded; move it to a path without ':' or ';'", library);
    prepend("LD_PRELOAD", DROP_IN_LIBRARY, ':');
    prepend("LD_LIBRARY_PATH", dirname(library), ':');
}

void *run_share(size_t bytes, int *id)
{
    *id = shmget(IPC_PRIVATE, bytes, 0600);

    void *memory = *id >= 0 ? shmat(*id, NULL, 0) : (void *)-1;

    /* Linux lets others attach to a removed segment, which then ends with its last user. */
    return *id < 0 || shmctl(*id, IPC_RMID, NULL) != 0 || memory == (void *)-1 ? NULL : memory;
}

/* NULL, and errno, where a sandbox or a limit refuses the memory. */
static struct report *open_report(void)
{
    int id;
    struct report *report = run_share(sizeof(*report), &id);
    char text[16];

    if (report == NULL)
        return NULL;
    report->magic = REPORT_MAGIC;
    snprintf(text, sizeof(text), "%d", id);
    set_variable(REPORT_VARIABLE, text);
    return report;
}

int run_main(int argc, char **argv)
{
    const char *profile = NULL;
    bool as_json = read_options(argc, argv, &profile);
    struct settings settings;
    struct hsl_error error;

    if (hsl_settings_read(&settings, &error) != 0)
        errx(EXIT_USAGE, "%s", error.message);
    preload();

    struct report *report = open_report();

    if (profile != NULL)
        run_profile_open(profile, report);
    if (report == NULL)
        run_without_report(argv + optind, "get shared memory (see ipcs -l)");
    struct outcome outcome = run_command(argv + optind);

    if (outcome.executed && !report->refused) {
        run_profile_finish();
        run_print_report(report, &outcome, &settings, argv[optind], as_json);
    }
    return run_pass_status(outcome.status);
}
