/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-scale [PAGES]: the cost of an operation as the heap, the live set and the lcores grow.
 *
 * One thread drives all the lcores in turn, so a run is the same each time. Each row runs several
 * times and each burst keeps its shortest time, which leaves out interrupts and keeps slow paths.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <hugeslab/hugeslab.h>

#include "base/util.h"
#include "random.h"

#define USUAL_HEAP (256 * MIB)
#define USUAL_LIVE ((size_t)400000)
#define USUAL_LCORES ((size_t)8)
#define FACTOR 10
#define REPEATS 3
#define BURST 32
#define BURSTS 50000
#define TURN 64 /* bursts before the next lcore has its turn */
#define LARGE_PAIRS 20000

enum mode {
    TOUCH,  /* the same loads and stores with no allocator: what cache misses cost */
    LOCAL,  /* one lcore frees and allocates */
    REMOTE, /* one frees and another allocates */
    MODES,
};

struct run {
    size_t heap_bytes, live, lcore_count;
    struct hsl_lcore *lcores[USUAL_LCORES * FACTOR];
    char **objects;
    uint64_t random;
};

/* The shortest times so far, in nanoseconds. */
static struct times {
    uint64_t bursts[MODES][BURSTS];
    uint64_t large, first_refusal, scattered_refusal;
} best;

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void keep_shortest(uint64_t *shortest, uint64_t start)
{
    *shortest = min_size(*shortest, now_ns() - start);
}

static char *allocate(struct hsl_lcore *lcore, size_t size)
{
    char *object = hsl_alloc(lcore, size);

    if (object == NULL)
        errx(1, "the heap has no room for %zu bytes", size);
    *object = 1;
    return object;
}

static void burst(struct run *run, enum mode mode, size_t turn)
{
    struct hsl_lcore *taker = run->lcores[2 * turn % run->lcore_count];
    struct hsl_lcore *giver = run->lcores[2 * turn % run->lcore_count + (mode == REMOTE)];

    for (size_t i = 0; i < BURST; i++) {
        run->random = random_next(run->random);

        char **slot = &run->objects[random_slot(run->random, run->live)];

        ++**slot;
        if (mode != TOUCH) {
            hsl_free(giver, *slot);
            *slot = allocate(taker, random_size(run->random, sizes_between(48, 400)));
        }
    }
}

static void time_bursts(struct run *run, enum mode mode)
{
    for (size_t i = 0; i < BURSTS; i++)
        burst(run, mode, i / TURN);
    for (size_t i = 0; i < BURSTS; i++) {
        uint64_t start = now_ns();

        burst(run, mode, i / TURN);
        keep_shortest(&best.bursts[mode][i], start);
    }
}

static void time_large(struct hsl_lcore *lcore)
{
    uint64_t start = now_ns();

    for (size_t i = 0; i < LARGE_PAIRS; i++)
        hsl_free(lcore, allocate(lcore, (5 + i % 60) * 64 * KIB));
    keep_shortest(&best.large, start);
}

/* The first NULL flushes the cache and drains the rings. The second searches every superslab. */
static void time_refusals(struct run *run)
{
    struct hsl_lcore *lcore = run->lcores[0];
    size_t count = 0;
    uint64_t start;

    do {
        start = now_ns();
    } while ((run->objects[count++] = hsl_alloc(lcore, MIB)) != NULL);
    keep_shortest(&best.first_refusal, start);
    for (size_t i = 0; i < count; i++) {
        if ((uintptr_t)run->objects[i] % (2 * MIB) == 0)
            hsl_free(lcore, run->objects[i]);
    }
    start = now_ns();
    if (hsl_alloc(lcore, 4 * MIB) != NULL)
        errx(1, "the heap is not scattered");
    keep_shortest(&best.scattered_refusal, start);
}

static void run_once(struct run run, enum hsl_pages pages)
{
    struct hsl_error error;
    struct hsl_heap *heap = hsl_heap_create(
        &(struct hsl_config){.bytes_per_node = run.heap_bytes, .pages = pages}, &error);

    if (heap == NULL)
        errx(1, "%s", error.message);
    for (size_t i = 0; i < run.lcore_count; i++) {
        if ((run.lcores[i] = hsl_lcore_attach(heap, HSL_CPU_CURRENT, &error)) == NULL)
            errx(1, "%s", error.message);
    }
    run.objects = (char **)allocate(run.lcores[0], run.live * sizeof(*run.objects));
    for (size_t i = 0; i < run.live; i++) {
        run.random = random_next(run.random);
        run.objects[i] = allocate(run.lcores[2 * (i / (TURN * BURST)) % run.lcore_count],
                                  random_size(run.random, sizes_between(48, 400)));
    }
    for (enum mode mode = TOUCH; mode < MODES; mode++)
        time_bursts(&run, mode);
    time_large(run.lcores[0]);
    time_refusals(&run);
    hsl_heap_destroy(heap);
}

static void print_row(size_t heap_factor, size_t live_factor, size_t lcore_factor,
                      enum hsl_pages pages)
{
    struct run run = {.heap_bytes = heap_factor * USUAL_HEAP,
                      .live = live_factor * USUAL_LIVE,
                      .lcore_count = lcore_factor * USUAL_LCORES};

    memset(&best, 0xff, sizeof(best));
    for (size_t repeat = 0; repeat < REPEATS; repeat++)
        run_once(run, pages);
    printf("| %zu | %zu | %zu |", run.heap_bytes / MIB, run.live, run.lcore_count);
    for (enum mode mode = TOUCH; mode < MODES; mode++) {
        uint64_t sum = 0, worst = 0;

        for (size_t i = 0; i < BURSTS; i++) {
            sum += best.bursts[mode][i];
            worst = max_size(worst, best.bursts[mode][i]);
        }
        printf(" %.1f / %.1f |", (double)sum / (BURSTS * BURST), (double)worst / 1e3);
    }
    printf(" %.0f | %.1f | %.1f |\n", (double)best.large / LARGE_PAIRS,
           (double)best.first_refusal / 1e3, (double)best.scattered_refusal / 1e3);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    enum hsl_pages pages = HSL_PAGES_2M;
    struct hsl_error error;

    if (argc > 2)
        errx(2, "usage: %s [PAGES]", argv[0]);
    if (argc == 2 && hsl_pages_parse(argv[1], &pages, &error) != 0)
        errx(2, "%s", error.message);
    printf("No allocator, local and remote: mean ns a pair / worst burst of %d in us.\n\n"
           "| heap, MiB | live | lcores | no allocator | local | remote | large pair, ns "
           "| first NULL, us | scattered NULL, us |\n"
           "|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n",
           BURST);
    print_row(1, 1, 1, pages);
    print_row(FACTOR, 1, 1, pages);
    print_row(1, 1, FACTOR, pages);
    print_row(FACTOR, FACTOR, 1, pages);
    print_row(FACTOR, FACTOR, FACTOR, pages);
    return 0;
}
