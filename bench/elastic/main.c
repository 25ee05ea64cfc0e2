/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab-elastic: what shifting traffic costs fixed mempools, in hugepages or in packets. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <jansson.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_malloc.h>

#include "base/util.h"
#include "traffic.h"

#define EXIT_USAGE 2
#define HUGEPAGE (2 * MIB)
#define LEAST_HEAP (64 * MIB)
#define MOST_HEAP (64 * GIB)

static const char usage[] =
    "usage: hugeslab-elastic EAL-OPTION... [-- [--heap SIZE] [--json]]\n"
    "Forwards traffic that shifts between three sizes of packet over memif ports: with elastic\n"
    "mempools in one heap (default 128M), with fixed ones that lose nothing, and with fixed ones\n"
    "on as many hugepages as the heap. Try: hugeslab-elastic --no-pci --in-memory\n";

enum kind {
    ELASTIC,
    FIXED_ENOUGH,
    FIXED_EQUAL,
    KINDS
};

static const char *const kind_names[KINDS] = {"elastic", "fixed, each for its peak",
                                              "fixed, on equal hugepages"};

struct row {
    size_t hugepages; /* of 2 MiB: all that EAL gave for the three mempools */
    struct outcome outcome;
};

static size_t eal_bytes(void)
{
    struct rte_malloc_socket_stats stats;
    size_t bytes = 0;

    for (unsigned i = 0; i < rte_socket_count(); i++) {
        if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0)
            bytes += stats.heap_allocsz_bytes;
    }
    return bytes;
}

/* The peaks are equal in bytes, so thirds are the fair way to divide too little. */
static void pools_create_fixed(enum kind kind, size_t heap_bytes, struct rte_mempool **pools)
{
    for (unsigned size = 0; size < SIZES; size++) {
        size_t count = kind == FIXED_ENOUGH ? size_worst_case(size, heap_bytes)
                                            : heap_bytes / SIZES / size_stride(size);

        pools[size] = rte_pktmbuf_pool_create(sizes[size].name, (unsigned)count, MEMPOOL_CACHE, 0,
                                              sizes[size].data_room, SOCKET_ID_ANY);
        if (pools[size] == NULL)
            errx(EXIT_FAILURE, "no fixed mempool of %zu mbufs: %s; reserve %zu MiB of hugepages",
                 count, rte_strerror(rte_errno), SIZES * heap_bytes / MIB);
    }
}

static struct row measure(enum kind kind, size_t heap_bytes)
{
    struct rte_mempool *pools[SIZES];
    struct hsl_dpdk *dpdk = NULL;
    struct hsl_error error;
    size_t before = eal_bytes();

    if (kind == ELASTIC) {
        int node = RTE_MAX((int)rte_socket_id(), 0);

        dpdk = hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = heap_bytes,
                                                         .nodes = &node,
                                                         .node_count = 1},
                               &error);
        if (dpdk == NULL)
            errx(EXIT_FAILURE, "%s", error.message);
        pools_create_elastic(dpdk, heap_bytes, pools);
    } else {
        pools_create_fixed(kind, heap_bytes, pools);
    }

    struct row row = {.hugepages = divide_up(eal_bytes() - before, HUGEPAGE)};
    struct traffic *traffic = traffic_open(pools, heap_bytes);

    traffic_warm(traffic);
    row.outcome = traffic_run(traffic);
    traffic_close(traffic);
    for (unsigned size = 0; size < SIZES; size++)
        rte_mempool_free(pools[size]);
    if (hsl_dpdk_destroy(dpdk, &error) != 0)
        errx(EXIT_FAILURE, "%s", error.message);
    if (row.outcome.damaged != 0)
        errx(EXIT_FAILURE, "%s: %" PRIu64 " packets came back damaged", kind_names[kind],
             row.outcome.damaged);
    return row;
}

static void print_table(const struct row *rows)
{
    printf("Traffic shifts from small packets to 2 KiB to 9 KiB and back. Each peak queues %d%% of "
           "the heap.\n\n%-27s%13s%13s%13s%9s%13s\n",
           PEAK_PERCENT, "mempools", "2 MiB pages", "packets", "dropped", "", "page faults");
    for (int kind = 0; kind < KINDS; kind++) {
        const struct outcome *outcome = &rows[kind].outcome;

        printf("%-27s%13zu%13" PRIu64 "%13" PRIu64 "%8.1f%%%13ld\n", kind_names[kind],
               rows[kind].hugepages, outcome->sent, outcome->lost,
               100.0 * (double)outcome->lost / (double)outcome->sent, outcome->page_faults);
    }
    printf("\nElastic mempools take %.1f%% of the hugepages that fixed ones need.\n",
           100.0 * (double)rows[ELASTIC].hugepages / (double)rows[FIXED_ENOUGH].hugepages);
}

static void print_json(const struct row *rows)
{
    json_t *report = json_array();

    for (int kind = 0; kind < KINDS; kind++) {
        const struct outcome *outcome = &rows[kind].outcome;

        json_array_append_new(report, json_pack("{ss sI sI sI sI}", "mempools", kind_names[kind],
                                                "hugepages", (json_int_t)rows[kind].hugepages,
                                                "packets", (json_int_t)outcome->sent, "dropped",
                                                (json_int_t)outcome->lost, "page_faults",
                                                (json_int_t)outcome->page_faults));
    }
    json_dumpf(report, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(report);
}

static void parse(int argc, char **argv, size_t *heap_bytes, bool *json)
{
    static const struct option options[] = {
        {"heap", required_argument, NULL, 's'}, {"json", no_argument, NULL, 'j'}, {0}};
    struct hsl_error error;

    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'j')
            *json = true;
        else if (option != 's')
            errx(EXIT_USAGE, "%s", usage);
        else if (hsl_size_parse(optarg, heap_bytes, &error) != 0)
            errx(EXIT_USAGE, "--heap: %s", error.message);
    }
    if (optind != argc)
        errx(EXIT_USAGE, "%s", usage);
    if (*heap_bytes < LEAST_HEAP || *heap_bytes > MOST_HEAP)
        errx(EXIT_USAGE, "--heap takes %zuM to %zuG", LEAST_HEAP / MIB, MOST_HEAP / GIB);
    *heap_bytes = align_down(*heap_bytes, HUGEPAGE);
}

int main(int argc, char **argv)
{
    size_t heap_bytes = 128 * MIB;
    struct row rows[KINDS];
    bool json = false;

    /* Left to itself EAL would take over the host's network cards. */
    if (argc == 1 || strcmp(argv[1], "--help") == 0) {
        fputs(usage, argc == 1 ? stderr : stdout);
        return argc == 1 ? EXIT_USAGE : EXIT_SUCCESS;
    }
    rte_openlog_stream(stderr);

    int taken = rte_eal_init(argc, argv);

    if (taken < 0)
        errx(EXIT_FAILURE, "EAL did not start, for the reason above");
    parse(argc - taken, argv + taken, &heap_bytes, &json);
    if (!rte_eal_has_hugepages())
        errx(EXIT_FAILURE, "on base pages fixed mempools waste so much that this would be unfair");
    for (int kind = 0; kind < KINDS; kind++)
        rows[kind] = measure(kind, heap_bytes);
    (json ? print_json : print_table)(rows);
    rte_eal_cleanup();
    return EXIT_SUCCESS;
}
