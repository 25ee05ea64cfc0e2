/* SPDX-License-Identifier: BSD-3-Clause */
/* The workloads in which one thread frees what another allocated. Part of loops.h. */
#ifndef BENCH_HANDOVER_H
#define BENCH_HANDOVER_H

#include "objects.h"
#include "random.h"

/* Bursts that an exchanging thread sends before it takes one, so that it does not spend each round
 * waiting for the other's cache line. */
#define EXCHANGE_LEAD 8
#define BACK_OFF_CYCLES 1000

/* One side of a ring. It reads the other side's counter only once it has reached `limit`. */
struct ring_end {
    struct ring *ring;
    uint64_t next;
    uint64_t limit;
};

/* Rings are empty between runs, so both counters are where this side left off. */
INLINE struct ring_end ring_end_at(struct ring *ring, const uint64_t *own_counter)
{
    struct ring_end end = {ring, *own_counter, *own_counter};

    return end;
}

/* Each look at the other side's counter takes its cache line from the side that is the bottleneck.
 */
INLINE void ring_back_off(void)
{
    for (int i = 0; i < BACK_OFF_CYCLES; i++)
        __asm__ volatile("");
}

INLINE void **ring_wait(struct ring_end *end, const uint64_t *other_counter, uint64_t ahead)
{
    /* Acquire: the other side's use of the slots. Pairs with the release in ring_advance(). */
    while (end->next == end->limit &&
           (end->limit = __atomic_load_n(other_counter, __ATOMIC_ACQUIRE) + ahead) == end->next)
        ring_back_off();
    if (end->next + 1 < end->limit) {
        for (size_t i = 0; i < BURST; i += CACHE_LINE / sizeof(void *))
            __builtin_prefetch(&end->ring->slots[(end->next + 1) % RING_BURSTS][i]);
    }
    return end->ring->slots[end->next % RING_BURSTS];
}

INLINE void ring_advance(struct ring_end *end, uint64_t *own_counter)
{
    __atomic_store_n(own_counter, ++end->next, __ATOMIC_RELEASE);
}

/* Bursts are made and used on the stack, so that only a copy waits for the ring's cache lines. */
INLINE uint64_t burst_send(void *handle, struct ring_end *out, struct sizes sizes, uint64_t random,
                           bool bulk)
{
    void *objects[BURST];

    if (bulk) {
        burst_new(handle, sizes.min, objects);
    } else {
        for (size_t i = 0; i < BURST; i++) {
            random = random_next(random);
            objects[i] = object_new(handle, random_size(random, sizes), i);
        }
    }
    memcpy(ring_wait(out, &out->ring->taken, RING_BURSTS), objects, sizeof(objects));
    ring_advance(out, &out->ring->published);
    return random;
}

INLINE void burst_receive(void *handle, struct ring_end *in, struct sizes sizes, bool bulk)
{
    void *objects[BURST];

    memcpy(objects, ring_wait(in, &in->ring->published, 0), sizeof(objects));
    ring_advance(in, &in->ring->taken);
    if (bulk) {
        burst_delete(handle, sizes.min, objects);
    } else {
        for (size_t i = 0; i < BURST; i++)
            object_delete(handle, objects[i], i);
    }
}

INLINE void pipeline(struct lane *lane, uint64_t pairs, bool bulk)
{
    void *handle = lane->handle;
    struct sizes sizes = sizes_of(lane);

    if (lane->out != NULL) {
        struct ring_end out = ring_end_at(lane->out, &lane->out->published);
        uint64_t random = lane->random;

        for (; pairs > 0; pairs -= BURST)
            random = burst_send(handle, &out, sizes, random, bulk);
        lane->random = random;
    } else {
        struct ring_end in = ring_end_at(lane->in, &lane->in->taken);

        for (; pairs > 0; pairs -= BURST)
            burst_receive(handle, &in, sizes, bulk);
    }
}

static void loop_pipeline(struct lane *lane, uint64_t pairs)
{
    pipeline(lane, pairs, false);
}

static void loop_bulk_pipeline(struct lane *lane, uint64_t pairs)
{
    pipeline(lane, pairs, true);
}

static void loop_exchange(struct lane *lane, uint64_t pairs)
{
    void *handle = lane->handle;
    struct sizes sizes = sizes_of(lane);
    struct ring_end out = ring_end_at(lane->out, &lane->out->published);
    struct ring_end in = ring_end_at(lane->in, &lane->in->taken);
    uint64_t random = lane->random;
    uint64_t bursts = pairs / BURST;

    for (uint64_t round = 0; round < bursts + EXCHANGE_LEAD; round++) {
        if (round < bursts)
            random = burst_send(handle, &out, sizes, random, false);
        if (round >= EXCHANGE_LEAD)
            burst_receive(handle, &in, sizes, false);
    }
    lane->random = random;
}

#endif
