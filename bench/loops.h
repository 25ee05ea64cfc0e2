/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The workloads' loops. An adapter includes this last, so that each is compiled around that
 * allocator's own calls, with nothing between them. Valid as C and as C++.
 */
#ifndef BENCH_LOOPS_H
#define BENCH_LOOPS_H

#include "handover.h"
#include "objects.h"
#include "random.h"

INLINE void *slot_new(void *handle, size_t size, size_t slot, enum loop loop)
{
#ifdef ADAPTER_ALIGNED
    if (loop == LOOP_ALIGNED) {
        void *object = object_required(adapter_alloc_aligned(handle, size));

        if (HSL_UNLIKELY((uintptr_t)object % OBJECT_ALIGN != 0))
            worker_corrupted();
        return object_stamp(object, size, slot);
    }
#endif
    (void)loop;
    return object_new(handle, size, slot);
}

static void loop_fill(struct lane *lane)
{
    for (size_t slot = 0; slot < lane->workload->live; slot++) {
        lane->random = random_next(lane->random);
        lane->slots[slot] = slot_new(lane->handle, random_size(lane->random, sizes_of(lane)), slot,
                                     lane->workload->loop);
    }
}

INLINE void *slot_replace(void *handle, void *old, size_t size, size_t slot, enum loop loop)
{
#ifdef ADAPTER_REALLOC
    if (loop == LOOP_REALLOC) {
        void *object = object_required(adapter_realloc(handle, old, size));

        object_check(object, slot);
        return object_stamp(object, size, slot);
    }
#endif
    object_delete(handle, old, slot);
    return slot_new(handle, size, slot, loop);
}

INLINE void replace(struct lane *lane, uint64_t pairs, enum loop loop)
{
    void *handle = lane->handle;
    void **slots = lane->slots;
    size_t live = lane->workload->live;
    struct sizes sizes = sizes_of(lane);
    uint64_t random = lane->random;

    for (; pairs > 0; pairs--) {
        random = random_next(random);
        size_t slot = random_slot(random, live);

        slots[slot] = slot_replace(handle, slots[slot], random_size(random, sizes), slot, loop);
    }
    lane->random = random;
}

static void loop_replace(struct lane *lane, uint64_t pairs)
{
    replace(lane, pairs, LOOP_REPLACE);
}

#ifdef ADAPTER_ALIGNED
static void loop_aligned(struct lane *lane, uint64_t pairs)
{
    replace(lane, pairs, LOOP_ALIGNED);
}
#endif

#ifdef ADAPTER_REALLOC
static void loop_realloc(struct lane *lane, uint64_t pairs)
{
    replace(lane, pairs, LOOP_REALLOC);
}
#endif

static void loop_ordered(struct lane *lane, uint64_t pairs)
{
    void *handle = lane->handle;
    void **slots = lane->slots;
    const uint32_t *order = lane->order;
    size_t live = lane->workload->live;
    size_t size = lane->workload->min_size;

    for (; pairs > 0; pairs -= live) {
        for (size_t slot = 0; slot < live; slot++)
            slots[slot] = object_new(handle, size, slot);
        for (size_t i = 0; i < live; i++) {
            void *object = slots[order[i]];

            object_check(object, order[i]);
            adapter_free(handle, object, size);
        }
    }
}

static void loop_burst(struct lane *lane, uint64_t pairs)
{
    void *handle = lane->handle;
    void **objects = lane->slots;
    size_t size = lane->workload->min_size;

    for (; pairs > 0; pairs -= BURST) {
        burst_new(handle, size, objects);
        FORGET_MEMORY();
        burst_delete(handle, size, objects);
    }
}

#ifdef ADAPTER_PARK
static void loop_park(struct lane *lane, uint64_t pairs)
{
    for (void *handle = lane->handle; pairs > 0; pairs--)
        adapter_park(handle);
}
#endif

INLINE uint64_t lap(uint32_t **burst_ns, uint64_t start)
{
    uint64_t now = clock_ns();

    *(*burst_ns)++ = (uint32_t)min_size(now - start, UINT32_MAX);
    return now;
}

/* Times itself, burst by burst. */
static void loop_surge(struct lane *lane, uint64_t pairs)
{
    void *handle = lane->handle;
    void **slots = lane->slots;
    uint32_t *burst_ns = lane->burst_ns;
    struct sizes sizes = sizes_of(lane);
    uint64_t random = lane->random;
    uint64_t start = clock_ns();

    for (size_t first = 0; first < pairs; first += BURST) {
        for (size_t slot = first; slot < first + BURST; slot++) {
            random = random_next(random);
            slots[slot] = object_new(handle, random_size(random, sizes), slot);
        }
        start = lap(&burst_ns, start);
    }
    worker_note_peak(lane);
    start = clock_ns();
    for (size_t first = 0; first < pairs; first += BURST) {
        for (size_t slot = first; slot < first + BURST; slot++)
            object_delete(handle, slots[slot], slot);
        start = lap(&burst_ns, start);
    }
}

/* Frees the objects of `from`, and fills `to` with as many bytes in other sizes as it goes. */
static size_t shift_phase(struct lane *lane, void **from, size_t count, void **to,
                          struct sizes sizes)
{
    size_t live = lane->workload->live;
    size_t made = 0;
    int64_t room = 0;

    for (size_t i = 0; i < live; i++) {
        size_t slot = lane->order[i];

        if (slot >= count)
            continue;
        room += (int64_t)object_check(from[slot], slot);
        object_delete(lane->handle, from[slot], slot);
        for (; room > 0 && made < live; made++) {
            lane->random = random_next(lane->random);
            size_t size = random_size(lane->random, sizes);

            to[made] = object_new(lane->handle, size, made);
            room -= (int64_t)size;
        }
        if (i % (live / 4 + 1) == 0)
            worker_note_peak(lane);
    }
    worker_note_peak(lane);
    return made;
}

static void loop_shift(struct lane *lane, uint64_t pairs)
{
    void **small = lane->slots;
    void **jumbo = lane->slots + pairs;
    size_t count = shift_phase(lane, small, pairs, jumbo, sizes_between(JUMBO_MIN, JUMBO_MAX));

    shift_phase(lane, jumbo, count, small, sizes_of(lane));
}

static loop_function *loop_find(enum loop loop)
{
    switch (loop) {
    case LOOP_REPLACE:
    case LOOP_LARSON:
        return loop_replace;
#ifdef ADAPTER_ALIGNED
    case LOOP_ALIGNED:
        return loop_aligned;
#endif
#ifdef ADAPTER_REALLOC
    case LOOP_REALLOC:
        return loop_realloc;
#endif
#ifdef ADAPTER_PARK
    case LOOP_PARK:
        return loop_park;
#endif
    case LOOP_ORDERED:
        return loop_ordered;
    case LOOP_BURST:
        return loop_burst;
    case LOOP_PIPELINE:
        return loop_pipeline;
    case LOOP_BULK_PIPELINE:
        return loop_bulk_pipeline;
    case LOOP_EXCHANGE:
        return loop_exchange;
    case LOOP_SURGE:
        return loop_surge;
    case LOOP_SHIFT:
        return loop_shift;
    default:
        return NULL;
    }
}

__attribute__((constructor)) static void loops_register(void)
{
    static struct adapter adapter;

    adapter.name = ADAPTER_NAME;
    adapter.open = adapter_open;
    adapter.attach = adapter_attach;
    adapter.detach = adapter_detach;
#ifdef ADAPTER_INSPECT
    adapter.inspect = adapter_inspect;
#endif
    adapter.alloc = adapter_alloc;
    adapter.free = adapter_free;
    adapter.fill = loop_fill;
    adapter.loop = loop_find;
    adapter_register(&adapter);
}

#endif
