/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "catalogue.h"

#define EXIT_USAGE 2
#define MIN_SIZE 8 /* the stamp */
#define MAX_SIZE GIB
#define MAX_LIVE 100000000
#define MAX_RUN_MS 60000

static const char usage[] =
    "usage: hugeslab-bench [OPTION]...\n"
    "Times hugeslab beside other allocators. With no option, runs every timed workload.\n\n"
    "  -w, --workloads LIST   names or patterns, as in 'burst,lifo-*'; 'mean' is the main eight,\n"
    "                         and 'capacity' shows how full a heap can get after each history\n"
    "  -a, --allocators LIST  names or patterns\n"
    "  -m, --malloc PATH      add the malloc in this library; may be repeated\n"
    "  -b, --baseline PATH    also run hugeslab's rows in this other build of hugeslab-bench\n"
    "  -s, --sizes MIN[-MAX]  object sizes, as in 256 or 1K-32K\n"
    "  -l, --live N           live objects per thread\n"
    "  -t, --threads N        threads, one to each CPU that this process may use\n"
    "      --lcores N         lcores in a history, with 48 MiB of heap each (default 2)\n"
    "      --fill SIZE        the size of the objects that fill the heap after a history\n"
    "  -r, --repeats N        samples for each row\n"
    "  -d, --duration MS      milliseconds for each sample (default 10)\n"
    "      --seed N           of the sizes and the order of objects (default 1)\n"
    "      --reserve SIZE     the size of hugeslab's heap\n"
    "      --no-huge          run every allocator on base pages\n"
    "  -j, --json FILE        also write the results there\n"
    "      --list             name the workloads and allocators\n";

/* What the options say about the catalogue's entries. */
struct choice {
    const char *workloads;
    const char *allocators;
    size_t min_size;
    size_t max_size;
    size_t fill_size;
    size_t live;
    bool no_huge;
};

static uint64_t number(const char *option, const char *text, uint64_t min, uint64_t max)
{
    char *end;

    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);

    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0 || value < min ||
        value > max)
        errx(EXIT_USAGE, "%s takes a whole number from %ju to %ju, not '%s'", option, min, max,
             text);
    return value;
}

static size_t size(const char *option, const char *text, size_t min, size_t max)
{
    struct hsl_error error;
    size_t bytes;

    if (hsl_size_parse(text, &bytes, &error) != 0)
        errx(EXIT_USAGE, "%s: %s", option, error.message);
    if (bytes < min || bytes > max)
        errx(EXIT_USAGE, "%s takes %zu to %zu bytes, not '%s'", option, min, max, text);
    return bytes;
}

static void sizes_parse(struct choice *choice, char *text)
{
    const char *min = strsep(&text, "-");

    choice->min_size = size("--sizes", min, MIN_SIZE, MAX_SIZE);
    choice->max_size = size("--sizes", text != NULL ? text : min, choice->min_size, MAX_SIZE);
}

static struct allocator *allocator_add(struct options *options, const struct allocator *allocator)
{
    if (options->allocator_count == MAX_ALLOCATORS)
        errx(EXIT_USAGE, "a run takes at most %d allocators", MAX_ALLOCATORS);
    options->allocators[options->allocator_count] = *allocator;
    return &options->allocators[options->allocator_count++];
}

static void malloc_add(struct options *options, const char *path)
{
    static const struct allocator other = {
        .adapter = "malloc", .kind = KIND_MALLOC, .suites = SUITE_ALL, .pages = HSL_PAGES_ANY};
    struct allocator *allocator = allocator_add(options, &other);
    char *name = allocator->name;

    if (path[0] == '\0' || strpbrk(path, ": ") != NULL || strlen(path) >= PATH_MAX)
        errx(EXIT_USAGE, "--malloc: LD_PRELOAD cannot name '%s'", path);
    snprintf(allocator->variant, PATH_MAX, "%s", path);
    int length = snprintf(name, NAME_BYTES, "%.27s", basename(path));

    for (const struct allocator *earlier = options->allocators; earlier < allocator; earlier++) {
        if (strcmp(earlier->name, name) == 0)
            snprintf(name + length, NAME_BYTES - length, "#%u", (uint8_t)options->allocator_count);
    }
}

/* Whether `word` names a set of workloads that has this one. */
static bool in_set(const char *word, const struct workload *workload)
{
    return (strcmp(word, "mean") == 0 && (workload->suites & SUITE_MEAN)) ||
           strcmp(word, workload->suites == SUITE_CAPACITY ? "capacity" : "timed") == 0;
}

/* Sets chosen[i] for each of `count` names, `stride` bytes apart, that the list matches. */
static void choose(const char *what, const char *list, const char *names, size_t stride,
                   bool *chosen)
{
    char *copy = strdup(list);

    for (char *rest = copy, *pattern; (pattern = strsep(&rest, ",")) != NULL;) {
        bool found = false;

        for (size_t i = 0; names[i * stride] != '\0'; i++) {
            if ((names == workloads[0].name && in_set(pattern, &workloads[i])) ||
                fnmatch(pattern, names + i * stride, FNM_CASEFOLD) == 0)
                found = chosen[i] = true;
        }
        if (!found)
            errx(EXIT_USAGE, "no %s is called '%s'; --list names them", what, pattern);
    }
    free(copy);
}

static void workloads_choose(struct options *options, const struct choice *choice)
{
    bool chosen[MAX_WORKLOADS] = {false};

    choose("workload", choice->workloads, workloads[0].name, sizeof(workloads[0]), chosen);
    for (size_t i = 0; i < MAX_WORKLOADS; i++) {
        if (!chosen[i])
            continue;
        struct workload *workload = &options->workloads[options->workload_count++];

        *workload = workloads[i];
        if (choice->min_size != 0 && workload->max_size != 0) {
            bool one_size = workload->min_size == workload->max_size;

            workload->min_size = one_size ? choice->max_size : choice->min_size;
            workload->max_size = choice->max_size;
        }
        if (choice->fill_size != 0 && workload->fill_size != 0)
            workload->fill_size = choice->fill_size;
        if (choice->live != 0 && workload->live != 0 && workload->loop != LOOP_BURST &&
            !loop_hands_over(workload->loop))
            workload->live = align_up(choice->live, workload->loop == LOOP_SURGE ? BURST : 1);
    }
}

/* The catalogue's allocators go before those of --malloc. */
static void allocators_choose(struct options *options, const struct choice *choice, char **mallocs)
{
    bool chosen[MAX_ALLOCATORS] = {false};

    choose("allocator", choice->allocators != NULL ? choice->allocators : "*", allocators[0].name,
           sizeof(allocators[0]), chosen);
    for (size_t i = 0; i < MAX_ALLOCATORS; i++) {
        if (!chosen[i])
            continue;
        struct allocator *allocator = allocator_add(options, &allocators[i]);
        /* Rows that differ from the first by their pages alone. */
        bool page_variant = i > 0 && strcmp(allocator->adapter, allocators[0].adapter) == 0;

        if (choice->allocators != NULL)
            allocator->suites = SUITE_ALL;
        if (choice->no_huge && !page_variant) {
            allocator->pages = HSL_PAGES_4K;
            allocator->settings[0] = '\0';
        } else if (choice->no_huge && choice->allocators == NULL) {
            options->allocator_count--;
            continue;
        }
        if (options->baseline != NULL && allocator->ours) {
            allocator = allocator_add(options, allocator);
            allocator->baseline = true;
            snprintf(allocator->name, NAME_BYTES, "%.26s" BASELINE_SUFFIX, allocators[i].name);
        }
    }
    for (; *mallocs != NULL; mallocs++)
        malloc_add(options, *mallocs);
}

static void cpus_find(struct options *options)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        err(EXIT_FAILURE, "sched_getaffinity");
    for (int cpu = 0; cpu < CPU_SETSIZE && options->cpu_count < MAX_THREADS; cpu++) {
        if (CPU_ISSET(cpu, &allowed))
            options->cpus[options->cpu_count++] = cpu;
    }
}

static void list(void)
{
    puts("workloads:");
    for (const struct workload *workload = workloads; workload->name[0] != '\0'; workload++)
        printf("  %s\n", workload->name);
    puts("allocators:");
    for (const struct allocator *allocator = allocators; allocator->name[0] != '\0'; allocator++)
        printf("  %s\n", allocator->name);
}

void options_parse(struct options *options, int argc, char **argv)
{
    static const struct option known[] = {
        {"workloads", required_argument, NULL, 'w'},
        {"allocators", required_argument, NULL, 'a'},
        {"malloc", required_argument, NULL, 'm'},
        {"baseline", required_argument, NULL, 'b'},
        {"sizes", required_argument, NULL, 's'},
        {"live", required_argument, NULL, 'l'},
        {"threads", required_argument, NULL, 't'},
        {"lcores", required_argument, NULL, 'C'},
        {"fill", required_argument, NULL, 'F'},
        {"repeats", required_argument, NULL, 'r'},
        {"duration", required_argument, NULL, 'd'},
        {"seed", required_argument, NULL, 'S'},
        {"reserve", required_argument, NULL, 'R'},
        {"no-huge", no_argument, NULL, 'N'},
        {"json", required_argument, NULL, 'j'},
        {"list", no_argument, NULL, 'L'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    struct choice choice = {.workloads = "timed"};
    char **mallocs = calloc(argc, sizeof(*mallocs));
    size_t malloc_count = 0;

    options->seed = 1;
    options->lcores = 2;
    options->run_ns = 10000000;
    cpus_find(options);
    for (int option;
         (option = getopt_long(argc, argv, "w:a:m:b:s:l:t:r:d:j:h", known, NULL)) != -1;) {
        switch (option) {
        case 'w':
            choice.workloads = optarg;
            break;
        case 'a':
            choice.allocators = optarg;
            break;
        case 'm':
            mallocs[malloc_count++] = optarg;
            break;
        case 'b':
            if (access(optarg, X_OK) != 0)
                err(EXIT_USAGE, "--baseline: %s", optarg);
            options->baseline = optarg;
            break;
        case 's':
            sizes_parse(&choice, optarg);
            break;
        case 'l':
            choice.live = number("--live", optarg, 1, MAX_LIVE);
            break;
        case 't':
            options->threads = number("--threads", optarg, 1, options->cpu_count);
            break;
        case 'C':
            options->lcores = number("--lcores", optarg, 1, MAX_HISTORY_LCORES);
            break;
        case 'F':
            choice.fill_size = size("--fill", optarg, MIN_SIZE, MAX_SIZE);
            break;
        case 'r':
            options->repeats = number("--repeats", optarg, 1, MAX_REPEATS);
            break;
        case 'd':
            options->run_ns = number("--duration", optarg, 1, MAX_RUN_MS) * 1000000;
            break;
        case 'S':
            options->seed = number("--seed", optarg, 0, INT64_MAX);
            break;
        case 'R':
            options->reservation = size("--reserve", optarg, 2 * MIB, 1024 * GIB);
            break;
        case 'N':
            choice.no_huge = true;
            break;
        case 'j':
            options->json = optarg;
            break;
        case 'L':
            list();
            exit(EXIT_SUCCESS);
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            errx(EXIT_USAGE, "--help lists the options");
        }
    }
    if (optind < argc)
        errx(EXIT_USAGE, "'%s' is not an option; choose workloads with -w", argv[optind]);
    workloads_choose(options, &choice);
    allocators_choose(options, &choice, mallocs);
    free(mallocs);
}
