/* SPDX-License-Identifier: BSD-3-Clause */
/* What tests ask of the host and of their own process. */
#ifndef TESTS_SUPPORT_HOST_H
#define TESTS_SUPPORT_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* The first line of a file; empty if there is none. */
void read_line(const char *path, char *line, int size);

/* On all nodes, less those promised to a mapping. */
size_t free_hugepages(size_t page_size);

/* Each skips the test, saying why, unless the host has the thing. */
void need_hugepages(size_t page_size, size_t count);
void need_thp(void);
/* qemu-user ignores madvise() and refuses seccomp, and its own faults count as ours. */
void need_real_kernel(void);
/* A sanitizer faults on its shadow memory, makes system calls, and maps terabytes. */
void need_no_sanitizer(void);

/* The calling thread's, so far. First makes 64 KiB more of its stack present and writable. */
long page_faults(void);

/* Forks. A failed assertion in `body` ends the child alone. */
pid_t child_start(void (*body)(void *context), void *context);

/* The exit status, or 128 plus the signal. */
int child_wait(pid_t child);

/* Fails the test unless `body` passes in a child. */
void child_run(void (*body)(void *context), void *context);

/* Runs `body` in a child. Returns as child_wait(), with the start of its stderr in `text`. */
int child_capture(void (*body)(void *context), void *context, char *text, size_t size);

/* For a child: becomes an ordinary user, if root. */
void drop_privileges(void);

/* For a child: the named system calls, up to a NULL, fail with `code` from now on. */
void deny_calls(int code, ...) __attribute__((sentinel));

#endif
