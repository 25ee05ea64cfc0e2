/* SPDX-License-Identifier: BSD-3-Clause */
#include "eal.h"

#include <err.h>
#include <linux/mman.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "meter.h"
#include "os/supply.h"

/* Rings, mbufs, and what aligning each large zone wastes. */
#define SPARE_BYTES (32 * MIB)
#define MAX_OWN_ARGUMENTS 16

static cpu_set_t allowed_cpus;
static bool chose_hugepages;

/* EAL starts only once in a process, and glibc reads its tunables only at exec. */
static _Noreturn void start_over(const struct options *options, const char *extra_argument)
{
    size_t count = 0;

    while (options->arguments[count] != NULL)
        count++;

    const char **arguments = calloc(count + 2, sizeof(*arguments));

    if (arguments != NULL) {
        memcpy(arguments, options->arguments, count * sizeof(*arguments));
        arguments[count] = extra_argument;
        sched_setaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
        execv("/proc/self/exe", (char **)arguments);
    }
    err(EXIT_FAILURE, "cannot start over");
}

void eal_out_of_memory(const struct options *options, const char *message)
{
    if (chose_hugepages)
        start_over(options, "--no-huge");
    errx(EXIT_FAILURE, "%s", message);
}

/* Mapping them reserves the pages without clearing them, so this is quick. */
static bool hugepages_are_free(size_t bytes, int page_shift)
{
    size_t length = RTE_ALIGN_CEIL(bytes, (size_t)1 << page_shift);

    /* A cgroup's limit does not stop the mapping: it raises SIGBUS at the first touch. */
    if (hsl_os_check_hugetlb_limit((size_t)1 << page_shift, length, NULL) != 0)
        return false;

    void *pages =
        mmap(NULL, length, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | page_shift << MAP_HUGE_SHIFT, -1, 0);

    return pages != MAP_FAILED && munmap(pages, length) == 0;
}

/* From the current CPU on, so that several copies of the program spread out. */
static void place_lcores(unsigned count, char *text)
{
    int cpu = RTE_MAX(sched_getcpu(), 0);

    text += sprintf(text, "--lcores=");
    for (unsigned lcore = 0; lcore < count; lcore++, cpu++) {
        while (!CPU_ISSET(cpu % CPU_SETSIZE, &allowed_cpus))
            cpu++;
        text += sprintf(text, "%s%u@%d", lcore > 0 ? "," : "", lcore, cpu % CPU_SETSIZE);
    }
}

/* No devices, no files and no shared state. */
static int choose_arguments(const struct options *options, const char **arguments)
{
    static char lcores[16 * RTE_MAX_LCORE];
    static char memory[32];
    size_t bytes = options->table_slots * sizeof(struct slot) + options->heap + SPARE_BYTES;
    struct hsl_error error;
    int count = 1;

    chose_hugepages =
        !options->no_huge && (hugepages_are_free(bytes, 21) || hugepages_are_free(bytes, 30));
    /* Ordinary pages are promised freely, and touching too many wakes the OOM killer. */
    if (!chose_hugepages && hsl_os_check_memory(HSL_NODE_ANY, bytes, &error) != 0)
        errx(EXIT_FAILURE, "--heap or --flows is too large: %s", error.message);
    place_lcores(RTE_MAX(options->lcores, 1U), lcores);
    arguments[count++] = lcores;
    arguments[count++] = "--no-pci";
    arguments[count++] = "--iova-mode=va";
    arguments[count++] = "--file-prefix=hugeslab-flows";
    arguments[count++] = options->telemetry ? "--telemetry" : "--no-telemetry";
    arguments[count++] = chose_hugepages ? "--log-level=*:critical" : "--log-level=*:error";
    arguments[count++] = chose_hugepages ? "--in-memory" : "--no-huge";
    arguments[count++] = chose_hugepages ? "--single-file-segments" : "--no-shconf";
    if (!chose_hugepages || options->engine == &rte_malloc_engine) {
        snprintf(memory, sizeof(memory), "-m%zu",
                 (options->engine == &libc_engine ? bytes - options->heap : bytes) / MIB);
        arguments[count++] = memory;
    }
    return count;
}

static void stop(void)
{
    rte_eal_cleanup();
}

void eal_start(const struct options *options)
{
    const char *own[MAX_OWN_ARGUMENTS] = {options->arguments[0]};
    char **arguments = options->arguments;
    int count = options->eal_count + 1;

    if (sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus) != 0)
        err(EXIT_FAILURE, "cannot read the CPU affinity");
    if (options->eal_count < 0) {
        count = choose_arguments(options, own);
        arguments = (char **)own;
    }
    /* A fair comparison has malloc on hugepages too. */
    if (chose_hugepages && options->engine == &libc_engine && getenv("GLIBC_TUNABLES") == NULL &&
        setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=2", 1) == 0)
        start_over(options, NULL);
    rte_openlog_stream(stderr);
    if (rte_eal_init(count, arguments) < 0)
        eal_out_of_memory(options, "EAL did not start, for the reason above");
    atexit(stop);
}
