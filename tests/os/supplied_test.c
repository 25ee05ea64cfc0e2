/* SPDX-License-Identifier: BSD-3-Clause */
/* Heaps in the caller's memory. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "heaps.h"

#define BYTES (16 * MIB)

static void count_call(void *calls)
{
    ++*(int *)calls;
}

TEST(dirty_memory_at_any_alignment)
{
    static const size_t offsets[] = {1, 16, 4095, 64 * KIB + 8, MIB + 3};
    char *block = map(BYTES, MAP_PRIVATE);

    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        struct hsl_memory memory = {block + offsets[i], BYTES - 2 * offsets[i], block};
        int calls = 0;

        memset(block, -1, BYTES);
        struct hsl_heap *heap = create(CONFIG(.memory = &memory, .memory_count = 1,
                                              .on_destroy = count_call, .context = &calls));
        const struct hsl_region *region = hsl_heap_region(heap, 0);

        assert_ptr_equal(region->address, memory.address);
        assert_int_equal(region->bytes, memory.bytes);
        assert_ptr_equal(region->user, block);
        assert_true(region->supplied);
        assert_in_range(capacity(attach(heap, HSL_CPU_CURRENT)), 11 * MIB, memory.bytes);
        hsl_heap_destroy(heap);
        assert_int_equal(calls, 1);
        assert_bytes_are(block, offsets[i], -1);
        assert_bytes_are(block + BYTES - offsets[i], offsets[i], -1);
    }
    munmap(block, BYTES);
}

static void assert_pages(void *address, size_t bytes, enum hsl_pages pages, size_t page_size)
{
    struct hsl_heap *heap = create(SUPPLIED(address, bytes));

    assert_int_equal(hsl_heap_region(heap, 0)->pages, pages);
    assert_int_equal(hsl_heap_region(heap, 0)->page_size, page_size);
    hsl_heap_destroy(heap);
}

TEST(the_kernel_names_the_smallest_page)
{
    need_hugepages(2 * MIB, 8);
    char *block = map(BYTES, MAP_PRIVATE | MAP_HUGETLB | 21 << MAP_HUGE_SHIFT);

    assert_pages(block + 100, BYTES - 200, HSL_PAGES_2M, 2 * MIB);
    require(mmap(block + 14 * MIB, 2 * MIB, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    madvise(block + 14 * MIB, 2 * MIB, MADV_NOHUGEPAGE);
    assert_pages(block, 14 * MIB, HSL_PAGES_2M, 2 * MIB);
    assert_pages(block, 14 * MIB + 1, HSL_PAGES_4K, getpagesize());
    munmap(block, BYTES);
}

TEST(transparent_hugepages_are_recognised)
{
    need_thp();
    char *block = map(BYTES, MAP_PRIVATE), *aligned = (char *)align_up((uintptr_t)block, 2 * MIB);

    assert_int_equal(madvise(aligned, 8 * MIB, MADV_HUGEPAGE), 0);
    assert_pages(aligned, 8 * MIB, HSL_PAGES_THP, 2 * MIB);
    munmap(block, BYTES);
}

TEST(unusable_memory_is_refused_untouched)
{
    char *block = map(BYTES, MAP_PRIVATE);

    memset(block, 7, BYTES);
    assert_refused(SUPPLIED(NULL, BYTES), EFAULT, "must be mapped and writable");
    assert_refused(SUPPLIED((void *)-MIB, BYTES), EFAULT, "must be mapped and writable");
    assert_refused(SUPPLIED(block, 2 * MIB - 1), EINVAL, "must be from 2 MiB");
    mprotect(block + 8 * MIB, MIB, PROT_READ);
    assert_refused(SUPPLIED(block, BYTES), EFAULT, "must be mapped and writable");
    munmap(block + 8 * MIB, 64 * KIB);
    assert_refused(SUPPLIED(block, 8 * MIB + 1), EFAULT, "must be mapped and writable");
    assert_bytes_are(block, 8 * MIB, 7);
    munmap(block, BYTES);
}

TEST(a_short_file_is_an_error_and_not_sigbus)
{
    need_real_kernel();
    int file = memfd_create("short", 0);

    assert_int_equal(ftruncate(file, BYTES / 2), 0);
    void *block = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    assert_refused(SUPPLIED(block, BYTES), ENOMEM, "its file is too short");
    munmap(block, BYTES);
    close(file);
}

TEST(overlap_is_refused_before_anything_is_cleared)
{
    char *block = map(BYTES, MAP_PRIVATE);
    struct hsl_memory low = {block, 8 * MIB, NULL}, high = {block + 8 * MIB, 8 * MIB, NULL};
    struct hsl_memory across = {block + 8 * MIB - 1, 4 * MIB, NULL}, all = {block, BYTES, NULL};

    memset(block, 7, BYTES);
    assert_refused(CONFIG(.memory = (struct hsl_memory[]){low, across}, .memory_count = 2), EEXIST,
                   "overlap");
    assert_bytes_are(block, BYTES, 7);
    struct hsl_heap *heap = create(CONFIG(.memory = &high, .memory_count = 1));
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);
    size_t alone = capacity(lcore);
    void **objects = fill(lcore, 1000);

    assert_int_equal(hsl_heap_add_memory(heap, &high, NULL), -EEXIST);
    assert_int_equal(hsl_heap_add_memory(heap, &across, NULL), -EEXIST);
    assert_int_equal(hsl_heap_add_memory(heap, &all, NULL), -EEXIST);
    assert_bytes_are(block, 8 * MIB, 7);
    assert_int_equal(hsl_heap_add_memory(heap, &low, NULL), 0);
    assert_in_range(capacity(lcore), 7 * MIB, 8 * MIB);
    assert_int_equal(drain(lcore, objects) * 1000, alone);
    hsl_heap_destroy(heap);
    munmap(block, BYTES);
}

TEST(destroy_unmaps_only_what_the_heap_reserved)
{
    struct hsl_config config = *SMALL_HEAP;
    char *block = map(BYTES, MAP_PRIVATE);

    config.memory = (struct hsl_memory[]){{block, 8 * MIB, NULL}, {block + 8 * MIB, 8 * MIB, NULL}};
    config.memory_count = 2;
    struct hsl_heap *heap = create(&config);

    assert_int_equal(hsl_heap_grow(heap, hsl_heap_region(heap, 0)->node, 4 * MIB, NULL), 0);
    void *reserved = hsl_heap_region(heap, 2)->address;

    hsl_heap_destroy(heap);
    assert_false(is_mapped(reserved));
    assert_true(is_mapped(block) && is_mapped(block + 8 * MIB));
    munmap(block, BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dirty_memory_at_any_alignment),
        cmocka_unit_test(the_kernel_names_the_smallest_page),
        cmocka_unit_test(transparent_hugepages_are_recognised),
        cmocka_unit_test(unusable_memory_is_refused_untouched),
        cmocka_unit_test(a_short_file_is_an_error_and_not_sigbus),
        cmocka_unit_test(overlap_is_refused_before_anything_is_cleared),
        cmocka_unit_test(destroy_unmaps_only_what_the_heap_reserved),
    };

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
