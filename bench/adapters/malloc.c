/* SPDX-License-Identifier: BSD-3-Clause */
/* Whatever serves malloc: glibc, or the library that the scheduler preloaded. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "adapter.h"

#define ADAPTER_NAME "malloc"
#define ADAPTER_INSPECT

static const char *preloaded;
static struct mallinfo2 (*glibc_mallinfo)(void);
static size_t glibc_bytes_at_start;

static size_t glibc_bytes(void)
{
    struct mallinfo2 info = glibc_mallinfo();

    return info.arena + info.hblkhd;
}

static void require_symbol(const char *library, const char *symbol)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *wanted;
    struct link_map *serving;
    Dl_info info;

    if (handle == NULL || dlinfo(handle, RTLD_DI_LINKMAP, &wanted) != 0)
        worker_fail("%s is not installed, or cannot be loaded", library);
    if (dladdr1(dlsym(RTLD_DEFAULT, symbol), &info, (void **)&serving, RTLD_DL_LINKMAP) == 0)
        worker_fail("no library defines %s", symbol);
    if (serving != wanted)
        worker_fail("%s does not replace %s: %s serves it", library, symbol, info.dli_fname);
}

/* tcmalloc takes its first memory from sbrk(), before it has read its hugepage setting. */
static void use_up_early_memory(void)
{
    static void *volatile kept;
    uintptr_t early_end = (uintptr_t)sbrk(0);

    for (size_t size = 8; size <= 32 * KIB; size += max_size(size / 32, 8)) {
        do
            kept = malloc(size);
        while (kept != NULL && (uintptr_t)kept < early_end);
    }
}

static void adapter_open(const struct plan *plan)
{
    const char *library = LIBC_SO;

    if (plan->allocator.variant[0] != '\0')
        library = preloaded = plan->allocator.variant;
    require_symbol(library, "malloc");
    require_symbol(library, "free");
    if (strstr(plan->allocator.settings, HUGETLBFS) != NULL)
        use_up_early_memory();
    glibc_mallinfo = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "mallinfo2");
    glibc_bytes_at_start = glibc_bytes();
}

/* A library may define malloc and yet pass the work on. */
static size_t adapter_inspect(void)
{
    if (preloaded != NULL && glibc_bytes() > glibc_bytes_at_start)
        worker_fail("%s passed allocations on to glibc", preloaded);
    return 0;
}

/* Some allocators' aligned_alloc() refuses a size that is no multiple of the alignment. */
INLINE void *malloc_aligned(size_t size)
{
    void *object;

    return posix_memalign(&object, OBJECT_ALIGN, size) == 0 ? object : NULL;
}

#define CALL_ALLOC malloc
#define CALL_FREE free
#define CALL_ALIGNED malloc_aligned
#define CALL_REALLOC realloc
#include "handleless.h"
