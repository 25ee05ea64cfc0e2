/* SPDX-License-Identifier: BSD-3-Clause */
/* Zero-copy sends. */
#include "common.h"

static struct hsl_pool *pool;
static struct hsl_uring_table *table;
static struct hsl_uring_send sending;

static void set_up(void)
{
    ring_open();
    fixture_open(6 * MIB);
    pool = pool_of(1, MIB);
    table = registered(pool);
    sending = (struct hsl_uring_send){.object = hsl_pool_get(the.lcore, pool), .pool = pool};
    paint(sending.object, MIB, 1);
}

static int tear_down(void **state)
{
    assert_int_equal(hsl_uring_unregister(table), 0);
    table = NULL;
    return ring_close(state);
}
#define SEND_TEST(name) cmocka_unit_test_teardown(name, tear_down)

static void start_send(int socket, size_t bytes)
{
    require(hsl_uring_prep_send_zc(io_uring_get_sqe(&ring), table, &sending, socket, sending.object,
                                   bytes, 0) == 0);
    require(io_uring_submit(&ring) == 1);
}

/* The object stays in use until the last completion of `requests`. Returns the last result. */
static int finish(unsigned requests)
{
    unsigned results = 0, notifications_due = 0;
    int result = 0;

    while (results < requests || notifications_due > 0) {
        const struct io_uring_cqe *cqe = next_completion();

        assert_int_equal(pool_in_use(pool), 1);
        assert_ptr_equal(io_uring_cqe_get_data(cqe), &sending);
        if (cqe->flags & IORING_CQE_F_NOTIF) {
            notifications_due--;
        } else {
            result = cqe->res;
            results++;
            notifications_due += (cqe->flags & IORING_CQE_F_MORE) != 0;
        }
        assert_int_equal(hsl_uring_send_complete(the.lcore, &sending, cqe),
                         results == requests && notifications_due == 0);
    }
    assert_int_equal(pool_in_use(pool), 0);
    assert_int_equal(io_uring_cq_ready(&ring), 0);
    return result;
}

static void expect_data(int socket, size_t bytes)
{
    static char received[MIB];
    size_t total = 0;

    /* The kernel continues a send on this thread, which cuts a blocking receive short. */
    while (total < bytes) {
        ssize_t result = TEMP_FAILURE_RETRY(recv(socket, received + total, bytes - total, 0));

        require(result > 0);
        total += result;
    }
    require(is_painted(received, bytes, 1));
}

TEST(an_object_larger_than_the_socket_holds_is_sent_whole)
{
    set_up();
    struct sockets sockets = connected();

    start_send(sockets.near, MIB);
    assert_int_equal(io_uring_cq_ready(&ring), 0);
    expect_data(sockets.far, MIB);
    assert_int_equal(finish(1), MIB);
    disconnect(sockets);
}

TEST(an_object_sent_to_two_sockets_waits_for_both)
{
    set_up();
    struct sockets first = connected(), second = connected();

    start_send(first.near, MIB);
    start_send(second.near, MIB);
    expect_data(first.far, MIB);
    expect_data(second.far, MIB);
    assert_int_equal(finish(2), MIB);
    disconnect(first);
    disconnect(second);
}

TEST(a_reset_in_mid_send_frees_the_object)
{
    set_up();
    struct sockets sockets = connected();

    start_send(sockets.near, MIB);
    close(sockets.far); /* with data unread */
    /* The socket took a part before the reset, and the kernel reports that in place of the error.
     */
    assert_in_range(finish(1), 1, MIB - 1);
    close(sockets.near);
}

TEST(each_kind_of_failure_frees_the_object)
{
    set_up();
    struct sockets sockets = connected();
    int local[2];

    require(shutdown(sockets.near, SHUT_WR) == 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, local) == 0);
    const int failures[][2] = {{sockets.near, EPIPE}, {-1, EBADF}, {local[0], EOPNOTSUPP}};

    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        start_send(failures[i][0], 100);
        assert_int_equal(finish(1), -failures[i][1]);
        sending.object = hsl_pool_get(the.lcore, pool);
    }
    disconnect(sockets);
    disconnect((struct sockets){local[0], local[1]});
}

TEST(an_unregistered_object_is_refused_or_sent_without_the_table)
{
    set_up();
    struct sockets sockets = connected();
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    const struct io_uring_cqe *cqe;
    struct message {
        struct hsl_uring_send send;
        char data[1000];
    } *message = hsl_alloc(the.lcore, sizeof(*message));

    require(message != NULL);
    message->send = (struct hsl_uring_send){.object = message};
    paint(message->data, 1000, 1);
    assert_int_equal(
        hsl_uring_prep_send_zc(sqe, table, &message->send, sockets.near, message->data, 1000, 0),
        -EFAULT);
    assert_int_equal(
        hsl_uring_prep_send_zc(sqe, NULL, &message->send, sockets.near, message->data, 4 * GIB, 0),
        -E2BIG);
    assert_int_equal(
        hsl_uring_prep_send_zc(sqe, NULL, &message->send, sockets.near, message->data, 1000, 0), 0);
    cqe = next_completion();
    require(cqe->res == 1000 && !hsl_uring_send_complete(the.lcore, &message->send, cqe));
    expect_data(sockets.far, 1000);
    cqe = next_completion();
    require(hsl_uring_send_complete(the.lcore, &message->send, cqe));
    hsl_pool_destroy(pool);
    assert_heap_empty();
    disconnect(sockets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEND_TEST(an_object_larger_than_the_socket_holds_is_sent_whole),
        SEND_TEST(an_object_sent_to_two_sockets_waits_for_both),
        SEND_TEST(a_reset_in_mid_send_frees_the_object),
        SEND_TEST(each_kind_of_failure_frees_the_object),
        SEND_TEST(an_unregistered_object_is_refused_or_sent_without_the_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
