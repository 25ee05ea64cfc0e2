/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A shelf is a Chase-Lev work-stealing deque, bounded and in bulk: one lcore's free objects of a
 * pool, which any thread can take from it. The owner adds and takes at the newest end, for one
 * atomic a pair; others take the oldest.
 */
#ifndef HSL_POOL_SHELF_H
#define HSL_POOL_SHELF_H

#include "pool/table.h"

/* The objects are slots[oldest .. tail), by indices that wrap. tail - oldest <= mask + 1. */
struct shelf {
    /* pops << 32 | oldest. A pop changes it, which fails every thief that read the old tail. */
    alignas(CACHE_LINE) _Atomic uint64_t head;
    _Atomic uint32_t tail;
    uint32_t mask;
    _Atomic uint32_t limit;     /* on the objects that its owner adds; at most mask + 1 */
    _Atomic int64_t puts, gets; /* by its owner, to and from the whole depot */
    struct shelf *next;         /* in the depot's list */

    alignas(CACHE_LINE) struct shelf *source; /* the owner takes from this one when it runs out */
    struct shelf *probed;
    const void *owner; /* in a heap's pool, the lcore */

    alignas(CACHE_LINE) _Atomic uint64_t slots[];
};

/* A pop that loses to a thief leaves the tail below the oldest for a moment. */
static inline size_t shelf_span(uint64_t head, uint32_t tail)
{
    int32_t span = (int32_t)(tail - (uint32_t)head);

    return span > 0 ? (size_t)span : 0;
}

/* Never too low for its owner; for others, a guess. */
static inline size_t shelf_size(const struct shelf *shelf)
{
    /* Acquire: thieves have read the slots that they took. Pairs with shelf_steal(). */
    uint64_t head = atomic_load_explicit(&shelf->head, memory_order_acquire);

    return shelf_span(head, PEEK(shelf->tail));
}

static inline size_t shelf_room(const struct shelf *shelf)
{
    size_t limit = PEEK(shelf->limit);

    return limit - min_size(shelf_size(shelf), limit);
}

/* How many of `count` slots from `index` come before the array's end. */
static inline size_t shelf_unwrapped(const struct shelf *shelf, uint32_t index, size_t count)
{
    return min_size(count, (~index & shelf->mask) + 1u);
}

/* For the owner. There is room. */
static inline void shelf_push(struct shelf *shelf, void *const *objects, size_t count)
{
    uint32_t tail = PEEK(shelf->tail);
    size_t first = shelf_unwrapped(shelf, tail, count);

    words_store(&shelf->slots[tail & shelf->mask], objects, first);
    if (first != count)
        words_store(shelf->slots, objects + first, count - first);
    /* Release: the slots, and the last use of their objects. Pairs with shelf_steal(). */
    atomic_store_explicit(&shelf->tail, tail + (uint32_t)count, memory_order_release);
}

static inline void shelf_read(const struct shelf *shelf, uint32_t from, void **objects,
                              size_t count)
{
    size_t first = shelf_unwrapped(shelf, from, count);

    words_load(objects, &shelf->slots[from & shelf->mask], first);
    if (first != count)
        words_load(objects + first, shelf->slots, count - first);
}

/*
 * For the owner: takes up to `wanted` of the newest, and writes them just below `end`. With
 * `wanted` 0, repairs a shelf whose last owner was killed in here.
 */
static inline size_t shelf_pop(struct shelf *shelf, void **end, size_t wanted)
{
    uint32_t tail = PEEK(shelf->tail), from = tail - (uint32_t)wanted;

    /*
     * Release, here and below: a thief that reads this tail in place of the last push's must see
     * that push's slots too. Pairs with shelf_steal().
     */
    atomic_store_explicit(&shelf->tail, from, memory_order_release);
    /* A thief has either moved `oldest` by now, or will read the tail above. */
    uint64_t head = atomic_fetch_add(&shelf->head, (uint64_t)1 << 32);

    if (__builtin_expect((int32_t)(from - (uint32_t)head) < 0, 0)) {
        from = (uint32_t)head;
        wanted = shelf_span(head, tail);
        atomic_store_explicit(&shelf->tail, from, memory_order_release);
    }
    shelf_read(shelf, from, end - wanted, wanted);
    return wanted;
}

/* For any thread: takes up to `wanted` of the oldest, and writes them just below `end`. */
static inline size_t shelf_steal(struct shelf *shelf, void **end, size_t wanted)
{
    uint64_t head = atomic_load(&shelf->head);
    size_t count;

    do {
        count = min_size(shelf_span(head, atomic_load(&shelf->tail)), wanted);
        count = min_size(count, shelf->mask + 1u); /* the head may be stale */
        if (count == 0)
            return 0;
        shelf_read(shelf, (uint32_t)head, end - count, count);
    } while (!atomic_compare_exchange_weak(&shelf->head, &head,
                                           head >> 32 << 32 | (uint32_t)(head + count)));
    return count;
}

#endif
