/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs each hot path under callgrind, which dumps its counts under the path's name for
 * budget_test.py. "harness" is the same loop with no allocator, to be subtracted.
 */
#include <err.h>
#include <stdlib.h>

#include <valgrind/callgrind.h>

#include <hugeslab/budget.h>
#include <hugeslab/thread.h>

#define LIVE 64
#define PAIRS 16384 /* as in budget_test.py */
#define BURST 32
#define WARM_UPS 4

static struct {
    size_t slot;
    size_t size;
} steps[PAIRS];
static struct hsl_heap *heap;
static struct hsl_lcore *other;
static struct hsl_budget *budget;
static struct hsl_pool *pool;

/* Defines a function that replaces random live objects by others of 16 to 1024 bytes. */
#define REPLACING(name, allocate, release)                                                         \
    __attribute__((noinline)) static void name(void *handle, void **slots)                         \
    {                                                                                              \
        for (size_t i = 0; i < PAIRS; i++) {                                                       \
            void **slot = &slots[steps[i].slot];                                                   \
            void *object = *slot;                                                                  \
            size_t size = steps[i].size;                                                           \
                                                                                                   \
            __asm__ volatile("" ::"r"(handle), "r"(size));                                         \
            release;                                                                               \
            *slot = allocate;                                                                      \
        }                                                                                          \
    }

static inline void *opaque(void *object)
{
    __asm__ volatile("" : "+r"(object));
    return object;
}

REPLACING(harness, opaque(object), (void)0)
REPLACING(tiny, hsl_alloc(handle, size), hsl_free(handle, object))
REPLACING(mid, hsl_alloc(handle, size * 32), hsl_free(handle, object))
REPLACING(thread, hsl_thread_malloc(size), hsl_thread_free(object))
REPLACING(aligned, hsl_alloc_aligned(handle, size, 64), hsl_free(handle, object))
REPLACING(big, hsl_alloc(handle, 32768 + size * 200), hsl_free(handle, object))
REPLACING(charged, hsl_budget_alloc(handle, budget, size), hsl_free(handle, object))
REPLACING(charged_aligned, hsl_budget_alloc_aligned(handle, budget, size, 64),
          hsl_free(handle, object))
REPLACING(thread_aligned, hsl_thread_aligned_alloc(64, size), hsl_thread_free(object))
REPLACING(large, hsl_alloc(handle, size * 8192), hsl_free(handle, object))
REPLACING(pooled, hsl_pool_get(handle, pool), object ? hsl_pool_put(handle, pool, object) : (void)0)
REPLACING(no_lcore, hsl_heap_alloc(heap, size), hsl_heap_free(heap, object))

__attribute__((noinline)) static void bulk(void *handle, void **slots)
{
    for (size_t i = 0; i < PAIRS / BURST; i++) {
        if (hsl_alloc_bulk(handle, steps[i].size, slots, BURST) != 0)
            errx(EXIT_FAILURE, "bulk: the heap is full");
        hsl_free_bulk(handle, slots, BURST);
    }
}

__attribute__((noinline)) static void aligned_bulk(void *handle, void **slots)
{
    for (size_t i = 0; i < PAIRS / BURST; i++) {
        if (hsl_alloc_bulk_aligned(handle, steps[i].size, 64, slots, BURST) != 0)
            errx(EXIT_FAILURE, "aligned-bulk: the heap is full");
        hsl_free_bulk(handle, slots, BURST);
    }
}

/* One lcore allocates and another frees, so every object passes through a ring. */
__attribute__((noinline)) static void remote(void *handle, void **slots)
{
    for (size_t i = 0; i < PAIRS; i++) {
        slots[0] = hsl_alloc(handle, steps[i].size);
        hsl_free(other, slots[0]);
    }
}

/* Every object comes from a new span, and goes back to it. */
__attribute__((noinline)) static void surge(void *handle, void **slots)
{
    static void *objects[PAIRS];

    for (size_t i = 0; i < PAIRS; i++)
        objects[i] = slots[0] = hsl_alloc(handle, steps[i].size);
    for (size_t i = 0; i < PAIRS; i++)
        hsl_free(handle, objects[i]);
    hsl_lcore_flush(handle);
}

static void make_pool(size_t cache_size)
{
    struct hsl_pool_config config = {.count = 4096, .object_size = 256, .cache_size = cache_size};
    struct hsl_error error;

    hsl_pool_destroy(pool);
    if ((pool = hsl_pool_create(heap, HSL_NODE_ANY, &config, &error)) == NULL)
        errx(EXIT_FAILURE, "%s", error.message);
}

static void measure(const char *name, void (*path)(void *handle, void **slots), void *handle)
{
    void *slots[LIVE] = {NULL};

    for (int i = 0; i < WARM_UPS; i++)
        path(handle, slots);
    CALLGRIND_TOGGLE_COLLECT;
    path(handle, slots);
    CALLGRIND_TOGGLE_COLLECT;
    CALLGRIND_DUMP_STATS_AT(name);
    if (path != harness && slots[0] == NULL)
        errx(EXIT_FAILURE, "%s: the heap is full", name);
}

int main(void)
{
    struct hsl_config config = {.bytes_per_node = (size_t)2 << 30, .pages = HSL_PAGES_4K};
    struct hsl_error error;
    unsigned short seed[3] = {1, 2, 3};

    for (size_t i = 0; i < PAIRS; i++) {
        steps[i].slot = nrand48(seed) % LIVE;
        steps[i].size = 16 + nrand48(seed) % (1024 - 16 + 1);
    }
    heap = hsl_heap_create(&config, &error);
    struct hsl_lcore *lcore = heap != NULL ? hsl_lcore_attach(heap, HSL_CPU_CURRENT, &error) : NULL;

    if (lcore == NULL || hsl_thread_use_heap(heap, &error) != 0)
        errx(EXIT_FAILURE, "%s", error.message);
    measure("harness", harness, NULL);
    measure("tiny", tiny, lcore);
    measure("mid", mid, lcore);
    measure("thread", thread, NULL);
    measure("aligned", aligned, lcore);
    measure("thread-aligned", thread_aligned, NULL);
    measure("aligned-bulk", aligned_bulk, lcore);
    measure("big", big, lcore);
    measure("large", large, lcore);
    measure("bulk", bulk, lcore);
    measure("no-lcore", no_lcore, NULL);
    make_pool(512);
    measure("pool", pooled, lcore);
    make_pool(0);
    measure("pool-0", pooled, lcore);
    hsl_thread_detach();
    if ((other = hsl_lcore_attach(heap, HSL_CPU_CURRENT, &error)) == NULL)
        errx(EXIT_FAILURE, "%s", error.message);
    measure("remote", remote, lcore);
    measure("surge", surge, lcore);

    /* Last, as the slabs that have held a budget's objects are slower for all. */
    if ((budget = hsl_budget_create(heap, NULL, (size_t)1 << 30, &error)) == NULL)
        errx(EXIT_FAILURE, "%s", error.message);
    measure("budget", charged, lcore);
    measure("budget-aligned", charged_aligned, lcore);
    return EXIT_SUCCESS;
}
