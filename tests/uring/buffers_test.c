/* SPDX-License-Identifier: BSD-3-Clause */
/* Provided-buffer rings. */
#include <pthread.h>

#include "common.h"
#include "uring/buffers.h"

#define GROUP 7
#define BUNDLE (1U << 4) /* IORING_RECVSEND_BUNDLE */
#define BUNDLE_ENTRIES 16
#define HEADROOM 16
#define OBJECT_BYTES 116
#define DATA_BYTES (OBJECT_BYTES - HEADROOM)

static struct hsl_pool *pool;
static struct hsl_uring_buffers *buffers;
static struct sockets sockets;

static void set_up(size_t objects, unsigned entries)
{
    ring_open();
    fixture_open(16 * MIB);
    pool = pool_of(objects, OBJECT_BYTES);
    buffers = hsl_uring_buffers_create(
        &ring, the.lcore, &(struct hsl_uring_buffers_config){pool, entries, GROUP, HEADROOM},
        &error);
    fail_unless(buffers != NULL, "%s", error.message);
    sockets = connected();
}

static void tear_down(void)
{
    assert_int_equal(hsl_uring_buffers_destroy(buffers, &error), 0);
    assert_int_equal(pool_in_use(pool), 0);
    hsl_pool_destroy(pool);
    assert_heap_empty();
    disconnect(sockets);
}

static struct io_uring_sqe *start_receive(bool multishot)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);

    (multishot ? io_uring_prep_recv_multishot : io_uring_prep_recv)(sqe, sockets.near, NULL, 0, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = GROUP;
    return sqe;
}

static void send_message(uint64_t seed)
{
    char message[DATA_BYTES];

    paint(message, sizeof(message), seed);
    assert_int_equal(write(sockets.far, message, sizeof(message)), sizeof(message));
}

static char *receive_message(uint64_t seed)
{
    send_message(seed);
    start_receive(false);
    const struct io_uring_cqe *cqe = next_completion();
    char *object = hsl_uring_buffers_take(buffers, cqe);

    assert_int_equal(cqe->res, DATA_BYTES);
    require(object != NULL && is_painted(object + HEADROOM, DATA_BYTES, seed));
    assert_null(hsl_uring_buffers_take(buffers, cqe));
    return object;
}

static void *put_on_other_lcore(void *object)
{
    hsl_pool_put(the.other, pool, object);
    return NULL;
}

TEST(a_kept_buffer_is_replaced_and_may_be_freed_elsewhere)
{
    set_up(5, 4);
    char *kept = receive_message(1);
    pthread_t thread;

    /* Past the wrap of the ring's 16-bit tail. */
    for (uint64_t seed = 2; seed < 66000; seed++) {
        assert_int_equal(hsl_uring_buffers_refill(buffers), 4);
        hsl_pool_put(the.lcore, pool, receive_message(seed));
    }
    require(is_painted(kept + HEADROOM, DATA_BYTES, 1));
    require(hsl_pool_get(the.lcore, pool) != NULL);
    assert_int_equal(hsl_uring_buffers_refill(buffers), 3);
    require(pthread_create(&thread, NULL, put_on_other_lcore, kept) == 0);
    pthread_join(thread, NULL);
    assert_int_equal(hsl_uring_buffers_refill(buffers), 4);
    assert_int_equal(hsl_uring_buffers_destroy(buffers, &error), 0);
    assert_int_equal(pool_in_use(pool), 1);
    disconnect(sockets);
}

TEST(the_kernel_writes_neither_the_headroom_nor_past_the_object)
{
    set_up(1, 1);
    char *object = hsl_pool_at(pool, 0);

    paint(object, HEADROOM, 9);
    send_message(1);
    assert_ptr_equal(receive_message(1), object);
    require(is_painted(object, HEADROOM, 9));
    hsl_pool_put(the.lcore, pool, object);
    tear_down();
}

TEST(an_empty_ring_loses_nothing)
{
    static char sent[50 * DATA_BYTES], received[sizeof(sent)];
    struct objects held = {0};
    size_t total = 0, dry = 0;

    set_up(3, 128);
    paint(sent, sizeof(sent), 1);
    assert_int_equal(write(sockets.far, sent, sizeof(sent)), sizeof(sent));
    shutdown(sockets.far, SHUT_WR);
    start_receive(true);
    for (bool ended = false; !ended;) {
        const struct io_uring_cqe *cqe = next_completion();
        char *object = hsl_uring_buffers_take(buffers, cqe);

        if (object != NULL)
            objects_add(&held, object);
        if (cqe->res > 0) {
            require(object != NULL && total + cqe->res <= sizeof(received));
            memcpy(received + total, object + HEADROOM, cqe->res);
            total += cqe->res;
            continue;
        }
        ended = cqe->res == 0;
        if (!ended) {
            assert_int_equal(cqe->res, -ENOBUFS);
            assert_int_equal(hsl_uring_buffers_refill(buffers), 0);
            start_receive(true);
            dry++;
        }
        while (held.count > 0)
            hsl_pool_put(the.lcore, pool, held.at[--held.count]);
        assert_int_equal(hsl_uring_buffers_refill(buffers), 3);
    }
    assert_int_equal(dry, 50 / 3);
    assert_int_equal(total, sizeof(sent));
    assert_memory_equal(received, sent, sizeof(sent));
    free(held.at);
    tear_down();
}

TEST(teardown_returns_buffers_whose_completions_were_never_taken)
{
    set_up(HSL_URING_MAX_ENTRIES + 1, HSL_URING_MAX_ENTRIES);
    assert_int_equal(pool_in_use(pool), HSL_URING_MAX_ENTRIES);
    send_message(1);
    start_receive(false);
    assert_int_equal(next_completion()->res, DATA_BYTES);
    tear_down();
    assert_int_equal(hsl_uring_buffers_destroy(NULL, NULL), 0);
}

/* Bytes of one endless stream, so that a lost, repeated or misplaced buffer shows. */
static size_t stream_sent, stream_received;

static void set_up_bundles(void)
{
    set_up(BUNDLE_ENTRIES + 5, BUNDLE_ENTRIES);
    if (!(ring.features & 1U << 14))
        skip_because("this needs the bundles of Linux 6.10");
    assert_int_equal(hsl_uring_require(&ring, HSL_URING_BUNDLES, &error), 0);
    stream_sent = stream_received = 0;
}

static void send_stream(size_t bytes)
{
    unsigned char data[3 * BUNDLE_ENTRIES * DATA_BYTES];

    require(bytes <= sizeof(data));
    for (size_t i = 0; i < bytes; i++)
        data[i] = (unsigned char)(stream_sent++ % 251);
    assert_int_equal(write(sockets.far, data, bytes), bytes);
}

/* The completion's data lies at `position` in the stream. Returns the number of its buffers. */
static int take_stream(const struct io_uring_cqe *cqe, size_t position)
{
    void *objects[BUNDLE_ENTRIES];
    size_t bytes[BUNDLE_ENTRIES], total = 0;
    int count = hsl_uring_buffers_take_bundle(buffers, cqe, objects, bytes, BUNDLE_ENTRIES);

    require(count >= 0);
    for (int i = 0; i < count; i++) {
        const unsigned char *data = (unsigned char *)objects[i] + HEADROOM;

        assert_in_range(bytes[i], 1, DATA_BYTES);
        for (size_t at = 0; at < bytes[i]; at++)
            assert_int_equal(data[at], (position + total++) % 251);
        hsl_pool_put(the.lcore, pool, objects[i]);
    }
    assert_int_equal(total, cqe->res > 0 ? cqe->res : 0);
    stream_received += total;
    return count;
}

static const struct io_uring_cqe *receive_bundle(size_t bytes)
{
    struct io_uring_sqe *sqe = start_receive(false);

    sqe->ioprio |= BUNDLE;
    sqe->len = (unsigned)bytes;
    return next_completion();
}

TEST(multishot_bundles_give_the_whole_stream_and_strand_no_buffer)
{
    int longest = 0;

    set_up_bundles();
    start_receive(true)->ioprio |= BUNDLE;
    for (int round = 0; round < 2000; round++) {
        send_stream(
            random_between(1, round % 4 ? 5 * DATA_BYTES : 3 * BUNDLE_ENTRIES * DATA_BYTES));
        while (stream_received < stream_sent) {
            const struct io_uring_cqe *cqe = next_completion();
            int count = take_stream(cqe, stream_received);

            require(cqe->res > 0 || cqe->res == -ENOBUFS);
            longest = count > longest ? count : longest;
            if (!(cqe->flags & IORING_CQE_F_MORE))
                start_receive(true)->ioprio |= BUNDLE;
            assert_int_equal(hsl_uring_buffers_refill(buffers), BUNDLE_ENTRIES);
        }
    }
    assert_in_range(longest, BUNDLE_ENTRIES / 2, BUNDLE_ENTRIES);
    assert_int_equal(pool_in_use(pool), BUNDLE_ENTRIES);
    tear_down();
}

TEST(a_bundle_may_be_taken_after_later_ones_and_after_refills)
{
    set_up_bundles();
    send_stream(4 * DATA_BYTES);
    struct io_uring_cqe early = *receive_bundle(4 * DATA_BYTES);

    for (int i = 0; i < BUNDLE_ENTRIES; i++) {
        size_t position = stream_sent;

        send_stream(2 * DATA_BYTES + 1);
        struct io_uring_cqe late = *receive_bundle(3 * DATA_BYTES);

        assert_int_equal(take_stream(&late, position), 3);
        assert_int_equal(hsl_uring_buffers_refill(buffers), BUNDLE_ENTRIES);
    }
    assert_int_equal(take_stream(&early, 0), 4);
    tear_down();
}

TEST(a_bundle_is_taken_whole_or_not_at_all_and_only_once)
{
    void *objects[3];
    size_t bytes[3];

    set_up_bundles();
    send_stream(4 * DATA_BYTES);
    struct io_uring_cqe cqe = *receive_bundle(4 * DATA_BYTES);

    assert_int_equal(hsl_uring_buffers_take_bundle(buffers, &cqe, objects, bytes, 3), -E2BIG);
    assert_int_equal(take_stream(&cqe, 0), 4);
    assert_int_equal(hsl_uring_buffers_take_bundle(buffers, &cqe, objects, bytes, 3), 0);
    shutdown(sockets.far, SHUT_WR);
    cqe = *receive_bundle(0);
    assert_int_equal(cqe.res, 0);
    assert_int_equal(take_stream(&cqe, 0), 0);
    tear_down();
}

TEST(a_bundle_may_start_in_an_entry_that_the_kernel_has_shortened)
{
    set_up_bundles();
    buffers->shared->bufs[0].len = 7;
    send_stream(7 + DATA_BYTES + 1);
    struct io_uring_cqe cqe = *receive_bundle(7 + 2 * DATA_BYTES);

    assert_int_equal(take_stream(&cqe, 0), 3);
    tear_down();
}

TEST(a_field_of_a_newer_header_is_refused_if_it_is_set)
{
    set_up(16, 4);
    struct {
        struct hsl_uring_buffers_config known;
        size_t newer;
    } config = {{.pool = pool, .entries = 4}, 1};

    assert_null(
        hsl_uring_buffers_create_sized(&ring, the.lcore, &config.known, sizeof(config), &error));
    assert_int_equal(error.code, E2BIG);
    assert_int_equal(pool_in_use(pool), 4);
    config.newer = 0;
    struct hsl_uring_buffers *other =
        hsl_uring_buffers_create_sized(&ring, the.lcore, &config.known, sizeof(config), &error);

    assert_non_null(other);
    assert_int_equal(hsl_uring_buffers_destroy(other, &error), 0);
    tear_down();
}

static void refuse(struct hsl_uring_buffers_config config, int code, const char *words)
{
    assert_null(hsl_uring_buffers_create(&ring, the.lcore, &config, &error));
    assert_int_equal(error.code, code);
    assert_contains(error.message, words);
    assert_int_equal(pool_in_use(pool), 4);
}

TEST(a_refused_ring_takes_nothing)
{
    set_up(16, 4);
    refuse((struct hsl_uring_buffers_config){.entries = 4}, EINVAL, "needs a pool");
    refuse((struct hsl_uring_buffers_config){.pool = pool}, EINVAL, "power of two");
    refuse((struct hsl_uring_buffers_config){pool, 3, 0, 0}, EINVAL, "not 3");
    refuse((struct hsl_uring_buffers_config){pool, 65536, 0, 0}, EINVAL, "up to 32768");
    refuse((struct hsl_uring_buffers_config){pool, 4, 0, OBJECT_BYTES}, EINVAL, "headroom");
    refuse((struct hsl_uring_buffers_config){pool, 4, GROUP, 0}, EEXIST, "group 7");
    struct objects filling = fill_heap(the.lcore, 64 * KIB);

    refuse((struct hsl_uring_buffers_config){pool, 32768, 0, 0}, ENOMEM, "no room");
    free_all(the.lcore, &filling);
    tear_down();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RING_TEST(a_kept_buffer_is_replaced_and_may_be_freed_elsewhere),
        RING_TEST(the_kernel_writes_neither_the_headroom_nor_past_the_object),
        RING_TEST(an_empty_ring_loses_nothing),
        RING_TEST(teardown_returns_buffers_whose_completions_were_never_taken),
        RING_TEST(multishot_bundles_give_the_whole_stream_and_strand_no_buffer),
        RING_TEST(a_bundle_may_be_taken_after_later_ones_and_after_refills),
        RING_TEST(a_bundle_is_taken_whole_or_not_at_all_and_only_once),
        RING_TEST(a_bundle_may_start_in_an_entry_that_the_kernel_has_shortened),
        RING_TEST(a_field_of_a_newer_header_is_refused_if_it_is_set),
        RING_TEST(a_refused_ring_takes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
