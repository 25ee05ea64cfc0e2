/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each number has two words in the table. Its place is 0, or the address of its run plus its
 * capacity. Its lease is one of the values below; whoever makes it BUSY may make or end the span.
 * Takers and givers do not look at the lease: the span's own state says whose slots it has.
 */
#include "pool/spans.h"

#include "debug/sample.h"
#include "lcore/reclaim.h"
#include "node/runs.h"
#include "pool/callbacks.h"
#include "pool/memory.h"
#include "slab/span.h"

#define VACANT 0
#define LIVE 1
#define DOOMED 2 /* its pool is being destroyed, and its objects have been */
#define BUSY(pid) ((uint64_t)(uint32_t)(pid) << 32 | 3)

static _Atomic uint64_t *lease_of(const struct pool *pool, size_t number)
{
    return table_word(&pool->spans.table, 2 * number);
}

static _Atomic uint64_t *place_of(const struct pool *pool, size_t number)
{
    return table_word(&pool->spans.table, 2 * number + 1);
}

static struct account *account_of(const struct pool_user *user)
{
    return lcore_account(lcore_if_ready(user->lcore));
}

static size_t capacity_at(uint64_t place)
{
    return place % SLAB_BYTES;
}

static struct run span_at_place(const struct pool *pool, uint64_t place)
{
    return run_at(&pool->shared->regions, (void *)(uintptr_t)(place - capacity_at(place)));
}

/* No other pool's spans have it, so a late taker cannot get their slots. */
static unsigned class_of(const struct pool *pool)
{
    return CLASS_PRIVATE | (pool->id + 1) << 16;
}

static size_t slabs_for(const struct pool *pool, size_t objects)
{
    return divide_up(objects * pool->stride + pool->header, SLAB_BYTES);
}

/* The objects end with the span, which gives a span of any capacity from its length and offset. */
static size_t first_offset(const struct pool *pool, size_t capacity)
{
    return slabs_for(pool, capacity) * SLAB_BYTES - capacity * pool->stride;
}

static size_t first_index(const struct pool *pool, size_t number)
{
    return pool->count + number * pool->spans.capacity;
}

static struct hsl_pool_range range_at(const struct pool *pool, size_t number, uint64_t place)
{
    size_t capacity = capacity_at(place);

    return (struct hsl_pool_range){
        (void *)(uintptr_t)(place - capacity + first_offset(pool, capacity)), capacity,
        first_index(pool, number)};
}

struct hsl_pool_range hsl_pool_span_range(const struct pool *pool, size_t number)
{
    return range_at(pool, number,
                    number < pool->spans.numbers ? atomic_load(place_of(pool, number)) : 0);
}

/* The state of the span with that number, or 0 if it is not open. */
static uint64_t state_of(const struct pool *pool, size_t number)
{
    uint64_t place = atomic_load(place_of(pool, number));
    uint64_t state = place != 0 ? span_state(span_at_place(pool, place)) : 0;

    return span_is_of(state, class_of(pool)) ? state : 0;
}

static bool belongs(const void *context, unsigned set, size_t number)
{
    if (set == SET_VACANT)
        return atomic_load(lease_of(context, number)) == VACANT;
    uint64_t state = state_of(context, number);

    return set == SET_OPEN ? span_free(state) != 0
                           : span_is_empty(state) && atomic_load(lease_of(context, number)) == LIVE;
}

bool hsl_pool_spans_format(struct pool *pool)
{
    struct pool_spans *spans = &pool->spans;
    struct table table;
    size_t bytes = span_hint_bytes(spans->numbers);
    void *memory = hsl_pool_carve_body(pool, bytes);

    if (memory == NULL || !table_format(&table, 2 * spans->numbers, hsl_pool_carve_body, pool))
        return false;
    hsl_hints_format(&spans->hints, memset(memory, 0, bytes), SETS, spans->numbers);
    for (size_t word = 0; word < 2 * spans->numbers; word++)
        POKE(*table_word(&table, word), 0);
    for (size_t number = 0; number < spans->numbers; number++)
        hsl_hint_set(&spans->hints, SET_VACANT, number);
    /* Last, for whoever releases the pool if this process is killed. */
    atomic_signal_fence(memory_order_seq_cst);
    spans->table = table;
    return true;
}

size_t hsl_pool_spans_take(struct pool *pool, void **objects, size_t wanted)
{
    struct pool_spans *spans = &pool->spans;
    size_t taken = 0, number = hsl_hint_next(&spans->hints, SET_OPEN, 0);

    if (number == HINT_NONE)
        return 0;
    count_add(&spans->free_objects, -(int64_t)wanted);
    for (; number != HINT_NONE; number = hsl_hint_next(&spans->hints, SET_OPEN, number + 1)) {
        uint64_t place = atomic_load(place_of(pool, number));

        if (place != 0)
            taken += hsl_span_take(span_at_place(pool, place), class_of(pool), objects + taken,
                                   wanted - taken);
        if (taken == wanted)
            return taken;
        hsl_hint_clear(&spans->hints, SET_OPEN, number, belongs, pool);
    }
    count_add(&spans->free_objects, (int64_t)(wanted - taken));
    return taken;
}

/* Leases the lowest vacant number, or returns HINT_NONE. */
static size_t lease_vacant(struct pool *pool, int pid)
{
    for (size_t number = 0;; number++) {
        number = hsl_hint_next(&pool->spans.hints, SET_VACANT, number);
        if (number == HINT_NONE)
            return number;
        bool leased =
            atomic_compare_exchange_strong(lease_of(pool, number), &(uint64_t){VACANT}, BUSY(pid));

        hsl_hint_clear(&pool->spans.hints, SET_VACANT, number, belongs, pool);
        if (leased)
            return number;
    }
}

/* Gives back the run of a span that is not open, if the number has one. */
static void release_run(struct pool_user *user, struct pool *pool, size_t number)
{
    /* Forgotten first, so that whoever goes on after a kill releases no run twice. */
    uint64_t place = atomic_exchange(place_of(pool, number), 0);

    if (place == 0)
        return;
    size_t slabs = slabs_for(pool, capacity_at(place));

    count_add(&pool->slabs, -(int64_t)slabs);
    sample_forget(pool->shared, run_address(span_at_place(pool, place)));
    hsl_supply_release(account_of(user), span_at_place(pool, place));
    hsl_pool_repay(pool, pool_granules(pool, capacity_at(place)));
    user->released += slabs;
}

static void vacate(struct pool_user *user, struct pool *pool, size_t number)
{
    release_run(user, pool, number);
    atomic_store(lease_of(pool, number), VACANT);
    hsl_hint_set(&pool->spans.hints, SET_VACANT, number);
}

static bool may_use(const struct pool *pool, const struct region *wanted)
{
    const struct region *last = pool->spans.last_region;

    FOR_EACH_REGION(region, &pool->node->arena) {
        if (last == NULL || region == wanted)
            return true;
        if (region == last)
            break;
    }
    return false;
}

/* A run for `*capacity` objects, or in a fragmented heap for fewer. */
static struct run claim(struct pool_user *user, struct pool *pool, size_t *capacity)
{
    for (;;) {
        size_t slabs = slabs_for(pool, *capacity);
        struct run run =
            hsl_supply_claim(pool->node, account_of(user), SLAB_POOL, slabs, pool->spans.align);

        /* A claim tries the regions in order, so one from a later region means that ours are full.
         */
        if (run.region != NULL && may_use(pool, run.region))
            return run;
        if (run.region != NULL)
            hsl_supply_release(account_of(user), run);
        if (slabs == slabs_for(pool, 1))
            return (struct run){0};
        *capacity = span_objects(slabs - 1, pool->stride, pool->header);
    }
}

/* Gives a leased number its run, charged and labelled. Returns its place, or 0. */
static uint64_t furnish(struct pool_user *user, struct pool *pool, size_t number,
                        enum refusal *refusal)
{
    size_t most = min_size(pool->spans.capacity, pool->max_count - first_index(pool, number));
    size_t capacity = most;

    if (!hsl_pool_charge(user, pool, pool_granules(pool, most)))
        return 0;
    struct run run = claim(user, pool, &capacity);

    *refusal = REFUSED_BY_HEAP;
    hsl_pool_repay(pool, pool_granules(pool, most) -
                             pool_granules(pool, run.region != NULL ? capacity : 0));
    if (run.region == NULL)
        return 0;
    uint64_t place = (uintptr_t)run_address(run) + capacity;

    atomic_store(place_of(pool, number), place);
    count_add(&pool->slabs, (int64_t)slabs_for(pool, capacity));
    pool_number_run(run, pool->range_count + number);
    if (user->caller != NULL)
        hsl_sample_memory(user->heap, user->lcore,
                          &(struct allocation){.object = run_address(run),
                                               .size = run_slabs(run) * SLAB_BYTES,
                                               .caller = user->caller,
                                               .budget = pool->budget});
    return place;
}

size_t hsl_pool_spans_grow(struct pool_user *user, struct pool *pool, void **objects, size_t wanted,
                           enum refusal *refusal)
{
    const struct pool_callbacks *callbacks = hsl_pool_callbacks(user->heap, pool);
    size_t number =
        pool->constructed && callbacks == NULL ? HINT_NONE : lease_vacant(pool, user->heap->pid);

    *refusal = REFUSED_BY_POOL;
    if (number == HINT_NONE)
        return 0;
    uint64_t place = furnish(user, pool, number, refusal);

    if (place == 0) {
        vacate(user, pool, number);
        return 0;
    }
    size_t capacity = capacity_at(place), taken = min_size(wanted, capacity);

    hsl_pool_construct(pool, range_at(pool, number, place), callbacks);
    gauge_add(&pool->spans.objects, (int64_t)capacity);
    hsl_span_open(span_at_place(pool, place), class_of(pool), pool->stride,
                  first_offset(pool, capacity), objects, taken);
    atomic_store(lease_of(pool, number), LIVE);
    if (taken < capacity) {
        hsl_hint_set(&pool->spans.hints, SET_OPEN, number);
        count_add(&pool->spans.free_objects, (int64_t)(capacity - taken));
    }
    return taken;
}

/* For the holder of the lease. False if a taker came first. */
static bool end_span(struct pool_user *user, struct pool *pool, size_t number)
{
    uint64_t place = atomic_load(place_of(pool, number));
    int64_t capacity = (int64_t)capacity_at(place);

    count_add(&pool->spans.free_objects, -capacity);
    if (hsl_span_close(span_at_place(pool, place), true) == 0) {
        count_add(&pool->spans.free_objects, capacity);
        return false;
    }
    count_add(&pool->spans.objects.now, -capacity);
    hsl_hint_clear(&pool->spans.hints, SET_OPEN, number, belongs, pool);
    hsl_pool_destruct(user->heap, pool, range_at(pool, number, place));
    vacate(user, pool, number);
    return true;
}

static bool may_shrink(const struct pool_user *user, const struct pool *pool)
{
    return !pool->destructed || hsl_pool_callbacks(user->heap, pool) != NULL;
}

/*
 * Ends the span if it is all free. Whoever frees its last slot calls this, and so does whoever
 * makes its lease LIVE again; of two such threads at least one sees what the other did.
 */
static void review(struct pool_user *user, struct pool *pool, size_t number)
{
    while (span_is_empty(state_of(pool, number))) {
        if (!may_shrink(user, pool)) {
            hsl_hint_set(&pool->spans.hints, SET_IDLE, number);
            return;
        }
        if (!atomic_compare_exchange_strong(lease_of(pool, number), &(uint64_t){LIVE},
                                            BUSY(user->heap->pid)) ||
            end_span(user, pool, number))
            return;
        atomic_store(lease_of(pool, number), LIVE);
    }
}

size_t hsl_pool_spans_give(struct pool_user *user, struct pool *pool, size_t number,
                           void *const *objects, size_t count)
{
    struct run span = span_at_place(pool, atomic_load(place_of(pool, number)));

    count = hsl_span_leading(span, objects, count);

    uint64_t state = hsl_span_give(span, objects, count);

    /* Even if it had a free slot already: whoever gave that may have stalled before this. */
    hsl_hint_set(&pool->spans.hints, SET_OPEN, number);
    count_add(&pool->spans.free_objects, (int64_t)count);
    if (span_is_empty(state))
        review(user, pool, number);
    return count;
}

bool hsl_pool_spans_end_idle(struct pool_user *user, struct pool *pool)
{
    size_t number = hsl_hint_next(&pool->spans.hints, SET_IDLE, 0);

    if (number == HINT_NONE || !may_shrink(user, pool))
        return false;
    review(user, pool, number);
    hsl_hint_clear(&pool->spans.hints, SET_IDLE, number, belongs, pool);
    return true;
}

void hsl_pool_spans_visit(struct pool_user *user, struct pool *pool, range_visitor *visit,
                          void *context, bool last)
{
    for (size_t number = 0; number < pool->spans.numbers; number++) {
        if (atomic_load(lease_of(pool, number)) != LIVE ||
            !atomic_compare_exchange_strong(lease_of(pool, number), &(uint64_t){LIVE},
                                            last ? DOOMED : BUSY(user->heap->pid)))
            continue;
        visit(pool, hsl_pool_span_range(pool, number), context);
        if (!last) {
            atomic_store(lease_of(pool, number), LIVE);
            review(user, pool, number);
        }
    }
}

void hsl_pool_spans_release(struct pool *pool)
{
    for (size_t number = 0; pool->spans.table.segments != NULL && number < pool->spans.numbers;
         number++) {
        uint64_t place = atomic_load(place_of(pool, number));

        if (place != 0) {
            atomic_store(&run_descriptor(span_at_place(pool, place))->state, 0);
            release_run(&(struct pool_user){0}, pool, number);
        }
    }
    /* The table is released next. */
    atomic_signal_fence(memory_order_seq_cst);
    pool->spans.table.segments = NULL;
}

void hsl_pool_spans_recover(struct pool_user *user, struct pool *pool, int dead_pid)
{
    for (size_t number = 0; number < pool->spans.numbers; number++) {
        if (atomic_load(lease_of(pool, number)) == BUSY(dead_pid) &&
            atomic_compare_exchange_strong(lease_of(pool, number), &(uint64_t){BUSY(dead_pid)},
                                           BUSY(user->heap->pid))) {
            if (state_of(pool, number) != 0)
                atomic_store(lease_of(pool, number), LIVE);
            else
                vacate(user, pool, number);
        }
        /* It may have died between changing any span and saying so. */
        review(user, pool, number);
        for (unsigned set = SET_VACANT; set <= SET_OPEN; set++) {
            if (belongs(pool, set, number))
                hsl_hint_set(&pool->spans.hints, set, number);
        }
    }
}

const char *hsl_pool_spans_check(const struct pool *pool)
{
    int64_t free_objects = 0;

    for (size_t number = 0; number < pool->spans.numbers; number++) {
        uint64_t lease = atomic_load(lease_of(pool, number)), state = state_of(pool, number);

        if (lease == LIVE && span_capacity(state) != hsl_pool_span_range(pool, number).count)
            return "a span that is not as it was made";
        for (unsigned set = 0; set < SETS; set++) {
            if (belongs(pool, set, number) &&
                hsl_hint_next(&pool->spans.hints, set, number) != number)
                return "a span that no search would find";
        }
        free_objects += (int64_t)span_free(state);
    }
    return PEEK(pool->spans.free_objects) > free_objects
               ? "fewer free objects in spans than it counts"
               : NULL;
}
