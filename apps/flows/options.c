/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "meter.h"

#define USAGE_ERROR 2
#define MIB ((size_t)1 << 20)
#define MIN_HEAP (8 * MIB)
#define MAX_HEAP ((size_t)256 << 30)
#define DEFAULT_HEAP (256 * MIB)
/* hugeslab needs about a third of this; mempools, each sized for the worst case, all of it. */
#define HEAP_PER_GENERATED_FLOW 1024
/* A flow with the smallest segment takes about this much, so table and heap fill up together. */
#define HEAP_PER_SLOT 128

static const char usage[] =
    "usage: hugeslab-flows [EAL OPTION... --] [OPTION...]\n"
    "\n"
    "Counts the packets and bytes of each TCP and UDP flow in a capture, on the ports that the\n"
    "EAL options select, or else in generated traffic.\n"
    "\n"
    "  --pcap FILE       read a pcap or pcapng capture; - is standard input\n"
    "  --csv FILE        write a row as each flow ends; - is standard output\n"
    "  --timeout SECONDS end a flow that has been idle this long (30)\n"
    "  --allocator NAME  hugeslab (default), mempool, rte_malloc or libc\n"
    "  --heap SIZE       memory for flows and segments (256M, or 1K per generated flow)\n"
    "  --lcores N        one meters, and the others export and free (1)\n"
    "  --flows N         generate traffic with about N flows alive, such as 1M (100k)\n"
    "  --packets N       stop after N packets (generated: 10 per flow, at least 4M)\n"
    "  --loops N         go through the capture or generated packets N times (1)\n"
    "  --json            print the summary as JSON\n"
    "  --no-huge         use ordinary pages even if hugepages are free\n"
    "  --telemetry       answer dpdk-telemetry.py -f hugeslab-flows\n"
    "  --help, --version\n";

/* "2.5", "1e6", "100k" or "1M", where k is 1000. */
static double parse_number(const char *name, const char *text, double low, double high)
{
    char *end;
    double value = strtod(text, &end);
    const char *suffixes = "kKmMgG";
    const char *suffix = end != text && *end != '\0' ? strchr(suffixes, *end) : NULL;

    if (suffix != NULL) {
        value *= (double[]){1e3, 1e6, 1e9}[(suffix - suffixes) / 2];
        end++;
    }
    if (end == text || *end != '\0' || !(value >= low && value <= high))
        errx(USAGE_ERROR, "--%s takes a number from %.0f to %.0f, not \"%s\"", name, low, high,
             text);
    return value;
}

static uint64_t parse_count(const char *name, const char *text, double high)
{
    double value = parse_number(name, text, 1, high);
    uint64_t count = (uint64_t)(value + 1e-3);

    if (value - (double)count > 1e-3)
        errx(USAGE_ERROR, "--%s takes a whole number, not \"%s\"", name, text);
    return count;
}

static uint32_t parse_timeout(const char *text)
{
    /* "5m" must not pass for five million. */
    size_t digits = strspn(text, "0123456789.");
    const char *unit = text + digits;
    double scale = strcmp(unit, "") == 0 || strcmp(unit, "s") == 0      ? 1e3
                   : strcmp(unit, "ms") == 0                            ? 1
                   : strcmp(unit, "m") == 0 || strcmp(unit, "min") == 0 ? 60e3
                   : strcmp(unit, "h") == 0                             ? 3600e3
                                                                        : -1;
    char *end;
    double milliseconds = strtod(text, &end) * scale;

    if (digits == 0 || end != unit || scale < 0 || milliseconds > MAX_TIMEOUT_SECONDS * 1e3)
        errx(USAGE_ERROR, "--timeout takes up to a day, such as 30, 500ms or 5m, not \"%s\"", text);
    return (uint32_t)(milliseconds + 0.5);
}

static size_t parse_heap(const char *text)
{
    struct hsl_error error;
    size_t bytes;

    if (hsl_size_parse(text, &bytes, &error) != 0)
        errx(USAGE_ERROR, "--heap: %s", error.message);
    if (bytes < MIN_HEAP || bytes > MAX_HEAP)
        errx(USAGE_ERROR, "--heap takes 8M to 256G, not \"%s\"", text);
    return bytes;
}

static const struct engine *parse_allocator(const char *name)
{
    const struct engine *engines[] = {&hugeslab_engine, &mempool_engine, &rte_malloc_engine,
                                      &libc_engine};

    for (size_t i = 0; i < RTE_DIM(engines); i++)
        if (strcmp(name, engines[i]->allocator->name) == 0)
            return engines[i];
    errx(USAGE_ERROR, "--allocator takes hugeslab, mempool, rte_malloc or libc, not \"%s\"", name);
}

static void parse_own(struct options *options, int argc, char **argv)
{
    static const struct option known[] = {
        {"pcap", required_argument, NULL, 'r'},
        {"csv", required_argument, NULL, 'w'},
        {"timeout", required_argument, NULL, 't'},
        {"allocator", required_argument, NULL, 'a'},
        {"heap", required_argument, NULL, 'm'},
        {"lcores", required_argument, NULL, 'l'},
        {"flows", required_argument, NULL, 'f'},
        {"packets", required_argument, NULL, 'p'},
        {"loops", required_argument, NULL, 'n'},
        {"json", no_argument, NULL, 'j'},
        {"no-huge", no_argument, NULL, 'N'},
        {"telemetry", no_argument, NULL, 'T'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };

    for (int option, at = 1; (option = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
         at = optind) {
        switch (option) {
        case 'r':
            options->pcap = optarg;
            break;
        case 'w':
            options->csv = optarg;
            break;
        case 't':
            options->timeout = parse_timeout(optarg);
            break;
        case 'a':
            options->engine = parse_allocator(optarg);
            break;
        case 'm':
            options->heap = parse_heap(optarg);
            break;
        case 'l':
            options->lcores = parse_count("lcores", optarg, RTE_MAX_LCORE);
            break;
        case 'f':
            options->flows = parse_count("flows", optarg, 250e6);
            break;
        case 'p':
            options->packets = parse_count("packets", optarg, 1e12);
            break;
        case 'n':
            options->loops = parse_count("loops", optarg, 1e9);
            break;
        case 'j':
            options->json = true;
            break;
        case 'N':
            options->no_huge = true;
            break;
        case 'T':
            options->telemetry = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        case 'V':
            puts("hugeslab-flows " HUGESLAB_VERSION);
            exit(EXIT_SUCCESS);
        case ':':
            errx(USAGE_ERROR, "%s needs a value; see --help", argv[at]);
        default:
            errx(USAGE_ERROR, "unknown option %s; see --help. EAL's options go before a --",
                 argv[at]);
        }
    }
    if (optind < argc)
        errx(USAGE_ERROR, "unexpected \"%s\"; a capture follows --pcap", argv[optind]);
    optind = 0; /* for EAL */
}

struct options options_parse(int argc, char **argv)
{
    struct options options = {.arguments = argv,
                              .eal_count = -1,
                              .engine = &hugeslab_engine,
                              .loops = 1,
                              .timeout = 30000};

    for (int i = 1; i < argc && options.eal_count < 0; i++)
        if (strcmp(argv[i], "--") == 0)
            options.eal_count = i - 1;
    parse_own(&options, argc - options.eal_count - 1, argv + options.eal_count + 1);
    if (options.eal_count >= 0 && (options.lcores != 0 || options.no_huge || options.telemetry))
        errx(USAGE_ERROR, "with EAL options, those choose the lcores, pages and telemetry");
    if (options.pcap != NULL && options.flows != 0)
        errx(USAGE_ERROR, "--flows generates traffic, so it does not go with --pcap");
    if (options.heap == 0)
        options.heap = RTE_MAX(DEFAULT_HEAP, options.flows * HEAP_PER_GENERATED_FLOW);
    options.table_slots = options.heap / HEAP_PER_SLOT;
    options.table_slots =
        rte_align64pow2(options.flows != 0 ? RTE_MIN(options.table_slots, 4 * options.flows + 65536)
                                           : options.table_slots);
    return options;
}
