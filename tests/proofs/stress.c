/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * stress roomy|full|steady THREADS OPERATIONS [SEED]
 *
 * Real threads on a heap of two nodes. In a roomy heap no allocation may fail; a full one is so
 * small that allocations fail all the time. A steady run is a roomy one whose footprint may not
 * grow. Its workers take turns on one thread, so that a seed always gives the same figures.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "debug/sample.h"
#include "traffic.h"

#define ROUNDS 16
#define MAX_THREADS 256
#define GROWTH_BYTES (2 * MIB)

static struct traffic traffic = {.nodes = 2};
static struct worker workers[MAX_THREADS];
static size_t threads;
static uint64_t target; /* each worker's operations at the end of this round */

static void *work(void *context)
{
    struct worker *worker = context;

    while (worker->operations < target)
        worker_step(worker);
    return NULL;
}

static void work_in_turn(void)
{
    for (bool busy = true; busy;) {
        busy = false;
        for (struct worker *worker = workers; worker < workers + threads; worker++) {
            if (worker->operations < target) {
                worker_step(worker);
                busy = true;
            }
        }
    }
}

/* Each round has new threads, which take over the lcores of the last. */
static void run_round(bool grow)
{
    pthread_t ids[MAX_THREADS];
    size_t started = 0;

    for (; started < threads && !traffic.in_turn; started++)
        verify(pthread_create(&ids[started], NULL, work, &workers[started]) == 0, "no thread");
    if (grow)
        rig_grow(traffic.heap, 0, rig_map(GROWTH_BYTES), GROWTH_BYTES);
    if (traffic.in_turn)
        work_in_turn();
    while (started > 0)
        pthread_join(ids[--started], NULL);
    verify_consistent(traffic.heap);
    verify(hsl_budget_used(traffic.budget) == traffic.charged,
           "the budget counts %zu bytes, and its objects have %zu", hsl_budget_used(traffic.budget),
           traffic.charged);
}

/* In a steady run, without what happens to be cached, which has a bound of its own. */
static size_t overhead(void)
{
    for (size_t i = 0; i < threads && traffic.in_turn; i++) {
        if (workers[i].lcore != NULL)
            hsl_lcore_flush(workers[i].lcore);
    }
    return rig_footprint(traffic.heap) - rig_stats(traffic.heap, HSL_NODE_ANY).in_use;
}

/*
 * What is live varies from round to round, so this compares what the heap takes beyond it: its peak
 * in the last quarter of the run with that in the second. The first quarter warms up.
 */
static void verify_no_growth(const size_t *overheads)
{
    size_t early = 0, late = 0;

    for (size_t round = 0; round < ROUNDS / 4; round++) {
        early = max_size(early, overheads[ROUNDS / 4 + round]);
        late = max_size(late, overheads[ROUNDS - 1 - round]);
    }
    verify(late <= early + early / 4, "the footprint beyond live objects grew from %zu to %zu KiB",
           early / KIB, late / KIB);
}

/* Too few objects for the mailboxes, so that they run out at times. */
static struct hsl_pool *open_pool(size_t cache_size)
{
    struct hsl_pool_config config = {
        .count = 1000, .object_size = POOL_OBJECT, .cache_size = cache_size};
    struct hsl_error error;
    struct hsl_pool *pool = hsl_pool_create(traffic.heap, 0, &config, &error);

    verify(pool != NULL, "%s", error.message);
    return pool;
}

static void close_pool(struct hsl_pool *pool)
{
    struct hsl_pool_stats stats;

    hsl_pool_read_stats(pool, &stats);
    verify(stats.available == stats.count, "a pool lost %" PRIu64 " objects",
           stats.count - stats.available);
    hsl_pool_destroy(pool);
}

/* Long runs keep clear of 1 GiB boundaries, so where those lie must not be left to chance. */
static char *map_on_gib(size_t bytes)
{
    return (char *)align_up((uintptr_t)rig_map(bytes + GIB), GIB);
}

int main(int argc, char **argv)
{
    verify(argc == 4 || argc == 5, "usage: %s roomy|full|steady THREADS OPERATIONS [SEED]",
           argv[0]);
    traffic.may_fail = strcmp(argv[1], "full") == 0;
    traffic.in_turn = strcmp(argv[1], "steady") == 0;
    threads = argument(argv[2]);
    verify(traffic.may_fail || traffic.in_turn || strcmp(argv[1], "roomy") == 0,
           "\"%s\" is no heap", argv[1]);
    verify(threads >= 2 && threads <= MAX_THREADS, "from 2 to %d threads", MAX_THREADS);

    uint64_t operations = argument(argv[3]), seed = argc == 5 ? argument(argv[4]) : 1, done = 0;
    size_t bytes = traffic.may_fail ? 4 * MIB + threads * MIB / 4 : 192 * MIB + threads * 16 * MIB;
    size_t share = divide_up(operations, ROUNDS * threads), overheads[ROUNDS];
    struct hsl_heap *heap = rig_heap(map_on_gib(bytes), bytes, seed % 2 == 0);

    traffic.heap = heap;
    rig_grow(traffic.heap, 1, map_on_gib(bytes), bytes);
    /* The profiler goes by the clock, so not where a run has to repeat. */
    if (seed % 2 == 0 && !traffic.in_turn) {
        struct profile *profile = hsl_profile_format(rig_map(MIB), MIB);

        verify(hsl_sampler_install(heap->shared, profile), "the heap has a profile");
        hsl_sampler_start(heap->shared, 4 * KIB);
    }
    traffic.budget = rig_budget(traffic.heap, BUDGET_LIMIT);
    traffic.pools[0] = open_pool(0);
    traffic.pools[1] = open_pool(16);
    for (size_t i = 0; i < threads; i++)
        workers[i] = (struct worker){
            .traffic = &traffic, .random = random_below(&seed, UINT64_MAX), .producer = i % 2 == 0};
    printf("KiB beyond live objects, by round:");
    for (size_t round = 0; round < ROUNDS; round++) {
        target += share;
        run_round(round == 1);
        overheads[round] = overhead();
        printf(" %zu", overheads[round] / KIB);
        fflush(stdout);
    }
    for (size_t i = 0; i < threads; i++) {
        worker_finish(&workers[i]);
        done += workers[i].operations;
    }
    close_pool(traffic.pools[0]);
    close_pool(traffic.pools[1]);
    verify_empty(traffic.heap);

    struct hsl_events events = rig_stats(traffic.heap, HSL_NODE_ANY).events;

    printf("\n%" PRIu64 " operations on %zu threads: %" PRIu64 " remote frees, %" PRIu64
           " ring overflows, %" PRIu64 " failed allocations\n",
           done, threads, events.remote_frees, events.ring_overflows, events.failed_allocations);
    fflush(stdout);
    verify(events.remote_frees > 0, "the run was too short to prove anything");
    if (traffic.may_fail)
        verify(events.failed_allocations > 0, "the heap never filled");
    if (traffic.in_turn)
        verify_no_growth(overheads);
    rig_close(traffic.heap);
    return 0;
}
