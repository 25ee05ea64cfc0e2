/* SPDX-License-Identifier: BSD-3-Clause */
/* scripts/test-glibc runs this on the oldest glibc, for which there is no cmocka at hand. */
#include <err.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <hugeslab/hugeslab.h>

static void *use_heap(void *heap)
{
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, HSL_CPU_CURRENT, NULL);

    return lcore != NULL ? hsl_alloc(lcore, 100) : NULL;
}

static size_t arena_bytes(void)
{
#if __GLIBC_PREREQ(2, 33)
    return mallinfo2().uordblks;
#else
    return (size_t)mallinfo().uordblks;
#endif
}

/* glibc's own count of its blocks does not move. */
static bool is_on_drop_in(void)
{
    size_t before = arena_bytes();
    void *volatile object = malloc(5000);
    bool inside = object != NULL && arena_bytes() == before;

    free(object);
    return inside;
}

int main(void)
{
    struct hsl_config config = {.bytes_per_node = 8 << 20, .pages = HSL_PAGES_ANY};
    struct hsl_error error;
    struct hsl_heap *heap = hsl_heap_create(&config, &error);
    pthread_t thread;
    void *object;

    if (strcmp(gnu_get_libc_version(), "2.28") != 0)
        errx(1, "this is glibc %s", gnu_get_libc_version());
    if (heap == NULL)
        errx(1, "%s", error.message);
    if (pthread_create(&thread, NULL, use_heap, heap) != 0 || pthread_join(thread, &object) != 0 ||
        !hsl_heap_owns(heap, object))
        errx(1, "a thread got no object of the heap");
    if (is_on_drop_in() != (getenv("LD_PRELOAD") != NULL))
        errx(1, "malloc is not the one that LD_PRELOAD asks for");
    hsl_heap_destroy(heap);
    return 0;
}
