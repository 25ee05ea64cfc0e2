/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-sharing [WORKLOAD]: how often 64 lcores meet on a cache line. This is counted, so it
 * needs only one CPU. The lcores take turns call by call, which is as close as they can ever meet.
 * This file is traced too, as the inline calls are compiled into it.
 */
#include <err.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "lines.h"
#include "random.h"

#define HEAP_BYTES (LCORES * BYTES_PER_LCORE)
#define MOST_LIVE 32768 /* objects of one lcore */

struct load {
    const char *name;
    void (*run)(const struct load *load);
    size_t live; /* objects for each lcore, or each pair */
    size_t min_size, max_size;
    size_t rounds; /* counted, after as many that are not */
};

static struct hsl_lcore *lcores[LCORES];
static void *objects[LCORES][MOST_LIVE];
static size_t align;
static uint64_t seed;

static size_t random_below(size_t bound)
{
    seed = random_next(seed);
    return random_slot(seed, bound);
}

static void *object_new(const struct load *load, unsigned lcore)
{
    size_t size = load->min_size + random_below(load->max_size - load->min_size + 1);

    lines_begin_call(lcore);
    void *object = hsl_alloc_aligned(lcores[lcore], size, align);

    if (object == NULL)
        errx(EXIT_FAILURE, "%s ran out of memory", load->name);
    lines_note_object(object, size);
    return object;
}

static void object_free(unsigned lcore, void *object)
{
    lines_begin_call(lcore);
    hsl_free(lcores[lcore], object);
}

/* Every `step`th lcore. */
static void fill(const struct load *load, unsigned step)
{
    for (size_t slot = 0; slot < load->live; slot++) {
        for (unsigned lcore = 0; lcore < LCORES; lcore += step)
            objects[lcore][slot] = object_new(load, lcore);
    }
}

static void churn(const struct load *load)
{
    size_t slots[LCORES];

    fill(load, 1);
    for (size_t round = 0; round < 2 * load->rounds; round++) {
        if (round == load->rounds)
            lines_start_counting();
        for (unsigned lcore = 0; lcore < LCORES; lcore++) {
            slots[lcore] = random_below(load->live);
            object_free(lcore, objects[lcore][slots[lcore]]);
        }
        for (unsigned lcore = 0; lcore < LCORES; lcore++)
            objects[lcore][slots[lcore]] = object_new(load, lcore);
    }
}

/* Each even lcore allocates, and the next one frees the oldest. */
static void pipeline(const struct load *load)
{
    fill(load, 2);
    for (size_t round = 0; round < 2 * load->rounds; round++) {
        if (round == load->rounds)
            lines_start_counting();
        for (unsigned lcore = 0; lcore < LCORES; lcore += 2) {
            object_free(lcore + 1, objects[lcore][round % load->live]);
            objects[lcore][round % load->live] = object_new(load, lcore);
        }
    }
}

static void surge(const struct load *load)
{
    lines_start_counting();
    fill(load, 1);
    for (size_t slot = 0; slot < load->live; slot++) {
        for (unsigned lcore = 0; lcore < LCORES; lcore++)
            object_free(lcore, objects[lcore][slot]);
    }
}

static const struct load loads[] = {
    {"churn", churn, 400, 16, 1024, 10000},
    {"pipeline", pipeline, RING_SLOTS, 48, 1000, 30000},
    {"surge", surge, MOST_LIVE, 64, 512, 0},
    {"large-256k", churn, 64, 32 * KIB, 256 * KIB, 1000},
    {"large-8m", churn, 4, 256 * KIB, 8 * MIB, 200},
};

static void measure(const struct load *load, const struct hsl_memory *memory)
{
    struct hsl_error error;
    struct hsl_heap *heap =
        hsl_heap_create(&(struct hsl_config){.memory = memory, .memory_count = 1}, &error);

    if (heap == NULL)
        errx(EXIT_FAILURE, "%s", error.message);
    seed = 1;
    lines_watch(memory->address, memory->bytes);
    for (unsigned lcore = 0; lcore < LCORES; lcore++) {
        lines_begin_call(lcore);
        lcores[lcore] = hsl_lcore_attach(heap, HSL_CPU_CURRENT, &error);
        if (lcores[lcore] == NULL)
            errx(EXIT_FAILURE, "%s", error.message);
    }
    load->run(load);

    struct line_totals totals = lines_total();
    double thousands = (double)totals.calls / 1000;

    printf("%-11s %5zu %10.2f %10.2f %10.2f %#12zx %10.2f %10.2f\n", load->name, align,
           (double)totals.metadata.foreign / thousands, (double)totals.metadata.fetched / thousands,
           (double)totals.hottest / thousands, totals.hottest_offset,
           (double)totals.objects.foreign / thousands, (double)totals.objects.fetched / thousands);
    fflush(stdout);
    hsl_heap_destroy(heap);
}

int main(int argc, char **argv)
{
    const char *chosen = argc > 1 ? argv[1] : "*";
    char *range = mmap(NULL, HEAP_BYTES + 2 * MIB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct hsl_memory memory = {.address = (void *)align_up((uintptr_t)range, 2 * MIB),
                                .bytes = HEAP_BYTES};
    bool found = false;

    if (range == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    madvise(memory.address, memory.bytes, MADV_HUGEPAGE);
    printf("Cache lines that another lcore wrote last, in 1,000 calls; %d lcores, %zu MiB\n",
           LCORES, HEAP_BYTES / MIB);
    printf("%-11s %5s %10s %10s %10s %12s %10s %10s\n", "", "align", "metadata", "fetched",
           "hottest", "at offset", "objects", "fetched");
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        if (fnmatch(chosen, loads[i].name, 0) != 0)
            continue;
        found = true;
        for (align = 16; align <= OBJECT_ALIGN; align *= 4)
            measure(&loads[i], &memory);
    }
    if (!found)
        errx(2, "no workload is called '%s'", chosen);
    return EXIT_SUCCESS;
}
