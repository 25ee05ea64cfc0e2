/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The superslabs' masks say which slabs are free, and the two trees only say where to look. A
 * release raises the trees' bounds and a claim lowers them, each for the superslabs that it
 * touches. A search that finds less than a bound promised lowers it.
 *
 * long_runs has a free run's length at only one of its superslabs. A claim that splits the run
 * enters what is left on either side afterwards, and meanwhile a search can miss those parts. So
 * before it refuses, a caller reads every mask with hsl_run_claim_anywhere().
 */
#include "arena/run.h"

#define WHOLE UINT32_MAX
#define GIB_SLABS (GIB / SLAB_BYTES)
#define MEASURED_MAX 256 /* slabs; longer runs are told apart only by searches that need to */
#define DIRTY_STEP (4 * SUPERSLAB_SLABS)

/* Of set bits, from bit 0 up and from bit 31 down. */
static unsigned ones_at_bottom(uint32_t mask)
{
    return (unsigned)__builtin_ctzll(~(uint64_t)mask);
}

static unsigned ones_at_top(uint32_t mask)
{
    return (unsigned)__builtin_clzll(~((uint64_t)mask << 32));
}

static size_t longest_within(const void *region, size_t superslab,
                             __attribute__((unused)) size_t enough)
{
    size_t longest = 0;

    for (uint64_t rest = superslab_mask(region, superslab); rest != 0;) {
        rest >>= __builtin_ctzll(rest);
        unsigned length = ones_at_bottom((uint32_t)rest);

        longest = max_size(longest, length);
        rest >>= length;
    }
    return longest;
}

/* The bits of [slab, end) that lie in the superslab of `slab`. */
static uint32_t bits_from(size_t slab, size_t end)
{
    size_t offset = slab % SUPERSLAB_SLABS;

    return (uint32_t)((((uint64_t)1 << min_size(end - slab, SUPERSLAB_SLABS)) - 1) << offset);
}

static size_t next_superslab(size_t slab)
{
    return align_down(slab, SUPERSLAB_SLABS) + SUPERSLAB_SLABS;
}

/* How many slabs are free from `start` on, and just before `end`. Both stop at about `enough`. */
static size_t free_from(const struct region *region, size_t start, size_t enough)
{
    size_t slab = start;

    while (slab < region->end_slab && slab - start < enough) {
        size_t boundary = next_superslab(slab);

        slab += ones_at_bottom(superslab_mask(region, slab / SUPERSLAB_SLABS) >>
                               slab % SUPERSLAB_SLABS);
        if (slab != boundary)
            break;
    }
    return slab - start;
}

static size_t free_before(const struct region *region, size_t end, size_t enough)
{
    size_t slab = end;

    while (slab > 0 && end - slab < enough) {
        size_t boundary = align_down(slab - 1, SUPERSLAB_SLABS);

        slab -= ones_at_top(superslab_mask(region, boundary / SUPERSLAB_SLABS)
                            << (boundary + SUPERSLAB_SLABS - slab));
        if (slab != boundary)
            break;
    }
    return end - slab;
}

/* The first of the free slabs that lead up to `superslab`. */
static size_t start_before(const struct region *region, size_t superslab)
{
    return superslab * SUPERSLAB_SLABS - free_before(region, superslab * SUPERSLAB_SLABS, SIZE_MAX);
}

/* The length of the free run that holds `slab`; 0 unless that is more than a superslab. */
static size_t long_run_at(const struct region *region, size_t slab, size_t enough)
{
    size_t length = free_from(region, slab, enough);

    if (length != 0 && length < enough)
        length += free_before(region, slab, enough - length);
    return length > SUPERSLAB_SLABS ? length : 0;
}

/* The longer of those that touch the superslab's two ends. */
static size_t longest_through(const void *region, size_t superslab, size_t enough)
{
    size_t first = superslab * SUPERSLAB_SLABS;

    return max_size(long_run_at(region, first, enough),
                    long_run_at(region, first + SUPERSLAB_SLABS - 1, enough));
}

/* The same for callers that will not measure far. */
static size_t roughly_through(const void *region, size_t superslab, size_t enough)
{
    size_t length = longest_through(region, superslab, min_size(enough, MEASURED_MAX));

    return length < MEASURED_MAX ? length : FIT_UNKNOWN;
}

/* For the free run that holds `slab`, if there is one. */
static void mark_long(struct region *region, size_t slab)
{
    size_t length = long_run_at(region, slab, MEASURED_MAX);

    if (length != 0)
        hsl_fit_raise(&region->long_runs, slab / SUPERSLAB_SLABS,
                      length < MEASURED_MAX ? (uint32_t)length : FIT_UNKNOWN);
}

static void mark_short(struct region *region, size_t slab)
{
    hsl_fit_raise(&region->short_runs, slab / SUPERSLAB_SLABS,
                  (uint32_t)longest_within(region, slab / SUPERSLAB_SLABS, SUPERSLAB_SLABS));
}

void hsl_superslab_show(struct run place)
{
    size_t first = align_down(place.slab, SUPERSLAB_SLABS), end = next_superslab(place.slab);

    mark_short(place.region, first);
    /* A run that goes on into a neighbour is found from that side, whatever happened in here. */
    if (first != 0)
        mark_long(place.region, first - 1);
    mark_long(place.region, end);
    hsl_fit_lower(&place.region->long_runs, first / SUPERSLAB_SLABS, roughly_through, place.region);
}

static size_t no_room(__attribute__((unused)) const void *context,
                      __attribute__((unused)) size_t index, __attribute__((unused)) size_t enough)
{
    return 0;
}

void hsl_superslab_hide(struct run place)
{
    hsl_fit_lower(&place.region->short_runs, place.slab / SUPERSLAB_SLABS, no_room, NULL);
}

static void free_range(struct region *region, size_t start, size_t end, bool hidden)
{
    for (size_t slab = start; slab < end; slab = next_superslab(slab)) {
        atomic_fetch_or(&region->superslabs[slab / SUPERSLAB_SLABS].free_slabs,
                        bits_from(slab, end));
        if (!hidden)
            mark_short(region, slab);
    }
    if (start < end && !hidden)
        mark_long(region, start);
}

void hsl_region_mark_dirty(struct region *region, size_t end)
{
    size_t dirty = atomic_load(&region->dirty_end);

    while (dirty < end &&
           !atomic_compare_exchange_weak(&region->dirty_end, &dirty, align_up(end, DIRTY_STEP)))
        continue;
}

static void free_used_range(struct region *region, size_t start, size_t end, bool hidden)
{
    hsl_region_mark_dirty(region, end);
    free_range(region, start, end, hidden);
}

/* Claims word by word, upward, so one of two rivals always wins; the loser rolls back. */
static bool claim_range(struct region *region, size_t start, size_t end, bool hidden)
{
    for (size_t slab = start; slab < end; slab = next_superslab(slab)) {
        _Atomic uint32_t *mask = &region->superslabs[slab / SUPERSLAB_SLABS].free_slabs;
        uint32_t bits = bits_from(slab, end), was = atomic_load(mask);

        do {
            if ((was & bits) != bits) {
                free_range(region, start, slab, false);
                return false;
            }
        } while (!atomic_compare_exchange_weak(mask, &was, was & ~bits));
    }
    if (hidden)
        return true;
    mark_long(region, start - 1);
    mark_long(region, end);
    for (size_t slab = start; slab < end; slab = next_superslab(slab)) {
        hsl_fit_lower(&region->short_runs, slab / SUPERSLAB_SLABS, longest_within, region);
        hsl_fit_lower(&region->long_runs, slab / SUPERSLAB_SLABS, roughly_through, region);
    }
    return true;
}

static struct run claim_run(struct region *region, size_t start, size_t slabs, bool hidden)
{
    if (!claim_range(region, start, start + slabs, hidden))
        return (struct run){0};
    POKE(region->descriptors[start].slabs, (uint32_t)slabs);
    return (struct run){region, start};
}

/* The bits at which `slabs` set bits begin, on a multiple of `align`. */
static uint32_t run_starts(uint32_t mask, size_t slabs, size_t align)
{
    for (size_t covered = 1; covered < slabs;) {
        size_t step = min_size(covered, slabs - covered);

        mask &= mask >> step;
        covered += step;
    }
    return align == 1 ? mask : mask & (uint32_t)(WHOLE / (((uint64_t)1 << align) - 1));
}

static struct run claim_within(struct run place, size_t slabs, size_t align, bool hidden)
{
    size_t superslab = place.slab / SUPERSLAB_SLABS;
    struct run run = {0};
    uint32_t starts;

    while (run.region == NULL &&
           (starts = run_starts(superslab_mask(place.region, superslab), slabs, align)) != 0)
        run = claim_run(place.region, superslab * SUPERSLAB_SLABS + (unsigned)__builtin_ctz(starts),
                        slabs, hidden);
    return run;
}

struct run hsl_run_claim_hidden(struct run place, size_t slabs)
{
    return claim_within(place, slabs, 1, true);
}

static struct run claim_short(struct region *region, size_t slabs, size_t align)
{
    for (size_t superslab = hsl_fit_next(&region->short_runs, 0, slabs); superslab != FIT_NONE;
         superslab = hsl_fit_next(&region->short_runs, superslab + 1, slabs)) {
        struct run run =
            claim_within((struct run){region, superslab * SUPERSLAB_SLABS}, slabs, align, false);

        if (run.region != NULL)
            return run;
        hsl_fit_lower(&region->short_runs, superslab, longest_within, region);
    }
    return (struct run){0};
}

/* From the free run that begins at `first`. */
static struct run claim_from(struct region *region, size_t first, size_t slabs, size_t align,
                             bool within_gib)
{
    size_t start = align_up(first, align);
    size_t into_gib = (region->base / SLAB_BYTES + start) % GIB_SLABS;
    struct run run = {0};

    if (within_gib && slabs <= GIB_SLABS && into_gib + slabs > GIB_SLABS)
        start += GIB_SLABS - into_gib;
    if (free_from(region, first, start + slabs - first) >= start + slabs - first)
        run = claim_run(region, start, slabs, false);
    return run;
}

static struct run claim_long(struct region *region, size_t slabs, size_t align)
{
    for (size_t superslab = hsl_fit_next(&region->long_runs, 0, slabs); superslab != FIT_NONE;
         superslab = hsl_fit_next(&region->long_runs, superslab + 1, slabs)) {
        for (size_t boundary = superslab; boundary <= superslab + 1; boundary++) {
            struct run run = claim_from(region, start_before(region, boundary), slabs, align, true);

            if (run.region != NULL)
                return run;
        }
        hsl_fit_lower(&region->long_runs, superslab, longest_through, region);
    }
    return (struct run){0};
}

struct run hsl_run_claim(struct arena *arena, size_t slabs, size_t align)
{
    FOR_EACH_REGION(region, arena) {
        struct run run = slabs <= SUPERSLAB_SLABS ? claim_short(region, slabs, align)
                                                  : claim_long(region, slabs, align);

        if (run.region != NULL)
            return run;
    }
    return (struct run){0};
}

/* The first free slab from `slab` on whose run reaches the end of its superslab, or end_slab. */
static size_t next_long_start(const struct region *region, size_t slab)
{
    for (; slab < region->end_slab; slab = next_superslab(slab)) {
        size_t top = ones_at_top(superslab_mask(region, slab / SUPERSLAB_SLABS));

        if (top != 0)
            return max_size(slab, next_superslab(slab) - top);
    }
    return region->end_slab;
}

struct run hsl_run_claim_anywhere(struct arena *arena, size_t slabs, size_t align)
{
    FOR_EACH_REGION(region, arena) {
        for (size_t first = next_long_start(region, 0); first < region->end_slab;) {
            struct run run = claim_from(region, first, slabs, align, false);

            if (run.region != NULL)
                return run;
            /* If a rival has taken the front, the rest of the run is tried next. */
            first = next_long_start(region, first + free_from(region, first, slabs + align) + 1);
        }
    }
    return (struct run){0};
}

bool hsl_run_resize(struct run run, size_t slabs)
{
    struct region *region = run.region;
    size_t end = run.slab + run_slabs(run), new_end = run.slab + slabs;

    if (new_end > end && (new_end > region->end_slab ||
                          (slabs <= SUPERSLAB_SLABS && new_end > next_superslab(run.slab)) ||
                          !claim_range(region, end, new_end, false)))
        return false;
    POKE(run_descriptor(run)->slabs, (uint32_t)slabs);
    if (new_end < end)
        free_used_range(region, new_end, end, false);
    return true;
}

struct run hsl_run_split(struct run run, size_t slabs)
{
    struct run rest = {run.region, run.slab + slabs};

    POKE(run_descriptor(rest)->slabs, (uint32_t)(run_slabs(run) - slabs));
    POKE_IN_ORDER(run_descriptor(run)->slabs, (uint32_t)slabs);
    return rest;
}

struct run hsl_run_join(struct run first, struct run second)
{
    slab_label(second.region, second.slab, SLAB_NONE, 0);
    POKE_IN_ORDER(run_descriptor(first)->slabs, (uint32_t)(run_slabs(first) + run_slabs(second)));
    return first;
}

void hsl_run_release(struct run run, bool hidden)
{
    free_used_range(run.region, run.slab, run.slab + run_slabs(run), hidden);
}

void hsl_run_label(struct run run, enum slab_kind kind, unsigned size_class)
{
    for (size_t i = 0, slabs = run_slabs(run); i < slabs; i++)
        slab_label(run.region, run.slab + i, kind, size_class);
}

void hsl_arena_add(struct arena *arena, struct region *region)
{
    _Atomic(struct region *) *link = &arena->first;
    struct region *next = NULL;

    region->arena = arena;
    free_range(region, region->first_slab, region->end_slab, false);
    count_add(&arena->slabs, (int64_t)(region->end_slab - region->first_slab));
    while (!atomic_compare_exchange_strong(link, &next, region)) {
        link = &next->next;
        next = NULL;
    }
}

size_t hsl_arena_free_slabs(const struct arena *arena)
{
    size_t slabs = 0;

    FOR_EACH_REGION(region, arena) {
        for (size_t superslab = 0; superslab < region->superslab_count; superslab++)
            slabs += (size_t)__builtin_popcount(superslab_mask(region, superslab));
    }
    return slabs;
}

size_t hsl_arena_longest_run(const struct arena *arena)
{
    size_t longest = 0;

    FOR_EACH_REGION(region, arena) {
        for (size_t superslab = 0; superslab < region->superslab_count; superslab++)
            longest = max_size(longest, longest_within(region, superslab, SIZE_MAX));
        for (size_t first = next_long_start(region, 0); first < region->end_slab;) {
            size_t length = free_from(region, first, SIZE_MAX);

            /* A shorter one has to lie within a superslab. */
            if (length > SUPERSLAB_SLABS)
                longest = max_size(longest, length);
            first = next_long_start(region, first + length + 1);
        }
    }
    return longest;
}

bool hsl_superslab_is_shown(const struct region *region, size_t superslab)
{
    size_t longest = longest_within(region, superslab, SIZE_MAX);

    return longest == 0 || fit_bound(&region->short_runs, superslab) >= longest;
}
