/* SPDX-License-Identifier: BSD-3-Clause */
/* Against the host's count of free hugepages. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "heaps.h"

#define PAGE (2 * MIB)
#define ATTEMPTS 20

/* Another program may move the count either way during an attempt. A leak lowers it in each. */
static void assert_count_kept(void (*work)(void))
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        size_t before = free_hugepages(PAGE), held = proc_bytes("status", NULL, "HugetlbPages:");

        work();
        assert_int_equal(proc_bytes("status", NULL, "HugetlbPages:"), held);
        if (free_hugepages(PAGE) >= before)
            return;
    }
    fail_msg("the count of free hugepages fell in each of %d attempts", ATTEMPTS);
}

static void hundred_rounds(void)
{
    for (int round = 0; round < 100; round++) {
        struct hsl_heap *heap = create(CONFIG(.bytes_per_node = 4 * PAGE + MIB));
        struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);

        assert_int_equal(proc_bytes("status", NULL, "HugetlbPages:"), 4 * PAGE);
        assert_int_equal(hsl_heap_grow(heap, hsl_lcore_node(lcore), 2 * PAGE, NULL), 0);
        assert_non_null(hsl_alloc(lcore, 100));
        hsl_heap_destroy(heap);
    }
}

TEST(a_hundred_rounds_leave_the_count_unchanged)
{
    need_hugepages(PAGE, 6);
    assert_count_kept(hundred_rounds);
}

static void ask_for_too_many(void)
{
    size_t needed = 16 * MIB + 1;
    struct hsl_error error = assert_refused(CONFIG(.bytes_per_node = needed * PAGE), ENOMEM,
                                            "free 2 MiB hugepages and 16777217 are needed");
    char *path, total[32];

    assert_contains(error.message, "\n  echo ");
    size_t unused = strtoul(strstr(error.message, " has ") + 5, NULL, 10);
    size_t advised = strtoul(strstr(error.message, "echo ") + 5, &path, 10);

    read_line(path + strlen(" > "), total, sizeof(total));
    assert_int_equal(advised, strtoul(total, NULL, 10) - unused + needed);
}

TEST(too_few_hugepages_gives_the_command)
{
    need_real_kernel();
    if (access("/sys/kernel/mm/hugepages/hugepages-2048kB", F_OK) != 0)
        skip_because("this kernel has no 2 MiB hugepages");
    assert_count_kept(ask_for_too_many);
}

static void fail_to_grow(void)
{
    struct hsl_heap *heap = create(CONFIG(.bytes_per_node = 4 * PAGE));
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);
    size_t bytes = capacity(lcore);

    assert_int_equal(hsl_heap_grow(heap, hsl_lcore_node(lcore), 8192 * GIB, NULL), -ENOMEM);
    assert_int_equal(capacity(lcore), bytes);
    hsl_heap_destroy(heap);
}

TEST(a_failed_grow_leaves_the_heap_working)
{
    need_hugepages(PAGE, 4);
    assert_count_kept(fail_to_grow);
}

static void create_and_die(void *unused)
{
    (void)unused;
    fill(attach(create(CONFIG(.bytes_per_node = 8 * PAGE)), HSL_CPU_CURRENT), 1000);
    raise(SIGKILL);
}

static void create_for_ever(void *unused)
{
    (void)unused;
    for (;;)
        hsl_heap_destroy(create(CONFIG(.bytes_per_node = 8 * PAGE)));
}

static void kill_at_many_moments(void)
{
    assert_int_equal(child_wait(child_start(create_and_die, NULL)), 128 + SIGKILL);
    for (unsigned delay = 0; delay < 20000; delay += 1000) {
        pid_t child = child_start(create_for_ever, NULL);

        usleep(delay);
        kill(child, SIGKILL);
        assert_int_equal(child_wait(child), 128 + SIGKILL);
    }
}

TEST(sigkill_gives_the_pages_back)
{
    need_hugepages(PAGE, 8);
    assert_count_kept(kill_at_many_moments);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hundred_rounds_leave_the_count_unchanged),
        cmocka_unit_test(too_few_hugepages_gives_the_command),
        cmocka_unit_test(a_failed_grow_leaves_the_heap_working),
        cmocka_unit_test(sigkill_gives_the_pages_back),
    };

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
