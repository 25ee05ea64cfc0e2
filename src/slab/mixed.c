/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A word of the map covers 32 granules: a low bit and a high bit for each.
 *
 *     low high
 *      1   0    free
 *      0   1    the first granule of an object
 *      1   1    the first granule of a stranger
 *      0   0    a later granule
 *
 * Granules are claimed upward and freed downward, so a later granule always has its first before
 * it, and an object's length can be read whatever its neighbours are doing. The state counts the
 * granules in use, and whoever holds any holds off recycling.
 */
#include "slab/mixed.h"

#include "slab/bitmap.h"

#define HIGH(bits) ((uint64_t)(bits) << 32)

static _Atomic uint64_t *map_of(struct run span)
{
    return &span.region->maps[span.slab * MAP_WORDS];
}

static bool is_skewed(uint64_t state)
{
    return class_is_tagged(span_class(state));
}

/* The last granule of a skewed span overhangs it, and is never free. */
static size_t granules_of(uint64_t state)
{
    return span_slabs(state) * SLAB_GRANULES - is_skewed(state);
}

static uint32_t free_bits(uint64_t word)
{
    return (uint32_t)(word & ~(word >> 32));
}

static uint64_t read_free(const _Atomic uint64_t *words, size_t index)
{
    return free_bits(atomic_load(&words[2 * index])) |
           HIGH(free_bits(atomic_load(&words[2 * index + 1])));
}

static uint64_t read_later(const _Atomic uint64_t *words, size_t index)
{
    uint64_t low = atomic_load(&words[2 * index]), high = atomic_load(&words[2 * index + 1]);

    return ~((uint32_t)(low | low >> 32) | HIGH((uint32_t)(high | high >> 32)));
}

static struct bitmap free_granules(struct run span, uint64_t state)
{
    return (struct bitmap){map_of(span), granules_of(state), read_free};
}

/* The bits of word `word` for the granules from `from` up to `end`, of which it has some. */
static uint32_t bits_of(size_t word, size_t from, size_t end)
{
    return (uint32_t)(bitmap_range(word / 2, from, end) >> word % 2 * 32);
}

/* What turns the free granules of an object within `word` into taken ones, and back, by xor. */
static uint64_t toggle_of(size_t word, struct extent object, bool stranger)
{
    uint64_t first = word == object.from / 32 ? (uint64_t)1 << object.from % 32 : 0;

    return bits_of(word, object.from, object.end) ^ HIGH(first) ^ (stranger ? first : 0);
}

/* Guests may have taken parts of what was freed already, and split it into several holes. */
static void note_holes(struct run span, uint64_t state, struct extent freed)
{
    struct bitmap map = free_granules(span, state);

    for (size_t from = freed.from; (from = bitmap_find(map, true, from, freed.end)) < freed.end;) {
        struct extent hole = bitmap_run_around(map, from);

        hsl_fit_raise(&span.region->holes, span.slab, (uint32_t)(hole.end - hole.from));
        from = hole.end;
    }
}

/* Publishes the last use of the object to claim(). */
static void release(struct run span, uint64_t state, struct extent object, bool stranger)
{
    for (size_t word = divide_up(object.end, 32); word-- > object.from / 32;)
        atomic_fetch_xor(&map_of(span)[word], toggle_of(word, object, stranger));
    note_holes(span, state, object);
}

/* Word by word, upward, so one of two rivals always wins. The loser frees what it had got. */
static bool claim(struct run span, uint64_t state, struct extent object, bool stranger)
{
    for (size_t word = object.from / 32; word * 32 < object.end; word++) {
        uint32_t bits = bits_of(word, object.from, object.end);
        uint64_t seen = atomic_load(&map_of(span)[word]);

        do {
            if ((free_bits(seen) & bits) == bits)
                continue;
            if (word * 32 > object.from)
                release(span, state, (struct extent){object.from, word * 32}, stranger);
            return false;
        } while (!atomic_compare_exchange_weak(&map_of(span)[word], &seen,
                                               seen ^ toggle_of(word, object, stranger)));
    }
    return true;
}

/* From the start of the span to an object whose first granule is granule 0. */
static size_t lead_of(uint64_t state, bool tagged)
{
    return tagged ? TAGGED_ALIGN : is_skewed(state) ? GRANULE : 0;
}

static struct extent extent_of(struct run span, uint64_t state, unsigned size_class,
                               const void *object)
{
    bool tagged = class_is_tagged(size_class);
    size_t from =
        ((size_t)((const char *)object - run_address(span)) - lead_of(state, tagged)) / GRANULE;

    return (struct extent){from, from + class_granules(size_class) + (tagged != is_skewed(state))};
}

static uint64_t count_used(struct run span, int64_t granules)
{
    uint64_t change = (uint64_t)granules * SPAN_USED_UNIT;

    return atomic_fetch_add(&run_descriptor(span)->state, change) + change;
}

uint64_t hsl_mixed_give(struct run span, uint64_t state, unsigned size_class, void *const *objects,
                        size_t count)
{
    bool stranger = class_is_tagged(size_class) != is_skewed(state);

    for (size_t i = 0; i < count; i++)
        release(span, state, extent_of(span, state, size_class, objects[i]), stranger);
    return count_used(span, -(int64_t)(count * (class_granules(size_class) + stranger)));
}

/* Frees the granules of the slots that are set in `bits` of a word of free_slots. */
static void release_slots(struct run span, uint64_t state, size_t word, uint64_t bits)
{
    size_t granules = class_granules(span_class(state));
    size_t origin = extent_of(span, state, span_class(state), span_slot(span, word * 64)).from;
    size_t map_word = SIZE_MAX;
    uint64_t toggle = 0;

    /* Downward, with one atomic for each word of the map. */
    while (bits != 0) {
        size_t slot = 63 - (size_t)__builtin_clzll(bits);
        struct extent object = {origin + slot * granules, origin + (slot + 1) * granules};

        bits ^= (uint64_t)1 << slot;
        for (size_t each = divide_up(object.end, 32); each-- > object.from / 32;) {
            if (each != map_word && toggle != 0)
                atomic_fetch_xor(&map_of(span)[map_word], toggle);
            toggle = (each == map_word ? toggle : 0) ^ toggle_of(each, object, false);
            map_word = each;
        }
    }
    if (toggle != 0)
        atomic_fetch_xor(&map_of(span)[map_word], toggle);
}

uint64_t hsl_mixed_settle(struct run span, uint64_t state, size_t count)
{
    size_t words = divide_up(span_capacity(state), 64);

    for (size_t left = count, word = 0; left > 0; word = word + 1 == words ? 0 : word + 1) {
        uint64_t bits = bitmap_take(&run_descriptor(span)->free_slots[word], left);

        left -= (size_t)__builtin_popcountll(bits);
        release_slots(span, state, word, bits);
    }
    hsl_fit_raise(&span.region->holes, span.slab,
                  (uint32_t)bitmap_longest_run(free_granules(span, state), granules_of(state)));
    return count_used(span, -(int64_t)(count * class_granules(span_class(state))));
}

/* Every slot is an object, and what lies before the first and after the last is free. */
static void draw_map(struct run span, uint64_t state)
{
    size_t granules = class_granules(span_class(state)), words = span_slabs(state) * MAP_WORDS;
    size_t first = extent_of(span, state, span_class(state), span_first(span)).from;
    size_t end = first + span_capacity(state) * granules, next = first;

    for (size_t word = 0; word < words; word++) {
        uint64_t value = bits_of(word, 0, first) | bits_of(word, end, granules_of(state));

        for (; next < min_size(end, word * 32 + 32); next += granules)
            value |= HIGH((uint64_t)1 << next % 32);
        if (word + 1 == words && is_skewed(state))
            value |= HIGH((uint64_t)1 << 31);
        POKE(map_of(span)[word], value);
    }
}

bool hsl_span_mix(struct run span, unsigned size_class)
{
    _Atomic uint64_t *word = &run_descriptor(span)->state;
    uint64_t state = atomic_load(word), mixed;

    do {
        if (span_phase(state) != SPAN_SLOTS || span_class(state) != size_class)
            return false;
    } while (!atomic_compare_exchange_weak(word, &state, state + SPAN_PHASE_UNIT));
    state += SPAN_PHASE_UNIT;
    /* No bound: from here on, the inline path cannot tell an untagged object's class. */
    hsl_run_label(span, SLAB_SPAN, span_class(state));
    draw_map(span, state);
    /* Publishes the map and the labels. Free slots count as in use until they are settled. One
     * granule is counted on top, so that nobody recycles the span before this thread has done. */
    do {
        mixed = state - span_free(state) + SPAN_PHASE_UNIT +
                span_capacity(state) * class_granules(span_class(state)) * SPAN_USED_UNIT;
    } while (!atomic_compare_exchange_weak(word, &state, mixed + SPAN_USED_UNIT));
    hsl_mixed_settle(span, mixed, span_free(state));
    count_used(span, -1);
    return true;
}

size_t hsl_mixed_take(struct run span, unsigned size_class, size_t align, void **objects,
                      size_t wanted)
{
    _Atomic uint64_t *word = &run_descriptor(span)->state;
    uint64_t state = atomic_load(word);

    /* Counting one granule too many keeps the span from being recycled during the search. */
    do {
        if (span_phase(state) != SPAN_MIXED)
            return 0;
    } while (!atomic_compare_exchange_weak(word, &state, state + SPAN_USED_UNIT));

    struct bitmap map = free_granules(span, state);
    bool tagged = class_is_tagged(size_class), stranger = tagged != is_skewed(state);
    size_t length = class_granules(size_class) + stranger, lead = lead_of(state, tagged);
    size_t step = tagged ? 1 : align / GRANULE, taken = 0;

    for (size_t from = 0; taken < wanted;) {
        from = align_up(bitmap_find(map, true, from, map.bits) + lead / GRANULE, step) -
               lead / GRANULE;
        if (from + length > map.bits)
            break;
        size_t end = bitmap_find(map, false, from, from + length);

        if (end < from + length) {
            from = end;
        } else if (claim(span, state, (struct extent){from, from + length}, stranger)) {
            objects[taken++] = run_address(span) + from * GRANULE + lead;
            from += length;
        }
    }
    count_used(span, (int64_t)(taken * length) - 1);
    return taken;
}

int hsl_mixed_locate(struct run span, uint64_t state, const void *pointer, unsigned *size_class)
{
    bool tagged = (uintptr_t)pointer & TAGGED_ALIGN, stranger = tagged != is_skewed(state);
    size_t offset = (size_t)((const char *)pointer - run_address(span)) - lead_of(state, tagged);
    size_t from = offset / GRANULE;

    if (offset % GRANULE != 0 || from >= granules_of(state))
        return HSL_MISUSE_INNER_POINTER;
    uint64_t bits = atomic_load(&map_of(span)[from / 32]) >> from % 32;
    bool low = bits & 1, high = bits & HIGH(1);

    if (!high || low != stranger)
        return low && !high ? HSL_MISUSE_DOUBLE_FREE : HSL_MISUSE_INNER_POINTER;
    struct bitmap later = {map_of(span), granules_of(state), read_later};
    size_t stride = (bitmap_find(later, false, from + 1, later.bits) - from - stranger) * GRANULE;

    *size_class = hsl_class_of_stride(tagged, stride);
    /* Anything else is being claimed or freed just now, so the caller does not hold it. */
    return *size_class < CLASSES && class_is_tagged(*size_class) == tagged &&
                   hsl_classes[*size_class].stride == stride
               ? NO_MISUSE
               : HSL_MISUSE_DOUBLE_FREE;
}

void *hsl_mixed_next(struct run span, uint64_t state, const void *pointer)
{
    size_t offset = pointer != NULL ? (size_t)((const char *)pointer - run_address(span)) : 0;

    for (size_t from = max_size(offset / GRANULE, 1) - 1; from < granules_of(state); from++) {
        uint64_t bits = PEEK(map_of(span)[from / 32]) >> from % 32;
        char *object =
            run_address(span) + from * GRANULE + lead_of(state, (bits & 1) != is_skewed(state));

        if (bits & HIGH(1) && (uintptr_t)object > (uintptr_t)pointer)
            return object;
    }
    return NULL;
}

size_t hsl_mixed_count(struct run span, uint64_t state)
{
    size_t used = granules_of(state);

    for (size_t word = 0; word < span_slabs(state) * MAP_WORDS; word++)
        used -= (size_t)__builtin_popcount(free_bits(PEEK(map_of(span)[word])));
    return used;
}

size_t hsl_longest_hole(const void *region, size_t slab, size_t enough)
{
    struct run span = {(struct region *)region, slab};
    uint64_t state = span_state(span);

    if (span_phase(state) == SPAN_NONE || span_class(state) == CLASS_PRIVATE)
        return 0;
    return span_phase(state) == SPAN_MIXED ? bitmap_longest_run(free_granules(span, state), enough)
                                           : hsl_span_longest_hole(span, state, enough);
}
