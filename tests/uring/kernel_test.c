/* SPDX-License-Identifier: BSD-3-Clause */
/* Kernels that lack a feature or forbid io_uring. The functions below stand in for liburing's. */
#include <dlfcn.h>

#include "common.h"

#define LIBURING(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static unsigned unknown_flags;
static int first_unknown_opcode = IORING_OP_LAST;

int io_uring_queue_init_params(unsigned entries, struct io_uring *made,
                               struct io_uring_params *params)
{
    return params->flags & unknown_flags
               ? -EINVAL
               : LIBURING(io_uring_queue_init_params)(entries, made, params);
}

int io_uring_queue_init(unsigned entries, struct io_uring *made, unsigned flags)
{
    return io_uring_queue_init_params(entries, made, &(struct io_uring_params){.flags = flags});
}

int io_uring_register_probe(struct io_uring *probed, struct io_uring_probe *probe, unsigned count)
{
    int result = LIBURING(io_uring_register_probe)(probed, probe, count);

    probe->last_op = min_size(probe->last_op, first_unknown_opcode - 1);
    return result;
}

static void expect_error(int result, int code, const char *words)
{
    assert_int_equal(result, -code);
    assert_int_equal(error.code, code);
    assert_contains(error.message, words);
}

TEST(a_missing_operation_is_named)
{
    unsigned all = HSL_URING_MULTISHOT_ACCEPT | HSL_URING_MULTISHOT_RECEIVE | HSL_URING_SEND_ZC;

    ring_open();
    assert_int_equal(hsl_uring_require(&ring, all, &error), 0);
    ring.features &= ~(1U << 14);
    expect_error(hsl_uring_require(&ring, HSL_URING_BUNDLES, &error), EOPNOTSUPP,
                 "lacks bundles, new in Linux 6.10");
    first_unknown_opcode = IORING_OP_SEND_ZC;
    assert_int_equal(hsl_uring_require(&ring, HSL_URING_MULTISHOT_ACCEPT, &error), 0);
    expect_error(hsl_uring_require(&ring, HSL_URING_SEND_ZC, &error), EOPNOTSUPP,
                 "lacks zero-copy send, new in Linux 6.0");
    expect_error(hsl_uring_require(&ring, all, &error), EOPNOTSUPP, "multishot receive");
    first_unknown_opcode = IORING_OP_SOCKET;
    expect_error(hsl_uring_require(&ring, all, &error), EOPNOTSUPP, "multishot accept");
}

TEST(a_missing_setup_flag_is_told_from_a_bad_argument)
{
    struct io_uring_params params = {.flags = IORING_SETUP_SUBMIT_ALL | IORING_SETUP_SINGLE_ISSUER};
    struct io_uring other;

    ring_open();
    expect_error(hsl_uring_queue_init(1 << 20, &other, &params, &error), EINVAL, "1048576 entries");
    params.flags |= IORING_SETUP_DEFER_TASKRUN;
    unknown_flags = IORING_SETUP_DEFER_TASKRUN;
    int result = hsl_uring_queue_init(4, &other, &params, &error);

    unknown_flags = 0;
    expect_error(result, EOPNOTSUPP, "lacks IORING_SETUP_DEFER_TASKRUN, new in Linux 6.1");
}

/* A kernel answers EINVAL to a registration that it does not know. */
static void lack_buffer_rings(void *context __attribute__((unused)))
{
    fixture_open(4 * MIB);
    struct hsl_uring_buffers_config config = {.pool = pool_of(4, 64), .entries = 4};

    require(hsl_uring_queue_init(4, &ring, NULL, &error) == 0);
    deny_calls(EINVAL, "io_uring_register", NULL);
    assert_null(hsl_uring_buffers_create(&ring, the.lcore, &config, &error));
    expect_error(-error.code, EOPNOTSUPP, "lacks provided-buffer rings, new in Linux 5.19");
    expect_error(hsl_uring_require(&ring, HSL_URING_SEND_ZC, &error), EOPNOTSUPP, "zero-copy send");
    hsl_pool_destroy(config.pool);
    assert_heap_empty();
}

static void forbid(void *context __attribute__((unused)))
{
    deny_calls(EPERM, "io_uring_setup", NULL);
    expect_error(hsl_uring_queue_init(4, &ring, NULL, &error), EPERM, "io_uring is forbidden by");
    assert_int_equal(hsl_uring_queue_init(4, &ring, NULL, NULL), -EPERM);
    deny_calls(ENOSYS, "io_uring_setup", NULL);
    expect_error(hsl_uring_queue_init(4, &ring, NULL, &error), ENOSYS, "has no io_uring");
}

TEST(missing_buffer_rings_are_named)
{
    ring_open();
    need_real_kernel();
    child_run(lack_buffer_rings, NULL);
}

TEST(forbidden_is_told_from_absent)
{
    need_real_kernel();
    child_run(forbid, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RING_TEST(a_missing_operation_is_named),
        RING_TEST(a_missing_setup_flag_is_told_from_a_bad_argument),
        RING_TEST(missing_buffer_rings_are_named),
        RING_TEST(forbidden_is_told_from_absent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
