/* SPDX-License-Identifier: BSD-3-Clause */
/* A heap with the default settings, which nobody flushes. */
#include "history.h"

static struct hsl_heap *heap;
static struct hsl_lcore *lcores[MAX_HISTORY_LCORES];
static size_t align;

static void heap_open(const struct setting *setting, struct demand demand)
{
    struct hsl_memory memory = {.address = setting->memory, .bytes = setting->bytes};
    struct hsl_error error;

    (void)demand;
    align = setting->align;
    heap = hsl_heap_create(&(struct hsl_config){.memory = &memory, .memory_count = 1}, &error);
    if (heap == NULL)
        worker_fail("%s", error.message);
    for (unsigned i = 0; i < setting->lcores; i++) {
        lcores[i] = hsl_lcore_attach(heap, HSL_CPU_CURRENT, &error);
        if (lcores[i] == NULL)
            worker_fail("%s", error.message);
    }
}

static void heap_close(void)
{
    hsl_heap_destroy(heap);
}

static void *heap_alloc(unsigned lcore, size_t size)
{
    return hsl_alloc_aligned(lcores[lcore], size, align);
}

static void heap_free(unsigned lcore, void *object, size_t size)
{
    (void)size;
    hsl_free(lcores[lcore], object);
}

static void heap_park(unsigned lcore)
{
    hsl_lcore_park(lcores[lcore]);
}

const struct subject on_hugeslab = {heap_open, heap_close, heap_alloc, heap_free, heap_park};
