/* SPDX-License-Identifier: BSD-3-Clause */
/* No kernel on the data path: the shared library, cold, under a filter that allows no call. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <hugeslab/pool.h>

#include "base/util.h"
#include "support/host.h"
#include "support/unit.h"

enum stage {
    STARTING,
    CONFINED,
    WORKING,
    DONE
};

/* The last two show that the test can fail. */
enum deed {
    ONLY_WORK,
    ALSO_CALL,
    ALSO_FAULT
};

struct trial {
    enum hsl_pages pages;
    enum deed deed;
    struct hsl_heap *heap;
    char *untouched;
    atomic_uint arrivals;
    struct worker {
        struct trial *trial;
        struct worker *peer;
        int cpu, thread_id;
        _Atomic enum stage stage;
        unsigned meetings;
        void *list; /* linked through the objects */
        bool worked;
    } workers[2];
};

static void meet(struct worker *self)
{
    self->meetings++;
    self->trial->arrivals++;
    while (self->trial->arrivals < 2 * self->meetings)
        continue;
}

static bool use_every_size(struct hsl_heap *heap, struct hsl_lcore *lcore)
{
    bool worked = true;

    for (size_t size = 0; size < 3 * MIB; size += size < 2 * KIB ? 1 : size / 16) {
        void *objects[8] = {
            hsl_alloc(lcore, size),
            hsl_zalloc(lcore, size),
            hsl_realloc(lcore, hsl_alloc(lcore, size / 2), size),
            hsl_alloc_aligned(lcore, size, (size_t)32 << size % 17),
            hsl_heap_alloc(heap, size),
        };

        worked &= hsl_alloc_bulk(lcore, size, objects + 5, 3) == 0;
        for (size_t i = 0; i < COUNT_OF(objects); i++)
            worked &= hsl_usable_size(lcore, objects[i]) >= size && hsl_heap_owns(heap, objects[i]);
        hsl_free(lcore, objects[0]);
        hsl_heap_free(heap, objects[1]);
        hsl_free_bulk(lcore, objects + 2, 6);
    }
    return worked;
}

static bool use_a_pool(struct hsl_heap *heap, struct hsl_lcore *lcore, size_t cache_size)
{
    struct hsl_pool_config config = {.count = 3000, .object_size = 64, .cache_size = cache_size};
    struct hsl_pool *pool = hsl_pool_create(heap, hsl_lcore_node(lcore), &config, NULL);
    void *objects[3000];

    if (pool == NULL || hsl_pool_get_bulk(lcore, pool, objects, COUNT_OF(objects)) != 0)
        return false;
    bool empty = hsl_pool_get(lcore, pool) == NULL;

    for (size_t i = 0; i < COUNT_OF(objects); i++)
        hsl_pool_put(lcore, pool, objects[i]);
    hsl_pool_destroy(pool);
    return empty;
}

/* Both fill the heap; then each frees the other's. */
static bool exhaust_and_cross(struct worker *self, struct hsl_lcore *lcore, size_t smallest)
{
    void **object, *batch[4];

    self->list = NULL;
    meet(self);
    for (size_t n = 0; (object = hsl_alloc(lcore, smallest + n * 37 % smallest)) != NULL; n++) {
        *object = self->list;
        self->list = object;
    }
    meet(self);
    bool full = hsl_alloc_bulk(lcore, 8 * MIB, batch, COUNT_OF(batch)) != 0 &&
                hsl_heap_alloc(self->trial->heap, 8 * MIB) == NULL;

    meet(self);
    for (void *next = self->peer->list; (object = next) != NULL;) {
        next = *object;
        hsl_free(lcore, object);
    }
    meet(self);
    return full;
}

static bool work(struct worker *self)
{
    struct hsl_heap *heap = self->trial->heap;
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, self->trial->workers[0].cpu, NULL);
    struct hsl_node_stats stats;

    if (lcore == NULL)
        return false;
    bool worked =
        use_every_size(heap, lcore) && use_a_pool(heap, lcore, 0) && use_a_pool(heap, lcore, 256);

    for (size_t smallest = 200; smallest < MIB; smallest *= 32)
        worked &= exhaust_and_cross(self, lcore, smallest);
    worked &= hsl_lcore_fill(lcore).capacity > 0;
    hsl_lcore_detach(lcore);
    meet(self);
    return worked && hsl_stats_node(heap, HSL_NODE_ANY, &stats) == 0 && stats.in_use == 0 &&
           stats.events.remote_frees > 0 && stats.events.failed_allocations > 0;
}

static void *run_confined(void *context)
{
    struct worker *self = context;
    struct sock_filter kill_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(self->cpu, &cpus);
    self->thread_id = gettid();
    page_faults();
    if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &kill_all}) != 0)
        abort();
    self->stage = CONFINED;
    while (self->stage != WORKING)
        continue;
    self->worked = work(self);
    if (self->trial->deed == ALSO_CALL)
        getppid();
    if (self->trial->deed == ALSO_FAULT)
        self->trial->untouched[self < self->peer ? 0 : 2 * MIB] = 1;
    self->stage = DONE;
    /* Not even exit is allowed. */
    while (self->stage == DONE)
        continue;
    return NULL;
}

/* Waits until both are at `stage`, and returns their page faults so far. */
static unsigned long faults_at(struct trial *trial, enum stage stage)
{
    unsigned long sum = 0, minor, major;
    char path[64];

    for (struct worker *worker = trial->workers; worker < trial->workers + 2; worker++) {
        while (worker->stage != stage)
            usleep(1000);
        snprintf(path, sizeof(path), "/proc/self/task/%d/stat", worker->thread_id);
        FILE *file = fopen(path, "r");

        require(file != NULL);
        require(fscanf(file, "%*d (%*[^)]) %*c %*d %*d %*d %*d %*d %*u %lu %*u %lu", &minor,
                       &major) == 2);
        fclose(file);
        sum += minor + major;
    }
    return sum;
}

/* The first two CPUs that the process may use, or its only one twice. */
static void choose_cpus(struct worker *workers)
{
    cpu_set_t cpus;

    require(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++) {
        if (CPU_ISSET(cpu, &cpus))
            workers[1].cpu = workers[found++].cpu = cpu;
    }
}

#define FAULTED 7

static void run_trial(void *context)
{
    struct trial trial = *(struct trial *)context;
    struct hsl_config config = {.bytes_per_node = 96 * MIB, .pages = trial.pages};
    struct hsl_error error;
    pthread_t thread;

    trial.heap = hsl_heap_create(&config, &error);
    fail_unless(trial.heap != NULL, "%s", error.message);
    trial.untouched = mmap(NULL, 4 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    choose_cpus(trial.workers);
    for (int i = 0; i < 2; i++) {
        trial.workers[i].trial = &trial;
        trial.workers[i].peer = &trial.workers[1 - i];
        assert_int_equal(pthread_create(&thread, NULL, run_confined, &trial.workers[i]), 0);
    }
    unsigned long before = faults_at(&trial, CONFINED);

    trial.workers[0].stage = trial.workers[1].stage = WORKING;
    unsigned long faults = faults_at(&trial, DONE) - before;

    require(trial.workers[0].worked && trial.workers[1].worked);
    print_message("%lu page faults\n", faults);
    _exit(faults == 0 ? 0 : FAULTED);
}

static int outcome_of(enum hsl_pages pages, enum deed deed)
{
    need_real_kernel();
    need_no_sanitizer();
    return child_wait(child_start(run_trial, &(struct trial){.pages = pages, .deed = deed}));
}

TEST(on_hugetlb_pages_there_is_no_call_and_no_fault)
{
    need_hugepages(2 * MIB, 48);
    assert_int_equal(outcome_of(HSL_PAGES_2M, ONLY_WORK), 0);
}

/* The kernel may move or reclaim base pages, so their faults are not ours to promise. */
TEST(on_base_pages_there_is_no_call)
{
    int outcome = outcome_of(HSL_PAGES_4K, ONLY_WORK);

    fail_unless(outcome == 0 || outcome == FAULTED, "the trial ended with %d", outcome);
}

TEST(one_call_or_fault_would_be_seen)
{
    assert_int_equal(outcome_of(HSL_PAGES_ANY, ALSO_CALL), 128 + SIGSYS);
    assert_int_equal(outcome_of(HSL_PAGES_ANY, ALSO_FAULT), FAULTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_hugetlb_pages_there_is_no_call_and_no_fault),
        cmocka_unit_test(on_base_pages_there_is_no_call),
        cmocka_unit_test(one_call_or_fault_would_be_seen),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
