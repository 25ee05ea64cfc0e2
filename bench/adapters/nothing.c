/* SPDX-License-Identifier: BSD-3-Clause */
/* The harness's floor: hands out a circle of cache lines, live or not, and ignores frees. */
#include <sched.h>

#include "adapter.h"

#define ADAPTER_NAME "nothing"
#define ADAPTER_BULK
#define ADAPTER_ALIGNED
#define ADAPTER_REALLOC
#define ADAPTER_OVERLAPS

struct circle {
    char *lines;
    size_t mask;
    size_t next;
};

static size_t circle_bytes = BURST * CACHE_LINE;

static void adapter_open(const struct plan *plan)
{
    while (circle_bytes < plan->workload.live * CACHE_LINE)
        circle_bytes *= 2;
}

/* Larson's successors take over the circle of their CPU. */
static void *adapter_attach(void)
{
    static struct circle *circles[CPU_SETSIZE];
    struct circle **circle = &circles[sched_getcpu()];

    if (*circle == NULL) {
        char *lines = harness_alloc(circle_bytes + sizeof(**circle));

        *circle = (struct circle *)(lines + circle_bytes);
        **circle = (struct circle){.lines = lines, .mask = circle_bytes - 1};
    }
    return *circle;
}

static void adapter_detach(void *handle)
{
    (void)handle;
}

INLINE void *adapter_alloc(void *handle, size_t size)
{
    struct circle *circle = handle;

    (void)size;
    circle->next += CACHE_LINE;
    return circle->lines + (circle->next & circle->mask);
}

INLINE void adapter_free(void *handle, void *object, size_t size)
{
    (void)handle, (void)object, (void)size;
}

INLINE bool adapter_alloc_bulk(void *handle, size_t size, void **objects)
{
    struct circle *circle = handle;
    char *first = circle->lines + (circle->next & circle->mask);

    (void)size;
    circle->next += BURST * CACHE_LINE;
    for (size_t i = 0; i < BURST; i++)
        objects[i] = first + i * CACHE_LINE;
    __asm__ volatile("" ::: "memory"); /* the caller must load them, as from any allocator */
    return true;
}

INLINE void adapter_free_bulk(void *handle, size_t size, void **objects)
{
    (void)handle, (void)size, (void)objects;
}

INLINE void *adapter_alloc_aligned(void *handle, size_t size)
{
    return adapter_alloc(handle, size);
}

INLINE void *adapter_realloc(void *handle, void *object, size_t size)
{
    (void)handle, (void)size;
    return object;
}

#include "loops.h"
