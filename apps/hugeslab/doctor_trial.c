/* SPDX-License-Identifier: BSD-3-Clause */
/* Counts can mislead, so the verdict comes from real heaps. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "doctor.h"
#include "os/supply.h"

#define LARGEST_OBJECT MIB

static long page_faults(void)
{
    char stack[64 * KIB];
    struct rusage usage;

    /* The stack's own first use is not the heap's doing. */
    explicit_bzero(stack, sizeof(stack));
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* Fills the heap with written objects of many sizes, frees them, and returns their number. */
static size_t exercise(struct hsl_lcore *lcore)
{
    void **newest = NULL, **object;
    size_t count = 0;

    for (size_t size = 16; (object = hsl_zalloc(lcore, size)) != NULL; count++) {
        *object = newest;
        newest = object;
        size = size < LARGEST_OBJECT ? size + size / 8 : 16;
    }
    while ((object = newest) != NULL) {
        newest = *object;
        hsl_free(lcore, object);
    }
    return count;
}

static int cpu_served_by(const struct topology *topology, int node)
{
    for (int cpu = 0; cpu < HSL_MAX_CPUS; cpu++) {
        if (topology->node_of_cpu[cpu] >= 0 &&
            topology->served_by[topology->node_of_cpu[cpu]] == node)
            return cpu;
    }
    return HSL_CPU_CURRENT;
}

static void measure(json_t *report, struct hsl_heap *heap, const struct topology *topology)
{
    const struct hsl_region *region = hsl_heap_region(heap, 0);
    struct hsl_error error;
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, cpu_served_by(topology, region->node), &error);

    if (lcore == NULL) {
        doctor_add_problem(report, true, error.message);
        return;
    }
    long before = page_faults();
    size_t allocations = exercise(lcore);
    long faults = page_faults() - before;

    json_array_append_new(
        json_object_get(report, "heaps"),
        json_pack("{s:i, s:I, s:s, s:I, s:b, s:b, s:I, s:I}", "node", region->node, "bytes",
                  (json_int_t)region->bytes, "pages", hsl_pages_name(region->pages), "page_size",
                  (json_int_t)region->page_size, "hugetlb", is_hugetlb(region->pages), "bound",
                  region->bound, "allocations", (json_int_t)allocations, "page_faults",
                  (json_int_t)faults));
}

/* Asked for too many hugepages, the kernel takes all the memory that it can find. */
static void check_host_size(json_t *report, size_t total)
{
    struct hsl_error error;
    struct sysinfo host;

    if (sysinfo(&host) != 0 || total < host.totalram * host.mem_unit)
        return;
    hsl_error_set(&error, ENOMEM,
                  "this host has only %s of memory, and reserving hugepages for %s would leave "
                  "none for anything else; ask for less",
                  SIZE_TEXT(host.totalram * host.mem_unit), SIZE_TEXT(total));
    doctor_add_problem(report, true, error.message);
}

void doctor_try_heaps(json_t *report, const struct topology *topology, size_t need)
{
    struct hsl_heap *heaps[HSL_MAX_NODES] = {0};
    size_t total = need * __builtin_popcountll(topology->wanted);
    bool lacking = false;
    struct hsl_error error;

    json_object_set_new(report, "heaps", json_array());
    /* A heap for each node gives a reason for each. All live at once, as limits count the sum. */
    for (int node = 0; node < HSL_MAX_NODES; node++) {
        struct hsl_config config = {.bytes_per_node = need, .nodes = &node, .node_count = 1};

        if (!has_node(topology->wanted, node))
            continue;
        heaps[node] = hsl_heap_create(&config, &error);
        if (heaps[node] == NULL) {
            doctor_add_problem(report, true, error.message);
            lacking = true;
            /* Only to show what a program would fall back on, so it need not be large. */
            config.bytes_per_node = min_size(need, 32 * MIB);
            for (config.pages = HSL_PAGES_THP; config.pages <= HSL_PAGES_4K && heaps[node] == NULL;
                 config.pages++)
                heaps[node] = hsl_heap_create(&config, NULL);
        }
        if (heaps[node] != NULL)
            measure(report, heaps[node], topology);
    }
    for (int node = 0; node < HSL_MAX_NODES; node++)
        hsl_heap_destroy(heaps[node]);
    /* An empty pool hides a limit that would be met next. */
    if (lacking && hsl_os_check_hugetlb_limit(HUGE_PAGE, total, &error) != 0)
        doctor_add_problem(report, true, error.message);
    if (lacking && hsl_os_check_hugetlb_as_memory(total, &error) != 0)
        doctor_add_problem(report, true, error.message);
    if (lacking)
        check_host_size(report, total);
}
