/* SPDX-License-Identifier: BSD-3-Clause */
#include "traffic.h"

#include <sched.h>

#define PARCEL_OBJECTS 300

/* Objects of one size on their way to another thread. It lies in the heap too. */
struct parcel {
    struct hsl_pool *pool; /* or NULL: they are the heap's */
    size_t charged;        /* bytes, if they are the budget's */
    size_t count;
    size_t size;
    uint64_t stamp;
    void *objects[];
};

static size_t below(struct worker *worker, size_t bound)
{
    return random_below(&worker->random, bound);
}

static size_t pick_size(struct worker *worker)
{
    size_t kind = below(worker, 1024);

    return below(worker, kind < 900    ? KIB
                         : kind < 1000 ? 8 * KIB
                         : kind < 1018 ? 64 * KIB
                         : kind < 1023 ? 512 * KIB
                                       : 3 * MIB);
}

static size_t pick_align(struct worker *worker)
{
    return below(worker, 8) != 0 ? 16 : (size_t)32 << below(worker, below(worker, 64) ? 4 : 14);
}

static bool succeeded(struct worker *worker, const void *object, size_t size, size_t align)
{
    worker->operations++;
    verify(object != NULL || worker->traffic->may_fail, "no room for %zu bytes", size);
    verify((uintptr_t)object % align == 0, "%p is not aligned to %zu", object, align);
    return object != NULL;
}

static void *allocate(struct worker *worker, size_t size, size_t align)
{
    void *object = worker->lcore == NULL
                       ? hsl_heap_alloc_on(worker->traffic->heap, size, align,
                                           (int)below(worker, (size_t)worker->traffic->nodes))
                   : align == 16 ? hsl_alloc(worker->lcore, size)
                                 : hsl_alloc_aligned(worker->lcore, size, align);

    succeeded(worker, object, size, align);
    return object;
}

static void release(struct worker *worker, void *object)
{
    worker->operations++;
    if (worker->lcore != NULL)
        hsl_free(worker->lcore, object);
    else
        hsl_heap_free(worker->traffic->heap, object);
}

static void drop(struct worker *worker, struct item *item)
{
    if (item->at != NULL) {
        item_verify(*item, SIZE_MAX);
        release(worker, item->at);
        *item = (struct item){0};
    }
}

static void replace(struct worker *worker, struct item *item)
{
    size_t size = pick_size(worker);

    drop(worker, item);

    void *object = allocate(worker, size, pick_align(worker));

    if (object != NULL)
        *item = item_stamp(object, size, worker->random);
}

static void resize(struct worker *worker, struct item *item)
{
    size_t size = pick_size(worker), align = pick_align(worker);
    char *moved = worker->lcore != NULL
                      ? hsl_realloc_aligned(worker->lcore, item->at, size, align)
                      : hsl_heap_realloc(worker->traffic->heap, item->at, size, align, 0);

    if (succeeded(worker, moved, size, align)) {
        item->at = moved;
        item_verify(*item, size);
        *item = item_stamp(moved, size, worker->random);
    }
}

static bool pool_get(struct worker *worker, struct hsl_pool *pool, void **objects, size_t count)
{
    int result = worker->lcore != NULL
                     ? hsl_pool_get_bulk(worker->lcore, pool, objects, count)
                     : hsl_heap_pool_get(worker->traffic->heap, pool, objects, count);

    worker->operations += result == 0 ? count : 1;
    return result == 0;
}

static void pool_put(struct worker *worker, struct hsl_pool *pool, void **objects, size_t count)
{
    worker->operations += count;
    if (worker->lcore == NULL) {
        hsl_heap_pool_put(worker->traffic->heap, pool, objects, count);
    } else if (below(worker, 2) == 0) {
        hsl_pool_put_bulk(worker->lcore, pool, objects, count);
    } else {
        for (size_t i = 0; i < count; i++)
            hsl_pool_put(worker->lcore, pool, objects[i]);
    }
}

/* Others list and flush the pools meanwhile, so any of them may be the one that releases it. */
static void use_own_pool(struct worker *worker)
{
    struct hsl_pool_config config = {.count = 16, .object_size = POOL_OBJECT, .cache_size = 4};
    struct hsl_error error;
    struct hsl_pool *pool = hsl_pool_create(worker->traffic->heap, 0, &config, &error);
    void *objects[16];

    verify(pool != NULL || worker->traffic->may_fail, "%s", error.message);
    if (pool == NULL)
        return;
    verify(pool_get(worker, pool, objects, COUNT_OF(objects)), "a new pool is not full");
    pool_put(worker, pool, objects, below(worker, COUNT_OF(objects)));
    hsl_pool_destroy(pool);
}

static void unpack(struct worker *worker, struct parcel *parcel)
{
    if (parcel == NULL)
        return;
    for (size_t i = 0; i < parcel->count; i++)
        item_verify(item_of(parcel->objects[i], parcel->size, parcel->stamp + i), SIZE_MAX);
    atomic_fetch_sub_explicit(&worker->traffic->charged, parcel->charged, memory_order_relaxed);
    if (parcel->pool != NULL) {
        pool_put(worker, parcel->pool, parcel->objects, parcel->count);
    } else if (worker->lcore != NULL && below(worker, 2) == 0) {
        hsl_free_bulk(worker->lcore, parcel->objects, parcel->count);
        worker->operations += parcel->count;
    } else {
        for (size_t i = 0; i < parcel->count; i++)
            release(worker, parcel->objects[i]);
    }
    release(worker, parcel);
}

/* As many as the budget allows. The first has no budget at times, which a bulk free has to notice.
 */
static void pack_charged(struct worker *worker, struct parcel *parcel, size_t count, size_t align)
{
    struct traffic *traffic = worker->traffic;
    struct hsl_lcore *lcore = worker->lcore;
    void **objects = parcel->objects;
    size_t size = parcel->size;
    size_t plain = below(worker, 2) == 0 && (objects[0] = allocate(worker, size, align)) != NULL;

    parcel->count = plain;
    if (lcore != NULL && below(worker, 2) == 0 &&
        hsl_budget_alloc_bulk(lcore, traffic->budget, size, align, objects + plain,
                              count - plain) == 0)
        parcel->count = count;
    while (parcel->count < count &&
           (objects[parcel->count] =
                lcore != NULL
                    ? hsl_budget_alloc_aligned(lcore, traffic->budget, size, align)
                    : hsl_heap_budget_alloc(traffic->heap, traffic->budget, size, align)) != NULL)
        parcel->count++;
    worker->operations += parcel->count;
    for (size_t i = plain; i < parcel->count; i++)
        parcel->charged += rig_charge(traffic->heap, objects[i]);

    size_t total = parcel->charged + atomic_fetch_add_explicit(&traffic->charged, parcel->charged,
                                                               memory_order_relaxed);

    verify(total <= BUDGET_LIMIT, "the budget's objects have %zu bytes", total);
}

/* Few sizes, so that threads meet in the same spans and stacks overflow. */
static struct parcel *pack(struct worker *worker)
{
    static const size_t sizes[] = {POOL_OBJECT, POOL_OBJECT, 24, 200, 200, 1000, 1000, 3000, 20000};
    size_t size = sizes[below(worker, COUNT_OF(sizes))];
    size_t align = below(worker, 4) != 0 ? 16 : 64;
    size_t count = 1 + below(worker, min_size(PARCEL_OBJECTS, 256 * KIB / size));
    struct parcel *parcel = allocate(worker, sizeof(*parcel) + count * sizeof(void *), 16);

    if (parcel == NULL)
        return NULL;
    *parcel = (struct parcel){.size = size, .stamp = worker->random};
    if (size == POOL_OBJECT) {
        parcel->pool = worker->traffic->pools[below(worker, 2)];
        parcel->count = pool_get(worker, parcel->pool, parcel->objects, count) ? count : 0;
    } else if (below(worker, 3) == 0 && (worker->lcore != NULL || !worker->traffic->in_turn)) {
        /* Without an lcore its node is that of the CPU, which would not repeat. */
        pack_charged(worker, parcel, count, align);
    } else if (worker->lcore != NULL && below(worker, 2) == 0) {
        if ((below(worker, 8) != 0 ? hsl_alloc_bulk_aligned : hsl_zalloc_bulk)(
                worker->lcore, size, align, parcel->objects, count) == 0)
            parcel->count = count;
        verify(parcel->count != 0 || worker->traffic->may_fail, "no room for a bulk");
        worker->operations += parcel->count;
    } else {
        while (parcel->count < count &&
               (parcel->objects[parcel->count] = allocate(worker, size, align)) != NULL)
            parcel->count++;
    }
    for (size_t i = 0; i < parcel->count; i++)
        item_stamp(parcel->objects[i], size, parcel->stamp + i);
    return parcel;
}

/* Parked, so that others take its cache, and it often wakes before they have done. */
static void doze(struct worker *worker)
{
    if (worker->lcore != NULL)
        hsl_lcore_park(worker->lcore);
    if (!worker->traffic->in_turn)
        sched_yield();
    if (worker->lcore != NULL)
        hsl_lcore_unpark(worker->lcore);
}

/* These exchanges are all that orders two workers, so the rest is up to the heap's own atomics. */
static void trade(struct worker *worker)
{
    _Atomic(struct parcel *) *mailbox = &worker->traffic->mailboxes[below(worker, MAILBOXES)];

    if (worker->producer == (below(worker, 8) == 0))
        unpack(worker, atomic_exchange_explicit(mailbox, NULL, memory_order_acquire));
    else if (atomic_load_explicit(mailbox, memory_order_relaxed) == NULL)
        unpack(worker, atomic_exchange_explicit(mailbox, pack(worker), memory_order_acq_rel));
    else
        doze(worker);
}

static void change_lcore(struct worker *worker)
{
    struct traffic *traffic = worker->traffic;
    struct hsl_error error;

    if (worker->lcore != NULL) {
        hsl_lcore_detach(worker->lcore);
        worker->lcore = NULL;
        return;
    }
    /* Most on node 0, where they can send to each other's rings. */
    int cpu = below(worker, 2) == 0 ? 0 : (int)below(worker, (size_t)traffic->nodes);

    worker->lcore = hsl_lcore_attach(traffic->heap, cpu, &error);
    verify(worker->lcore != NULL || traffic->may_fail, "%s", error.message);
}

static void read_statistics(struct worker *worker)
{
    struct hsl_heap *heap = worker->traffic->heap;
    struct hsl_lcore_stats lcore;
    struct hsl_class_stats class;
    struct hsl_pool_stats pool;
    struct hsl_budget_stats budget;

    rig_stats(heap, HSL_NODE_ANY);
    hsl_stats_pool(heap, (unsigned)below(worker, 4), &pool);
    hsl_stats_lcore(heap, (unsigned)below(worker, 64), &lcore);
    hsl_stats_budget(heap, 0, &budget);
    hsl_stats_class(heap, 0, (unsigned)below(worker, 64), &class);
    if (worker->lcore != NULL)
        verify(hsl_lcore_fill(worker->lcore).capacity > 0, "the node has no capacity");
}

void worker_step(struct worker *worker)
{
    size_t choice = below(worker, 4096);
    struct item *item = &worker->items[below(worker, WORKER_ITEMS)];

    if (choice < (worker->lcore != NULL ? 4 : 256))
        change_lcore(worker);
    else if (choice < 6)
        hsl_lcore_flush(worker->lcore);
    else if (choice == 256)
        read_statistics(worker);
    else if (choice == 257)
        use_own_pool(worker);
    else if (choice == 258)
        hsl_budget_set_limit(worker->traffic->budget, BUDGET_LIMIT >> below(worker, 4));
    else if (choice < 512)
        resize(worker, item);
    else if (choice < 768)
        trade(worker);
    else
        replace(worker, item);
}

void worker_finish(struct worker *worker)
{
    for (size_t i = 0; i < WORKER_ITEMS; i++)
        drop(worker, &worker->items[i]);
    for (size_t i = 0; i < MAILBOXES; i++)
        unpack(worker, atomic_exchange(&worker->traffic->mailboxes[i], NULL));
    hsl_lcore_detach(worker->lcore);
    worker->lcore = NULL;
}
