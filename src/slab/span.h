/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A span is a few slabs of one superslab, cut into equal slots. It has no owner: any thread takes
 * and gives. When memory is short, it can become a mixed span; see mixed.h.
 */
#ifndef HSL_SLAB_SPAN_H
#define HSL_SLAB_SPAN_H

#include "arena/run.h"
#include "slab/class.h"

enum span_phase {
    SPAN_NONE, /* the whole state is 0 */
    SPAN_SLOTS,
    SPAN_MIXING, /* one thread is drawing its map, and slots can only be given */
    SPAN_MIXED,
};

/*
 * A descriptor's state, from bit 0 up: free slots (12 bits), capacity (12), class (8), phase (2),
 * slabs (6), and in a mixed span the granules in use. free <= the set bits of free_slots.
 */
#define SPAN_PHASE_UNIT ((uint64_t)1 << 32)
#define SPAN_USED_UNIT ((uint64_t)1 << 40)

static inline size_t span_free(uint64_t state)
{
    return state & 0xfff;
}

static inline size_t span_capacity(uint64_t state)
{
    return state >> 12 & 0xfff;
}

static inline unsigned span_class(uint64_t state)
{
    return state >> 24 & 0xff;
}

static inline enum span_phase span_phase(uint64_t state)
{
    return (enum span_phase)(state / SPAN_PHASE_UNIT & 3);
}

static inline size_t span_slabs(uint64_t state)
{
    return state >> 34 & 0x3f;
}

static inline size_t span_used(uint64_t state)
{
    return state / SPAN_USED_UNIT;
}

static inline bool span_is_empty(uint64_t state)
{
    return span_phase(state) == SPAN_SLOTS ? span_free(state) == span_capacity(state)
                                           : span_phase(state) == SPAN_MIXED && !span_used(state);
}

/*
 * For a pool's span, `size_class` is CLASS_PRIVATE | (the pool's id + 1) << 16. The state keeps
 * that id in the bits where a mixed span counts its granules, so the mask hides only phase and
 * slabs.
 */
static inline bool span_is_of(uint64_t state, unsigned size_class)
{
    return span_phase(state) == SPAN_SLOTS && (state >> 24 & ~(uint64_t)0xff00) == size_class;
}

static inline bool span_has_slot(uint64_t state, unsigned size_class)
{
    return span_is_of(state, size_class) && span_free(state) != 0;
}

static inline uint64_t span_state(struct run span)
{
    return atomic_load(&run_descriptor(span)->state);
}

/* In the `start` of a slab's entry: fails the inline test, so that a free takes the slow path. */
#define SLAB_DETOUR 0x80000000u

/* Orders nothing, as slab_facts(). */
static inline uint32_t slab_start(const struct region *region, size_t slab)
{
    return __atomic_load_n(&region->slabs[slab].start, __ATOMIC_RELAXED);
}

/* `address` lies in the slab's span. Acquire: pairs with hsl_slab_detour(). */
static inline bool slab_is_detoured(const struct hsl_slab *slab, const void *address)
{
    return ((uint32_t)(uintptr_t)address - __atomic_load_n(&slab->start, __ATOMIC_ACQUIRE)) &
           SLAB_DETOUR;
}

/* The span that a slab of kind SLAB_SPAN belongs to. */
static inline struct run span_at(struct run place)
{
    place.slab = align_down(place.slab, SUPERSLAB_SLABS) +
                 slab_start(place.region, place.slab) / SLAB_BYTES % SUPERSLAB_SLABS;
    return place;
}

/* The span of an object that the caller holds. */
static inline struct run span_of(const struct region_table *table, const void *object)
{
    return span_at(run_at(table, object));
}

static inline char *span_first(struct run span)
{
    return run_address(span) + run_descriptor(span)->first_offset;
}

static inline char *span_slot(struct run span, size_t slot)
{
    return span_first(span) + slot * run_descriptor(span)->stride;
}

/* Exact where `offset`, from slot 0, is a multiple of the stride. */
static inline size_t slot_index(const struct descriptor *span, size_t offset)
{
    return offset * span->reciprocal >> 32;
}

static inline bool slot_is_free(const struct descriptor *span, size_t slot)
{
    return PEEK(span->free_slots[slot / 64]) >> slot % 64 & 1;
}

/*
 * Makes a span of a claimed run, with up to SPAN_WORDS * 64 slots. The caller gets up to `wanted`
 * of them; the others are then open to all. Returns the state.
 */
uint64_t hsl_span_open(struct run span, unsigned size_class, size_t stride, size_t first_offset,
                       void **objects, size_t wanted);

/* Takes up to `wanted` slots, lowest first, if the span is of that class now. */
size_t hsl_span_take(struct run span, unsigned size_class, void **objects, size_t wanted);

/* How many of the objects, from the first on, lie in the span. */
size_t hsl_span_leading(struct run span, void *const *objects, size_t count);

/*
 * Frees slots, and returns the new state. If that says SPAN_MIXED, the span changed meanwhile and
 * the caller owes hsl_mixed_settle(). Once it returns, the span may be anybody's.
 */
uint64_t hsl_span_give(struct run span, void *const *objects, size_t count);

/*
 * Ends a span if it is empty, and is a pool's or not as `private` says. Returns its last state, or
 * 0. The caller then holds the run.
 */
uint64_t hsl_span_close(struct run span, bool private);

/* ---- For the spans of size classes ---- */

/* Labels the slabs of a run that is about to be opened. */
void hsl_span_label(struct run span, unsigned size_class);

/*
 * Raises the bound of the inline test, so that the untagged slots up to `last` can be freed inline.
 * Later slots have never been handed out and lack the mark, so a free of one has to fail that test.
 */
void hsl_span_admit(struct run span, const void *last);

/* Sends the free of every untagged object in that slab down the slow path, while its span lasts. */
void hsl_slab_detour(struct run place);

/* Raises the span's bound in region->holes for slots that were just given, as of `state`. */
void hsl_span_note_holes(struct run span, uint64_t state, char *first, void *const *objects,
                         size_t count);

/* The longest run of free slots, in granules. */
size_t hsl_span_longest_hole(struct run span, uint64_t state, size_t enough);

#endif
