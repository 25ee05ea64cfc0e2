/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab-echo: a TCP echo server on io_uring and hugeslab. */
#include <err.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "options.h"
#include "worker.h"

/* A client that takes nothing for this long loses its connection, and the heap gets its memory
 * back. */
#define STALL_LIMIT_MS 60000

static pthread_barrier_t all_open;

static void set_option(int socket, int level, int name, int value)
{
    if (setsockopt(socket, level, name, &value, sizeof(value)) != 0)
        err(EXIT_FAILURE, "setsockopt");
}

static const char *name_of(const struct addrinfo *address)
{
    static char name[NI_MAXHOST + NI_MAXSERV + sizeof(" port ")];
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getnameinfo(address->ai_addr, address->ai_addrlen, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(name, sizeof(name), "%s port %s", host, port);
    return name;
}

/*
 * The kernel spreads connections over the workers' listeners. The first shares its port only once
 * it has it, so a port that is in use is an error. Port 0 in `address` becomes the one obtained.
 */
static int listen_on(struct addrinfo *address, bool first)
{
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const char *name = name_of(address);

    if (listener < 0)
        err(EXIT_FAILURE, "cannot listen on %s", name);
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(listener, SOL_SOCKET, SO_REUSEPORT, !first);
    set_option(listener, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(listener, IPPROTO_TCP, TCP_USER_TIMEOUT, STALL_LIMIT_MS);
    if (bind(listener, address->ai_addr, address->ai_addrlen) != 0)
        err(EXIT_FAILURE, "cannot listen on %s", name);
    set_option(listener, SOL_SOCKET, SO_REUSEPORT, 1);
    if (listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, address->ai_addr, &address->ai_addrlen) != 0)
        err(EXIT_FAILURE, "cannot listen on %s", name);
    return listener;
}

struct thread {
    struct worker worker;
    pthread_t id;
    long faults;
};

static long page_faults(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static void *serve(void *argument)
{
    struct thread *thread = argument;
    struct hsl_error error;

    if (!worker_open(&thread->worker, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    pthread_barrier_wait(&all_open);
    thread->faults = -page_faults();
    while (worker_step(&thread->worker))
        continue;
    thread->faults += page_faults();
    if (!worker_close(&thread->worker, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    return NULL;
}

/* The thread stays on `cpu`, and its lcore and pool are on that CPU's node. */
static void start(struct thread *thread, struct hsl_heap *heap, int cpu, size_t buffers)
{
    struct worker *worker = &thread->worker;
    struct hsl_pool_config pool = {
        .count = buffers, .object_size = BUFFER_BYTES, .cache_size = RING_BUFFERS};
    struct hsl_error error;
    pthread_attr_t attributes;
    cpu_set_t cpus;

    if ((worker->lcore = hsl_lcore_attach(heap, cpu, &error)) == NULL ||
        (worker->pool = hsl_pool_create(heap, hsl_lcore_node(worker->lcore), &pool, &error)) ==
            NULL)
        errx(EXIT_FAILURE, "%s%s", error.message,
             error.code == ENOMEM ? "; raise --heap, or lower --buffers or --workers" : "");
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
    if ((errno = pthread_create(&thread->id, &attributes, serve, thread)) != 0)
        err(EXIT_FAILURE, "cannot start a worker");
    pthread_attr_destroy(&attributes);
}

/* Waits for the worker, prints its statistics, and returns how many buffers it lost. */
static uint64_t finish(struct thread *thread, size_t index)
{
    struct worker *worker = &thread->worker;
    const struct counts *counts = &worker->counts;
    struct hsl_pool_stats pool;

    pthread_join(thread->id, NULL);
    printf("worker %zu: connections=%" PRIu64 " failed=%" PRIu64 " refused=%" PRIu64
           " echoed=%" PRIu64 " parked=%" PRIu64 " waits=%" PRIu64 " faults=%ld\n",
           index, counts->connections, counts->failed, counts->refused, counts->echoed,
           counts->parked, counts->waits, thread->faults);
    close(worker->listener);
    hsl_lcore_detach(worker->lcore);
    hsl_pool_read_stats(worker->pool, &pool);
    hsl_pool_destroy(worker->pool);
    return pool.in_use;
}

int main(int argc, char **argv)
{
    static struct thread threads[MAX_WORKERS];
    struct options options = options_parse(argc, argv);
    struct hsl_node_stats stats;
    struct hsl_error error;
    struct rlimit files;
    uint64_t live_buffers = 0;
    cpu_set_t cpus;
    sigset_t signals;
    int stop = eventfd(0, EFD_CLOEXEC), cpu = -1;
    struct hsl_heap *heap = hsl_heap_create(&options.heap, &error);

    if (heap == NULL)
        errx(EXIT_FAILURE, "%s", error.message);
    if (stop < 0)
        err(EXIT_FAILURE, "eventfd");
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
        err(EXIT_FAILURE, "sched_getaffinity");
    pthread_barrier_init(&all_open, NULL, options.workers + 1);
    for (size_t i = 0; i < options.workers; i++) {
        do
            cpu = (cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(cpu, &cpus));
        threads[i].worker.listener = listen_on(options.address, i == 0);
        threads[i].worker.stop = stop;
        start(&threads[i], heap, cpu, options.buffers);
    }
    pthread_barrier_wait(&all_open);
    printf("listening on %s, on %s pages\n", name_of(options.address),
           hsl_pages_name(hsl_heap_region(heap, 0)->pages));
    fflush(stdout);

    sigwait(&signals, &(int){0});
    eventfd_write(stop, 1);
    for (size_t i = 0; i < options.workers; i++)
        live_buffers += finish(&threads[i], i);
    hsl_stats_node(heap, HSL_NODE_ANY, &stats);
    printf("heap: reserved=%" PRIu64 " high_water=%" PRIu64 " live_bytes=%" PRIu64
           " live_buffers=%" PRIu64 "\n",
           stats.reserved, stats.high_water, stats.in_use, live_buffers);
    hsl_heap_destroy(heap);
    freeaddrinfo(options.address);
    if (fflush(stdout) != 0)
        err(EXIT_FAILURE, "cannot write the statistics");
    return stats.in_use == 0 && live_buffers == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
