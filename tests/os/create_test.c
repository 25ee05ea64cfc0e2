/* SPDX-License-Identifier: BSD-3-Clause */
/* A reservation is real: present, of the size, page and node that it reports. */
#include <errno.h>
#include <numaif.h>
#include <pthread.h>

#include "heaps.h"

static size_t present_bytes(const void *address, enum hsl_pages pages)
{
    if (pages == HSL_PAGES_THP || pages == HSL_PAGES_4K)
        return proc_bytes("smaps", address, pages == HSL_PAGES_THP ? "AnonHugePages:" : "Rss:");
    /* The kernel may call a private 1 GiB page shared. */
    return proc_bytes("smaps", address, "Private_Hugetlb:") +
           proc_bytes("smaps", address, "Shared_Hugetlb:");
}

static void assert_real(const struct hsl_region *region, enum hsl_pages pages, size_t bytes)
{
    void *last = (char *)region->address + bytes - 1;
    int node;

    assert_int_equal(region->pages, pages);
    assert_int_equal(region->bytes, bytes);
    assert_int_equal((uintptr_t)region->address % GIB, 0);
    assert_false(region->supplied);
    assert_int_equal(proc_bytes("smaps", region->address, "Size:"), bytes);
    assert_int_equal(present_bytes(region->address, pages), bytes);
    assert_int_equal(
        region->page_size,
        pages == HSL_PAGES_THP ? 2 * MIB : proc_bytes("smaps", region->address, "KernelPageSize:"));
    if (get_mempolicy(&node, NULL, 0, last, MPOL_F_NODE | MPOL_F_ADDR) == 0) {
        assert_int_equal(region->node, node);
        assert_true(region->bound);
    }
}

static void check_heap(const struct hsl_config *config, enum hsl_pages pages, size_t bytes)
{
    struct hsl_heap *heap = create(config);
    void *address = hsl_heap_region(heap, 0)->address;

    assert_real(hsl_heap_region(heap, 0), pages, bytes);
    assert_null(hsl_heap_region(heap, 1));
    assert_in_range(capacity(attach(heap, HSL_CPU_CURRENT)), bytes / 10 * 8, bytes);
    hsl_heap_destroy(heap);
    assert_false(is_mapped(address));
}

TEST(the_default_is_256_mib_of_hugetlb)
{
    need_hugepages(2 * MIB, 128);
    check_heap(NULL, HSL_PAGES_2M, 256 * MIB);
}

TEST(sizes_round_down_to_whole_pages)
{
    need_hugepages(2 * MIB, 8);
    check_heap(CONFIG(.bytes_per_node = 18 * MIB - 1), HSL_PAGES_2M, 16 * MIB);
}

TEST(gigabyte_pages_by_name_or_where_they_fit)
{
    need_hugepages(GIB, 1);
    check_heap(CONFIG(.bytes_per_node = GIB + 512 * MIB, .pages = HSL_PAGES_1G), HSL_PAGES_1G, GIB);
    check_heap(CONFIG(.bytes_per_node = GIB), HSL_PAGES_1G, GIB);
}

TEST(transparent_hugepages)
{
    need_thp();
    check_heap(CONFIG(.bytes_per_node = 17 * MIB, .pages = HSL_PAGES_THP), HSL_PAGES_THP, 16 * MIB);
}

TEST(base_pages)
{
    size_t bytes = 16 * MIB + 64 * KIB;

    need_real_kernel();
    check_heap(CONFIG(.bytes_per_node = bytes + 1, .pages = HSL_PAGES_4K), HSL_PAGES_4K, bytes);
}

TEST(the_smallest_heap_works)
{
    struct hsl_heap *heap = create(CONFIG(.bytes_per_node = 2 * MIB, .pages = HSL_PAGES_ANY));

    assert_in_range(capacity(attach(heap, HSL_CPU_CURRENT)), 256 * KIB, 2 * MIB);
    hsl_heap_destroy(heap);
    hsl_heap_destroy(NULL);
}

TEST(bad_configurations_are_named)
{
    assert_refused(CONFIG(.bytes_per_node = 256), EINVAL, "bytes_per_node is 256 bytes");
    assert_refused(CONFIG(.bytes_per_node = SIZE_MAX), EINVAL, "from 2 MiB to 64 TiB");
    assert_refused(CONFIG(.pages = HSL_PAGES_1G), EINVAL, "256 MiB cannot be made of whole 1 GiB");
    assert_refused(CONFIG(.pages = (enum hsl_pages)6), EINVAL, "pages is 6");
    assert_refused(CONFIG(.node_count = 1), EINVAL, "without its array");
    assert_refused(CONFIG(.memory = &(struct hsl_memory){0}), EINVAL, "memory_count is 0");
    assert_refused(CONFIG(.nodes = (int[]){-1}, .node_count = 1), ENODEV, "no node -1");
    assert_refused(CONFIG(.nodes = (int[]){64}, .node_count = 1), ENODEV, "no node 64");
}

TEST(a_named_node_is_required_and_counts_once)
{
    struct hsl_config config = *SMALL_HEAP;
    struct hsl_heap *heap = create(&config);
    int node = hsl_heap_region(heap, 0)->node;

    hsl_heap_destroy(heap);
    config.nodes = (int[]){node, node, 63};
    config.node_count = 3;
    assert_refused(&config, ENODEV, "no node 63");
    config.node_count = 2;
    heap = create(&config);
    assert_null(hsl_heap_region(heap, 1));
    hsl_heap_destroy(heap);
}

TEST(older_and_newer_callers)
{
    struct {
        struct hsl_config config;
        long added;
    } newer = {*SMALL_HEAP, 1};
    struct hsl_error error;

    assert_null(hsl_heap_create_sized(&newer.config, sizeof(newer), &error));
    assert_int_equal(error.code, E2BIG);
    newer.config.node_count = 99;
    struct hsl_heap *heap =
        hsl_heap_create_sized(&newer.config, offsetof(struct hsl_config, nodes), NULL);

    assert_non_null(heap);
    hsl_heap_destroy(heap);
}

TEST(growing_keeps_the_page_setting)
{
    need_thp();
    struct hsl_heap *heap = create(CONFIG(.bytes_per_node = 8 * MIB, .pages = HSL_PAGES_THP));

    assert_int_equal(hsl_heap_grow(heap, HSL_NODE_ANY, 5 * MIB, NULL), 0);
    assert_real(hsl_heap_region(heap, 1), HSL_PAGES_THP, 4 * MIB);
    hsl_heap_destroy(heap);
}

TEST(a_full_heap_grows)
{
    struct hsl_heap *heap = create(SMALL_HEAP);
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);
    int node = hsl_lcore_node(lcore);
    void **before = fill(lcore, 1000);

    assert_int_equal(hsl_heap_grow(heap, 63, 8 * MIB, NULL), -ENODEV);
    assert_int_equal(hsl_heap_grow(heap, node, 0, NULL), -EINVAL);
    assert_int_equal(hsl_heap_grow(heap, node, 16 * MIB, NULL), 0);
    assert_in_range(capacity(lcore), 14 * MIB, 16 * MIB);
    assert_in_range(drain(lcore, before), 6000, 8400);
    void *added = hsl_heap_region(heap, 1)->address;

    hsl_heap_destroy(heap);
    assert_false(is_mapped(added));
}

#define GROWERS 4
#define GROWS 8

static void *grow_and_allocate(void *heap)
{
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, HSL_CPU_CURRENT, NULL);

    for (int i = 0; lcore != NULL && i < GROWS; i++) {
        if (hsl_heap_grow(heap, hsl_lcore_node(lcore), 2 * MIB, NULL) != 0)
            return NULL;
        hsl_free(lcore, hsl_zalloc(lcore, 100000));
    }
    return lcore;
}

TEST(threads_grow_a_heap_at_once)
{
    struct hsl_heap *heap = create(SMALL_HEAP);
    void *addresses[GROWERS * GROWS + 1], *result;
    pthread_t threads[GROWERS];

    for (size_t i = 0; i < GROWERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, grow_and_allocate, heap), 0);
    for (size_t i = 0; i < GROWERS; i++) {
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    for (unsigned i = 0; i < COUNT_OF(addresses); i++)
        addresses[i] = hsl_heap_region(heap, i)->address;
    hsl_heap_destroy(heap);
    for (unsigned i = 0; i < COUNT_OF(addresses); i++)
        assert_false(is_mapped(addresses[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_is_256_mib_of_hugetlb),
        cmocka_unit_test(sizes_round_down_to_whole_pages),
        cmocka_unit_test(gigabyte_pages_by_name_or_where_they_fit),
        cmocka_unit_test(transparent_hugepages),
        cmocka_unit_test(base_pages),
        cmocka_unit_test(the_smallest_heap_works),
        cmocka_unit_test(bad_configurations_are_named),
        cmocka_unit_test(a_named_node_is_required_and_counts_once),
        cmocka_unit_test(older_and_newer_callers),
        cmocka_unit_test(growing_keeps_the_page_setting),
        cmocka_unit_test(a_full_heap_grows),
        cmocka_unit_test(threads_grow_a_heap_at_once),
    };

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
