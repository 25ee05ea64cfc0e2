/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * To give: set the slots' bits, then add to the count. To take: lower the count, which checks the
 * class and holds off recycling, then claim that many bits; they are sure to be there.
 */
#include "slab/span.h"

#include "slab/bitmap.h"

/* A refill visits this many spans at most, which bounds its time in a fragmented heap. */
#define SPANS_PER_TAKE 16

static bool has_free_slot(uint32_t state, unsigned size_class)
{
    return span_class(state) == size_class && span_free(state) != 0;
}

static bool is_partial(const void *context, unsigned size_class, size_t slab)
{
    const struct region *region = context;

    return has_free_slot(atomic_load(&region->descriptors[slab].state), size_class);
}

static void clear_hint(struct run span, unsigned size_class)
{
    hsl_hint_clear(&span.region->partial_spans, size_class, span.slab, is_partial, span.region);
}

static size_t take_from(struct run span, unsigned size_class, void **objects, size_t wanted,
                        uint32_t taker)
{
    struct descriptor *descriptor = run_descriptor(span);
    uint32_t state = atomic_load(&descriptor->state), count;

    do {
        if (!has_free_slot(state, size_class)) {
            clear_hint(span, size_class);
            return 0;
        }
        count = (uint32_t)min_size(wanted, span_free(state));
    } while (!atomic_compare_exchange_weak(&descriptor->state, &state, state - count));
    if (count == span_free(state))
        clear_hint(span, size_class);
    POKE(descriptor->taker, taker);

    size_t stride = hsl_classes[size_class].stride, words = divide_up(span_capacity(state), 64);
    char *first = span_first(span);

    /* Goes round again only if another taker got the bits ahead, and a giver set some behind. */
    for (size_t taken = 0, word = 0; taken < count; word = word + 1 == words ? 0 : word + 1)
        taken += bitmap_take(&descriptor->free_slots[word], first + word * 64 * stride, stride,
                             objects + taken, count - taken);
    return count;
}

size_t hsl_spans_take(struct arena *arena, unsigned size_class, void **objects, size_t wanted,
                      uint32_t taker)
{
    size_t taken = 0, visited = 0;

    FOR_EACH_REGION(region, arena) {
        const struct hints *hints = &region->partial_spans;

        for (size_t slab = hsl_hint_next(hints, size_class, 0); slab != HINT_NONE;
             slab = hsl_hint_next(hints, size_class, slab + 1)) {
            taken += take_from((struct run){region, slab}, size_class, objects + taken,
                               wanted - taken, taker);
            if (taken == wanted || (taken > 0 && ++visited == SPANS_PER_TAKE))
                return taken;
        }
    }
    return taken;
}

size_t hsl_span_create(struct arena *arena, unsigned size_class, void **objects, size_t wanted,
                       uint32_t taker)
{
    size_t stride = hsl_classes[size_class].stride, slabs = hsl_classes[size_class].slabs;
    size_t lead = class_is_tagged(size_class) ? TAGGED_ALIGN - HSL_TAG_BYTES : 0;
    size_t fewest = divide_up(lead + stride, SLAB_BYTES);
    struct run span = {0};

    while (slabs > fewest && (span = hsl_run_try_claim(arena, slabs, 1)).region == NULL)
        slabs--;
    if (span.region == NULL && (span = hsl_run_claim(arena, slabs, 1)).region == NULL)
        return 0;
    struct descriptor *descriptor = run_descriptor(span);
    size_t room = slabs * SLAB_BYTES - lead, capacity = room / stride;
    size_t count = min_size(wanted, capacity);

    /* Spans start at varied offsets within their slack, or big objects would share cache sets. */
    descriptor->first_offset =
        class_is_tagged(size_class)
            ? (uint32_t)(TAGGED_ALIGN + (span.slab * 0x9e3779b1u >> 16) %
                                            (room % stride / CACHE_LINE + 1) * CACHE_LINE)
            : 0;
    POKE(descriptor->taker, taker);
    for (size_t word = 0; word < divide_up(capacity, 64); word++)
        POKE(descriptor->free_slots[word], bitmap_range(word, count, capacity));
    hsl_run_label(span, SLAB_SPAN, size_class);
    gauge_add(&arena->class_slabs[size_class], (int64_t)slabs);
    /* Publishes the descriptor to take_from(). */
    atomic_store(&descriptor->state,
                 (uint32_t)(size_class << 24 | capacity << 12 | (capacity - count)));
    if (count < capacity)
        hsl_hint_set(&span.region->partial_spans, size_class, span.slab);

    char *object = span_first(span);

    for (size_t i = 0; i < count; i++, object += stride)
        objects[i] = object;
    return count;
}

/* Once the count is added the span may be another class's, so nothing of it is read afterwards. */
static void count_given(struct run span, unsigned size_class, uint32_t count)
{
    struct descriptor *descriptor = run_descriptor(span);
    uint32_t state = atomic_load(&descriptor->state);
    bool all_free;

    do {
        all_free = span_free(state) + count == span_capacity(state);
    } while (
        !atomic_compare_exchange_weak(&descriptor->state, &state, all_free ? 0 : state + count));
    if (all_free) {
        clear_hint(span, size_class);
        hsl_run_label(span, SLAB_NONE, 0);
        count_add(&span.region->arena->class_slabs[size_class].now, -(int64_t)descriptor->slabs);
        hsl_run_release(span);
    } else {
        /* Even if it had a free slot already: whoever gave that may have stalled before this. */
        hsl_hint_set(&span.region->partial_spans, size_class, span.slab);
    }
}

void hsl_spans_give(const struct region_table *table, unsigned size_class, void *const *objects,
                    size_t count)
{
    /* Neighbours in the array that share a word, or a span, share its atomic. */
    for (size_t i = 0; i < count;) {
        struct run span = span_of(table, objects[i]);
        struct descriptor *descriptor = run_descriptor(span);
        uintptr_t first = (uintptr_t)span_first(span);
        size_t bytes = descriptor->slabs * SLAB_BYTES - descriptor->first_offset;
        size_t from = i, word = slot_index(size_class, (uintptr_t)objects[i] - first) / 64;
        uint64_t bits = 0;

        for (; i < count && (uintptr_t)objects[i] - first < bytes; i++) {
            size_t slot = slot_index(size_class, (uintptr_t)objects[i] - first);

            if (slot / 64 != word) {
                atomic_fetch_or(&descriptor->free_slots[word], bits);
                word = slot / 64;
                bits = 0;
            }
            bits |= (uint64_t)1 << slot % 64;
        }
        atomic_fetch_or(&descriptor->free_slots[word], bits);
        count_given(span, size_class, (uint32_t)(i - from));
    }
}
