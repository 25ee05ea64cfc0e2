/* SPDX-License-Identifier: BSD-3-Clause */
/* What the kernel offers and allows. */
#include "uring/kernel.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#define FEATURE_BUNDLES (1U << 14) /* IORING_FEAT_RECVSEND_BUNDLE, which liburing 2.3 lacks */

int hsl_uring_lacks(struct hsl_error *error, const char *feature, const char *since)
{
    struct utsname system;

    uname(&system);
    return hsl_error_set(error, EOPNOTSUPP,
                         "io_uring in this kernel (%s) lacks %s, new in Linux %s", system.release,
                         feature, since);
}

/* The sysctl of Linux 6.6: '1' allows only a group, and '2' nobody. */
static int disabled_setting(void)
{
    FILE *file = fopen("/proc/sys/kernel/io_uring_disabled", "re");

    if (file == NULL)
        return '0';
    int setting = fgetc(file);

    fclose(file);
    return setting;
}

static int forbidden(struct hsl_error *error, int code, const char *action)
{
    int setting = disabled_setting();

    if (code == EPERM && (setting == '1' || setting == '2'))
        return hsl_error_set(error, code,
                             "cannot %s: io_uring is forbidden by kernel.io_uring_disabled=%c; "
                             "allow it with:\n  sysctl kernel.io_uring_disabled=0",
                             action, setting);
    return hsl_error_set(error, code,
                         "cannot %s: io_uring is forbidden by a seccomp filter, such as Docker's "
                         "default, or by a security module; allow io_uring_setup, io_uring_enter "
                         "and io_uring_register",
                         action);
}

int hsl_uring_refused(struct hsl_error *error, int code, const char *action, size_t locked)
{
    struct rlimit limit;

    if (code == EPERM || code == EACCES)
        return forbidden(error, code, action);
    if (code == ENOSYS)
        return hsl_error_set(error, code,
                             "cannot %s: this kernel has no io_uring (CONFIG_IO_URING), or a "
                             "seccomp filter hides it",
                             action);
    if (code == ENOMEM && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return hsl_error_set(error, code,
                             "cannot %s: that needs %zu bytes of locked memory, and RLIMIT_MEMLOCK "
                             "allows %zu for all of this user's rings together; grant "
                             "CAP_IPC_LOCK, or raise the limit with:\n  ulimit -l %zu",
                             action, locked, (size_t)limit.rlim_cur,
                             divide_up(locked + limit.rlim_cur, KIB));
    return hsl_error_set(error, code, "cannot %s: %s", action, strerror(code));
}

/* Tries each flag alone, as EINVAL does not say which argument is at fault. */
static int check_flags(unsigned flags, struct hsl_error *error)
{
    static const struct {
        unsigned flags;
        const char *name, *since;
    } recent[] = {
        {IORING_SETUP_SUBMIT_ALL, "IORING_SETUP_SUBMIT_ALL", "5.18"},
        {IORING_SETUP_COOP_TASKRUN, "IORING_SETUP_COOP_TASKRUN", "5.19"},
        {IORING_SETUP_SQE128, "IORING_SETUP_SQE128", "5.19"},
        {IORING_SETUP_CQE32, "IORING_SETUP_CQE32", "5.19"},
        {IORING_SETUP_SINGLE_ISSUER, "IORING_SETUP_SINGLE_ISSUER", "6.0"},
        {IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN, "IORING_SETUP_DEFER_TASKRUN",
         "6.1"},
    };

    /* Newest first, so that one upgrade is enough. */
    for (size_t i = COUNT_OF(recent); i-- > 0;) {
        struct io_uring ring;

        if ((flags & recent[i].flags) != recent[i].flags)
            continue;
        int result = io_uring_queue_init(1, &ring, recent[i].flags);

        if (result == 0)
            io_uring_queue_exit(&ring);
        if (result == -EINVAL)
            return hsl_uring_lacks(error, recent[i].name, recent[i].since);
    }
    return 0;
}

int hsl_uring_queue_init(unsigned entries, struct io_uring *ring, struct io_uring_params *params,
                         struct hsl_error *error)
{
    struct io_uring_params defaults = {0};

    if (params == NULL)
        params = &defaults;
    int result = io_uring_queue_init_params(entries, ring, params);

    if (result == 0)
        return 0;
    if (result != -EINVAL) {
        size_t completions = params->flags & IORING_SETUP_CQSIZE ? params->cq_entries : 2 * entries;

        return hsl_uring_refused(error, -result, "set up a ring",
                                 entries * sizeof(struct io_uring_sqe) +
                                     completions * sizeof(struct io_uring_cqe));
    }
    if ((result = check_flags(params->flags, error)) != 0)
        return result;
    return hsl_error_set(error, EINVAL,
                         "the kernel refuses a ring of %u entries with flags %#x; see "
                         "io_uring_setup(2)",
                         entries, params->flags);
}

int hsl_uring_require(struct io_uring *ring, unsigned features, struct hsl_error *error)
{
    /* A probe shows only opcodes, so a multishot flag is told by an opcode of the same release. */
    static const struct {
        enum hsl_uring_feature feature;
        int opcode;
        const char *name, *since;
    } known[] = {
        {HSL_URING_MULTISHOT_ACCEPT, IORING_OP_SOCKET, "multishot accept", "5.19"},
        {HSL_URING_MULTISHOT_RECEIVE, IORING_OP_SEND_ZC, "multishot receive", "6.0"},
        {HSL_URING_SEND_ZC, IORING_OP_SEND_ZC, "zero-copy send", "6.0"},
    };
    union {
        char bytes[sizeof(struct io_uring_probe) +
                   IORING_OP_LAST * sizeof(struct io_uring_probe_op)];
        struct io_uring_probe probe;
    } answer = {{0}};
    int result = io_uring_register_probe(ring, &answer.probe, IORING_OP_LAST);

    /* EINVAL is from a kernel too old to be probed, which has none of them. */
    if (result < 0 && result != -EINVAL)
        return hsl_uring_refused(error, -result, "probe the ring", 0);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (features & known[i].feature &&
            !io_uring_opcode_supported(&answer.probe, known[i].opcode))
            return hsl_uring_lacks(error, known[i].name, known[i].since);
    }
    if (features & HSL_URING_BUNDLES && !(ring->features & FEATURE_BUNDLES))
        return hsl_uring_lacks(error, "bundles", "6.10");
    return 0;
}
