/* SPDX-License-Identifier: BSD-3-Clause */
/* glibc's own functions, whichever others of their names the program has or links. */
#ifndef HSL_MALLOC_GLIBC_H
#define HSL_MALLOC_GLIBC_H

#include <stddef.h>

struct glibc {
    void *(*calloc)(size_t count, size_t size);
    void *(*memalign)(size_t align, size_t size);
    void *(*aligned_alloc)(size_t align, size_t size);
    void *(*realloc)(void *object, size_t size);
    size_t (*usable_size)(void *object);
    /* bash has a setenv() of its own, which must not run before its main(). */
    int (*setenv)(const char *name, const char *value, int overwrite);
    void (*free)(void *object);
};

/* The first call comes before the process has a second thread. */
const struct glibc *hsl_glibc(void);

#endif
