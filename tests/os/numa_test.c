/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For the virtual machine of scripts/test-numa, whose settings it changes. Node N has CPUs 2N and
 * 2N + 1. Nodes 0 and 1 have 32 hugepages each, node 2 has none, and node 3 has no memory and is
 * nearest to node 1.
 */
#include <errno.h>
#include <numaif.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "heaps.h"

#define BYTES (8 * MIB)
#define CPU_OF(node) (2 * (node) + 1)
#define ON(...) .nodes = (int[]){__VA_ARGS__}, .node_count = COUNT_OF(((int[]){__VA_ARGS__}))
#define SIZED(...) CONFIG(.bytes_per_node = BYTES, __VA_ARGS__)
#define DEFAULT_NODES SIZED()
#define NODE2_POOL "/sys/devices/system/node/node2/hugepages/hugepages-2048kB/nr_hugepages"
#define THP_SWITCH "/sys/kernel/mm/transparent_hugepage/enabled"

static void set(const char *path, const char *value)
{
    FILE *file = fopen(path, "w");

    fail_unless(file != NULL && fputs(value, file) >= 0 && fclose(file) == 0, "cannot write %s",
                path);
}

/* Carries out an error's "echo VALUE > PATH". */
static void follow_advice(const struct hsl_error *error)
{
    char value[32], path[256];

    assert_contains(error->message, "\n  echo ");
    assert_int_equal(sscanf(strchr(error->message, '\n'), " echo %31s > %255s", value, path), 2);
    set(path, value);
}

/* Moves into a new cgroup with one setting. The setting is its parent's, as in a pod. */
static void enter_cgroup(const char *setting, const char *value)
{
    char name[64];

    snprintf(name, sizeof(name), "/sys/fs/cgroup/test%d", getpid());
    require(mkdir(name, 0755) == 0 && chdir(name) == 0 && mkdir("inner", 0755) == 0);
    set(setting, value);
    set("inner/cgroup.procs", "0");
}

static void run_on(int cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    assert_int_equal(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
}

/* By a call that the library does not use. */
static int node_of(void *address)
{
    int node;

    assert_int_equal(move_pages(0, 1, &address, NULL, &node, 0), 0);
    return node;
}

static size_t count_on(void **newest, int node)
{
    size_t count = 0;

    for (; newest != NULL; newest = *newest)
        count += node_of(newest) == node;
    return count;
}

static unsigned nodes_of(const struct hsl_heap *heap)
{
    const struct hsl_region *region;
    unsigned nodes = 0;

    for (unsigned i = 0; (region = hsl_heap_region(heap, i)) != NULL; i++)
        nodes |= 1U << region->node;
    return nodes;
}

/* Fills the lcore's node with each of some sizes. Every object must be on `node`. */
static void assert_local(struct hsl_lcore *lcore, int node)
{
    assert_int_equal(hsl_lcore_node(lcore), node);
    for (size_t size = 1000; size <= MIB; size *= 10) {
        void **objects = fill(lcore, size);
        size_t local = count_on(objects, node);

        assert_int_equal(drain(lcore, objects), local);
        assert_in_range(local * size, BYTES / 2, BYTES);
    }
}

static struct hsl_error assert_attach_refused(struct hsl_heap *heap, int cpu)
{
    struct hsl_error error;

    assert_null(hsl_lcore_attach(heap, cpu, &error));
    assert_int_equal(error.code, ENODEV);
    return error;
}

CONFINED(defaults_give_each_cpu_local_memory, )
{
    struct hsl_heap *heap = create(DEFAULT_NODES);

    assert_int_equal(nodes_of(heap), 0x3);
    assert_local(attach(heap, CPU_OF(0)), 0);
    assert_local(attach(heap, CPU_OF(1)), 1);
    assert_local(attach(heap, CPU_OF(3)), 1);
    run_on(CPU_OF(3));
    assert_int_equal(node_of(hsl_heap_alloc(heap, 100)), 1);
    assert_int_equal(node_of(hsl_heap_alloc_on(heap, 100, 64, 0)), 0);
    assert_null(hsl_heap_alloc_on(heap, 100, 64, 2));
}

CONFINED(a_skipped_node_says_why_and_can_be_added, )
{
    struct hsl_heap *heap = create(DEFAULT_NODES);
    struct hsl_error error = assert_attach_refused(heap, CPU_OF(2));

    assert_contains(error.message, "node 2 has 0 free 2 MiB hugepages and 4 are needed");
    assert_int_equal(hsl_heap_grow(heap, 2, BYTES, NULL), -ENOMEM);
    follow_advice(&error);
    assert_int_equal(hsl_heap_grow(heap, 2, BYTES, NULL), 0);
    set(NODE2_POOL, "0");
    assert_local(attach(heap, CPU_OF(2)), 2);
}

CONFINED(a_named_node_is_required, )
{
    assert_refused(SIZED(ON(0, 2)), ENOMEM, "echo 4 > " NODE2_POOL);
    assert_refused(SIZED(ON(0, 3)), ENODEV, "the nearest that has is node 1");
    /* The host has enough, so this fails only when the node runs out half-way. */
    assert_refused(CONFIG(.bytes_per_node = 80 * MIB, ON(1)), ENOMEM,
                   "node 1 has 32 free 2 MiB hugepages and 40 are needed");
    pretend_old_kernel();
    assert_refused(SIZED(ON(2)), ENOMEM, "echo 4 > " NODE2_POOL);
    assert_int_equal(free_hugepages(2 * MIB), 64);
}

CONFINED(any_takes_the_best_pages_of_each_node, )
{
    struct hsl_heap *heap = create(SIZED(.pages = HSL_PAGES_ANY));

    assert_int_equal(nodes_of(heap), 0x7);
    assert_int_equal(hsl_heap_region(heap, 1)->pages, HSL_PAGES_2M);
    assert_int_equal(hsl_heap_region(heap, 2)->pages, HSL_PAGES_THP);
    assert_local(attach(heap, CPU_OF(2)), 2);
}

CONFINED(frees_on_another_node_go_home, )
{
    struct hsl_heap *heap = create(DEFAULT_NODES);
    struct hsl_lcore *home = attach(heap, CPU_OF(0)), *away = attach(heap, CPU_OF(1));

    for (size_t size = 1000; size <= MIB; size *= 10) {
        void **objects = fill(home, size);

        hsl_lcore_flush(home);
        /* No flush between: the freeing lcore must not hand them out again. */
        for (void **object; (object = objects) != NULL;) {
            objects = *object;
            hsl_free(away, object);
        }
        assert_local(away, 1);
        assert_local(home, 0);
    }
}

CONFINED(spill_comes_after_local_memory, )
{
    struct hsl_heap *heap = create(SIZED(.spill = true));
    struct hsl_lcore *lcore = attach(heap, CPU_OF(1));

    assert_int_equal(node_of(hsl_alloc(lcore, 1000)), 1);
    void **objects = fill(lcore, 1000);

    assert_int_equal(node_of(objects), 0);
    assert_in_range(count_on(objects, 0), 6000, 8400);
    assert_in_range(count_on(objects, 1), 6000, 8400);
    drain(lcore, objects);
    assert_int_equal(node_of(hsl_alloc(lcore, 1000)), 1);
    assert_non_null(hsl_alloc(attach(heap, CPU_OF(2)), 1000));
}

CONFINED(affinity_chooses_the_default_nodes, )
{
    run_on(CPU_OF(3));
    struct hsl_heap *heap = create(DEFAULT_NODES);

    assert_int_equal(nodes_of(heap), 0x2);
    assert_attach_refused(heap, CPU_OF(0));
    run_on(CPU_OF(2));
    assert_refused(DEFAULT_NODES, ENOMEM, "echo 4 > " NODE2_POOL);
}

CONFINED(a_cpuset_chooses_them_too, )
{
    enter_cgroup("cpuset.mems", "1");
    struct hsl_heap *heap = create(DEFAULT_NODES);

    assert_int_equal(nodes_of(heap), 0x2);
    assert_local(attach(heap, CPU_OF(0)), 1);
    assert_refused(SIZED(ON(0)), ENODEV, "cpuset");
}

static void check_hugetlb_limit(const char *setting)
{
    enter_cgroup(setting, "12M");
    create(SIZED(ON(0)));
    struct hsl_error error =
        assert_refused(SIZED(ON(1)), ENOMEM, "allows 12 MiB of 2 MiB hugepages and 16 MiB are");

    follow_advice(&error);
    assert_local(attach(create(SIZED(ON(1))), CPU_OF(1)), 1);
}

CONFINED(a_hugetlb_limit_is_an_error_and_not_sigbus, )
{
    check_hugetlb_limit("hugetlb.2MB.max");
}

CONFINED(so_is_a_limit_on_reservations, )
{
    check_hugetlb_limit("hugetlb.2MB.rsvd.max");
}

CONFINED(too_little_ordinary_memory_is_an_error_and_not_a_kill, )
{
    assert_refused(CONFIG(.bytes_per_node = 500 * MIB, .pages = HSL_PAGES_ANY, ON(2)), ENOMEM,
                   "available and 500 MiB are needed");
    enter_cgroup("memory.max", "14M");
    /* What the group already holds counts, so the second node is left out. */
    struct hsl_heap *heap = create(SIZED(.pages = HSL_PAGES_4K));

    assert_int_equal(nodes_of(heap), 0x1);
    assert_contains(assert_attach_refused(heap, CPU_OF(1)).message, "allows 14 MiB of memory");
}

static void exceed_memory_limit_with_hugepages(void *unused)
{
    (void)unused;
    enter_cgroup("memory.max", "14M");
    create(SIZED(ON(0)));
    struct hsl_error error = assert_refused(SIZED(ON(1)), ENOMEM, "allows 14 MiB of memory");

    follow_advice(&error);
    create(SIZED(ON(1)));
}

TEST(a_memory_limit_that_counts_hugepages_is_named)
{
    if (mount(NULL, "/sys/fs/cgroup", NULL, MS_REMOUNT, "memory_hugetlb_accounting") != 0)
        skip_because("this needs Linux 6.7; name such a kernel with KERNEL");
    int status = child_wait(child_start(exceed_memory_limit_with_hugepages, NULL));

    assert_int_equal(mount(NULL, "/sys/fs/cgroup", NULL, MS_REMOUNT, ""), 0);
    assert_int_equal(status, 0);
}

CONFINED(thp_that_is_switched_off, )
{
    set(THP_SWITCH, "never");
    struct hsl_error error = assert_refused(SIZED(.pages = HSL_PAGES_THP), ENOMEM, "switched off");

    assert_int_equal(hsl_heap_region(create(SIZED(.pages = HSL_PAGES_ANY, ON(2))), 0)->pages,
                     HSL_PAGES_4K);
    follow_advice(&error);
    create(SIZED(.pages = HSL_PAGES_THP));
}

CONFINED(memory_is_local_even_without_the_numa_calls, )
{
    cpu_set_t cpus;

    deny_calls(EPERM, "mbind", "get_mempolicy", "set_mempolicy", NULL);
    struct hsl_heap *heap = create(DEFAULT_NODES);

    assert_int_equal(nodes_of(heap), 0x3);
    assert_false(hsl_heap_region(heap, 1)->bound);
    assert_local(attach(heap, CPU_OF(0)), 0);
    assert_local(attach(heap, CPU_OF(1)), 1);
    assert_contains(assert_attach_refused(heap, CPU_OF(2)).message, "echo 4 > " NODE2_POOL);
    assert_int_equal(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
    assert_int_equal(CPU_COUNT(&cpus), 8);
}

CONFINED(hidden_nodes_are_an_error_and_not_remote_memory, )
{
    require(unshare(CLONE_NEWNS) == 0 && mount("none", "/sys", "tmpfs", 0, NULL) == 0);
    run_on(CPU_OF(1));
    assert_refused(DEFAULT_NODES, ENODEV, "CPU 3 on node 1, which hwloc does not see");
}

CONFINED(mlockall_does_not_populate_before_binding, )
{
    run_on(CPU_OF(0));
    assert_int_equal(mlockall(MCL_FUTURE), 0);
    assert_local(attach(create(SIZED(ON(1))), CPU_OF(1)), 1);
    assert_local(attach(create(SIZED(.pages = HSL_PAGES_THP, ON(2))), CPU_OF(2)), 2);
}

CONFINED(supplied_memory_has_the_node_that_the_kernel_says, )
{
    char *block = map(2 * BYTES, MAP_PRIVATE);

    assert_int_equal(mbind(block, BYTES, MPOL_BIND, &(unsigned long){0x4}, 64, 0), 0);
    assert_int_equal(mbind(block + BYTES, BYTES, MPOL_BIND, &(unsigned long){0x2}, 64, 0), 0);
    assert_refused(SUPPLIED(block, BYTES + 1), EINVAL, "bind them to one node");
    struct hsl_heap *heap = create(SUPPLIED(block, BYTES));

    assert_true(hsl_heap_region(heap, 0)->bound);
    assert_attach_refused(heap, CPU_OF(3));
    assert_int_equal(hsl_heap_add_memory(heap, &(struct hsl_memory){block + BYTES, BYTES, 0}, NULL),
                     0);
    assert_local(attach(heap, CPU_OF(2)), 2);
    assert_local(attach(heap, CPU_OF(3)), 1);
}

static void create_and_die(void *unused)
{
    (void)unused;
    fill(attach(create(DEFAULT_NODES), HSL_CPU_CURRENT), 1000);
    raise(SIGKILL);
}

static void create_for_ever(void *unused)
{
    (void)unused;
    for (;;)
        hsl_heap_destroy(create(DEFAULT_NODES));
}

/* Here, as no other program moves this machine's count. */
TEST(sigkill_gives_the_pages_back)
{
    assert_int_equal(child_wait(child_start(create_and_die, NULL)), 128 + SIGKILL);
    for (unsigned delay = 0; delay < 200000; delay += 20000) {
        pid_t child = child_start(create_for_ever, NULL);

        usleep(delay);
        kill(child, SIGKILL);
        assert_int_equal(child_wait(child), 128 + SIGKILL);
    }
    assert_int_equal(free_hugepages(2 * MIB), 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_give_each_cpu_local_memory),
        cmocka_unit_test(sigkill_gives_the_pages_back),
        cmocka_unit_test(a_skipped_node_says_why_and_can_be_added),
        cmocka_unit_test(a_named_node_is_required),
        cmocka_unit_test(any_takes_the_best_pages_of_each_node),
        cmocka_unit_test(frees_on_another_node_go_home),
        cmocka_unit_test(spill_comes_after_local_memory),
        cmocka_unit_test(affinity_chooses_the_default_nodes),
        cmocka_unit_test(a_cpuset_chooses_them_too),
        cmocka_unit_test(a_hugetlb_limit_is_an_error_and_not_sigbus),
        cmocka_unit_test(so_is_a_limit_on_reservations),
        cmocka_unit_test(too_little_ordinary_memory_is_an_error_and_not_a_kill),
        cmocka_unit_test(a_memory_limit_that_counts_hugepages_is_named),
        cmocka_unit_test(thp_that_is_switched_off),
        cmocka_unit_test(memory_is_local_even_without_the_numa_calls),
        cmocka_unit_test(hidden_nodes_are_an_error_and_not_remote_memory),
        cmocka_unit_test(mlockall_does_not_populate_before_binding),
        cmocka_unit_test(supplied_memory_has_the_node_that_the_kernel_says),
    };

    if (getenv("HUGESLAB_GUEST") == NULL) {
        fputs("numa_test changes the settings of its host; run scripts/test-numa\n", stderr);
        return EXIT_FAILURE;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
