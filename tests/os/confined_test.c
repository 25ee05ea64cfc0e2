/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up under real limits and filters, each in a child. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "heaps.h"

#define BYTES (16 * MIB)
#define PAGES(kind) CONFIG(.bytes_per_node = BYTES, .pages = (kind))

/* The heap must be of `pages`, and whole: filling it takes no fault. */
static struct hsl_region check_heap(const struct hsl_config *config, enum hsl_pages pages)
{
    struct hsl_heap *heap = create(config);
    struct hsl_region region = *hsl_heap_region(heap, 0);
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);
    long before = page_faults();
    size_t bytes = capacity(lcore);

    assert_int_equal(page_faults() - before, 0);
    assert_true(bytes > BYTES / 2);
    assert_int_equal(region.pages, pages);
    hsl_heap_destroy(heap);
    return region;
}

static void limit(int resource, size_t bytes)
{
    assert_int_equal(setrlimit(resource, &(struct rlimit){bytes, bytes}), 0);
}

CONFINED(a_user_with_a_small_memlock_limit, need_hugepages(2 * MIB, 8))
{
    limit(RLIMIT_MEMLOCK, 64 * KIB);
    drop_privileges();
    check_heap(PAGES(HSL_PAGES_HUGETLB), HSL_PAGES_2M);
    check_heap(PAGES(HSL_PAGES_4K), HSL_PAGES_4K);
}

CONFINED(mlockall_with_a_small_limit_names_it, )
{
    limit(RLIMIT_MEMLOCK, 4 * MIB);
    drop_privileges();
    assert_int_equal(mlockall(MCL_FUTURE), 0);
    assert_refused(PAGES(HSL_PAGES_ANY), EAGAIN, "ulimit -l");
}

CONFINED(limits_on_address_space_and_data_are_named, )
{
    limit(RLIMIT_DATA, BYTES / 2);
    assert_refused(PAGES(HSL_PAGES_ANY), ENOMEM, "ulimit -d");
    limit(RLIMIT_AS, 512 * MIB);
    assert_refused(CONFIG(.bytes_per_node = 512 * MIB, .pages = HSL_PAGES_ANY), ENOMEM,
                   "ulimit -v");
}

CONFINED(a_heap_needs_little_more_address_space_than_its_size, need_hugepages(2 * MIB, 8);
         need_thp())
{
    limit(RLIMIT_AS, proc_bytes("status", NULL, "VmSize:") + BYTES + 6 * MIB);
    check_heap(PAGES(HSL_PAGES_HUGETLB), HSL_PAGES_2M);
    check_heap(PAGES(HSL_PAGES_THP), HSL_PAGES_THP);
    check_heap(PAGES(HSL_PAGES_4K), HSL_PAGES_4K);
}

CONFINED(more_than_the_host_has_is_refused_and_not_killed, )
{
    assert_refused(CONFIG(.bytes_per_node = 32768 * GIB, .pages = HSL_PAGES_ANY), ENOMEM,
                   "available and 32 TiB are needed");
}

CONFINED(a_filter_that_denies_the_numa_calls, )
{
    int node = check_heap(PAGES(HSL_PAGES_4K), HSL_PAGES_4K).node;

    deny_numa_calls();
    struct hsl_region region = check_heap(PAGES(HSL_PAGES_4K), HSL_PAGES_4K);

    assert_false(region.bound);
    assert_int_equal(region.node, node);
    char *block = map(BYTES, MAP_PRIVATE);

    madvise(block, BYTES, MADV_NOHUGEPAGE);
    assert_int_equal(check_heap(SUPPLIED(block, BYTES), HSL_PAGES_4K).node, node);
}

CONFINED(any_steps_down_and_nothing_else_does, need_hugepages(2 * MIB, 8); need_thp())
{
    deny_hugetlb();
    assert_refused(PAGES(HSL_PAGES_HUGETLB), ENOMEM, "2M pages");
    check_heap(PAGES(HSL_PAGES_ANY), HSL_PAGES_THP);
    /* The advice still succeeds, so only looking at the pages shows it. */
    assert_int_equal(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
    assert_refused(PAGES(HSL_PAGES_THP), ENOMEM, "only 0 bytes of 16 MiB came as transparent");
    check_heap(PAGES(HSL_PAGES_ANY), HSL_PAGES_4K);
}

CONFINED(a_kernel_before_5_14, need_hugepages(2 * MIB, 8); need_thp())
{
    int empty = memfd_create("empty", 0);
    void *hollow = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, empty, 0);

    pretend_old_kernel();
    check_heap(PAGES(HSL_PAGES_HUGETLB), HSL_PAGES_2M);
    check_heap(PAGES(HSL_PAGES_THP), HSL_PAGES_THP);
    check_heap(PAGES(HSL_PAGES_4K), HSL_PAGES_4K);
    assert_refused(SUPPLIED(hollow, BYTES), ENOMEM, "its file is too short");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_with_a_small_memlock_limit),
        cmocka_unit_test(mlockall_with_a_small_limit_names_it),
        cmocka_unit_test(limits_on_address_space_and_data_are_named),
        cmocka_unit_test(a_heap_needs_little_more_address_space_than_its_size),
        cmocka_unit_test(more_than_the_host_has_is_refused_and_not_killed),
        cmocka_unit_test(a_filter_that_denies_the_numa_calls),
        cmocka_unit_test(any_steps_down_and_nothing_else_does),
        cmocka_unit_test(a_kernel_before_5_14),
    };

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
