/* SPDX-License-Identifier: BSD-3-Clause */
/* Other hosts, as their /proc and /sys show them. For a child, in a mount namespace of its own. */
#ifndef TESTS_OS_PRETEND_H
#define TESTS_OS_PRETEND_H

#include <stdbool.h>

/* Skips the test unless a child can do the rest. */
void need_mount_namespace(void);

/* Covers a directory with an empty one. */
void pretend_empty(const char *directory);

/* Writes a file below such a directory, and makes those that lead to it. */
void pretend_file(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A pod with a memory.max of 64 MiB, of which it uses 8, whose hugepages may count against that. */
void pretend_pod(bool hugetlb_accounting);

/* arm64 with 64 KiB base pages, and two free hugepages of 512 MiB but none of 2 MiB. */
void pretend_arm_pools(void);

#endif
