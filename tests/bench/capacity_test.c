/* SPDX-License-Identifier: BSD-3-Clause */
/* After each of the benchmark's histories, a heap gives at least the share that is required. */
#include <sched.h>

#include "capacity/history.h"
#include "catalogue.h"
#include "options.h"
#include "support/unit.h"

#define MOST_LCORES 8

static void *memory;

void worker_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    fail_unless(false, " (the history ended there)");
    abort();
}

void worker_corrupted(void)
{
    worker_fail("an object was overwritten or misaligned");
}

static bool reaches(struct workload workload, unsigned lcores, size_t align)
{
    /* A drift costs by the object, so a larger heap has larger ones. */
    size_t scale = workload.history == HISTORY_DRIFT ? lcores : 1;
    struct setting setting = {.workload = &workload,
                              .subject = &on_hugeslab,
                              .memory = memory,
                              .bytes = workload.heap_bytes != 0 ? workload.heap_bytes
                                                                : lcores * BYTES_PER_LCORE,
                              .lcores = lcores,
                              .align = align,
                              .seed = lcores + align,
                              .enough = workload.required};

    workload.min_size *= scale;
    workload.max_size *= scale;
    struct capacity got = history_measure(&setting);

    if (got.percent >= workload.required)
        return true;
    print_error("%.1f%% of the heap and not %u%%; see hugeslab-bench -w %s -a hugeslab%s "
                "--lcores %u --sizes %zu-%zu --seed %ju\n",
                got.percent, workload.required, workload.name, align > 16 ? "-aligned" : "", lcores,
                workload.min_size, workload.max_size, (uintmax_t)setting.seed);
    return false;
}

static void gives_what_is_required(void **state)
{
    static const struct {
        unsigned lcores;
        size_t align;
    } cases[] = {{1, 16},           {1, OBJECT_ALIGN}, {3, 16},
                 {2, OBJECT_ALIGN}, {MOST_LCORES, 16}, {MOST_LCORES, OBJECT_ALIGN}};
    const struct workload *workload = *state;
    /* These try a hundred heaps, or turn one over a hundred times. */
    bool long_running =
        workload->history == HISTORY_DRIFT ||
        (workload->history == HISTORY_ONE_SIZE && workload->min_size < workload->max_size);
    size_t missed = 0;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (!long_running || cases[i].lcores < MOST_LCORES)
            missed += !reaches(*workload, cases[i].lcores, cases[i].align);
    }
    assert_int_equal(missed, 0);
}

int main(void)
{
    struct CMUnitTest tests[MAX_WORKLOADS];
    size_t count = 0;
    cpu_set_t cpus;

    /* The memory has to lie on one node, and the lcores to be on it. */
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
    memory = harness_alloc(MOST_LCORES * BYTES_PER_LCORE);
    for (const struct workload *workload = workloads; workload->name[0] != '\0'; workload++) {
        if (workload->suites == SUITE_CAPACITY)
            tests[count++] = (struct CMUnitTest){.name = workload->name,
                                                 .test_func = gives_what_is_required,
                                                 .initial_state = (void *)workload};
    }
    require(count > 0);
    return _cmocka_run_group_tests("capacity", tests, count, NULL, NULL);
}
