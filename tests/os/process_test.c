/* SPDX-License-Identifier: BSD-3-Clause */
/* A second process: one that was forked, and one that joins. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "heaps.h"

#define BYTES (16 * MIB)

struct family {
    struct hsl_heap *heap;
    void *address;
    int pipe[2];
};

static void linger(void *context)
{
    struct family *family = context;
    char byte;

    close(family->pipe[1]);
    assert_false(is_mapped(family->address));
    assert_int_equal(read(family->pipe[0], &byte, 1), 0);
}

static void check_fork(enum hsl_pages pages)
{
    need_no_sanitizer();
    struct family family = {.heap = create(CONFIG(.bytes_per_node = BYTES, .pages = pages))};
    struct hsl_lcore *lcore = attach(family.heap, HSL_CPU_CURRENT);

    assert_int_equal(hsl_heap_grow(family.heap, hsl_lcore_node(lcore), BYTES, NULL), 0);
    size_t bytes = capacity(lcore);
    void **objects = fill(lcore, 1000);

    family.address = objects;
    assert_int_equal(pipe(family.pipe), 0);
    pid_t child = child_start(linger, &family);
    long before = page_faults();
    size_t kept = drain(lcore, objects), again = capacity(lcore);

    assert_int_equal(page_faults() - before, 0);
    assert_int_equal(kept * 1000, bytes);
    assert_int_equal(again, bytes);
    close(family.pipe[0]);
    close(family.pipe[1]);
    assert_int_equal(child_wait(child), 0);
    hsl_heap_destroy(family.heap);
}

TEST(fork_costs_a_hugetlb_heap_no_faults)
{
    need_hugepages(2 * MIB, 16);
    check_fork(HSL_PAGES_2M);
}

TEST(fork_costs_a_thp_heap_no_faults)
{
    need_thp();
    check_fork(HSL_PAGES_THP);
}

static void spoil(void *block)
{
    memset(block, 1, BYTES);
}

static void destroy_inherited(void *heap)
{
    struct hsl_memory more = {map(BYTES, MAP_SHARED), BYTES, NULL};

    assert_int_equal(hsl_heap_add_memory(heap, &more, NULL), -EPERM);
    assert_int_equal(hsl_heap_grow(heap, 0, BYTES, NULL), -EPERM);
    hsl_heap_destroy(heap);
}

static struct hsl_heap *join(void *address)
{
    struct hsl_error error;
    struct hsl_heap *heap = hsl_heap_join(address, NULL, &error);

    fail_unless(heap != NULL, "%s", error.message);
    return heap;
}

static void join_and_leave(void *block)
{
    hsl_heap_destroy(join(block));
}

TEST(destroy_in_a_child_leaves_the_parent_whole)
{
    char *block = map(BYTES, MAP_SHARED);
    struct hsl_heap *heap =
        create(CONFIG(.memory = &(struct hsl_memory){block, BYTES, NULL}, .memory_count = 1,
                      .on_destroy = spoil, .context = block));
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);
    size_t bytes = capacity(lcore);
    void **objects = fill(lcore, 1000);
    struct hsl_node_stats stats;

    child_run(destroy_inherited, heap);
    assert_int_equal(hsl_stats_node(heap, HSL_NODE_ANY, &stats), 0);
    assert_int_equal(stats.lcores, 1);
    assert_int_equal(drain(lcore, objects) * 1000, bytes);
    child_run(join_and_leave, block);
    hsl_heap_destroy(heap);
    munmap(block, BYTES);
}

struct meeting {
    char *block;
    void **objects;
};

static void join_and_free(void *context)
{
    struct meeting *meeting = context;
    struct hsl_heap *heap = join(meeting->block);
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);

    assert_int_equal(hsl_heap_grow(heap, hsl_lcore_node(lcore), BYTES, NULL), -ENOTSUP);
    drain(lcore, meeting->objects);
    /* Stays in this lcore's cache, which destroy must give back. */
    hsl_free(lcore, hsl_alloc(lcore, 64));
    hsl_heap_destroy(heap);
}

TEST(another_process_joins_frees_and_leaves)
{
    char *block = map(BYTES, MAP_SHARED);
    struct hsl_heap *heap = create(SUPPLIED(block + 24, BYTES - 24));
    struct hsl_lcore *lcore = attach(heap, HSL_CPU_CURRENT);
    size_t bytes = capacity(lcore);

    child_run(join_and_free, &(struct meeting){block + 24, fill(lcore, 1000)});
    assert_in_range(capacity(lcore), bytes - 512 * KIB, bytes);
    struct hsl_node_stats stats;

    assert_int_equal(hsl_stats_node(heap, HSL_NODE_ANY, &stats), 0);
    assert_int_equal(stats.lcores, 1);
    assert_int_equal(stats.in_use + stats.cached, 0);
    hsl_heap_destroy(heap);
    munmap(block, BYTES);
}

static void join_and_count_faults(void *block)
{
    struct hsl_lcore *lcore = attach(join(block), HSL_CPU_CURRENT);
    long before = page_faults();
    size_t bytes = capacity(lcore);

    assert_int_equal(page_faults() - before, 0);
    assert_true(bytes > BYTES);
}

static void assert_join_refused(void *address, int code)
{
    struct hsl_error error;

    assert_null(hsl_heap_join(address, NULL, &error));
    assert_int_equal(error.code, code);
}

static void join_without_second_range(void *block)
{
    munmap((char *)block + BYTES + MIB, MIB);
    assert_join_refused(block, EFAULT);
}

TEST(a_joiner_needs_every_range_and_faults_on_none)
{
    need_real_kernel();
    need_no_sanitizer();
    char *block = map(2 * BYTES, MAP_SHARED);
    struct hsl_heap *heap = create(SUPPLIED(block, BYTES));

    assert_int_equal(hsl_heap_add_memory(heap, &(struct hsl_memory){block + BYTES, BYTES, 0}, NULL),
                     0);
    child_run(join_and_count_faults, block);
    child_run(join_without_second_range, block);
    hsl_heap_destroy(heap);
    munmap(block, 2 * BYTES);
}

/* While this is a pipe, the next madvise() says so there and takes its time. */
static int dawdling = -1;

__attribute__((visibility("default"))) int madvise(void *address, size_t bytes, int advice)
{
    if (dawdling >= 0) {
        require(write(dawdling, "", 1) == 1);
        dawdling = -1;
        usleep(500000);
    }
    return (int)syscall(SYS_madvise, address, bytes, advice);
}

static int add_second_range(struct hsl_heap *heap, char *block)
{
    return hsl_heap_add_memory(heap, &(struct hsl_memory){block + BYTES, BYTES, NULL}, NULL);
}

static void add_slowly(void *context)
{
    struct family *family = context;
    struct hsl_heap *heap = join(family->address);

    dawdling = family->pipe[1];
    assert_int_equal(add_second_range(heap, family->address), 0);
}

/* The child has found the range unused, and has yet to clear it. */
static void add_beside_a_child(bool kill_it)
{
    struct family family = {.address = map(2 * BYTES, MAP_SHARED)};
    char byte;

    family.heap = create(SUPPLIED(family.address, BYTES));
    assert_int_equal(pipe(family.pipe), 0);

    pid_t child = child_start(add_slowly, &family);

    close(family.pipe[1]);
    assert_int_equal(read(family.pipe[0], &byte, 1), 1);
    close(family.pipe[0]);
    if (kill_it) {
        kill(child, SIGKILL);
        assert_int_equal(child_wait(child), 128 + SIGKILL);
    }
    assert_int_equal(add_second_range(family.heap, family.address), kill_it ? 0 : -EEXIST);
    if (!kill_it)
        assert_int_equal(child_wait(child), 0);
    assert_true(capacity(attach(family.heap, HSL_CPU_CURRENT)) > BYTES);
    hsl_heap_destroy(family.heap);
    munmap(family.address, 2 * BYTES);
}

TEST(of_two_processes_that_add_one_range_the_second_is_refused)
{
    add_beside_a_child(false);
}

TEST(a_process_killed_while_it_adds_memory_holds_up_no_other)
{
    add_beside_a_child(true);
}

TEST(a_shared_heap_takes_no_private_memory)
{
    char *block = map(BYTES, MAP_SHARED), *private = map(BYTES, MAP_PRIVATE);
    struct hsl_heap *heap = create(SUPPLIED(block, BYTES));
    struct hsl_error error;

    memset(private, 7, BYTES);
    assert_int_equal(hsl_heap_add_memory(heap, &(struct hsl_memory){private, BYTES, 0}, &error),
                     -EINVAL);
    assert_contains(error.message, "MAP_SHARED");
    assert_bytes_are(private, BYTES, 7);
    assert_int_equal(hsl_heap_grow(heap, hsl_heap_region(heap, 0)->node, BYTES, &error), -ENOTSUP);
    assert_contains(error.message, "hsl_heap_add_memory()");
    hsl_heap_destroy(heap);
    munmap(block, BYTES);
    munmap(private, BYTES);
}

TEST(only_a_live_shared_heap_can_be_joined)
{
    char *block = map(BYTES, MAP_SHARED);
    struct hsl_heap *private = create(SMALL_HEAP);

    assert_join_refused(NULL, EFAULT);
    assert_join_refused(hsl_heap_region(private, 0)->address, EINVAL);
    assert_join_refused(block, EINVAL);
    hsl_heap_destroy(create(SUPPLIED(block, BYTES)));
    assert_join_refused(block, EINVAL);
    hsl_heap_destroy(private);
    munmap(block, BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fork_costs_a_hugetlb_heap_no_faults),
        cmocka_unit_test(fork_costs_a_thp_heap_no_faults),
        cmocka_unit_test(destroy_in_a_child_leaves_the_parent_whole),
        cmocka_unit_test(another_process_joins_frees_and_leaves),
        cmocka_unit_test(a_joiner_needs_every_range_and_faults_on_none),
        cmocka_unit_test(of_two_processes_that_add_one_range_the_second_is_refused),
        cmocka_unit_test(a_process_killed_while_it_adds_memory_holds_up_no_other),
        cmocka_unit_test(a_shared_heap_takes_no_private_memory),
        cmocka_unit_test(only_a_live_shared_heap_can_be_joined),
    };

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
