/* SPDX-License-Identifier: BSD-3-Clause */
#include "arena/run.h"

#define WHOLE UINT32_MAX
#define WHOLE_SET (SUPERSLAB_SLABS - 1)
#define GIB_SLABS (GIB / SLAB_BYTES)

/* Of set bits, from bit 0 up and from bit 31 down. */
static unsigned ones_at_bottom(uint32_t mask)
{
    return (unsigned)__builtin_ctzll(~(uint64_t)mask);
}

static unsigned ones_at_top(uint32_t mask)
{
    return (unsigned)__builtin_clzll(~((uint64_t)mask << 32));
}

static unsigned longest_run(uint32_t mask)
{
    unsigned longest = 0;

    for (uint64_t rest = mask; rest != 0;) {
        rest >>= __builtin_ctzll(rest);
        unsigned length = ones_at_bottom((uint32_t)rest);

        longest = length > longest ? length : longest;
        rest >>= length;
    }
    return longest;
}

static bool has_longest_run(const void *context, unsigned set, size_t superslab)
{
    const struct region *region = context;

    return longest_run(atomic_load(&region->free_slabs[superslab])) == set + 1;
}

/* Files a superslab under its new longest run, and only then takes it from under the old. */
static void refile(struct region *region, size_t superslab, unsigned was, unsigned is)
{
    if (is != was && is != 0)
        hsl_hint_set(&region->by_longest_run, is - 1, superslab);
    if (is != was && was != 0)
        hsl_hint_clear(&region->by_longest_run, was - 1, superslab, has_longest_run, region);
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

static void free_range(struct region *region, size_t slab, size_t end)
{
    for (; slab < end; slab = next_superslab(slab)) {
        uint32_t bits = bits_from(slab, end);
        /* The bits are clear, so adding sets them, in one instruction that returns the old mask. */
        uint32_t was = atomic_fetch_add(&region->free_slabs[slab / SUPERSLAB_SLABS], bits);

        refile(region, slab / SUPERSLAB_SLABS, longest_run(was), longest_run(was | bits));
    }
}

/* Claims word by word, upward, so one of two rivals always wins; the loser rolls back. */
static bool claim_range(struct region *region, size_t start, size_t end)
{
    for (size_t slab = start; slab < end; slab = next_superslab(slab)) {
        _Atomic uint32_t *mask = &region->free_slabs[slab / SUPERSLAB_SLABS];
        uint32_t bits = bits_from(slab, end), was = atomic_load(mask);

        do {
            if ((was & bits) != bits) {
                free_range(region, start, slab);
                return false;
            }
        } while (!atomic_compare_exchange_weak(mask, &was, was & ~bits));
        refile(region, slab / SUPERSLAB_SLABS, longest_run(was), longest_run(was & ~bits));
    }
    return true;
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

/* Claims from the superslabs whose longest run is `longest`. Returns the first slab or HINT_NONE.
 */
static size_t claim_among(struct region *region, unsigned longest, size_t slabs, size_t align)
{
    const struct hints *hints = &region->by_longest_run;

    for (size_t superslab = hsl_hint_next(hints, longest - 1, 0); superslab != HINT_NONE;
         superslab = hsl_hint_next(hints, longest - 1, superslab + 1)) {
        uint32_t mask, starts;

        while (mask = atomic_load(&region->free_slabs[superslab]),
               (starts = run_starts(mask, slabs, align)) != 0) {
            size_t slab = superslab * SUPERSLAB_SLABS + (unsigned)__builtin_ctz(starts);

            if (claim_range(region, slab, slab + slabs))
                return slab;
        }
        refile(region, superslab, longest, longest_run(mask));
    }
    return HINT_NONE;
}

/* Best fit among the superslabs that are sure to serve, which keeps whole ones whole. */
static size_t claim_short(struct region *region, size_t slabs, size_t align)
{
    for (size_t longest = min_size(slabs + align - 1, SUPERSLAB_SLABS); longest <= SUPERSLAB_SLABS;
         longest++) {
        size_t slab;

        if (hint_any(&region->by_longest_run, (unsigned)longest - 1) &&
            (slab = claim_among(region, (unsigned)longest, slabs, align)) != HINT_NONE)
            return slab;
    }
    return HINT_NONE;
}

/* How many slabs are free from `start` on; stops counting once there are `enough`. */
static size_t free_from(const struct region *region, size_t start, size_t enough)
{
    size_t slab = start;

    while (slab < region->end_slab && slab - start < enough) {
        size_t boundary = next_superslab(slab);

        slab += ones_at_bottom(atomic_load(&region->free_slabs[slab / SUPERSLAB_SLABS]) >>
                               slab % SUPERSLAB_SLABS);
        if (slab != boundary)
            break;
    }
    return slab - start;
}

/* The first of the free slabs that lead up to `superslab`. */
static size_t start_before(const struct region *region, size_t superslab)
{
    return superslab == 0 ? 0
                          : superslab * SUPERSLAB_SLABS -
                                ones_at_top(atomic_load(&region->free_slabs[superslab - 1]));
}

/* First fit among the runs that hold a whole superslab, within one GiB if that can be. */
static size_t claim_long(struct region *region, size_t slabs, size_t align)
{
    size_t superslab = 0;

    while ((superslab = hsl_hint_next(&region->by_longest_run, WHOLE_SET, superslab)) !=
           HINT_NONE) {
        size_t start = align_up(start_before(region, superslab), align);
        size_t into_gib = (region->base / SLAB_BYTES + start) % GIB_SLABS;

        if (slabs <= GIB_SLABS && into_gib + slabs > GIB_SLABS)
            start += GIB_SLABS - into_gib;
        size_t length = free_from(region, start, slabs);

        if (length < slabs) {
            uint32_t mask = atomic_load(&region->free_slabs[superslab]);

            if (mask != WHOLE)
                refile(region, superslab, SUPERSLAB_SLABS, longest_run(mask));
            superslab = max_size(superslab, (start + length) / SUPERSLAB_SLABS) + 1;
        } else if (claim_range(region, start, start + slabs)) {
            return start;
        }
    }
    return HINT_NONE;
}

/* What the two above leave out, by one pass over the masks. */
static size_t claim_anywhere(struct region *region, size_t slabs, size_t align)
{
    for (size_t superslab = 0; superslab < region->superslabs;) {
        size_t start = superslab * SUPERSLAB_SLABS, length = 0;

        if (slabs <= SUPERSLAB_SLABS) {
            uint32_t starts = run_starts(atomic_load(&region->free_slabs[superslab]), slabs, align);

            if (starts != 0) {
                start += (unsigned)__builtin_ctz(starts);
                length = slabs;
            }
        } else {
            start = align_up(start_before(region, superslab), align);
            length = free_from(region, start, slabs);
        }
        if (length < slabs)
            superslab = max_size(superslab, (start + length) / SUPERSLAB_SLABS) + 1;
        else if (claim_range(region, start, start + slabs))
            return start;
    }
    return HINT_NONE;
}

static struct run claim_with(struct arena *arena, size_t slabs, size_t align,
                             size_t (*claim)(struct region *, size_t, size_t))
{
    FOR_EACH_REGION(region, arena) {
        size_t slab = claim(region, slabs, align);

        if (slab != HINT_NONE) {
            region->descriptors[slab].slabs = (uint32_t)slabs;
            count_add(&arena->claimed_slabs, (int64_t)slabs);
            return (struct run){region, slab};
        }
    }
    return (struct run){0};
}

struct run hsl_run_try_claim(struct arena *arena, size_t slabs, size_t align)
{
    return slabs <= SUPERSLAB_SLABS ? claim_with(arena, slabs, align, claim_short)
                                    : claim_with(arena, slabs, align, claim_long);
}

struct run hsl_run_claim(struct arena *arena, size_t slabs, size_t align)
{
    struct run run = hsl_run_try_claim(arena, slabs, align);

    /*
     * A superslab that other threads are changing can move between the sets behind a search. So a
     * search that found nothing is believed only if the count of free slabs agrees.
     */
    if (run.region == NULL && arena_free_slabs(arena) >= slabs)
        run = claim_with(arena, slabs, align, claim_anywhere);
    return run;
}

bool hsl_run_resize(struct run run, size_t slabs)
{
    struct region *region = run.region;
    struct descriptor *descriptor = run_descriptor(run);
    size_t end = run.slab + descriptor->slabs, new_end = run.slab + slabs;

    if (new_end > end && (new_end > region->end_slab ||
                          (slabs <= SUPERSLAB_SLABS && new_end > next_superslab(run.slab)) ||
                          !claim_range(region, end, new_end)))
        return false;
    descriptor->slabs = (uint32_t)slabs;
    /* Uncounted before it is free and counted after it is claimed: never too few free slabs. */
    count_add(&region->arena->claimed_slabs, (int64_t)new_end - (int64_t)end);
    free_range(region, new_end, end);
    return true;
}

void hsl_run_release(struct run run)
{
    hsl_run_resize(run, 0);
}

void hsl_run_label(struct run run, enum slab_kind kind, unsigned size_class)
{
    for (size_t i = 0, slabs = run_descriptor(run)->slabs; i < slabs; i++) {
        struct slab_use use = {(uint8_t)kind, (uint8_t)size_class,
                               kind == SLAB_SPAN ? (uint16_t)i : 0};

        POKE(run.region->uses[run.slab + i], use);
    }
}

void hsl_arena_add(struct arena *arena, struct region *region)
{
    _Atomic(struct region *) *link = &arena->first;
    struct region *next = NULL;

    region->arena = arena;
    free_range(region, region->first_slab, region->end_slab);
    count_add(&arena->slabs, (int64_t)(region->end_slab - region->first_slab));
    while (!atomic_compare_exchange_strong(link, &next, region)) {
        link = &next->next;
        next = NULL;
    }
}

size_t hsl_arena_longest_run(const struct arena *arena)
{
    size_t longest = 0;

    FOR_EACH_REGION(region, arena) {
        for (size_t superslab = 0; superslab < region->superslabs; superslab++) {
            size_t length = longest_run(atomic_load(&region->free_slabs[superslab]));

            if (length == SUPERSLAB_SLABS) {
                size_t start = start_before(region, superslab);

                length = free_from(region, start, SIZE_MAX);
                superslab = max_size(superslab + 1, (start + length) / SUPERSLAB_SLABS) - 1;
            }
            longest = max_size(longest, length);
        }
    }
    return longest;
}

bool hsl_superslab_is_hinted(const struct region *region, size_t superslab)
{
    unsigned longest = longest_run(atomic_load(&region->free_slabs[superslab]));

    return longest == 0 ||
           hsl_hint_next(&region->by_longest_run, longest - 1, superslab) == superslab;
}
