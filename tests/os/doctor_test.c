/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs `hugeslab doctor`, whose path is the argument, as its users would. */
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "heaps.h"
#include "pretend.h"

static const char *program;

struct run {
    void (*confine)(void);
    const char *arguments[8];
    int file;
    int status;
    char output[64 * KIB];
};

static void execute(void *context)
{
    struct run *run = context;
    /* Opened first: an ordinary user may not be able to reach the build. */
    int executable = open(program, O_RDONLY);

    require(executable >= 0 && dup2(run->file, 1) == 1 && dup2(run->file, 2) == 2);
    if (run->confine != NULL)
        run->confine();
    fexecve(executable, (char **)run->arguments, environ);
    fail();
}

static const struct run *finish(struct run *run)
{
    run->file = memfd_create("output", 0);
    run->status = child_wait(child_start(execute, run));
    require(pread(run->file, run->output, sizeof(run->output) - 1, 0) > 0);
    close(run->file);
    return run;
}

#define RUN(how, ...)                                                                              \
    finish(&(struct run){.confine = (how), .arguments = {"hugeslab", __VA_ARGS__}})

static json_t *report_of(const struct run *run, int status)
{
    json_t *report = json_loads(run->output, 0, NULL);

    fail_unless(report != NULL && run->status == status, "status %d: %s", run->status, run->output);
    assert_int_equal(json_is_true(json_object_get(report, "ok")), status == 0);
    return report;
}

#define assert_has(report, ...) assert_int_equal(json_unpack(report, __VA_ARGS__), 0)

TEST(a_need_that_is_met)
{
    json_int_t bytes, page_size, faults, allocations;
    int hugetlb;

    need_hugepages(2 * MIB, 8);
    need_no_sanitizer();
    json_t *report = report_of(RUN(NULL, "doctor", "--need", "15 MiB", "--json"), 0);

    assert_has(report, "{s:[{s:I, s:I, s:I, s:I, s:b}!]}", "heaps", "bytes", &bytes, "page_size",
               &page_size, "page_faults", &faults, "allocations", &allocations, "hugetlb",
               &hugetlb);
    assert_int_equal(bytes, 16 * MIB);
    assert_int_equal(page_size, 2 * MIB);
    assert_int_equal(faults, 0);
    assert_true(hugetlb && allocations > 50);
    json_decref(report);
    const struct run *text = RUN(NULL, "doctor", "--need=16m");

    assert_contains(text->output, "16 MiB of 2 MiB pages (hugetlb)");
    assert_contains(text->output, "; 0 page faults");
    assert_contains(text->output, "This host can give 16 MiB");
}

TEST(a_need_that_is_not)
{
    need_hugepages(2 * MIB, 1);
    const struct run *run = RUN(NULL, "doctor", "--json", "--need", "32T");

    json_decref(report_of(run, 1));
    assert_contains(run->output, "\"blocking\": true");
    assert_contains(run->output, "free 2 MiB hugepages and 16777216 are needed");
    assert_contains(run->output, "\"fix\": \"echo ");
}

static void like_a_container(void)
{
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB});
    drop_privileges();
    deny_numa_calls();
    deny_calls(EPERM, "io_uring_setup", NULL);
}

TEST(limits_that_do_not_block_are_notes)
{
    json_int_t memlock;
    int numa, uring, bound;

    need_hugepages(2 * MIB, 4);
    need_no_sanitizer();
    const struct run *run = RUN(like_a_container, "doctor", "--need", "8M", "--json");
    json_t *report = report_of(run, 0);

    assert_has(report, "{s:I, s:b, s:b, s:[{s:b}]}", "memlock_limit", &memlock, "numa_calls", &numa,
               "io_uring", &uring, "heaps", "bound", &bound);
    assert_int_equal(memlock, 64 * KIB);
    assert_false(numa || uring || bound);
    assert_contains(run->output, "--memlock=8388608");
    assert_contains(run->output, "--cap-add SYS_NICE");
    assert_contains(run->output, "only hugeslab-uring needs");
    json_decref(report);
}

TEST(without_hugetlb_it_shows_the_fallback)
{
    need_real_kernel();
    const struct run *run = RUN(deny_hugetlb, "doctor");

    assert_int_equal(run->status, 1);
    assert_contains(run->output, ", as a fallback)");
    assert_contains(run->output, "\nproblem: ");
    assert_contains(run->output, "This host cannot give 256 MiB");
}

static void like_a_pod(void)
{
    pretend_pod(true);
}

TEST(a_memory_limit_that_counts_hugepages_is_named)
{
    need_hugepages(2 * MIB, 64);
    need_no_sanitizer();
    need_mount_namespace();
    const struct run *run = RUN(like_a_pod, "doctor", "--need", "128M");

    assert_int_equal(run->status, 1);
    assert_contains(run->output, "64 MiB, hugepages included\n");
    assert_contains(run->output, "problem: this process's cgroup allows 64 MiB of memory");
    assert_contains(run->output, " > /sys/fs/cgroup/pod/memory.max\n");
}

TEST(it_shows_every_page_size_that_the_kernel_has)
{
    json_int_t unused;

    need_hugepages(2 * MIB, 1);
    need_mount_namespace();
    json_t *report = report_of(RUN(pretend_arm_pools, "doctor", "--json", "--need=32T"), 1);

    assert_has(report, "{s:[{s:{s:{}, s:{s:I}, s:n, s:{}!}}]}", "nodes", "hugepages", "2M", "512M",
               "free", &unused, "1G", "16G");
    assert_int_equal(unused, 2);
    json_decref(report);
    assert_contains(RUN(pretend_arm_pools, "doctor", "--need=2M")->output, "512 MiB free/total");
}

static void assert_says(const struct run *run, int status, const char *words)
{
    assert_contains(run->output, words);
    assert_int_equal(run->status, status);
}

static void fill_output(void)
{
    require(dup2(open("/dev/full", O_WRONLY), 1) == 1);
}

TEST(usage_and_mistakes)
{
    assert_says(RUN(NULL, "--help"), 0, "  doctor ");
    assert_says(RUN(NULL, "--version"), 0, "hugeslab 0.");
    assert_says(RUN(NULL, NULL), 2, "usage: hugeslab COMMAND");
    assert_says(RUN(NULL, "nurse"), 2, "\"nurse\" is not a command");
    assert_says(RUN(NULL, "doctor", "--help"), 0, "--need SIZE");
    assert_says(RUN(NULL, "doctor", "--nede"), 2, "--nede");
    assert_says(RUN(NULL, "doctor", "2G"), 2, "unexpected argument \"2G\"");
    assert_says(RUN(NULL, "doctor", "--need", "lots"), 2, "\"lots\" is not a size");
    assert_says(RUN(NULL, "doctor", "--need", "1P"), 2, "to 64 TiB");
    assert_says(RUN(fill_output, "doctor", "--need", "2M"), 1, "cannot write the report");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_need_that_is_met),
        cmocka_unit_test(a_need_that_is_not),
        cmocka_unit_test(limits_that_do_not_block_are_notes),
        cmocka_unit_test(without_hugetlb_it_shows_the_fallback),
        cmocka_unit_test(a_memory_limit_that_counts_hugepages_is_named),
        cmocka_unit_test(it_shows_every_page_size_that_the_kernel_has),
        cmocka_unit_test(usage_and_mistakes),
    };

    program = argv[argc - 1];
    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
