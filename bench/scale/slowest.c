/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-slowest [HEAP [LCORES [HISTORY]]]: the slowest single call in a large heap with many
 * lcores, after histories that leave it work to do. The defaults are 4G, 64 and every history.
 *
 * One thread drives the lcores in turn, so a history makes the same calls each time. It runs twice,
 * and each call keeps the shorter of its CPU times: that leaves out interrupts, and keeps slow
 * paths.
 */
#include <err.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "random.h"

#define REPEATS 2
#define NOTED_NS 10000   /* a call that takes less counts as 0 */
#define CALLS_PER_LAP 32 /* between readings of the CPU clock, which is a system call */
#define MAX_NOTED 4000000
#define LIMIT_NS 500000

enum call_kind {
    CALL_ALLOC,
    CALL_NULL,
    CALL_FREE,
    CALL_KINDS
};

struct call {
    uint64_t number;
    uint64_t ns;
    size_t size;
    enum call_kind kind;
};

/* The slow calls of one run, in order. */
struct log {
    struct call calls[MAX_NOTED];
    size_t count;
};

static struct {
    size_t bytes, lcore_count;
    struct hsl_heap *heap;
    struct hsl_lcore *lcores[HSL_MAX_LCORES];
    void **objects;
    size_t count;
    uint64_t random;
    struct log *log;
    uint64_t calls;
    uint64_t lap_cpu_ns;
} the;

static uint64_t ns_on(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* A call took no more CPU time than it took by the wall clock, nor than its whole lap took. */
static void call_end(uint64_t start, enum call_kind kind, size_t size)
{
    uint64_t ns = ns_on(CLOCK_MONOTONIC) - start;

    if (++the.calls % CALLS_PER_LAP != 0 && ns < NOTED_NS)
        return;
    uint64_t cpu_ns = ns_on(CLOCK_THREAD_CPUTIME_ID);

    ns = min_size(ns, cpu_ns - the.lap_cpu_ns);
    the.lap_cpu_ns = cpu_ns;
    if (ns < NOTED_NS)
        return;
    if (the.log->count == MAX_NOTED)
        errx(EXIT_FAILURE, "over %d calls took %d us or more", MAX_NOTED, NOTED_NS / 1000);
    the.log->calls[the.log->count++] = (struct call){the.calls, ns, size, kind};
}

static size_t between(size_t min, size_t max)
{
    the.random = random_next(the.random);
    return min + random_slot(the.random, max - min + 1);
}

static struct hsl_lcore *any_lcore(void)
{
    return the.lcores[between(0, the.lcore_count - 1)];
}

/* With no lcore, by the calls that take the heap. */
static bool add(struct hsl_lcore *lcore, size_t size, size_t align)
{
    uint64_t start = ns_on(CLOCK_MONOTONIC);
    void *object = lcore != NULL ? hsl_alloc_aligned(lcore, size, align)
                                 : hsl_heap_alloc_on(the.heap, size, align, HSL_NODE_ANY);

    call_end(start, object != NULL ? CALL_ALLOC : CALL_NULL, size);
    if (object != NULL)
        the.objects[the.count++] = object;
    return object != NULL;
}

static void drop(struct hsl_lcore *lcore, size_t index)
{
    void *object = the.objects[index];
    uint64_t start = ns_on(CLOCK_MONOTONIC);

    hsl_free(lcore, object);
    call_end(start, CALL_FREE, 0);
    the.objects[index] = the.objects[--the.count];
}

static void attach(size_t first, size_t end)
{
    struct hsl_error error;

    for (size_t i = first; i < end; i++) {
        the.lcores[i] = hsl_lcore_attach(the.heap, HSL_CPU_CURRENT, &error);
        if (the.lcores[i] == NULL)
            errx(EXIT_FAILURE, "%s", error.message);
    }
}

static void fill(size_t min, size_t max, size_t align)
{
    while (add(any_lcore(), between(min, max), align))
        continue;
}

static void drop_at_random(size_t count)
{
    for (; count > 0; count--)
        drop(any_lcore(), between(0, the.count - 1));
}

/* Asks for each of a range of sizes a few times, with an lcore and without. Some will not fit. */
static void probe(void)
{
    for (size_t size = 64 * MIB; size >= 16; size = size * 3 / 5) {
        for (unsigned i = 0; i < 6; i++) {
            if (add(i % 3 == 2 ? NULL : any_lcore(), size, i % 2 == 0 ? 16 : 64))
                drop(any_lcore(), the.count - 1);
        }
    }
}

/* Every other object goes, so a search meets many holes that are too small. The last ones go too.
 */
static void leave_holes(size_t size)
{
    attach(0, the.lcore_count);
    while (add(the.lcores[0], size, 16))
        continue;
    for (size_t freed = 0; freed < 8 * MIB && the.count > 0; freed += size)
        drop(any_lcore(), the.count - 1);
    for (size_t i = the.count; i >= 2; i -= 2)
        drop(any_lcore(), i - 2);
    probe();
}

static void large_holes(void)
{
    leave_holes(2 * MIB);
}

static void small_holes(void)
{
    leave_holes(300 * KIB);
}

static void huge_objects(void)
{
    attach(0, the.lcore_count);
    for (size_t size = the.bytes; size >= 16 * MIB; size = size * 7 / 8) {
        if (add(any_lcore(), size, 16))
            drop(any_lcore(), 0);
    }
}

/* In a full heap, each lcore frees scattered objects of the others. */
static void remote_frees(void)
{
    attach(0, the.lcore_count);
    fill(200, 200, 16);
    probe();
    drop_at_random(min_size(the.lcore_count * 8192, the.count / 2));
    add(the.lcores[0], 9000, 16);
    probe();
}

/* One lcore builds up a large cache of scattered objects, and then has to share the heap. */
static void late_lcores(void)
{
    attach(0, 1);
    for (size_t i = 0; i < the.bytes / 2 / 640; i++)
        add(the.lcores[0], between(64, 1063), 16);
    for (size_t round = 0, burst = min_size(30000, the.count / 2); round < 8; round++) {
        for (size_t i = 0; i < burst && round > 0; i++)
            add(the.lcores[0], between(64, 1063), 16);
        for (size_t i = 0; i < burst; i++)
            drop(the.lcores[0], between(0, the.count - 1));
    }
    attach(1, the.lcore_count);
    for (size_t i = 0; i < 1000000; i++) {
        if (add(the.lcores[0], 100, 16))
            drop(the.lcores[0], the.count - 1);
    }
    add(the.lcores[0], 5000, 16);
    probe();
}

/* All but one lcore fall asleep with scattered objects of every class in their caches. */
static void sleepers(void)
{
    attach(0, the.lcore_count);
    for (bool room = true; room;) {
        size_t size = between(16, (size_t)64 << between(0, 9));

        room = add(any_lcore(), size, size % 2 == 0 ? 16 : 64);
    }
    drop_at_random(the.count);
    while (add(the.lcores[0], 512 * KIB, 16))
        continue;
    while (add(the.lcores[0], 9 * KIB, 16))
        continue;
    probe();
}

/* A few small objects stay in every slab. Larger ones fill the gaps, and then come and go. */
static void survivors(void)
{
    attach(0, the.lcore_count);
    fill(200, 400, 16);
    drop_at_random(the.count - the.count / 50);
    probe();
    fill(1536, 1536, 64);
    probe();
    for (size_t i = 0; i < 20000 && the.count > 0; i++) {
        drop_at_random(1);
        add(any_lcore(), between(16, 4096), 16);
    }
}

static const struct named_history {
    const char *name;
    void (*run)(void);
} histories[] = {
    {"large-holes", large_holes},   {"small-holes", small_holes}, {"huge-objects", huge_objects},
    {"remote-frees", remote_frees}, {"late-lcores", late_lcores}, {"sleepers", sleepers},
    {"survivors", survivors},
};

static void run(const struct named_history *history, struct log *log)
{
    struct hsl_config config = {.bytes_per_node = the.bytes, .pages = HSL_PAGES_ANY};
    struct hsl_error error;

    the.heap = hsl_heap_create(&config, &error);
    if (the.heap == NULL)
        errx(EXIT_FAILURE, "%s", error.message);
    the.log = log;
    the.random = 1;
    the.count = the.calls = log->count = 0;
    history->run();
    hsl_heap_destroy(the.heap);
}

/* Leaves in `log` the calls that were slow in `other` too, each with its shorter time. */
static void keep_shorter(struct log *log, const struct log *other)
{
    size_t kept = 0;

    for (size_t i = 0, j = 0; i < log->count; i++) {
        struct call call = log->calls[i];

        while (j < other->count && other->calls[j].number < call.number)
            j++;
        if (j < other->count && other->calls[j].number == call.number) {
            call.ns = min_size(call.ns, other->calls[j].ns);
            log->calls[kept++] = call;
        }
    }
    log->count = kept;
}

static void measure(const struct named_history *history)
{
    static struct log log, again;
    struct call slowest[CALL_KINDS] = {{0}};
    size_t over = 0;

    run(history, &log);
    for (int repeat = 1; repeat < REPEATS; repeat++) {
        uint64_t calls = the.calls;

        run(history, &again);
        if (the.calls != calls)
            errx(EXIT_FAILURE, "%s made other calls the second time", history->name);
        keep_shorter(&log, &again);
    }
    for (const struct call *call = log.calls; call < log.calls + log.count; call++) {
        if (call->ns > slowest[call->kind].ns)
            slowest[call->kind] = *call;
        over += call->ns > LIMIT_NS;
    }
    printf("%-14s %10ju %10ju %10zu %10ju %10zu %10ju %10zu\n", history->name, the.calls,
           slowest[CALL_ALLOC].ns / 1000, slowest[CALL_ALLOC].size, slowest[CALL_NULL].ns / 1000,
           slowest[CALL_NULL].size, slowest[CALL_FREE].ns / 1000, over);
    fflush(stdout);
}

static size_t argument(const char *text, size_t min, size_t max)
{
    size_t value;

    if (hsl_size_parse(text, &value, NULL) != 0 || value < min || value > max)
        errx(2,
             "'%s' is not a number from %zu to %zu\n"
             "usage: hugeslab-slowest [HEAP [LCORES [HISTORY]]]",
             text, min, max);
    return value;
}

int main(int argc, char **argv)
{
    const char *chosen = argc > 3 ? argv[3] : "*";
    bool found = false;

    the.bytes = argc > 1 ? argument(argv[1], 64 * MIB, 256 * GIB) : 4 * GIB;
    the.lcore_count = argc > 2 ? argument(argv[2], 1, HSL_MAX_LCORES) : 64;
    the.objects = calloc(the.bytes / 16, sizeof(void *));
    if (the.objects == NULL)
        err(EXIT_FAILURE, "calloc");
    printf("The slowest call of each kind, in us of CPU time (0: under %d); %zu MiB, %zu lcores\n",
           NOTED_NS / 1000, the.bytes / MIB, the.lcore_count);
    printf("%-14s %10s %10s %10s %10s %10s %10s %10s\n", "history", "calls", "allocation",
           "of bytes", "NULL", "of bytes", "free", "over 500");
    for (size_t i = 0; i < COUNT_OF(histories); i++) {
        if (fnmatch(chosen, histories[i].name, 0) == 0) {
            measure(&histories[i]);
            found = true;
        }
    }
    if (!found)
        errx(2, "no history is called '%s'", chosen);
    return EXIT_SUCCESS;
}
