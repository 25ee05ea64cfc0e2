/* SPDX-License-Identifier: BSD-3-Clause */
#include "common.h"

#include <netinet/in.h>

struct io_uring ring;
struct hsl_error error;
static bool ring_is_open;

void ring_open(void)
{
    /* By liburing alone, so that a fault in the library cannot make the tests skip. */
    int result = io_uring_queue_init(64, &ring, IORING_SETUP_SINGLE_ISSUER);

    ring_is_open = result == 0;
    if (!ring_is_open)
        skip_because("this needs the io_uring of Linux 6.0: %s", strerror(-result));
}

int ring_close(void **state)
{
    if (ring_is_open)
        io_uring_queue_exit(&ring);
    ring_is_open = false;
    return fixture_close(state);
}

const struct io_uring_cqe *next_completion(void)
{
    static struct io_uring_cqe copy;
    struct io_uring_cqe *cqe;

    require(io_uring_submit(&ring) >= 0);
    require(io_uring_wait_cqe_timeout(&ring, &cqe, &(struct __kernel_timespec){.tv_sec = 10}) == 0);
    copy = *cqe;
    io_uring_cqe_seen(&ring, cqe);
    return &copy;
}

struct hsl_uring_table *registered(const struct hsl_pool *pool)
{
    struct hsl_uring_table *table = pool != NULL
                                        ? hsl_uring_register_pool(&ring, the.heap, pool, &error)
                                        : hsl_uring_register_heap(&ring, the.heap, &error);

    if (table == NULL && error.code == ENOMEM && strstr(error.message, "RLIMIT_MEMLOCK") != NULL)
        skip_because("%s", error.message);
    fail_unless(table != NULL, "%s", error.message);
    return table;
}

struct hsl_pool *pool_of(size_t count, size_t object_size)
{
    struct hsl_pool_config config = {.count = count, .object_size = object_size};
    struct hsl_pool *pool = hsl_pool_create(the.heap, HSL_NODE_ANY, &config, &error);

    fail_unless(pool != NULL, "%s", error.message);
    return pool;
}

size_t pool_in_use(const struct hsl_pool *pool)
{
    struct hsl_pool_stats stats;

    hsl_pool_read_stats(pool, &stats);
    return stats.in_use;
}

static int small_socket(void)
{
    int opened = socket(AF_INET, SOCK_STREAM, 0), bytes = 64 * KIB;

    require(opened >= 0 && setsockopt(opened, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes)) == 0 &&
            setsockopt(opened, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes)) == 0);
    return opened;
}

struct sockets connected(void)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&loopback;
    socklen_t length = sizeof(loopback);
    int listener = small_socket();
    struct sockets sockets = {.near = small_socket()};

    require(bind(listener, address, length) == 0 && listen(listener, 1) == 0 &&
            getsockname(listener, address, &length) == 0 &&
            connect(sockets.near, address, length) == 0);
    sockets.far = accept(listener, NULL, NULL);
    require(sockets.far >= 0);
    close(listener);
    return sockets;
}

void disconnect(struct sockets sockets)
{
    close(sockets.near);
    close(sockets.far);
}
