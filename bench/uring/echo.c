/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-echo's worker, with BURST clients on loopback that each have one message in flight. The
 * clients take turns with it on one thread, so only the server is timed and no wake-up adds noise.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

#include "echo/worker.h"
#include "program.h"

/* A socket holds a whole one, so the server never waits for the client. */
#define MAX_MESSAGE (32 * KIB)

static struct worker worker;
static int clients[BURST];
static size_t message_bytes;
static uint64_t *message, *reply;
static void *buffers[BURST];

static int socket_open(void)
{
    int opened = program_check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");

    program_check(setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)),
                  "setsockopt");
    return opened;
}

static void echo_open(const struct plan *plan)
{
    static const struct hsl_pool_config pool = {
        .count = DEFAULT_BUFFERS, .object_size = BUFFER_BYTES, .cache_size = RING_BUFFERS};
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&loopback;
    socklen_t length = sizeof(loopback);
    struct hsl_error error;

    message_bytes = align_up(plan->workload.max_size, sizeof(*message));
    if (message_bytes > MAX_MESSAGE)
        worker_fail("takes messages of up to %zu KiB", MAX_MESSAGE / KIB);
    message = harness_alloc(message_bytes);
    reply = harness_alloc(message_bytes);
    worker.pool = program_pool(plan, &pool, &worker.lcore);
    if (hsl_pool_get_bulk(worker.lcore, worker.pool, buffers, BURST) != 0)
        worker_out_of_memory();
    for (size_t i = 0; i < BURST; i++)
        hsl_pool_put(worker.lcore, worker.pool, buffers[i]);
    worker.stop = program_check(eventfd(0, EFD_CLOEXEC), "eventfd");
    worker.listener = socket_open();
    program_check(bind(worker.listener, address, length), "bind");
    program_check(listen(worker.listener, BURST), "listen");
    program_check(getsockname(worker.listener, address, &length), "getsockname");
    if (!worker_open(&worker, &error))
        worker_fail("%s", error.message);
    for (size_t i = 0; i < BURST; i++) {
        clients[i] = socket_open();
        program_check(connect(clients[i], address, length), "connect");
    }
}

static uint64_t echo_round(void)
{
    uint64_t stamp = worker.counts.echoed, goal = stamp + BURST * message_bytes;
    size_t last = message_bytes / sizeof(*message) - 1;

    for (size_t i = 0; i < BURST; i++) {
        message[0] = message[last] = stamp + i;
        if (send(clients[i], message, message_bytes, MSG_DONTWAIT) != (ssize_t)message_bytes)
            worker_fail("a socket's buffer does not hold %zu bytes", message_bytes);
    }
    uint64_t start = clock_ns();

    while (worker.counts.echoed < goal)
        worker_step(&worker);
    uint64_t ns = clock_ns() - start;

    for (size_t i = 0; i < BURST; i++) {
        message[0] = message[last] = stamp + i;
        if (recv(clients[i], reply, message_bytes, MSG_WAITALL) != (ssize_t)message_bytes ||
            memcmp(reply, message, message_bytes) != 0)
            worker_corrupted();
    }
    return ns;
}

const struct program echo_program = {echo_open, echo_round, buffers};
