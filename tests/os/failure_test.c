/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each system call of set-up fails in turn, hwloc's and libc's too. A seccomp filter hands every
 * call of one thread to another, which lets all through but the Nth.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <seccomp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "heaps.h"

#define BYTES (2 * MIB)
/* A call made for each page is tried this many times in a row. */
#define REPEATS 3
/* hwloc repeats its first calls for each CPU and node. Between this many at each end, a sample. */
#define END_CALLS 100

/* Shared with the child that runs one trial. */
struct trial {
    int (*operation)(struct hsl_error *error);
    long failing; /* counts from 0 */
    _Atomic long calls;
    _Atomic int listener;
    _Atomic bool armed;
    _Atomic int failed_call; /* or -1 if there were too few */
    int result;
    struct hsl_error error;
};

static struct trial *trial;
static struct hsl_heap *live_heap;
static char *shared_block, *spare_block;

/*
 * The others cannot fail on what the caller owns, or fail only after doing their work. Only hwloc
 * lists directories, and its version 2.12 aborts if that of the CPUs seems empty.
 */
static bool can_fail(const struct seccomp_data *call)
{
    int number = call->nr;

    if (number == SCMP_SYS(newfstatat))
        return !(call->args[3] & AT_EMPTY_PATH);
    return number != SCMP_SYS(munmap) && number != SCMP_SYS(close) && number != SCMP_SYS(fcntl) &&
           number != SCMP_SYS(fstat) && number != SCMP_SYS(getpid) &&
           number != SCMP_SYS(getdents64);
}

static void *supervise(void *unused)
{
    struct seccomp_notif *call;
    struct seccomp_notif_resp *reply;
    int previous = -1, repeats = 0;

    require(seccomp_notify_alloc(&call, &reply) == 0);
    /* The other thread can make no call until this one listens, so it cannot wake it. */
    while (trial->listener < 0)
        usleep(50);
    while (memset(call, 0, sizeof(*call)), seccomp_notify_receive(trial->listener, call) == 0) {
        int number = call->data.nr;

        *reply =
            (struct seccomp_notif_resp){.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        repeats = number == previous ? repeats + 1 : 0;
        previous = number;
        if (trial->armed && repeats < REPEATS && can_fail(&call->data) &&
            trial->calls++ == trial->failing) {
            /* brk() has no error code: it refuses by returning the old end. */
            *reply = number == SCMP_SYS(brk)
                         ? (struct seccomp_notif_resp){.id = call->id, .val = (intptr_t)sbrk(0)}
                         : (struct seccomp_notif_resp){.id = call->id, .error = -ENOMEM};
            trial->failed_call = number;
        }
        seccomp_notify_respond(trial->listener, reply);
    }
    return unused;
}

static void start_supervisor(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_NOTIFY);
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, supervise, NULL), 0);
    assert_int_equal(seccomp_load(filter), 0);
    trial->listener = seccomp_notify_fd(filter);
    seccomp_release(filter);
}

static size_t open_files(void)
{
    DIR *directory = opendir("/proc/self/fd");
    size_t count = 0;

    require(directory != NULL);
    while (readdir(directory) != NULL)
        count++;
    closedir(directory);
    return count;
}

static void run_trial(void *unused)
{
    (void)unused;
    live_heap = create(CONFIG(.bytes_per_node = BYTES, .pages = HSL_PAGES_4K));
    start_supervisor();
    size_t files = open_files(), mapped = large_mappings(), allocated = mallinfo2().uordblks;

    trial->armed = true;
    trial->result = trial->operation(&trial->error);
    trial->armed = false;
    assert_int_equal(open_files(), files);
    /* Freed blocks that libc caches count as in use; a leaked heap is more than this. */
    assert_true(mallinfo2().uordblks < allocated + 48 * KIB);
    const struct hsl_region *added = hsl_heap_region(live_heap, 1);
    /* Without the room to find a multiple of 1 GiB, a region lies where it does not count. */
    bool counts = added != NULL && !added->supplied && (uintptr_t)added->address % GIB == 0;

    assert_int_equal(large_mappings(), mapped + counts * BYTES);
    assert_true(trial->result == 0 || hsl_heap_region(live_heap, 1) == NULL);
    assert_true(capacity(attach(live_heap, HSL_CPU_CURRENT)) > BYTES / 8);
}

static void try_with_failure(int (*operation)(struct hsl_error *error), long index)
{
    *trial =
        (struct trial){.operation = operation, .failing = index, .listener = -1, .failed_call = -1};
    int status = child_wait(child_start(run_trial, NULL));

    fail_unless(status == 0, "status %d when call %ld, number %d, failed", status, index,
                trial->failed_call);
}

/* A call's failure is either got round or reported, and `fatal` must be among those reported. */
static void fail_each_call(int (*operation)(struct hsl_error *error), int fatal)
{
    long reported = 0, tried = 0;
    bool seen = false;

    need_real_kernel();
    need_no_sanitizer();
    if (seccomp_api_get() < 6)
        skip_because("this kernel's seccomp cannot hand calls to a supervisor");
    try_with_failure(operation, -1);
    assert_int_equal(trial->result, 0);
    long calls = trial->calls, stride = calls / (2 * END_CALLS) + 1;

    for (long index = 0; index < calls; index++) {
        if (index >= END_CALLS && index < calls - END_CALLS && index % stride != 0)
            continue;
        try_with_failure(operation, index);
        tried++;
        if (trial->result == 0)
            continue;
        assert_int_equal(trial->error.code, -trial->result);
        fail_unless(strlen(trial->error.message) > 20 && !strstr(trial->error.message, "(null)"),
                    "\"%s\" explains nothing", trial->error.message);
        seen |= trial->failed_call == fatal;
        reported++;
    }
    assert_true(seen);
    print_message("%ld of %ld calls failed in turn; %ld gave an error\n", tried, calls, reported);
}

/* A heap that is returned in spite of a failure must work. */
static int use_and_destroy(struct hsl_heap *heap, const struct hsl_error *error)
{
    trial->armed = false;
    if (heap == NULL)
        return -error->code;
    assert_true(capacity(attach(heap, HSL_CPU_CURRENT)) > BYTES / 8);
    hsl_heap_destroy(heap);
    return 0;
}

static int create_hugetlb(struct hsl_error *error)
{
    return use_and_destroy(hsl_heap_create(CONFIG(.bytes_per_node = BYTES), error), error);
}

static int create_thp(struct hsl_error *error)
{
    return use_and_destroy(
        hsl_heap_create(CONFIG(.bytes_per_node = BYTES, .pages = HSL_PAGES_THP), error), error);
}

static int grow(struct hsl_error *error)
{
    return hsl_heap_grow(live_heap, hsl_heap_region(live_heap, 0)->node, BYTES, error);
}

static int add_memory(struct hsl_error *error)
{
    return hsl_heap_add_memory(live_heap, &(struct hsl_memory){spare_block, BYTES, NULL}, error);
}

static int join(struct hsl_error *error)
{
    return use_and_destroy(hsl_heap_join(shared_block, NULL, error), error);
}

TEST(creating_on_hugetlb)
{
    need_hugepages(2 * MIB, 1);
    fail_each_call(create_hugetlb, SCMP_SYS(mprotect));
}

TEST(creating_on_thp)
{
    need_thp();
    fail_each_call(create_thp, SCMP_SYS(madvise));
}

TEST(growing)
{
    fail_each_call(grow, SCMP_SYS(mprotect));
}

TEST(adding_memory)
{
    fail_each_call(add_memory, SCMP_SYS(madvise));
}

TEST(joining)
{
    need_real_kernel();
    need_no_sanitizer();
    struct hsl_heap *heap = create(SUPPLIED(shared_block, BYTES));

    fail_each_call(join, SCMP_SYS(madvise));
    hsl_heap_destroy(heap);
}

static int set_up(void **state)
{
    /* Loading hwloc's plugins is the dynamic linker's work, and most of the time of a trial. */
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    trial = (struct trial *)map(sizeof(*trial), MAP_SHARED);
    shared_block = map(BYTES, MAP_SHARED);
    spare_block = map(BYTES, MAP_PRIVATE);
    return stay_on_this_cpu(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creating_on_hugetlb),
        cmocka_unit_test(creating_on_thp),
        cmocka_unit_test(growing),
        cmocka_unit_test(adding_memory),
        cmocka_unit_test(joining),
    };

    return cmocka_run_group_tests(tests, set_up, NULL);
}
