/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab doctor: options and output. */
#include "doctor.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "heap/setup.h"
#include "os/supply.h"

static const char usage[] =
    "usage: hugeslab doctor [--need SIZE] [--json]\n"
    "\n"
    "Shows this host's hugepages and limits, tries a real heap, and gives the command that fixes\n"
    "each problem. Changes nothing. Exits with 1 if the need cannot be met.\n"
    "\n"
    "  --need SIZE  hugetlb memory for each node that this process may run on (default 256M)\n"
    "  --json       print the report as JSON\n";

void doctor_add_problem(json_t *report, bool blocking, const char *message)
{
    json_t *problems = json_object_get(report, "problems"), *other;
    size_t length = strcspn(message, "\n"), index;
    const char *fix = message + length + strspn(message + length, "\n ");
    json_t *problem = json_pack("{s:b, s:s%, s:s?}", "blocking", blocking, "message", message,
                                length, "fix", *fix != '\0' ? fix : NULL);

    if (blocking)
        json_object_set_new(report, "ok", json_false());
    /* The survey and a heap's error can find the same thing. */
    json_array_foreach(problems, index, other)
    {
        if (json_equal(problem, other)) {
            json_decref(problem);
            return;
        }
    }
    json_array_append_new(problems, problem);
}

static long long number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static void print_limit(const char *label, const json_t *bytes, const char *remark)
{
    printf("%-30s%s%s\n", label,
           json_is_integer(bytes) ? SIZE_TEXT(json_integer_value(bytes)) : "none", remark);
}

/* "2 MiB" for the key "2M". */
static struct size_text page_size_named(const char *key)
{
    size_t bytes = 0;

    hsl_size_parse(key, &bytes, NULL);
    return hsl_size_text(bytes);
}

static void print_nodes(const json_t *nodes)
{
    const json_t *node, *pool;
    const char *key;
    char cell[48];
    size_t index;

    printf("%-6s", "node");
    json_object_foreach(json_object_get(json_array_get(nodes, 0), "hugepages"), key, pool)
    {
        snprintf(cell, sizeof(cell), "%s free/total", page_size_named(key).text);
        printf("%-20s", cell);
    }
    puts("CPUs");
    json_array_foreach(nodes, index, node)
    {
        printf("%-6lld", number(node, "node"));
        json_object_foreach(json_object_get(node, "hugepages"), key, pool)
        {
            snprintf(cell, sizeof(cell), "%lld/%lld", number(pool, "free"), number(pool, "total"));
            printf("%-20s", json_is_object(pool) ? cell : "unsupported");
        }
        fputs(*string(node, "cpus") != '\0' ? string(node, "cpus") : "none", stdout);
        if (number(node, "served_by") != number(node, "node"))
            printf(" (no usable memory: served by node %lld)", number(node, "served_by"));
        putchar('\n');
    }
}

static void print_settings(const json_t *report)
{
    const json_t *limit;
    const char *key;
    char label[64];

    printf("\n%-30s%s\n", "transparent hugepages", string(report, "thp"));
    json_object_foreach(json_object_get(report, "hugetlb_cgroup_limit"), key, limit)
    {
        snprintf(label, sizeof(label), "hugetlb cgroup limit, %s", page_size_named(key).text);
        print_limit(label, limit, "");
    }
    print_limit("memory cgroup limit", json_object_get(report, "memory_cgroup_limit"),
                flag(report, "memory_cgroup_limits_hugetlb") ? ", hugepages included" : "");
    print_limit("memlock limit", json_object_get(report, "memlock_limit"), "");
    printf("%-30s%s\n", "NUMA calls", flag(report, "numa_calls") ? "allowed" : "denied");
    printf("%-30s%s\n\n", "io_uring", flag(report, "io_uring") ? "allowed" : "denied");
}

static const char *kind_of(const json_t *heap)
{
    if (flag(heap, "hugetlb"))
        return "hugetlb";
    return strcmp(string(heap, "pages"), hsl_pages_name(HSL_PAGES_THP)) == 0
               ? "transparent, as a fallback"
               : "ordinary, as a fallback";
}

static void print_report(const json_t *report)
{
    const json_t *item;
    size_t index;

    print_nodes(json_object_get(report, "nodes"));
    print_settings(report);
    json_array_foreach(json_object_get(report, "heaps"), index, item)
    {
        printf("heap on node %lld: %s of %s pages (%s), %s; %lld page faults in %lld allocations\n",
               number(item, "node"), SIZE_TEXT(number(item, "bytes")),
               SIZE_TEXT(number(item, "page_size")), kind_of(item),
               flag(item, "bound") ? "bound" : "unbound", number(item, "page_faults"),
               number(item, "allocations"));
    }
    json_array_foreach(json_object_get(report, "problems"), index, item)
    {
        printf("\n%s: %s\n", flag(item, "blocking") ? "problem" : "note", string(item, "message"));
        if (string(item, "fix") != NULL)
            printf("  %s\n", string(item, "fix"));
    }
    printf("\nThis host %s give %s of hugetlb pages per node.\n",
           flag(report, "ok") ? "can" : "cannot", SIZE_TEXT(number(report, "need")));
}

static int examine(size_t need, bool as_json)
{
    struct topology topology;
    struct hsl_error error;

    if (hsl_topology_load(&topology, &error) != 0) {
        fprintf(stderr, "hugeslab doctor: %s\n", error.message);
        return EXIT_FAILURE;
    }
    json_t *report =
        json_pack("{s:b, s:I, s:[]}", "ok", true, "need", (json_int_t)need, "problems");

    doctor_survey(report, &topology, need);
    doctor_try_heaps(report, &topology, need);
    if (as_json) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_report(report);
    }
    bool ok = flag(report, "ok");

    json_decref(report);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("hugeslab doctor: cannot write the report");
        return EXIT_FAILURE;
    }
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int doctor_main(int argc, char **argv)
{
    static const struct option options[] = {{"need", required_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    size_t need = DEFAULT_BYTES_PER_NODE;
    struct hsl_error error;
    bool as_json = false;
    int option;

    while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
        }
        as_json |= option == 'j';
        if (option == 'n' && (hsl_size_parse(optarg, &need, &error) != 0 ||
                              hsl_setup_check_size("the need", need, &error) != 0)) {
            fprintf(stderr, "hugeslab doctor: --need: %s\n", error.message);
            return EXIT_USAGE;
        }
    }
    if (optind < argc) {
        fprintf(stderr, "hugeslab doctor: unexpected argument \"%s\"\n%s", argv[optind], usage);
        return EXIT_USAGE;
    }
    /* A heap rounds its size down, and the need must be met in full. */
    return examine(align_up(need, HUGE_PAGE), as_json);
}
