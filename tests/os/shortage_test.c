/* SPDX-License-Identifier: BSD-3-Clause */
/* Too few hugepages, and keeping none by mistake. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "heaps.h"

#define PAGE (2 * MIB)

/* Mapped, and so promised by the host's pool whether present or not. */
static size_t mapped_hugepages(void)
{
    FILE *smaps = fopen("/proc/self/smaps", "r");
    size_t count = 0, bytes = 0;
    char line[8192];

    require(smaps != NULL);
    while (fgets(line, sizeof(line), smaps) != NULL) {
        if (strncmp(line, "Size:", 5) == 0)
            bytes = strtoull(line + 5, NULL, 10) * KIB;
        if (strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " ht") != NULL)
            count += bytes / PAGE;
    }
    fclose(smaps);
    return count;
}

/* This process's own, which other programs do not move as they do the host's count. */
static void assert_hugepages_held(size_t count)
{
    assert_int_equal(mapped_hugepages(), count);
    assert_int_equal(proc_bytes("status", NULL, "HugetlbPages:"), count * PAGE);
}

TEST(a_hundred_rounds_keep_no_page)
{
    need_hugepages(PAGE, 6);
    for (int round = 0; round < 100; round++) {
        struct hsl_heap *heap = create(CONFIG(.bytes_per_node = 4 * PAGE + MIB));
        struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);

        assert_hugepages_held(4);
        assert_int_equal(hsl_heap_grow(heap, hsl_lcore_node(lcore), 2 * PAGE, NULL), 0);
        assert_non_null(hsl_alloc(lcore, 100));
        assert_hugepages_held(6);
        hsl_heap_destroy(heap);
        assert_hugepages_held(0);
    }
}

TEST(too_few_hugepages_gives_the_command)
{
    need_real_kernel();
    if (access("/sys/kernel/mm/hugepages/hugepages-2048kB", F_OK) != 0)
        skip_because("this kernel has no 2 MiB hugepages");
    size_t needed = 16 * MIB + 1;
    struct hsl_error error = assert_refused(CONFIG(.bytes_per_node = needed * PAGE), ENOMEM,
                                            "free 2 MiB hugepages and 16777217 are needed");
    char *path, total[32];

    assert_contains(error.message, "\n  echo ");
    size_t unused = strtoul(strstr(error.message, " has ") + 5, NULL, 10);
    size_t advised = strtoul(strstr(error.message, "echo ") + 5, &path, 10);

    read_line(path + strlen(" > "), total, sizeof(total));
    assert_int_equal(advised, strtoul(total, NULL, 10) - unused + needed);
    assert_hugepages_held(0);
}

TEST(a_failed_grow_leaves_the_heap_working)
{
    need_hugepages(PAGE, 4);
    struct hsl_heap *heap = create(CONFIG(.bytes_per_node = 4 * PAGE));
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);
    size_t bytes = capacity(lcore);

    assert_int_equal(hsl_heap_grow(heap, hsl_lcore_node(lcore), 8192 * GIB, NULL), -ENOMEM);
    assert_int_equal(capacity(lcore), bytes);
    assert_hugepages_held(4);
    hsl_heap_destroy(heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hundred_rounds_keep_no_page),
        cmocka_unit_test(too_few_hugepages_gives_the_command),
        cmocka_unit_test(a_failed_grow_leaves_the_heap_working),
    };

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
