/* SPDX-License-Identifier: BSD-3-Clause */
#include "schedule.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "catalogue.h"
#include "process.h"

/* Where the kernel puts a process's pages moves its times, so a row uses several processes. */
#define SAMPLES_PER_PROCESS 5
#define DEFAULT_HEAP (256 * MIB)
#define BATCH_BYTES (4 * GIB)
/* rte_malloc's time for a drift grows with the square of the heap, and its share stays the same. */
#define RTE_MALLOC_DRIFT_HEAP (8 * MIB)
#define SHIFT_STEP (2 * MIB)

static bool crosses_cores(const struct workload *workload)
{
    return loop_hands_over(workload->loop) || workload->loop == LOOP_LARSON;
}

static unsigned repeats_of(const struct options *options, const struct workload *workload)
{
    if (workload->loop == LOOP_SHIFT)
        return 1;
    if (options->repeats != 0)
        return options->repeats;
    if (workload->repeats != 0)
        return workload->repeats;
    if (workload->loop == LOOP_SURGE || !(workload->suites & (SUITE_MEAN | SUITE_POOL)))
        return SAMPLES_PER_PROCESS;
    /* Cross-core times jump when a hypervisor moves the virtual CPUs. */
    return (crosses_cores(workload) ? 7 : 3) * SAMPLES_PER_PROCESS;
}

static unsigned threads_of(const struct options *options, const struct workload *workload)
{
    if (workload->loop == LOOP_SHIFT || workload->loop == LOOP_APPLICATION ||
        workload->threads != 0)
        return max_size(workload->threads, 1);
    if (loop_hands_over(workload->loop))
        return max_size(2, align_down(options->threads, 2));
    if (options->threads != 0)
        return options->threads;
    return crosses_cores(workload) ? min_size(2, options->cpu_count) : 1;
}

/* Twice the live bytes and a header each, which also holds pools of powers of two. */
static size_t reservation_of(const struct options *options, const struct result *result,
                             const struct allocator *allocator)
{
    const struct workload *workload = result->workload;
    size_t each = workload->min_size + workload->max_size + CACHE_LINE;
    size_t bytes = result->threads * (workload->live * each + 4 * workload->max_size);

    if (workload->loop == LOOP_SHIFT)
        bytes *= 2;
    bytes = max_size(bytes, DEFAULT_HEAP);
    if (workload->suites == SUITE_CAPACITY)
        bytes = options->lcores * BYTES_PER_LCORE;
    if (workload->history == HISTORY_DRIFT && allocator->kind == KIND_RTE_MALLOC)
        bytes = RTE_MALLOC_DRIFT_HEAP;
    if (workload->heap_bytes != 0)
        bytes = workload->heap_bytes;
    if (options->reservation != 0)
        bytes = options->reservation;
    return align_up(bytes, allocator->pages == HSL_PAGES_1G ? GIB : 2 * MIB);
}

static struct process row_start(const struct options *options, const struct result *result,
                                const struct row *row, size_t process_index)
{
    struct plan plan = {.workload = *result->workload,
                        .allocator = *row->allocator,
                        .seed = options->seed + (process_index << 32),
                        .run_ns = options->run_ns,
                        .reservation = row->reservation,
                        .probing = result->workload->loop == LOOP_SHIFT && row->count > 0,
                        .lcores = options->lcores,
                        .threads = result->threads};

    if (plan.workload.suites == SUITE_CAPACITY) {
        plan.allocator.pages = HSL_PAGES_ANY;
        memcpy(plan.allocator.settings, CAPACITY_SETTINGS, sizeof(CAPACITY_SETTINGS));
    }
    /* The last CPUs, since the first tends to take the interrupts. */
    memcpy(plan.cpus, options->cpus + options->cpu_count - plan.threads,
           plan.threads * sizeof(int));
    return process_start(row->allocator->baseline ? options->baseline : "/proc/self/exe", &plan);
}

static bool row_failed(const struct row *row)
{
    return row->failure.error[0] != '\0';
}

static void row_fail(struct row *row, const struct sample *sample)
{
    row->failure = *sample;
    row->count = 0;
}

static void progress(const struct result *result, const struct row *row, size_t repeats)
{
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "%s: sample %zu of %zu, %s\033[K\r", result->workload->name, row->count + 1,
                repeats, row->allocator->name);
}

/* What the processes that are alive together may reserve. */
static size_t batch_bytes(void)
{
    char line[32] = "";
    FILE *file = fopen("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "re");

    if (file != NULL) {
        if (fgets(line, sizeof(line), file) == NULL)
            line[0] = '\0';
        fclose(file);
    }
    return min_size(strtoull(line, NULL, 10) * 2 * MIB, BATCH_BYTES);
}

/*
 * Starts as many rows from `first` on as fit in memory together, and lets them take turns at
 * `samples` samples each. Returns the first row left out.
 */
static size_t batch_run(const struct options *options, struct result *result, size_t first,
                        size_t done, size_t samples, size_t repeats)
{
    struct process processes[MAX_ALLOCATORS] = {{0}};
    struct sample sample;
    size_t room = batch_bytes();
    size_t end = first;

    for (size_t taken = 0; end < result->row_count; end++) {
        struct row *row = &result->rows[end];

        if (row_failed(row))
            continue;
        taken += row->reservation;
        if (taken > room && taken > row->reservation)
            break;
        processes[end] = row_start(options, result, row, row->count);
    }
    for (size_t i = first; i < end; i++) {
        if (processes[i].pid != 0 && !process_receive(&processes[i], &sample))
            row_fail(&result->rows[i], &sample);
    }
    for (size_t turn = 0; turn < samples; turn++) {
        for (size_t step = 0; step < end - first; step++) {
            /* The first sample after a pause is often slower, so the rows take turns at that too.
             */
            size_t i = first + (step + done) % (end - first);
            struct row *row = &result->rows[i];

            if (processes[i].pid == 0)
                continue;
            progress(result, row, repeats);
            if (process_sample(&processes[i], &sample))
                row->samples[row->count++] = sample;
            else
                row_fail(row, &sample);
        }
    }
    for (size_t i = first; i < end; i++)
        process_stop(&processes[i]);
    return end;
}

/* The smallest heap that survives, by bisection. Other allocators grow, and report their peak. */
static void shift_measure(const struct options *options, const struct result *result,
                          struct row *row)
{
    const struct workload *workload = result->workload;

    if (!row->allocator->ours ||
        !(row->allocator->kind & (KIND_HEAP | KIND_ALIGNED_HEAP | KIND_MALLOC))) {
        row->reservation = row->samples->used != 0 ? row->samples->used : row->samples->resident;
        return;
    }
    size_t step = row->allocator->pages == HSL_PAGES_1G ? GIB : SHIFT_STEP;
    size_t fails = workload->live * workload->min_size / step;
    size_t survives = row->reservation / step;

    while (survives - fails > 1) {
        size_t middle = (fails + survives) / 2;
        struct sample sample;

        row->reservation = middle * step;
        struct process process = row_start(options, result, row, 0);

        if (process_receive(&process, &sample) && process_sample(&process, &sample)) {
            *row->samples = sample;
            survives = middle;
        } else {
            fails = middle;
        }
        process_stop(&process);
    }
    row->reservation = survives * step;
}

void schedule_run(const struct options *options, const struct workload *workload,
                  struct result *result)
{
    size_t repeats = repeats_of(options, workload);
    size_t per_process = workload->loop == LOOP_SURGE || workload->suites == SUITE_CAPACITY
                             ? 1
                             : SAMPLES_PER_PROCESS;

    result->workload = workload;
    result->lcores = options->lcores;
    result->threads = threads_of(options, workload);
    for (size_t i = 0; i < options->allocator_count; i++) {
        const struct allocator *allocator = &options->allocators[i];

        if (!(allocator->suites & workload->suites) || !catalogue_pairs(workload, allocator))
            continue;
        struct row *row = &result->rows[result->row_count++];

        row->allocator = allocator;
        row->reservation = reservation_of(options, result, allocator);
        row->samples = calloc(repeats, sizeof(*row->samples));
        if (row->samples == NULL)
            err(EXIT_FAILURE, "calloc");
        if (result->threads > options->cpu_count)
            snprintf(row->failure.error, sizeof(row->failure.error), "needs two CPUs");
    }
    for (size_t done = 0; done < repeats; done += per_process) {
        for (size_t first = 0; first < result->row_count;)
            first = batch_run(options, result, first, done, min_size(per_process, repeats - done),
                              repeats);
    }
    for (size_t i = 0; i < result->row_count && workload->loop == LOOP_SHIFT; i++) {
        if (!row_failed(&result->rows[i]))
            shift_measure(options, result, &result->rows[i]);
    }
    if (isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
}
