/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the io_uring programs as applications of the benchmark. */
#include <sys/resource.h>

#include "application.h"
#include "program.h"

static const struct program *program;

long program_check(long result, const char *what)
{
    if (result < 0)
        worker_fail("%s: %s", what, strerror(errno));
    return result;
}

struct hsl_pool *program_pool(const struct plan *plan, const struct hsl_pool_config *config,
                              struct hsl_lcore **lcore)
{
    struct hsl_error error;

    heap_open(plan);
    *lcore = heap_attach();
    struct hsl_pool *pool = hsl_pool_create(bench_heap, hsl_lcore_node(*lcore), config, &error);

    if (pool == NULL)
        worker_fail("%s", error.message);
    return pool;
}

static void echo_open(const struct plan *plan)
{
    program = plan->allocator.ours ? &echo_program : &echo_program_on_malloc;
    program->open(plan);
}

static void read_open(const struct plan *plan)
{
    program = plan->allocator.ours ? &read_program : &read_program_on_malloc;
    program->open(plan);
}

static void run_for(uint64_t duration, struct sample *sample)
{
    uint64_t end = clock_ns() + duration, faults = faults_of(RUSAGE_THREAD), ns = 0;

    sample->pairs = 0;
    do {
        ns += program->round();
        sample->pairs += BURST;
    } while (clock_ns() < end);
    sample->faults = faults_of(RUSAGE_THREAD) - faults;
    sample->ns_per_pair = (double)ns / (double)sample->pairs;
}

static void measure(const struct plan *plan, struct sample *sample)
{
    bool first = sample->pairs == 0;

    /* Other workers have had the caches since the last sample. */
    run_for(first ? 2 * plan->run_ns : plan->run_ns / 4, sample);
    run_for(plan->run_ns, sample);
    if (first)
        sample_note_memory(sample, program->buffers, BURST);
}

__attribute__((constructor)) static void programs_register(void)
{
    static struct application echo = {"echo", echo_open, measure, NULL};
    static struct application file_read = {"read", read_open, measure, NULL};

    application_register(&echo);
    application_register(&file_read);
}
