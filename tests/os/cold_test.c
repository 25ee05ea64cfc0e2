/* SPDX-License-Identifier: BSD-3-Clause */
/* The first run of the library's code takes no page fault. Built for shared and static linking. */
#include <sys/mman.h>

#include "heaps.h"

#define BYTES (32 * MIB)

/* Aligned apart from the test's other code, beyond what the kernel maps around a fault. */
__attribute__((noinline, aligned(256 * 1024))) static bool use_every_path(struct hsl_heap *heap)
{
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, HSL_CPU_CURRENT, NULL);
    struct hsl_node_stats stats;
    struct hsl_error error;
    void *objects[32];

    if (lcore == NULL || hsl_lcore_attach(heap, HSL_MAX_CPUS, &error) != NULL)
        return false;
    for (size_t size = 1; size < 4 * MIB; size += size / 4 + 1) {
        hsl_free(lcore, hsl_realloc(lcore, hsl_zalloc(lcore, size), 2 * size));
        hsl_free(lcore, hsl_alloc_aligned(lcore, size, 4096));
        hsl_heap_free(heap, hsl_heap_alloc(heap, size));
        if (hsl_alloc_bulk(lcore, size, objects, COUNT_OF(objects)) == 0)
            hsl_free_bulk(lcore, objects, COUNT_OF(objects));
    }
    bool filled = capacity(lcore) > BYTES / 2;

    hsl_lcore_detach(lcore);
    return filled && hsl_stats_node(heap, HSL_NODE_ANY, &stats) == 0;
}

static void assert_no_faults(struct hsl_heap *heap)
{
    require(heap != NULL);
    long before = page_faults();
    bool worked = use_every_path(heap);

    assert_int_equal(page_faults() - before, 0);
    assert_true(worked);
}

/* A forked child starts with no page of code in its page tables. */
static void create_cold(void *unused)
{
    (void)unused;
    assert_no_faults(create(CONFIG(.bytes_per_node = BYTES, .pages = HSL_PAGES_ANY)));
}

static void join_cold(void *block)
{
    assert_no_faults(hsl_heap_join(block, NULL, NULL));
}

TEST(after_create)
{
    need_real_kernel();
    need_no_sanitizer();
    child_run(create_cold, NULL);
}

TEST(after_join)
{
    need_real_kernel();
    need_no_sanitizer();
    char *block = map(BYTES, MAP_SHARED);
    struct hsl_heap *heap = create(SUPPLIED(block, BYTES));

    child_run(join_cold, block);
    hsl_heap_destroy(heap);
    munmap(block, BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(after_create),
                                       cmocka_unit_test(after_join)};

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
