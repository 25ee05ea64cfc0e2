/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/glibc.h"

#include <dlfcn.h>
#include <stdbool.h>

#include "malloc/warn.h"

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

static void *no_memory(size_t first, size_t second)
{
    (void)first;
    (void)second;
    return NULL;
}

const struct glibc *hsl_glibc(void)
{
    /* Before glibc 2.34, dlvsym() itself calls calloc, and manages without the memory. */
    static struct glibc glibc = {.calloc = no_memory, .memalign = no_memory};
    static bool sought;

    if (!sought) {
        sought = true;
        glibc.free = find("__libc_free", BASE_VERSION);
        glibc.calloc = find("__libc_calloc", BASE_VERSION);
        glibc.memalign = find("__libc_memalign", BASE_VERSION);
        glibc.aligned_alloc = find("aligned_alloc", C11_VERSION);
        glibc.realloc = find("__libc_realloc", BASE_VERSION);
        glibc.usable_size = find("malloc_usable_size", BASE_VERSION);
        glibc.setenv = find("setenv", BASE_VERSION);
        /* glibc sets itself up in its first call, and counts on having one thread then. */
        glibc.free(glibc.calloc(1, 1));
    }
    return &glibc;
}
