/* SPDX-License-Identifier: BSD-3-Clause */
#include "worker.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "application.h"
#include "footprint.h"
#include "random.h"

/* Replacements that a larson thread makes before it hands over, per live object. */
#define LARSON_ROUNDS 10

struct thread {
    struct lane lane;
    unsigned index;
    uint64_t ns;
    uint64_t faults;
};

static struct adapter *adapters;
static struct application *applications;
static const struct adapter *adapter;
static loop_function *loop;
static struct plan plan;
static struct thread *threads;
static struct sample sample;
static pthread_barrier_t barrier; /* of the threads and main: before and after each run */
static uint64_t run_pairs;        /* of the next run */

void adapter_register(struct adapter *added)
{
    added->next = adapters;
    adapters = added;
}

void application_register(struct application *added)
{
    added->next = applications;
    applications = added;
}

uint64_t clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void answer(const struct sample *answered)
{
    if (send(STDIN_FILENO, answered, sizeof(*answered), MSG_NOSIGNAL) < 0)
        _exit(EXIT_FAILURE);
}

void worker_fail(const char *format, ...)
{
    struct sample failure = {.out_of_memory = sample.out_of_memory};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(failure.error, sizeof(failure.error), format, arguments);
    va_end(arguments);
    answer(&failure);
    _exit(EXIT_FAILURE);
}

void worker_out_of_memory(void)
{
    sample.out_of_memory = true;
    worker_fail("ran out of memory");
}

void worker_corrupted(void)
{
    worker_fail("an object was overwritten or misaligned");
}

uint64_t faults_of(int who)
{
    struct rusage usage;

    getrusage(who, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

void sample_note_memory(struct sample *noted, void *const *objects, size_t count)
{
    static unsigned pages;
    struct footprint now = footprint_read(objects, count);

    pages |= now.pages;
    footprint_name_pages(pages, noted->pages, sizeof(noted->pages));
    noted->resident = max_size(noted->resident, now.resident);
}

void worker_note_peak(const struct lane *lane)
{
    if (lane != &threads[0].lane)
        return;
    uint64_t faults = faults_of(RUSAGE_THREAD);
    void *const *objects = lane->out != NULL ? lane->out->slots[0] : lane->slots;
    size_t count = lane->out != NULL ? BURST : plan.workload.live;

    for (size_t i = 0; i < count && (plan.allocator.kind & KINDS_ALIGNED); i++) {
        if ((uintptr_t)objects[i] % OBJECT_ALIGN != 0)
            worker_corrupted();
    }
    sample_note_memory(&sample, objects, count);
    if (adapter->inspect != NULL)
        sample.used = max_size(sample.used, adapter->inspect());
    threads[0].faults -= faults_of(RUSAGE_THREAD) - faults;
}

/* What one round of the loop does. */
static uint64_t round_pairs(void)
{
    switch (plan.workload.loop) {
    case LOOP_ORDERED:
    case LOOP_SURGE:
    case LOOP_SHIFT:
        return plan.workload.live;
    case LOOP_LARSON:
        return plan.workload.live * LARSON_ROUNDS;
    default:
        return BURST;
    }
}

static cpu_set_t cpu_set_of(unsigned thread)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(plan.cpus[thread], &cpus);
    return cpus;
}

static pthread_t thread_start(void *(*function)(void *), struct thread *thread)
{
    pthread_attr_t attributes;
    pthread_t id;
    cpu_set_t cpus = cpu_set_of(thread->index);

    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
    int error = pthread_create(&id, &attributes, function, thread);

    if (error != 0)
        worker_fail("no thread on CPU %d: %s", plan.cpus[thread->index], strerror(error));
    pthread_attr_destroy(&attributes);
    return id;
}

static void *larson_successor(void *argument)
{
    struct thread *thread = argument;

    thread->lane.handle = adapter->attach();
    loop(&thread->lane, round_pairs());
    adapter->detach(thread->lane.handle);
    thread->faults += faults_of(RUSAGE_THREAD);
    return NULL;
}

static void order_make(struct lane *lane)
{
    size_t live = plan.workload.live;
    size_t even = divide_up(live, 2);

    for (size_t i = 0; i < live; i++) {
        size_t other = i;

        if (plan.workload.order == ORDER_RANDOM) {
            lane->random = random_next(lane->random);
            other = random_slot(lane->random, i + 1);
            lane->order[i] = lane->order[other];
        }
        if (plan.workload.order == ORDER_LIFO)
            lane->order[other] = live - 1 - i;
        else if (plan.workload.order == ORDER_INTERLEAVED)
            lane->order[other] = i < even ? 2 * i : 2 * (i - even) + 1;
        else
            lane->order[other] = i;
    }
}

static void lane_prepare(struct lane *lane)
{
    enum loop kind = plan.workload.loop;
    size_t live = plan.workload.live;
    size_t slots = max_size(kind == LOOP_SHIFT ? 2 * live : live, BURST);

    lane->slots = harness_alloc(slots * sizeof(void *) + live * sizeof(uint32_t));
    lane->order = lane->burst_ns = (uint32_t *)(lane->slots + slots);
    if (kind == LOOP_ORDERED || kind == LOOP_SHIFT)
        order_make(lane);
    lane->handle = adapter->attach();
    if (plan.workload.ballast_size != 0)
        ballast_load(adapter, lane);
    if (kind <= LOOP_LARSON || kind == LOOP_SHIFT)
        adapter->fill(lane);
    if (kind == LOOP_LARSON)
        adapter->detach(lane->handle);
}

/* Threads leave a barrier one wake-up apart; this lets them go together. */
static void start_together(void)
{
    static atomic_uint arrived;
    unsigned all = (atomic_fetch_add(&arrived, 1) / plan.threads + 1) * plan.threads;

    while (atomic_load(&arrived) < all)
        continue;
}

static void *thread_main(void *argument)
{
    struct thread *thread = argument;

    lane_prepare(&thread->lane);
    for (;;) {
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        start_together();
        clock_ns(); /* the first call faults in the kernel's time page */
        thread->faults = -faults_of(RUSAGE_THREAD);
        uint64_t start = clock_ns();

        if (plan.workload.loop == LOOP_LARSON) {
            for (uint64_t done = 0; done < run_pairs; done += round_pairs())
                pthread_join(thread_start(larson_successor, thread), NULL);
        } else {
            loop(&thread->lane, run_pairs);
        }
        thread->ns = clock_ns() - start;
        thread->faults += faults_of(RUSAGE_THREAD);
    }
    return NULL;
}

/* Each thread does about `pairs`. The time is that of the slowest. */
static void run(double pairs)
{
    uint64_t ns = 0;

    run_pairs = ((uint64_t)pairs / round_pairs() + 1) * round_pairs();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    sample.faults = 0;
    for (unsigned i = 0; i < plan.threads; i++) {
        ns = max_size(ns, threads[i].ns);
        sample.faults += threads[i].faults;
    }
    sample.pairs = run_pairs;
    sample.ns_per_pair = (double)ns / (double)run_pairs;
}

static void run_for(uint64_t ns)
{
    run((double)ns / sample.ns_per_pair);
}

/* Finds the pace, and replaces most of the live set so that the allocator is in its steady state.
 */
static void warm_up(void)
{
    uint64_t start = clock_ns();
    uint64_t done = 0;

    do {
        run((double)done);
        done += run_pairs;
    } while (clock_ns() - start < (done < plan.workload.live ? 10 * plan.run_ns : plan.run_ns / 2));
}

static int compare_ns(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* The worst thread's figures. */
static void surge_summarize(void)
{
    static const double ranks[PERCENTILES] = {0.5, 0.99, 0.999, 0.9999};
    size_t bursts = 2 * run_pairs / BURST;
    size_t slowest = 0;

    for (unsigned i = 0; i < plan.threads; i++) {
        uint32_t *burst_ns = threads[i].lane.burst_ns;
        size_t total = 0;

        qsort(burst_ns, bursts, sizeof(*burst_ns), compare_ns);
        for (size_t burst = 0; burst < bursts; burst++)
            total += burst_ns[burst];
        slowest = max_size(slowest, total);
        for (size_t rank = 0; rank < PERCENTILES; rank++)
            sample.burst_ns[rank] = (double)max_size((size_t)sample.burst_ns[rank],
                                                     burst_ns[(size_t)(ranks[rank] * bursts)]);
    }
    sample.ns_per_pair = (double)slowest / (double)run_pairs;
}

static void threads_start(void)
{
    threads = harness_alloc(plan.threads * (sizeof(*threads) + sizeof(struct ring)));
    struct ring *rings = (struct ring *)(threads + plan.threads);
    bool both_ways = plan.workload.loop == LOOP_EXCHANGE;

    pthread_barrier_init(&barrier, NULL, plan.threads + 1);
    for (unsigned i = 0; i < plan.threads; i++) {
        struct lane *lane = &threads[i].lane;

        threads[i].index = i;
        lane->workload = &plan.workload;
        lane->random = random_next(plan.seed + i * 0x9e3779b97f4a7c15u);
        if (loop_hands_over(plan.workload.loop)) {
            lane->out = both_ways || i % 2 == 0 ? &rings[i] : NULL;
            lane->in = both_ways || i % 2 == 1 ? &rings[i ^ 1] : NULL;
        }
        thread_start(thread_main, &threads[i]);
    }
    pthread_barrier_wait(&barrier);
}

static void sample_take(bool first)
{
    if (plan.workload.loop == LOOP_SURGE || plan.workload.loop == LOOP_SHIFT) {
        run(0);
        if (plan.workload.loop == LOOP_SURGE)
            surge_summarize();
        return;
    }
    if (first)
        warm_up();
    run_for(plan.run_ns / 4); /* other workers have had the caches since the last sample */
    run_for(plan.run_ns);
    if (first)
        worker_note_peak(&threads[0].lane);
}

static void adapter_find(void)
{
    for (adapter = adapters; adapter != NULL; adapter = adapter->next) {
        if (strcmp(adapter->name, plan.allocator.adapter) == 0)
            return;
    }
    worker_fail("not in this build, which lacks what the %s adapter needs", plan.allocator.adapter);
}

static void loop_open(void)
{
    adapter_find();
    loop = adapter->loop(plan.workload.loop);
    if (loop == NULL)
        worker_fail("has no such call");
    adapter->open(&plan);
    threads_start();
}

static const struct application *application_open(void)
{
    const struct application *application = applications;

    while (application != NULL && strcmp(application->name, plan.workload.application) != 0)
        application = application->next;
    if (application == NULL)
        worker_fail("not in this build, which lacks what %s needs", plan.workload.name);
    /* For the proof that the row's library serves malloc. */
    if (strcmp(plan.allocator.adapter, "malloc") == 0) {
        adapter_find();
        adapter->open(&plan);
    }
    application->open(&plan);
    return application;
}

const char *worker_argument(void)
{
    static char text[NAME_BYTES];

    snprintf(text, sizeof(text), "--worker-%zu-%zu", sizeof(struct plan), sizeof(struct sample));
    return text;
}

void worker_main(void)
{
    const struct application *application = NULL;
    char request;

    if (recv(STDIN_FILENO, &plan, sizeof(plan), MSG_WAITALL) != sizeof(plan)) {
        fprintf(stderr, "hugeslab-bench: %s is for its own use\n", worker_argument());
        _exit(EXIT_FAILURE);
    }
    if (plan.workload.loop == LOOP_APPLICATION) {
        cpu_set_t cpus = cpu_set_of(0);

        if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0)
            worker_fail("cannot run on CPU %d: %s", plan.cpus[0], strerror(errno));
        application = application_open();
    } else {
        loop_open();
    }
    answer(&sample);
    for (bool first = true; read(STDIN_FILENO, &request, 1) == 1; first = false) {
        if (application != NULL)
            application->measure(&plan, &sample);
        else
            sample_take(first);
        answer(&sample);
    }
    _exit(EXIT_SUCCESS);
}
