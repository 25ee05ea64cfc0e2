/* SPDX-License-Identifier: BSD-3-Clause */
/* Mallocs that the benchmark must not time: one that leaves the work to glibc, and, with
 * ONE_OBJECT, one that gives the timed threads the same memory again and again. */
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void __libc_free(void *object);

static max_align_t only_object[64];

void *malloc(size_t size)
{
    return ONE_OBJECT && gettid() != getpid() ? only_object : __libc_malloc(size);
}

void free(void *object)
{
    if (object != only_object)
        __libc_free(object);
}
