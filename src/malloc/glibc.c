/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/glibc.h"

#include <dlfcn.h>

#include "malloc/start.h"

/* Each port's oldest symbol version, and that of aligned_alloc(). */
#if defined(__x86_64__)
#define BASE_VERSION "GLIBC_2.2.5"
#define C11_VERSION "GLIBC_2.16"
#elif defined(__riscv)
#define BASE_VERSION "GLIBC_2.27"
#define C11_VERSION BASE_VERSION
#else
#define BASE_VERSION "GLIBC_2.17"
#define C11_VERSION BASE_VERSION
#endif

/* By version, or a program that links jemalloc, as Redis does, would yield that one's. */
static void *find(const char *name, const char *version)
{
    void *function = dlvsym(RTLD_NEXT, name, version);

    if (function == NULL)
        hsl_refuse("libc has no %s@%s; the drop-in needs glibc", name, version);
    return function;
}

const struct glibc *hsl_glibc(void)
{
    static struct glibc glibc;

    if (glibc.free == NULL) {
        glibc.calloc = find("calloc", BASE_VERSION);
        glibc.memalign = find("memalign", BASE_VERSION);
        glibc.aligned_alloc = find("aligned_alloc", C11_VERSION);
        glibc.realloc = find("realloc", BASE_VERSION);
        glibc.usable_size = find("malloc_usable_size", BASE_VERSION);
        glibc.setenv = find("setenv", BASE_VERSION);
        glibc.free = find("free", BASE_VERSION);
        /* glibc sets itself up in its first call, and counts on having one thread then. */
        glibc.free(glibc.calloc(1, 1));
    }
    return &glibc;
}
