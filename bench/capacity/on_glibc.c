/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * glibc's main arena, which is full once the program break has moved by the heap's size. This is
 * its best case: one arena for all the lcores, and no thread cache (CAPACITY_SETTINGS).
 */
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "history.h"

static uintptr_t end;

static void arena_open(const struct setting *setting, struct demand demand)
{
    (void)demand;
    if (end != 0)
        return;
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TOP_PAD, 0);
    malloc_trim(0);
    end = (uintptr_t)sbrk(0) + setting->bytes;
}

/* Merges the fast bins, which leaves the arena as new. */
static void arena_close(void)
{
    malloc_trim(0);
}

static void *arena_alloc(unsigned lcore, size_t size)
{
    void *object = malloc(size);

    (void)lcore;
    if ((uintptr_t)object + size <= end)
        return object;
    free(object);
    return NULL;
}

static void arena_free(unsigned lcore, void *object, size_t size)
{
    (void)lcore, (void)size;
    free(object);
}

const struct subject on_glibc = {arena_open, arena_close, arena_alloc, arena_free, NULL};
