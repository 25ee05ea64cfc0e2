/* SPDX-License-Identifier: BSD-3-Clause */
#include "history.h"

#include <errno.h>
#include <math.h>
#include <sys/mman.h>

#include "random.h"

/* A peak that stops here, in requested bytes, has not made the allocator tidy up for a NULL. */
#define LOW_PEAK 0.7
#define BUSY_LIVE 32       /* objects that each busy lcore goes on replacing */
#define BUSY_ROUNDS 100    /* times that it replaces them before the heap is filled */
#define SLEEPERS_SHARE 0.1 /* of the peak's objects, which lcores free before they sleep */
#define DRIFT_STEPS 24     /* from the smallest size to the largest */
#define LONG_LIVED_SHARE (1.0 / 6)

struct object {
    uint64_t *at;
    uint32_t size;
    uint32_t mark; /* also in the object's first word */
};

struct set {
    struct object *objects;
    size_t count;
    size_t bytes;
};

/* One heap's life. */
struct trial {
    const struct setting *setting;
    struct sizes sizes; /* of the history's objects */
    struct set live;
    struct set kept; /* what is live too, and counted apart */
    uint64_t random;
    uint64_t allocations;
};

static size_t random_below(struct trial *trial, size_t bound)
{
    trial->random = random_next(trial->random);
    return random_slot(trial->random, bound);
}

static unsigned any_lcore(struct trial *trial)
{
    return (unsigned)random_below(trial, trial->setting->lcores);
}

static size_t any_size(struct trial *trial)
{
    return trial->sizes.min + random_below(trial, trial->sizes.count);
}

static bool add(struct trial *trial, struct set *set, unsigned lcore, size_t size)
{
    uint64_t *at = trial->setting->subject->alloc(lcore, size);

    if (at == NULL)
        return false;
    if ((uintptr_t)at % trial->setting->align != 0)
        worker_corrupted();
    uint32_t mark = (uint32_t)++trial->allocations;

    *at = mark;
    set->objects[set->count++] = (struct object){at, (uint32_t)size, mark};
    set->bytes += size;
    return true;
}

static void drop(struct trial *trial, struct set *set, unsigned lcore, size_t index)
{
    struct object object = set->objects[index];

    if (*object.at != object.mark)
        worker_corrupted();
    trial->setting->subject->free(lcore, object.at, object.size);
    set->objects[index] = set->objects[--set->count];
    set->bytes -= object.size;
}

static void drop_any(struct trial *trial, struct set *set, unsigned lcore)
{
    drop(trial, set, lcore, random_below(trial, set->count));
}

static void heap_begin(struct trial *trial, size_t min, size_t max)
{
    const struct setting *setting = trial->setting;

    trial->sizes = sizes_between(min, max);
    trial->random = random_next(setting->seed * 0x9e3779b97f4a7c15u);
    setting->subject->open(setting, (struct demand){min, max, setting->workload->fill_size});
}

/* Returns `bytes` as a percentage of the heap. */
static double heap_end(struct trial *trial, size_t bytes)
{
    while (trial->kept.count > 0)
        drop(trial, &trial->kept, 0, trial->kept.count - 1);
    while (trial->live.count > 0)
        drop(trial, &trial->live, 0, trial->live.count - 1);
    trial->setting->subject->close();
    return 100.0 * (double)bytes / (double)trial->setting->bytes;
}

/* The lcores allocate in turn, up to the first NULL or to `share` of the heap. */
static void peak(struct trial *trial, double share)
{
    const struct setting *setting = trial->setting;

    while ((double)trial->live.bytes < share * (double)setting->bytes &&
           add(trial, &trial->live, trial->live.count % setting->lcores, any_size(trial)))
        continue;
}

/* A busy lcore that meets NULL does without the object, as a server drops a packet. */
static void keep_busy(struct trial *trial)
{
    for (unsigned lcore = 0; lcore < trial->setting->lcores; lcore++) {
        if (trial->live.count >= (size_t)BUSY_LIVE * trial->setting->lcores)
            drop_any(trial, &trial->live, lcore);
        add(trial, &trial->live, lcore, any_size(trial));
    }
}

/* All but lcore 0. */
static void park_sleepers(const struct setting *setting)
{
    if (!setting->workload->parks || setting->subject->park == NULL)
        return;
    for (unsigned lcore = 1; lcore < setting->lcores; lcore++)
        setting->subject->park(lcore);
}

/* Each sleeper frees and allocates, which leaves its cache full. Lcore 0 then frees the rest. */
static void fall_asleep(struct trial *trial)
{
    size_t each = (size_t)(SLEEPERS_SHARE * (double)trial->live.count) / trial->setting->lcores;

    for (unsigned lcore = 1; lcore < trial->setting->lcores; lcore++) {
        for (size_t i = 0; i < each; i++)
            drop_any(trial, &trial->live, lcore);
        for (size_t i = 0; i < each; i++)
            add(trial, &trial->live, lcore, any_size(trial));
        for (size_t i = 0; i < each && trial->live.count > 0; i++)
            drop_any(trial, &trial->live, lcore);
    }
    park_sleepers(trial->setting);
    while (trial->live.count > 0)
        drop_any(trial, &trial->live, 0);
}

/* What objects of the fill size get, once a peak of `share` has passed. Survivors do not count. */
static double after_peak(struct trial *trial, double share)
{
    const struct workload *workload = trial->setting->workload;
    bool busy = workload->history == HISTORY_PEAK_BUSY;
    /* Where lcores sleep, lcore 0 is the one that is awake. */
    unsigned awake = busy || workload->history == HISTORY_SURVIVORS ? trial->setting->lcores : 1;

    heap_begin(trial, workload->min_size, workload->max_size);
    peak(trial, share);
    if (workload->history == HISTORY_SLEEPERS)
        fall_asleep(trial);
    for (size_t stay = trial->live.count * workload->survivors / 100; trial->live.count > stay;)
        drop_any(trial, &trial->live, any_lcore(trial));
    if (workload->history == HISTORY_PEAK_ASLEEP)
        park_sleepers(trial->setting);
    for (unsigned i = 0; busy && i < BUSY_ROUNDS * BUSY_LIVE; i++)
        keep_busy(trial);
    while (add(trial, &trial->kept, trial->kept.count % awake, workload->fill_size)) {
        if (busy)
            keep_busy(trial);
    }
    return heap_end(trial, trial->kept.bytes);
}

/* Turns the short-lived objects over twice, in sizes within a quarter of `size`. False at a NULL.
 */
static bool drift_step(struct trial *trial, double size, double live_bytes)
{
    size_t most_kept = (size_t)(live_bytes * LONG_LIVED_SHARE);
    size_t most_live = (size_t)live_bytes - most_kept;

    trial->sizes =
        sizes_between(max_size((size_t)(size * 0.75), sizeof(uint64_t)), (size_t)(size * 1.25));
    for (size_t bytes = 0; bytes < 2 * most_live;) {
        size_t next = any_size(trial);
        bool keep = random_below(trial, 100) < trial->setting->workload->survivors;

        if (!add(trial, keep ? &trial->kept : &trial->live, any_lcore(trial), next))
            return false;
        bytes += next;
        while (trial->live.bytes > most_live)
            drop_any(trial, &trial->live, any_lcore(trial));
        while (trial->kept.bytes > most_kept)
            drop_any(trial, &trial->kept, any_lcore(trial));
    }
    return true;
}

/* Whether `percent` of the heap can be live while sizes go from the least to the most and back. */
static bool drift_survives(struct trial *trial, unsigned percent)
{
    const struct workload *workload = trial->setting->workload;
    double least = (double)workload->min_size, most = (double)workload->max_size;
    bool survives = true;

    heap_begin(trial, (size_t)(least * 0.75), (size_t)(most * 1.25));
    for (int step = 0; step <= 2 * DRIFT_STEPS && survives; step++) {
        double way = 1 - fabs((double)step / DRIFT_STEPS - 1);

        survives = drift_step(trial, least * pow(most / least, way),
                              (double)trial->setting->bytes * percent / 100);
    }
    heap_end(trial, 0);
    return survives;
}

static double largest_live_share(struct trial *trial)
{
    unsigned enough = trial->setting->enough, survives = 0, fails = 100;

    if (enough != 0)
        return drift_survives(trial, enough) ? enough : 0;
    while (fails - survives > 1) {
        unsigned middle = (survives + fails) / 2;

        *(drift_survives(trial, middle) ? &survives : &fails) = middle;
    }
    return survives;
}

static double new_heap(struct trial *trial, size_t min, size_t max)
{
    heap_begin(trial, min, max);
    peak(trial, 1);
    return heap_end(trial, trial->live.bytes);
}

static void try_size(struct trial *trial, size_t size, struct capacity *worst)
{
    const struct workload *workload = trial->setting->workload;

    if (size < workload->min_size || size > workload->max_size)
        return;
    double percent = new_heap(trial, size, size);

    if (worst->worst_size == 0 || percent < worst->percent)
        *worst = (struct capacity){.percent = percent, .worst_size = size};
}

/*
 * A size just above a class's wastes the most. So this tries one byte more than each eighth of a
 * power of two, and for classes that lie elsewhere, a size that the seed picks in each eighth.
 */
static struct capacity worst_size(struct trial *trial)
{
    const struct workload *workload = trial->setting->workload;
    uint64_t random = trial->setting->seed;
    struct capacity worst = {0};

    try_size(trial, workload->min_size, &worst);
    if (workload->min_size == workload->max_size)
        return worst;
    try_size(trial, workload->max_size, &worst);
    for (size_t power = 8; power < workload->max_size; power *= 2) {
        for (size_t size = power; size < 2 * power; size += power / 8) {
            random = random_next(random);
            try_size(trial, size + 1, &worst);
            try_size(trial, size + random_slot(random, power / 8), &worst);
        }
    }
    return worst;
}

struct capacity history_measure(const struct setting *setting)
{
    const struct workload *workload = setting->workload;
    /* No object is smaller than its mark. Only the part in use is ever touched. */
    size_t most = setting->bytes / sizeof(uint64_t), bytes = 2 * most * sizeof(struct object);
    struct object *objects = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct capacity capacity = {0};

    if (objects == MAP_FAILED)
        worker_fail("no memory for the list of objects: %s", strerror(errno));
    madvise(objects, bytes, MADV_HUGEPAGE);
    struct trial trial = {
        .setting = setting, .live = {.objects = objects}, .kept = {.objects = objects + most}};

    switch (workload->history) {
    case HISTORY_DRIFT:
        capacity.percent = largest_live_share(&trial);
        break;
    case HISTORY_NEW:
        capacity.percent = new_heap(&trial, workload->min_size, workload->max_size);
        break;
    case HISTORY_ONE_SIZE:
        capacity = worst_size(&trial);
        break;
    default:
        capacity.percent = after_peak(&trial, 1);
        capacity.percent = fmin(capacity.percent, after_peak(&trial, LOW_PEAK));
    }
    munmap(objects, bytes);
    capacity.allocations = trial.allocations;
    return capacity;
}
