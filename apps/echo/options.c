/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "worker.h"

#define USAGE_ERROR 2

static const char usage[] = "usage: hugeslab-echo --port N [OPTION...]\n"
                            "\n"
                            "Sends back what TCP clients send, until SIGINT or SIGTERM.\n"
                            "\n"
                            "  --port N      0 takes any free port\n"
                            "  --address IP  IPv4 or IPv6 address to listen on (127.0.0.1)\n"
                            "  --workers N   threads, each with a ring, an lcore and a pool (1)\n"
                            "  --buffers N   8 KiB buffers in each pool (512)\n"
                            "  --heap SIZE   memory on each NUMA node (256M)\n"
                            "  --pages KIND  hugetlb, 2M, 1G, thp, 4K or any (any)\n"
                            "  --help\n";

static size_t parse_number(const char *name, const char *text, size_t low, size_t high)
{
    char *end;
    long long value = strtoll(text, &end, 10);

    if (end == text || *end != '\0' || value < (long long)low || value > (long long)high)
        errx(USAGE_ERROR, "--%s takes a whole number from %zu to %zu, not \"%s\"", name, low, high,
             text);
    return value;
}

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"port", required_argument, NULL, 'p'},    {"address", required_argument, NULL, 'a'},
        {"workers", required_argument, NULL, 'w'}, {"buffers", required_argument, NULL, 'b'},
        {"heap", required_argument, NULL, 'm'},    {"pages", required_argument, NULL, 'g'},
        {"help", no_argument, NULL, 'h'},          {0}};
    struct options options = {
        .workers = 1, .buffers = DEFAULT_BUFFERS, .heap.pages = HSL_PAGES_ANY};
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    const char *address = "127.0.0.1";
    char port[NI_MAXSERV] = "";
    struct hsl_error error;

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'p':
            snprintf(port, sizeof(port), "%zu", parse_number("port", optarg, 0, UINT16_MAX));
            break;
        case 'a':
            address = optarg;
            break;
        case 'w':
            options.workers = parse_number("workers", optarg, 1, MAX_WORKERS);
            break;
        case 'b':
            options.buffers = parse_number("buffers", optarg, 1, HSL_POOL_MAX_COUNT);
            break;
        case 'm':
            if (hsl_size_parse(optarg, &options.heap.bytes_per_node, &error) != 0)
                errx(USAGE_ERROR, "--heap: %s", error.message);
            if (options.heap.bytes_per_node < 2 << 20)
                errx(USAGE_ERROR, "--heap takes at least 2M, not \"%s\"", optarg);
            break;
        case 'g':
            if (hsl_pages_parse(optarg, &options.heap.pages, &error) != 0)
                errx(USAGE_ERROR, "--pages: %s", error.message);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            errx(USAGE_ERROR, "see --help");
        }
    }
    if (optind < argc)
        errx(USAGE_ERROR, "\"%s\" is not an option; see --help", argv[optind]);
    if (port[0] == '\0')
        errx(USAGE_ERROR, "--port is required; see --help");
    if (options.heap.bytes_per_node == 0 && options.heap.pages == HSL_PAGES_1G)
        options.heap.bytes_per_node = 1 << 30;
    if (getaddrinfo(address, port, &hints, &options.address) != 0)
        errx(USAGE_ERROR, "--address takes an IP address such as 127.0.0.1 or ::1, not \"%s\"",
             address);
    return options;
}
