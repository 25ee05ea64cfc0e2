/* SPDX-License-Identifier: BSD-3-Clause */
/* ordinary PROGRAM [ARGUMENT...]: runs it with no privileges and no hugepages. */
#include <err.h>
#include <errno.h>
#include <linux/securebits.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static void refuse(scmp_filter_ctx filter, int call, unsigned argument, unsigned flag)
{
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOMEM), call, 1,
                         SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, flag, flag)) != 0)
        errx(EXIT_FAILURE, "seccomp refuses the rule");
}

int main(int argc, char **argv)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    if (argc < 2)
        errx(EXIT_FAILURE, "no program");
    /* Root keeps its user id, to reach the build's files, but exec gives it no capabilities. */
    if (geteuid() == 0 && prctl(PR_SET_SECUREBITS, SECBIT_NOROOT) != 0)
        warn("keeping root's capabilities");
    refuse(filter, SCMP_SYS(mmap), 3, MAP_HUGETLB);
    refuse(filter, SCMP_SYS(memfd_create), 1, MFD_HUGETLB);
    if (seccomp_load(filter) != 0)
        errx(EXIT_FAILURE, "seccomp refuses the filter");
    execv(argv[1], argv + 1);
    err(EXIT_FAILURE, "%s", argv[1]);
}
