/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Data goes back from the pool buffer that received it, by a send that does not wait. If the socket
 * is full, the connection stalls: it stops receiving, and its data is parked in the heap until the
 * client reads. So a client that does not read holds none of the buffers that the others need.
 *
 * A multishot receive can take the whole ring before the stall is known. While the heap is nearly
 * full, receives take one buffer each, so that such clients cannot use up the rest of it.
 */
#include "worker.h"

#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <hugeslab/stats.h>

#define BUFFER_GROUP 0

/* A pool buffer, or a parked copy of one. */
struct chunk {
    STAILQ_ENTRY(chunk) link;
    unsigned start, end; /* of the data still to send */
    bool parked;
    char padding[47]; /* a pool buffer's data starts on a cache line */
    char data[];
};

STAILQ_HEAD(chunks, chunk);

enum receiver {
    IDLE,
    WAITING,
    RECEIVING, /* one buffer */
    STREAMING, /* multishot */
    CANCELLING
};

struct connection {
    int socket;
    enum receiver receiver;
    bool served; /* the latest receive has had a buffer */
    bool stalled, ended, failed, changed;
    size_t sending; /* bytes in the send that is in flight */
    TAILQ_ENTRY(connection) changed_link;
    TAILQ_ENTRY(connection) receiver_link; /* while WAITING or STREAMING */
    struct chunks chunks;
    struct msghdr message;
    struct iovec vectors[RING_BUFFERS]; /* one send keeps up with all that a batch can receive */
};

/* Heap objects are 16-byte aligned, so user_data holds a connection and one of these. */
enum operation {
    ACCEPT,
    RETRY_ACCEPT,
    RECEIVE,
    SEND,
    CANCEL,
    STOP,
    OPERATION_MASK = 15
};

static void check_entered(int result)
{
    if (result < 0 && result != -EINTR)
        errx(EXIT_FAILURE, "io_uring_enter: %s", strerror(-result));
}

static struct io_uring_sqe *request(struct worker *worker, struct connection *connection,
                                    enum operation operation)
{
    struct io_uring_sqe *sqe;

    while ((sqe = io_uring_get_sqe(&worker->ring)) == NULL)
        check_entered(io_uring_submit(&worker->ring));
    io_uring_sqe_set_data64(sqe, (uintptr_t)connection | operation);
    worker->requests++;
    return sqe;
}

static void release_first(struct worker *worker, struct chunks *chunks)
{
    struct chunk *chunk = STAILQ_FIRST(chunks);

    STAILQ_REMOVE_HEAD(chunks, link);
    if (chunk->parked)
        hsl_free(worker->lcore, chunk);
    else
        hsl_pool_put(worker->lcore, worker->pool, chunk);
}

/* If the heap is full the data stays in its pool buffer: others then wait, and nothing is lost. */
static void enqueue(struct worker *worker, struct connection *connection, struct chunk *chunk)
{
    unsigned bytes = chunk->end - chunk->start;
    struct chunk *copy = connection->stalled && !chunk->parked
                             ? hsl_alloc(worker->lcore, sizeof(*copy) + bytes)
                             : NULL;

    if (copy != NULL) {
        *copy = (struct chunk){.end = bytes, .parked = true};
        memcpy(copy->data, chunk->data + chunk->start, bytes);
        hsl_pool_put(worker->lcore, worker->pool, chunk);
        worker->counts.parked += bytes;
        chunk = copy;
    }
    STAILQ_INSERT_TAIL(&connection->chunks, chunk, link);
}

static void stall(struct worker *worker, struct connection *connection)
{
    struct chunk *next = STAILQ_FIRST(&connection->chunks);

    connection->stalled = true;
    STAILQ_INIT(&connection->chunks);
    for (struct chunk *chunk; (chunk = next) != NULL;) {
        next = STAILQ_NEXT(chunk, link);
        enqueue(worker, connection, chunk);
    }
}

static void set_receiver(struct worker *worker, struct connection *connection, enum receiver state)
{
    if (connection->receiver == WAITING)
        TAILQ_REMOVE(&worker->waiting, connection, receiver_link);
    else if (connection->receiver == STREAMING)
        TAILQ_REMOVE(&worker->streaming, connection, receiver_link);
    connection->receiver = state;
    /* One that found no buffer at all goes first, or a busy client could keep its place forever. */
    if (state == WAITING && !connection->served)
        TAILQ_INSERT_HEAD(&worker->waiting, connection, receiver_link);
    else if (state == WAITING)
        TAILQ_INSERT_TAIL(&worker->waiting, connection, receiver_link);
    else if (state == STREAMING)
        TAILQ_INSERT_TAIL(&worker->streaming, connection, receiver_link);
}

static void note_change(struct worker *worker, struct connection *connection)
{
    if (!connection->changed)
        TAILQ_INSERT_TAIL(&worker->changed, connection, changed_link);
    connection->changed = true;
}

static void start_accept(struct worker *worker)
{
    if (!worker->stopping)
        io_uring_prep_multishot_accept(request(worker, NULL, ACCEPT), worker->listener, NULL, NULL,
                                       SOCK_CLOEXEC);
}

static void start_receive(struct worker *worker, struct connection *connection, bool multishot)
{
    struct io_uring_sqe *sqe = request(worker, connection, RECEIVE);

    if (multishot)
        io_uring_prep_recv_multishot(sqe, connection->socket, NULL, 0, 0);
    else
        io_uring_prep_recv(sqe, connection->socket, NULL, 0, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = BUFFER_GROUP;
    set_receiver(worker, connection, multishot ? STREAMING : RECEIVING);
    connection->served = false;
}

static void cancel_receive(struct worker *worker, struct connection *connection)
{
    io_uring_prep_cancel64(request(worker, NULL, CANCEL), (uintptr_t)connection | RECEIVE, 0);
    set_receiver(worker, connection, CANCELLING);
}

static void start_send(struct worker *worker, struct connection *connection)
{
    size_t count = 0;

    for (struct chunk *chunk = STAILQ_FIRST(&connection->chunks);
         chunk != NULL && count < RING_BUFFERS; chunk = STAILQ_NEXT(chunk, link)) {
        connection->vectors[count++] =
            (struct iovec){chunk->data + chunk->start, chunk->end - chunk->start};
        connection->sending += chunk->end - chunk->start;
    }
    connection->message = (struct msghdr){.msg_iov = connection->vectors, .msg_iovlen = count};
    io_uring_prep_sendmsg(request(worker, connection, SEND), connection->socket,
                          &connection->message,
                          MSG_NOSIGNAL | (connection->stalled ? 0 : MSG_DONTWAIT));
}

static void on_accept(struct worker *worker, const struct io_uring_cqe *cqe)
{
    static struct __kernel_timespec pause = {.tv_nsec = 100000000};

    if (cqe->res < 0) {
        /* Most likely out of file descriptors, and trying again at once would spin. */
        if (!(cqe->flags & IORING_CQE_F_MORE) && !worker->stopping)
            io_uring_prep_timeout(request(worker, NULL, RETRY_ACCEPT), &pause, 0, 0);
        return;
    }
    if (!(cqe->flags & IORING_CQE_F_MORE))
        start_accept(worker);
    struct connection *connection = hsl_alloc(worker->lcore, sizeof(*connection));

    worker->counts.connections++;
    if (connection == NULL) {
        worker->counts.refused++;
        close(cqe->res);
        return;
    }
    *connection = (struct connection){.socket = cqe->res};
    STAILQ_INIT(&connection->chunks);
    note_change(worker, connection);
}

static void on_receive(struct worker *worker, struct connection *connection,
                       const struct io_uring_cqe *cqe)
{
    struct chunk *chunk = hsl_uring_buffers_take(worker->buffers, cqe);

    if (chunk != NULL && cqe->res > 0) {
        *chunk = (struct chunk){.end = cqe->res};
        enqueue(worker, connection, chunk);
        connection->served = true;
    } else if (chunk != NULL) {
        hsl_pool_put(worker->lcore, worker->pool, chunk);
    }
    if (cqe->res == 0)
        connection->ended = true;
    else if (cqe->res == -ENOBUFS)
        worker->counts.waits++;
    else if (cqe->res < 0 && cqe->res != -ECANCELED)
        connection->failed = true;
    if (!(cqe->flags & IORING_CQE_F_MORE))
        set_receiver(worker, connection, IDLE);
    note_change(worker, connection);
}

static void on_send(struct worker *worker, struct connection *connection, int result)
{
    size_t sent = result > 0 ? result : 0;

    worker->counts.echoed += sent;
    for (size_t rest = sent; rest > 0;) {
        struct chunk *chunk = STAILQ_FIRST(&connection->chunks);
        size_t bytes = MIN(rest, chunk->end - chunk->start);

        rest -= bytes;
        if ((chunk->start += bytes) == chunk->end)
            release_first(worker, &connection->chunks);
    }
    if (result < 0 && result != -EAGAIN && result != -ECANCELED)
        connection->failed = true;
    else if (sent < connection->sending)
        stall(worker, connection);
    else if (STAILQ_EMPTY(&connection->chunks))
        connection->stalled = false;
    connection->sending = 0;
    note_change(worker, connection);
}

static void on_completion(struct worker *worker, const struct io_uring_cqe *cqe)
{
    struct connection *connection = (void *)(uintptr_t)(cqe->user_data & ~(uint64_t)OPERATION_MASK);

    if (!(cqe->flags & IORING_CQE_F_MORE))
        worker->requests--;
    switch (cqe->user_data & OPERATION_MASK) {
    case ACCEPT:
        on_accept(worker, cqe);
        break;
    case RETRY_ACCEPT:
        start_accept(worker);
        break;
    case RECEIVE:
        on_receive(worker, connection, cqe);
        break;
    case SEND:
        on_send(worker, connection, cqe->res);
        break;
    case STOP:
        worker->stopping = true;
        io_uring_prep_cancel64(request(worker, NULL, CANCEL), 0, IORING_ASYNC_CANCEL_ANY);
        TAILQ_FOREACH(connection, &worker->waiting, receiver_link)
            note_change(worker, connection);
        break;
    }
}

/* Starts what the connection's state now calls for, or closes it. */
static void advance(struct worker *worker, struct connection *connection)
{
    bool abandoned = connection->failed || worker->stopping;
    bool wants_data = !abandoned && !connection->ended && !connection->stalled;

    if (wants_data && connection->receiver == IDLE)
        set_receiver(worker, connection, WAITING);
    else if (!wants_data && connection->receiver == WAITING)
        set_receiver(worker, connection, IDLE);
    else if (!wants_data &&
             (connection->receiver == RECEIVING || connection->receiver == STREAMING))
        cancel_receive(worker, connection);
    if (connection->sending > 0)
        return;
    while (abandoned && !STAILQ_EMPTY(&connection->chunks))
        release_first(worker, &connection->chunks);
    if (!STAILQ_EMPTY(&connection->chunks)) {
        start_send(worker, connection);
    } else if (connection->receiver == IDLE) {
        worker->counts.failed += connection->failed;
        close(connection->socket);
        hsl_free(worker->lcore, connection);
    }
}

bool worker_step(struct worker *worker)
{
    unsigned buffers = hsl_uring_buffers_refill(worker->buffers), head, seen = 0;
    struct hsl_fill fill = hsl_lcore_fill(worker->lcore);
    bool roomy = fill.used <= fill.capacity / 4 * 3;
    struct connection *connection;
    struct io_uring_cqe *cqe;

    while (!roomy && (connection = TAILQ_FIRST(&worker->streaming)) != NULL)
        cancel_receive(worker, connection);
    for (unsigned i = 0; i < buffers && (connection = TAILQ_FIRST(&worker->waiting)) != NULL; i++)
        start_receive(worker, connection, roomy);
    /* Those receives may all be of idle clients, and then the next in line must not wait. */
    check_entered(buffers > 0 && !TAILQ_EMPTY(&worker->waiting)
                      ? io_uring_submit_and_get_events(&worker->ring)
                      : io_uring_submit_and_wait(&worker->ring, 1));
    io_uring_for_each_cqe(&worker->ring, head, cqe)
    {
        on_completion(worker, cqe);
        seen++;
    }
    io_uring_cq_advance(&worker->ring, seen);
    while ((connection = TAILQ_FIRST(&worker->changed)) != NULL) {
        TAILQ_REMOVE(&worker->changed, connection, changed_link);
        connection->changed = false;
        advance(worker, connection);
    }
    return worker->requests > 0;
}

bool worker_open(struct worker *worker, struct hsl_error *error)
{
    struct io_uring_params params = {.flags = IORING_SETUP_SINGLE_ISSUER |
                                              IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_SUBMIT_ALL};
    struct hsl_uring_buffers_config config = {.pool = worker->pool,
                                              .entries = RING_BUFFERS,
                                              .group = BUFFER_GROUP,
                                              .headroom = sizeof(struct chunk)};

    /* A kernel with these flags has multishot accept and receive too. */
    if (hsl_uring_queue_init(2 * RING_BUFFERS, &worker->ring, &params, error) != 0)
        return false;
    worker->buffers = hsl_uring_buffers_create(&worker->ring, worker->lcore, &config, error);
    if (worker->buffers == NULL) {
        io_uring_queue_exit(&worker->ring);
        return false;
    }
    TAILQ_INIT(&worker->changed);
    TAILQ_INIT(&worker->waiting);
    TAILQ_INIT(&worker->streaming);
    start_accept(worker);
    io_uring_prep_poll_add(request(worker, NULL, STOP), worker->stop, POLLIN);
    return true;
}

bool worker_close(struct worker *worker, struct hsl_error *error)
{
    int result = hsl_uring_buffers_destroy(worker->buffers, error);

    io_uring_queue_exit(&worker->ring);
    return result == 0;
}
