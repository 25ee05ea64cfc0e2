/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * To give: set the slots' bits, then add to the count. To take: lower the count, which checks the
 * class and holds off recycling, then claim that many bits; they are sure to be there.
 */
#include "slab/span.h"

#include "slab/bitmap.h"

static void list_slots(void **objects, char *first, size_t stride, size_t count)
{
    for (size_t i = 0; i < count; i++, first += stride)
        objects[i] = first;
}

uint64_t hsl_span_open(struct run span, unsigned size_class, size_t stride, size_t first_offset,
                       void **objects, size_t wanted)
{
    struct descriptor *descriptor = run_descriptor(span);
    size_t slabs = run_slabs(span), tag = class_is_tagged(size_class) ? HSL_TAG_BYTES : 0;
    size_t capacity = min_size((slabs * SLAB_BYTES + tag - first_offset) / stride, SPAN_WORDS * 64);
    size_t count = min_size(wanted, capacity);
    uint64_t state = (uint64_t)slabs << 34 | SPAN_SLOTS * SPAN_PHASE_UNIT |
                     (uint64_t)size_class << 24 | capacity << 12 | (capacity - count);

    descriptor->first_offset = (uint32_t)first_offset;
    descriptor->stride = (uint32_t)stride;
    descriptor->reciprocal = UINT32_MAX / (uint32_t)stride + 1;
    for (size_t word = 0; word < divide_up(capacity, 64); word++)
        POKE(descriptor->free_slots[word], bitmap_range(word, count, capacity));
    list_slots(objects, run_address(span) + first_offset, stride, count);
    /* Publishes the descriptor and the labels to whoever takes. */
    atomic_store(&descriptor->state, state);
    return state;
}

static void claim_slots(struct run span, uint64_t state, void **objects, size_t count)
{
    struct descriptor *descriptor = run_descriptor(span);
    size_t stride = descriptor->stride, words = divide_up(span_capacity(state), 64);
    char *first = span_first(span);

    /* Goes round again only if another taker got the bits ahead, and a giver set some behind. */
    for (size_t taken = 0, word = 0; taken < count; word = word + 1 == words ? 0 : word + 1) {
        uint64_t bits = bitmap_take(&descriptor->free_slots[word], count - taken);
        char *base = first + word * 64 * stride;

        /* A run of bits at a time: in a new span, each word has just one. */
        while (bits != 0) {
            size_t low = (size_t)__builtin_ctzll(bits);
            uint64_t carried = bits + ((uint64_t)1 << low);
            size_t length = (carried != 0 ? (size_t)__builtin_ctzll(carried) : 64) - low;

            list_slots(objects + taken, base + low * stride, stride, length);
            taken += length;
            bits &= carried;
        }
    }
}

size_t hsl_span_take(struct run span, unsigned size_class, void **objects, size_t wanted)
{
    _Atomic uint64_t *word = &run_descriptor(span)->state;
    uint64_t state = atomic_load(word);
    size_t count;

    do {
        if (!span_has_slot(state, size_class))
            return 0;
        count = min_size(wanted, span_free(state));
    } while (!atomic_compare_exchange_weak(word, &state, state - count));
    claim_slots(span, state, objects, count);
    return count;
}

size_t hsl_span_leading(struct run span, void *const *objects, size_t count)
{
    uintptr_t start = (uintptr_t)run_address(span);
    size_t bytes = run_slabs(span) * SLAB_BYTES, leading = 1;

    while (leading < count && (uintptr_t)objects[leading] - start < bytes)
        leading++;
    return leading;
}

uint64_t hsl_span_give(struct run span, void *const *objects, size_t count)
{
    struct descriptor *descriptor = run_descriptor(span);
    uintptr_t first = (uintptr_t)span_first(span);
    size_t stride = descriptor->stride;
    uint64_t state;

    /* Neighbours in the array that share a word share its atomic. */
    for (size_t i = 0; i < count;) {
        size_t word = slot_index(descriptor, (uintptr_t)objects[i] - first) / 64;
        uintptr_t base = first + word * 64 * stride, offset;
        uint64_t bits = 0, reciprocal = descriptor->reciprocal;

        for (; i < count && (offset = (uintptr_t)objects[i] - base) < 64 * stride; i++)
            bits |= (uint64_t)1 << (offset * reciprocal >> 32);
        atomic_fetch_or(&descriptor->free_slots[word], bits);
    }
    for (state = atomic_load(&descriptor->state); span_phase(state) != SPAN_MIXED;) {
        if (atomic_compare_exchange_weak(&descriptor->state, &state, state + count))
            return state + count;
    }
    return state;
}

uint64_t hsl_span_close(struct run span, bool private)
{
    uint64_t state = span_state(span);

    while (span_is_empty(state) && (span_class(state) == CLASS_PRIVATE) == private) {
        if (atomic_compare_exchange_weak(&run_descriptor(span)->state, &state, 0))
            return state;
    }
    return 0;
}

/* After a give of this many, measuring the whole span is quicker than looking around each. */
#define MEASURE_ALL_FROM 12
#define BOUND_UNIT (HSL_LABEL_BITS + 1)

/*
 * For the inline test of a slot. Times the stride, it wraps to a number k from 1 to the stride. So
 * slot n's offset gives n * k, and any other offset gives more than every bound.
 */
static uint64_t multiplier_for(size_t stride)
{
    return UINT64_MAX / stride + 2 + BOUND_UNIT / stride;
}

/* The stores order nothing: hsl_span_open() publishes them. The least bound admits the first slot.
 */
void hsl_span_label(struct run span, unsigned size_class)
{
    bool tagged = class_is_tagged(size_class);
    uint64_t multiplier = tagged ? 0 : multiplier_for(hsl_classes[size_class].stride);
    uint32_t start = (uint32_t)(uintptr_t)run_address(span);

    for (size_t i = 0, slabs = run_slabs(span); i < slabs; i++) {
        struct hsl_slab *slab = &span.region->slabs[span.slab + i];

        slab->multiplier = multiplier;
        __atomic_store_n(&slab->start, size_class >= FIRST_BIG_CLASS ? start ^ SLAB_DETOUR : start,
                         __ATOMIC_RELAXED);
        __atomic_store_n(&slab->facts, (tagged ? 0 : BOUND_UNIT) | SLAB_SPAN << 8 | size_class,
                         __ATOMIC_RELAXED);
    }
}

/* A bound only rises, or becomes 0 for good when the span is mixed. It orders nothing. */
void hsl_span_admit(struct run span, const void *last)
{
    struct hsl_slab *slab = &span.region->slabs[span.slab];
    size_t offset = (size_t)((const char *)last - run_address(span));
    uint32_t bound = ((uint32_t)(offset * slab->multiplier) | HSL_LABEL_BITS) + 1;

    for (const struct hsl_slab *end = slab + offset / SLAB_BYTES + 1; slab < end; slab++) {
        uint32_t facts = __atomic_load_n(&slab->facts, __ATOMIC_RELAXED);

        while (facts >= BOUND_UNIT && facts < bound &&
               !__atomic_compare_exchange_n(&slab->facts, &facts, bound | (facts & HSL_LABEL_BITS),
                                            true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            continue;
    }
}

/* Release: the detour of the span's first slab. Pairs with the acquire in slab_is_detoured(). */
void hsl_slab_detour(struct run place)
{
    struct run span = span_at(place);
    uint32_t start = (uint32_t)(uintptr_t)run_address(span) ^ SLAB_DETOUR;
    struct hsl_slab *slabs = place.region->slabs;

    if (!slab_is_detoured(&slabs[place.slab], run_address(place))) {
        __atomic_store_n(&slabs[span.slab].start, start, __ATOMIC_RELEASE);
        __atomic_store_n(&slabs[place.slab].start, start, __ATOMIC_RELEASE);
    }
}

static uint64_t read_slots(const _Atomic uint64_t *words, size_t index)
{
    return atomic_load(&words[index]);
}

/* Reads nothing of the descriptor but atomics, as the span may have ended since `state`. */
static struct bitmap slots_of(struct run span, uint64_t state)
{
    return (struct bitmap){run_descriptor(span)->free_slots, span_capacity(state), read_slots};
}

void hsl_span_note_holes(struct run span, uint64_t state, char *first, void *const *objects,
                         size_t count)
{
    size_t granules = class_granules(span_class(state)), longest = 1;

    /* Even if one slot counts as free: a taker that has lowered the count may take another. */
    if (count >= MEASURE_ALL_FROM) {
        longest = bitmap_longest_run(slots_of(span, state), span_capacity(state));
    } else {
        uint32_t stride = hsl_classes[span_class(state)].stride;
        struct extent run = {0}; /* in bytes */

        for (size_t i = 0; i < count; i++) {
            uint32_t offset = (uint32_t)((char *)objects[i] - first);

            if (offset - run.from < run.end - run.from)
                continue;
            run = bitmap_run_around(slots_of(span, state), offset / stride);
            longest = max_size(longest, run.end - run.from);
            run = (struct extent){run.from * stride, run.end * stride};
        }
    }
    hsl_fit_raise(&span.region->holes, span.slab, (uint32_t)(longest * granules));
}

size_t hsl_span_longest_hole(struct run span, uint64_t state, size_t enough)
{
    size_t granules = class_granules(span_class(state));

    return bitmap_longest_run(slots_of(span, state), divide_up(enough, granules)) * granules;
}
