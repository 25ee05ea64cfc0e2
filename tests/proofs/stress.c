/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * stress roomy|full THREADS OPERATIONS [SEED]
 *
 * Real threads on a heap of two nodes. In a roomy heap no allocation may fail and the footprint may
 * not grow; a full one is so small that allocations fail all the time.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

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

/* Each round has new threads, which take over the lcores of the last. */
static void run_round(bool grow)
{
    pthread_t ids[MAX_THREADS];
    size_t started = 0;

    for (; started < threads; started++)
        verify(pthread_create(&ids[started], NULL, work, &workers[started]) == 0, "no thread");
    if (grow)
        rig_grow(traffic.heap, 0, rig_map(GROWTH_BYTES), GROWTH_BYTES);
    while (started > 0)
        pthread_join(ids[--started], NULL);
    verify_consistent(traffic.heap);
}

/*
 * What is live varies from round to round, so this compares what the heap takes beyond it. That
 * varies too, with what happens to be cached: growth is when it never comes down again.
 */
static void verify_no_growth(const size_t *overheads)
{
    size_t early = 0, late = SIZE_MAX;

    for (size_t round = 0; round < ROUNDS / 2; round++)
        early = max_size(early, overheads[round]);
    for (size_t round = ROUNDS - ROUNDS / 4; round < ROUNDS; round++)
        late = min_size(late, overheads[round]);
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

int main(int argc, char **argv)
{
    verify(argc == 4 || argc == 5, "usage: %s roomy|full THREADS OPERATIONS [SEED]", argv[0]);
    traffic.may_fail = strcmp(argv[1], "full") == 0;
    threads = argument(argv[2]);
    verify(traffic.may_fail || strcmp(argv[1], "roomy") == 0, "\"%s\" is no heap", argv[1]);
    verify(threads >= 2 && threads <= MAX_THREADS, "from 2 to %d threads", MAX_THREADS);

    uint64_t operations = argument(argv[3]), seed = argc == 5 ? argument(argv[4]) : 1, done = 0;
    size_t bytes = traffic.may_fail ? 4 * MIB + threads * MIB / 4 : 192 * MIB + threads * 16 * MIB;
    size_t share = divide_up(operations, ROUNDS * threads), overheads[ROUNDS];

    traffic.heap = rig_heap(rig_map(bytes), bytes, seed % 2 == 0);
    rig_grow(traffic.heap, 1, rig_map(bytes), bytes);
    traffic.pools[0] = open_pool(0);
    traffic.pools[1] = open_pool(16);
    for (size_t i = 0; i < threads; i++)
        workers[i] = (struct worker){
            .traffic = &traffic, .random = random_below(&seed, UINT64_MAX), .producer = i % 2 == 0};
    printf("KiB beyond live objects, by round:");
    for (size_t round = 0; round < ROUNDS; round++) {
        target += share;
        run_round(round == 1);
        overheads[round] =
            rig_footprint(traffic.heap) - rig_stats(traffic.heap, HSL_NODE_ANY).in_use;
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
    else
        verify_no_growth(overheads);
    rig_close(traffic.heap);
    return 0;
}
