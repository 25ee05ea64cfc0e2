/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two indexes lead to free space in spans. The hints of a class say where its free slots are, and
 * make the usual case quick. The tree of holes knows of all free space, whatever the class.
 */
#include "node/supply.h"

#include "slab/mixed.h"

/* A refill visits this many spans at most, which bounds its time in a fragmented heap. */
#define SPANS_PER_TAKE 16
/* After this many holes that were long enough but lay wrong, a search asks for one that must do. */
#define NEAR_MISSES 64
/* An lcore that moves this many objects of a span at once is likely to be back for the rest. */
#define PRIVATE_BATCH 24
/* node->reshaping: the threads that are at it now, and above them how many have finished. */
#define RESHAPED ((uint64_t)1 << 32)
#define WAIT_ROUNDS 16
#define PAUSES_PER_ROUND 64

/*
 * Counts the caller among those that are reshaping a span; see supply_reshaping(). Every lcore
 * would write this cache line, so it is done only in a tight node, where a search may fail.
 */
static bool begin_reshaping(struct node *node)
{
    bool tight = PEEK(node->tight);

    if (tight) {
        uint32_t others = (uint32_t)atomic_fetch_add(&node->reshaping, 1);

        /* One that was taken for stalled has finished, and this thread must not pass for it. */
        if (others < PEEK(node->stalled))
            POKE(node->stalled, others);
    }
    return tight;
}

static void end_reshaping(struct node *node, bool begun)
{
    if (begun)
        atomic_fetch_add(&node->reshaping, RESHAPED - 1);
}

bool hsl_supply_may_have_missed(struct node *node, uint64_t noted)
{
    uint64_t now = supply_reshaping(node);
    /* Those that somebody has waited for in vain: they are stopped or dead. */
    uint32_t stalled = PEEK(node->stalled);

    for (unsigned round = 0; now == noted && (uint32_t)now > stalled && round < WAIT_ROUNDS;
         round++) {
        for (unsigned i = 0; i < PAUSES_PER_ROUND; i++)
            pause_briefly();
        now = supply_reshaping(node);
    }
    if (now == noted && (uint32_t)now != stalled)
        POKE(node->stalled, (uint32_t)now);
    return now != noted;
}

static bool is_partial(const void *region, unsigned size_class, size_t slab)
{
    return span_has_slot(span_state((struct run){(struct region *)region, slab}), size_class);
}

static void clear_hint(struct run span, unsigned size_class)
{
    hsl_hint_clear(&span.region->partial_spans, size_class, span.slab, is_partial, span.region);
}

static void measure_holes(struct run span)
{
    hsl_fit_lower(&span.region->holes, span.slab, hsl_longest_hole, span.region);
}

/* Makes `next` the account's private span of the class, and lets others find the former one. */
static void exchange_private(struct account *account, unsigned size_class, char *next)
{
    char *former = PEEK(account->span[size_class]);

    if (former == next)
        return;
    if (former != NULL) {
        struct run span = run_at(&account->node->shared->regions, former);

        if (is_partial(span.region, size_class, span.slab))
            hsl_hint_set(&span.region->partial_spans, size_class, span.slab);
    }
    POKE_IN_ORDER(account->span[size_class], next);
}

/* For a span that has free slots, after `moved` of its objects came or went. */
static void advertise(struct account *account, struct run span, unsigned size_class, size_t moved)
{
    if (moved >= PRIVATE_BATCH && account_may_keep(account))
        exchange_private(account, size_class, run_address(span));
    else /* Even if it had a free slot already: whoever gave that may have stalled before this. */
        hsl_hint_set(&span.region->partial_spans, size_class, span.slab);
}

/* Does nothing unless the span is empty. */
static void recycle(struct account *account, struct run span)
{
    struct node *node = node_of(span.region);
    bool begun = begin_reshaping(node);
    uint64_t state = hsl_span_close(span, false);

    if (state != 0) {
        clear_hint(span, span_class(state));
        measure_holes(span);
        hsl_supply_release_span(account, span, span_class(state));
    }
    end_reshaping(node, begun);
}

static void replace_spare(struct node *node, struct account *account, char *next)
{
    char *former = atomic_exchange(&node->spare, next);

    /* The slab may be anything by now, but only a span has a state. */
    if (former != NULL && former != next)
        recycle(account, run_at(&node->shared->regions, former));
}

void hsl_supply_drop_spare(struct node *node, struct account *account)
{
    if (PEEK(node->spare) != NULL)
        replace_spare(node, account_with(account, node), NULL);
}

/*
 * Threads without caches that share the last slabs would recycle a span and make it again on every
 * call, and one that was preempted in between would hide it from the rest. So the span that last
 * became empty stays.
 */
static bool stays_as_spare(struct node *node, struct run span)
{
    if (node_free_slabs(node) >= SPARE_BELOW)
        return false;
    if (atomic_load(&node->spare) != run_address(span))
        replace_spare(node, NULL, run_address(span));
    return true;
}

static void mark_free(const struct node *node, unsigned size_class, void *const *objects,
                      size_t count)
{
    uint64_t mark = node->free_mark;

    if (!class_is_tagged(size_class) && mark != 0) {
        for (size_t i = 0; i < count; i++)
            *(hsl_word *)objects[i] = mark ^ (uintptr_t)objects[i];
    }
}

static void hand_out_slots(struct account *account, struct run span, unsigned size_class,
                           void *const *objects, size_t count)
{
    const struct node *node = node_of(span.region);

    if (PEEK(run_descriptor(span)->taker) != account_number(account))
        POKE(run_descriptor(span)->taker, account_number(account));
    mark_free(node, size_class, objects, count);
    if (!class_is_tagged(size_class) && node->free_mark != 0) {
        const void *last = objects[count - 1];

        /* They are in order, unless the taker had to go round the bitmap again. */
        for (size_t i = 0; i + 1 < count; i++)
            last = objects[i] > last ? objects[i] : last;
        hsl_span_admit(span, last);
    }
}

static size_t take_slots(struct account *account, struct run span, unsigned size_class,
                         void **objects, size_t wanted)
{
    size_t count = hsl_span_take(span, size_class, objects, wanted);

    if (count != 0)
        hand_out_slots(account, span, size_class, objects, count);
    /* A span that only just had enough keeps its hint, in case the next call gives one back. */
    if (count < wanted)
        clear_hint(span, size_class);
    /* Likewise, one slot is not worth measuring for, unless the bound is plainly too high. */
    size_t plausible = wanted == 1 ? max_size(span_free(span_state(span)), 1) : 1;

    if (count < wanted ||
        fit_bound(&span.region->holes, span.slab) > plausible * class_granules(size_class))
        measure_holes(span);
    return count;
}

static size_t take_partial(struct node *node, struct account *account, unsigned size_class,
                           void **objects, size_t wanted)
{
    char *own = account != NULL ? PEEK(account->span[size_class]) : NULL;
    size_t taken = 0, visited = 0;

    if (own != NULL) {
        taken =
            take_slots(account, run_at(&node->shared->regions, own), size_class, objects, wanted);
        if (taken < wanted)
            exchange_private(account, size_class, NULL);
        if (taken != 0)
            return taken;
    }
    FOR_EACH_REGION(region, &node->arena) {
        const struct hints *hints = &region->partial_spans;

        for (size_t slab = hsl_hint_next(hints, size_class, 0); slab != HINT_NONE;
             slab = hsl_hint_next(hints, size_class, slab + 1)) {
            taken += take_slots(account, (struct run){region, slab}, size_class, objects + taken,
                                wanted - taken);
            if (taken == wanted || (taken > 0 && ++visited == SPANS_PER_TAKE))
                return taken;
        }
    }
    return taken;
}

/* Tagged spans start at varied offsets within their slack, or big objects would share cache sets.
 */
static size_t first_offset_for(struct run span, unsigned size_class)
{
    size_t slack = (run_slabs(span) * SLAB_BYTES - TAG_SKEW) % hsl_classes[size_class].stride;

    if (!class_is_tagged(size_class))
        return 0;
    return TAGGED_ALIGN + run_colour(span, slack / CACHE_LINE + 1) * CACHE_LINE;
}

/* A span takes at most 1/32 of a small node. Of the lengths that remain, this is the densest. */
static size_t densest_length(const struct node *node, unsigned size_class, size_t fewest)
{
    size_t usual = hsl_classes[size_class].slabs, stride = hsl_classes[size_class].stride;
    size_t most = clamp_size((size_t)PEEK(node->arena.slabs) / 32, fewest, usual), best = most;

    if (most == usual)
        return usual;
    for (size_t slabs = most - 1; slabs >= fewest; slabs--) {
        if (slabs * SLAB_BYTES / stride * best > best * SLAB_BYTES / stride * slabs)
            best = slabs;
    }
    return best;
}

/* The span is shorter than usual if it has to be. */
static size_t take_new(struct node *node, struct account *account, unsigned size_class,
                       void **objects, size_t wanted)
{
    size_t stride = hsl_classes[size_class].stride;
    size_t fewest = divide_up(stride + (class_is_tagged(size_class) ? TAG_SKEW : 0), SLAB_BYTES);
    size_t most = densest_length(node, size_class, fewest);
    bool begun = begin_reshaping(node);
    struct run span = hsl_supply_claim_span(node, account, size_class, fewest, most);
    size_t count = 0;

    if (span.region != NULL) {
        hsl_span_label(span, size_class);

        uint64_t state = hsl_span_open(span, size_class, stride, first_offset_for(span, size_class),
                                       objects, wanted);

        count = span_capacity(state) - span_free(state);
        hand_out_slots(account, span, size_class, objects, count);
        if (span_free(state) != 0) {
            hsl_fit_raise(&span.region->holes, span.slab,
                          (uint32_t)(span_free(state) * class_granules(size_class)));
            advertise(account, span, size_class, count);
        }
    } else if (fewest == 1 && !PEEK(node->tight)) {
        POKE(node->tight, true);
    }
    /*
     * Without a new span, this does not count as finished, or waiters would search again in vain.
     */
    if (begun)
        atomic_fetch_add(&node->reshaping, count != 0 ? RESHAPED - 1 : UINT64_MAX);
    return count;
}

static void mix(struct run span, unsigned size_class)
{
    bool begun = begin_reshaping(node_of(span.region));

    if (hsl_span_mix(span, size_class))
        clear_hint(span, size_class);
    end_reshaping(node_of(span.region), begun);
}

static size_t guest_align(unsigned size_class, size_t align)
{
    return max_size(align, min_size(hsl_classes[size_class].stride, CACHE_LINE));
}

static size_t place_guests(struct account *account, struct run span, unsigned size_class,
                           size_t align, void **objects, size_t wanted)
{
    struct node *node = node_of(span.region);
    uint64_t state = span_state(span);

    if (span_phase(state) == SPAN_SLOTS) {
        /* A span stays mixed until it is empty, so make sure first that the hole is still there. */
        if (span_class(state) == CLASS_PRIVATE ||
            hsl_span_longest_hole(span, state, class_granules(size_class)) <
                class_granules(size_class))
            return 0;
        mix(span, span_class(state));
    }
    size_t count = hsl_mixed_take(span, size_class, align, objects, wanted);

    if (count != 0) {
        POKE(run_descriptor(span)->taker, account_number(account));
        mark_free(node, size_class, objects, count);
    } else if (span_is_empty(span_state(span)) && atomic_load(&node->spare) != run_address(span)) {
        recycle(account, span);
    }
    return count;
}

/* With `slots_too`, a span of the class itself stays as it is, and gives slots. */
static size_t take_holes(struct node *node, struct account *account, unsigned size_class,
                         size_t align, bool slots_too, void **objects, size_t wanted)
{
    size_t room = class_granules(size_class), taken = 0, visited = 0, misses = 0;

    align = guest_align(size_class, align);
    FOR_EACH_REGION(region, &node->arena) {
        for (size_t slab = hsl_fit_next(&region->holes, 0, room); slab != FIT_NONE;
             slab = hsl_fit_next(&region->holes, slab + 1, room)) {
            struct run span = {region, slab};
            size_t count =
                slots_too && is_partial(region, size_class, slab)
                    ? take_slots(account, span, size_class, objects + taken, wanted - taken)
                    : place_guests(account, span, size_class, align, objects + taken,
                                   wanted - taken);

            measure_holes(span);
            taken += count;
            if (taken == wanted || (taken > 0 && ++visited == SPANS_PER_TAKE))
                return taken;
            if (count == 0 && fit_bound(&region->holes, slab) >= room && ++misses == NEAR_MISSES)
                room = guest_room_at_most(size_class, align);
        }
    }
    char *vacated = PEEK(node->vacated[size_class]);

    /* The search has passed over holes that only just fit, as that of a freed guest does. */
    if (taken == 0 && misses >= NEAR_MISSES && vacated != NULL) {
        struct run span = run_at(&node->shared->regions, vacated);

        taken = place_guests(account, span, size_class, align, objects, wanted);
        measure_holes(span);
    }
    return taken;
}

size_t hsl_supply_take(struct node *node, struct account *account, unsigned size_class,
                       size_t align, void **objects, size_t wanted)
{
    struct account *own = account_with(account, node);
    size_t count = take_partial(node, own, size_class, objects, wanted);

    /* The last free slabs are for large objects, which nothing else will do for. */
    if (count == 0 && PEEK(node->tight))
        count = take_holes(node, own, size_class, align, true, objects, wanted);
    if (count == 0)
        count = take_new(node, own, size_class, objects, wanted);
    if (count == 0)
        count = take_holes(node, own, size_class, align, true, objects, wanted);
    if (count != 0)
        hsl_tally_held(node, account, size_class, (int64_t)count);
    return count;
}

static size_t take_new_mixed(struct node *node, struct account *account, unsigned size_class,
                             void **object)
{
    if (take_new(node, account, size_class, object, 1) == 0)
        return 0;
    mix(span_of(&node->shared->regions, *object), size_class);
    return 1;
}

void *hsl_supply_take_guest(struct node *node, struct account *account, unsigned size_class,
                            size_t align, _Atomic(char *) *hint)
{
    struct account *own = account_with(account, node);
    char *last = PEEK(*hint);
    struct run span = last != NULL ? run_at(&node->shared->regions, last) : (struct run){0};
    void *object = NULL;
    size_t count = 0;

    /* The slab may be anything by now, but only a span has a state. */
    if (span.region != NULL && node_of(span.region) == node &&
        span_phase(span_state(span)) == SPAN_MIXED)
        count = place_guests(own, span, size_class, guest_align(size_class, align), &object, 1);
    if (count == 0 && !PEEK(node->tight))
        count = take_new_mixed(node, own, size_class, &object);
    if (count == 0 && take_holes(node, own, size_class, align, false, &object, 1) == 0)
        return NULL;
    POKE(*hint, run_address(span_of(&node->shared->regions, object)));
    hsl_tally_held(node, account, size_class, 1);
    return object;
}

/* Gives the objects, which all lie in that span. `lone` is for a caller that caches nothing. */
static void give_to(struct account *account, struct run span, unsigned size_class,
                    void *const *objects, size_t count, bool lone)
{
    uint64_t state = span_state(span);
    char *first = span_first(span);
    _Atomic(char *) *vacated = &node_of(span.region)->vacated[size_class];

    if (span_phase(state) == SPAN_MIXED)
        state = hsl_mixed_give(span, state, size_class, objects, count);
    else if (span_phase(state = hsl_span_give(span, objects, count)) == SPAN_MIXED)
        state = hsl_mixed_settle(span, state, count);
    if (span_phase(state) == SPAN_MIXED && PEEK(*vacated) != run_address(span))
        POKE(*vacated, run_address(span));
    if (span_is_empty(state) && !(lone && stays_as_spare(node_of(span.region), span))) {
        recycle(account, span);
        /* A taker may have been quicker, and then what it left has to be found. */
        if (span_phase(span_state(span)) == SPAN_NONE)
            return;
    }
    if (span_phase(state) == SPAN_SLOTS) {
        hsl_span_note_holes(span, state, first, objects, count);
        advertise(account, span, size_class, count);
    }
}

static size_t give(struct node *node, struct account *account, unsigned size_class,
                   void *const *objects, size_t count)
{
    const struct region_table *regions = &node->shared->regions;
    size_t groups = 0;

    for (size_t done = 0, some; done < count; done += some, groups++) {
        struct run span = span_of(regions, objects[done]);

        some = hsl_span_leading(span, objects + done, count - done);
        /* Each atomic waits for the one before, so the next miss has to be under way by then. */
        if (done + some < count)
            prefetch_to_write(run_descriptor(span_of(regions, objects[done + some])));
        give_to(account_with(account, node), span, size_class, objects + done, some,
                account == NULL && count == 1);
    }
    return groups;
}

size_t hsl_supply_give(struct node *node, struct account *account, unsigned size_class,
                       void *const *objects, size_t count)
{
    hsl_tally_held(node, account, size_class, -(int64_t)count);
    return give(node, account, size_class, objects, count);
}

void hsl_supply_drain_slot(struct node *node, struct account *account, struct ring *ring,
                           unsigned slot)
{
    unsigned state = PEEK(ring->state[slot]);
    void *objects[RING_BATCH];

    if (ring_count(state) != 0 &&
        hsl_ring_receive(ring, account_number(account), slot, state, objects))
        give(node, account, ring_class(state), objects, ring_count(state));
}

void hsl_supply_drain(struct node *node, struct account *account, unsigned first)
{
    for (size_t index = 0, rings = node_rings_in_use(node); index < rings; index++) {
        struct ring *ring = node_ring(node, index);

        for (unsigned slot = first; slot < RING_SLOTS; slot++) {
            if (PEEK(ring->state[slot]) != RING_EMPTY)
                hsl_supply_drain_slot(node, account, ring, slot);
        }
    }
}

bool hsl_supply_wants_back(const struct node *node, unsigned size_class, const void *object)
{
    struct run span = span_of(&node->shared->regions, object);
    uint64_t state = span_state(span);

    if (span_phase(state) != SPAN_SLOTS)
        return !PEEK(node->tight);
    return span_free(state) * 4 >= span_capacity(state) * 3 &&
           hsl_hint_next(&span.region->partial_spans, size_class, 0) < span.slab;
}

void hsl_account_settle(struct account *account)
{
    for (unsigned size_class = 0; size_class < CLASSES; size_class++)
        exchange_private(account, size_class, NULL);
    hsl_account_show_superslab(account, true);
    account->growth = 0;
    hsl_account_report(account);
}
