/* SPDX-License-Identifier: BSD-3-Clause */
/* The consistency check. Each step relies on those before it, so a damaged table is not followed.
 */
#include <hugeslab/debug.h>

#include "base/error.h"
#include "base/tools.h"
#include "debug/history.h"
#include "debug/walk.h"

/* The most objects that one killed thread can lose: a stack, the free queue and a batch. */
#define LOST_PER_DEATH (SLAB_BYTES / sizeof(void *) + HSL_QUEUE_SLOTS + RING_BATCH)

struct check {
    const struct hsl_heap *heap;
    struct hsl_error *error;
    int status;
    bool after_kill;
    size_t lost;
    /* Of the node in hand. */
    const struct node *node;
    int64_t class_slabs[CLASSES + 1], metadata_slabs;
    uint64_t live[CLASSES + 1];
};

/* Keeps the first disagreement. Yields whether all is well so far. */
#define EXPECT(check, condition, ...)                                                              \
    ((check)->status == 0 && ((condition) || ((check)->status = hsl_error_set(                     \
                                                  (check)->error, EUCLEAN, __VA_ARGS__)) == 0))

/* `written` is as from hsl_tools_find_write(). */
static void expect_unwritten(struct check *check, const void *written)
{
    struct life life = written != NULL ? hsl_history_find(written) : (struct life){0};
    char text[LIFE_TEXT_SIZE] = "";

    if (life.object != NULL)
        hsl_history_describe(&life, text);
    (void)EXPECT(check, written == NULL, "%p was written while free%s", written, text);
}

/* The same for what a thread that was killed between two steps leaves untrue. */
#define EXPECT_UNLESS_KILLED(check, condition, ...)                                                \
    EXPECT(check, (check)->after_kill || (condition), __VA_ARGS__)

/* Whether some lcore owes the hint for that span, or has that superslab to itself. */
static bool is_private(const struct check *check, struct run run, unsigned size_class)
{
    uintptr_t address = (uintptr_t)run_address(run);

    FOR_EACH_LCORE(lcore, check->heap->shared) {
        if (size_class < CLASSES
                ? (uintptr_t)PEEK(lcore->account.span[size_class]) == address
                : align_down((uintptr_t)PEEK(lcore->account.superslab), SUPERSLAB_BYTES) == address)
            return true;
    }
    return false;
}

static void check_slots(struct check *check, struct run span, uint64_t state)
{
    size_t free_bits = 0;

    for (size_t word = 0; word < divide_up(span_capacity(state), 64); word++)
        free_bits += (size_t)__builtin_popcountll(PEEK(run_descriptor(span)->free_slots[word]));
    (void)EXPECT(
        check, free_bits == span_free(state) || (check->after_kill && free_bits > span_free(state)),
        "the span at %p counts %zu free slots, and its bitmap has %zu", run_address(span),
        span_free(state), free_bits);
    (void)EXPECT_UNLESS_KILLED(
        check,
        free_bits == 0 ||
            hsl_hint_next(&span.region->partial_spans, span_class(state), span.slab) == span.slab ||
            is_private(check, span, span_class(state)),
        "no hint leads to the free slots of the span at %p", run_address(span));
}

static void check_span(struct check *check, struct run span, unsigned size_class)
{
    const struct descriptor *descriptor = run_descriptor(span);
    uint64_t state = span_state(span);
    size_t capacity = span_capacity(state);

    if (!EXPECT(check,
                size_class < CLASSES && span_class(state) == size_class &&
                    span_slabs(state) == run_slabs(span) && span_free(state) <= capacity &&
                    capacity <= SPAN_WORDS * 64 &&
                    descriptor->stride == hsl_classes[size_class].stride &&
                    descriptor->first_offset + capacity * descriptor->stride <=
                        run_slabs(span) * SLAB_BYTES + HSL_TAG_BYTES,
                "the span at %p has a damaged descriptor", run_address(span)))
        return;
    if (span_phase(state) != SPAN_MIXED)
        check_slots(check, span, state);
    else
        (void)EXPECT_UNLESS_KILLED(check, hsl_mixed_count(span, state) == span_used(state),
                                   "the span at %p counts %zu granules in use, and its map has %zu",
                                   run_address(span), span_used(state),
                                   hsl_mixed_count(span, state));
    (void)EXPECT_UNLESS_KILLED(
        check,
        span_phase(state) != SPAN_MIXING &&
            (!span_is_empty(state) || PEEK(check->node->spare) == run_address(span)),
        "the span at %p is empty or half mixed, and stays so", run_address(span));

    size_t hole = hsl_longest_hole(span.region, span.slab, UINT32_MAX);

    (void)EXPECT_UNLESS_KILLED(
        check, hole == 0 || hsl_fit_next(&span.region->holes, span.slab, hole) == span.slab,
        "no hint leads to the hole of %zu bytes in the span at %p", hole * GRANULE,
        run_address(span));
}

static bool is_labelled(struct run run, size_t position)
{
    enum slab_kind kind = slab_kind(run.region, run.slab);
    struct run place = {run.region, run.slab + position};
    uint32_t label = HSL_LABEL_BITS;

    if (slab_is_free(place.region, place.slab))
        return false;
    if ((kind == SLAB_LARGE || kind == SLAB_CACHED) && position != 0)
        return slab_kind(place.region, place.slab) == SLAB_NONE;
    return ((slab_facts(place.region, place.slab) ^ slab_facts(run.region, run.slab)) & label) ==
               0 &&
           (kind != SLAB_SPAN || span_at(place).slab == run.slab);
}

/* Returns the run's length. */
static size_t check_run(struct check *check, struct run run)
{
    enum slab_kind kind = slab_kind(run.region, run.slab);
    unsigned size_class = kind == SLAB_SPAN ? slab_facts(run.region, run.slab) & 0xff : CLASS_LARGE;
    size_t slabs = run_slabs(run);

    if (slab_is_free(run.region, run.slab)) {
        const void *written = hsl_tools_find_write(run_address(run), SLAB_BYTES);

        (void)EXPECT(check, kind == SLAB_NONE && span_state(run) == 0,
                     "the slab at %p is both free and in use", run_address(run));
        expect_unwritten(check, written);
        return 1;
    }
    bool whole = kind != SLAB_NONE && slabs != 0 && slabs <= run.region->end_slab - run.slab;

    (void)EXPECT_UNLESS_KILLED(check, whole, "the slab at %p is neither free nor in use",
                               run_address(run));
    for (size_t position = 0; whole && position < slabs; position++) {
        whole = is_labelled(run, position);
        (void)EXPECT_UNLESS_KILLED(check, whole, "slab %zu of the run at %p is mislabelled",
                                   position, run_address(run));
    }
    if (whole && kind == SLAB_SPAN && !(check->after_kill && span_state(run) == 0))
        check_span(check, run, size_class);
    if (!whole || check->status != 0)
        return 1;
    *(kind == SLAB_METADATA ? &check->metadata_slabs : &check->class_slabs[size_class]) +=
        (int64_t)slabs;
    return slabs;
}

static bool counts_agree(struct check *check, const struct node *node)
{
    int64_t claimed = PEEK(node->claimed_slabs) - check->metadata_slabs;
    bool agree = check->metadata_slabs == PEEK(node->metadata_slabs);

    for (unsigned size_class = 0; size_class <= CLASS_LARGE; size_class++) {
        claimed -= check->class_slabs[size_class];
        check->class_slabs[size_class] -= PEEK(node->class_slabs[size_class].now);
    }
    FOR_EACH_LCORE(lcore, node->shared) {
        if (lcore->node != node)
            continue;
        claimed += PEEK(lcore->account.unreported_slabs);
        for (unsigned size_class = 0; size_class <= CLASS_LARGE; size_class++)
            check->class_slabs[size_class] -=
                PEEK(lcore->account.unreported_class_slabs[size_class]);
    }
    for (unsigned size_class = 0; size_class <= CLASS_LARGE; size_class++)
        agree &= check->class_slabs[size_class] == 0;
    return agree && claimed == 0;
}

static void check_tables(struct check *check, const struct node *node)
{
    memset(check->class_slabs, 0, sizeof(check->class_slabs));
    check->metadata_slabs = 0;
    FOR_EACH_REGION(region, &node->arena) {
        for (size_t slab = region->first_slab; slab < region->end_slab && check->status == 0;)
            slab += check_run(check, (struct run){region, slab});
        for (size_t superslab = 0; superslab < region->superslab_count; superslab++) {
            struct run first = {region, superslab * SUPERSLAB_SLABS};

            (void)EXPECT_UNLESS_KILLED(check,
                                       hsl_superslab_is_shown(region, superslab) ||
                                           is_private(check, first, CLASSES),
                                       "no hint leads to the free slabs at %p", run_address(first));
        }
    }
    (void)EXPECT_UNLESS_KILLED(check, counts_agree(check, node),
                               "node %d's counts of slabs disagree with its tables", node->id);
}

static void check_cached(void *pointer, unsigned size_class, void *context)
{
    struct check *check = context;
    struct object object;
    int misuse = object_locate(check->heap->shared, pointer, &object);

    (void)EXPECT(check, misuse == NO_MISUSE && object.size_class == size_class,
                 "a cache or ring of class %u holds %p, which %s", size_class, pointer,
                 misuse == HSL_MISUSE_DOUBLE_FREE ? "its span has free"
                                                  : "is no slot of that class");
    if (misuse != NO_MISUSE)
        return;
    (void)EXPECT(check,
                 check->heap->shared->checked || class_is_tagged(size_class) ||
                     object_check(check->heap->shared, pointer, &object) != NO_MISUSE,
                 "%p is free, and lacks the mark", pointer);
}

static void flip_once(void *pointer, __attribute__((unused)) unsigned size_class, void *context)
{
    struct check *check = context;
    bool flipped_before = hsl_walk_flip(check->heap->shared, pointer);

    (void)EXPECT(check, !flipped_before, "%p is cached twice", pointer);
}

static void check_object(void *pointer, unsigned size_class, bool live, void *context)
{
    struct check *check = context;
    const struct shared_heap *shared = check->heap->shared;

    if (live) {
        struct object object;
        int misuse = hsl_object_inspect(shared, pointer, &object);
        bool lost = hsl_walk_may_be_lost(shared, misuse) &&
                    ++check->lost <= (size_t)PEEK(shared->deaths) * LOST_PER_DEATH;

        (void)EXPECT(check, misuse == NO_MISUSE || lost, "%p (%zu bytes) should be live: %s",
                     pointer, object.room, hsl_misuse_cause(misuse));
        check->live[size_class]++;
        return;
    }
    const void *written = hsl_tools_find_write(pointer, class_usable(size_class));

    expect_unwritten(check, written);
    (void)EXPECT(check,
                 shared->checked || !class_is_tagged(size_class) ||
                     *hsl_tag_of(pointer) != node_tag(check->node, size_class),
                 "%p is free, and has a live tag", pointer);
}

/* In the checked build, the holes of a mixed span hold the pattern of free memory. */
static void check_holes(struct check *check, struct run span)
{
    uint64_t state = span_state(span);
    const char *from = run_address(span);

    if (span_phase(state) != SPAN_MIXED)
        return;
    for (char *guest = NULL; from != NULL;) {
        unsigned size_class;

        guest = hsl_mixed_next(span, state, guest);
        if (guest != NULL && hsl_mixed_locate(span, state, guest, &size_class) != NO_MISUSE)
            return;
        const char *end = guest == NULL ? run_address(span) + run_slabs(span) * SLAB_BYTES
                                        : guest - (class_is_tagged(size_class) ? HSL_TAG_BYTES : 0);
        const void *written = hsl_tools_find_write(from, (size_t)(end - from));

        expect_unwritten(check, written);
        from = guest != NULL ? guest + class_usable(size_class) : NULL;
    }
}

static bool may_count_objects(const struct node *node, unsigned size_class)
{
    int64_t moved =
        PEEK(node->ledger[size_class][TALLY_HELD]) | PEEK(node->ledger[size_class][TALLY_TAKEN]);

    FOR_EACH_LCORE(lcore, node->shared)
        moved |= lcore->node == node ? PEEK(lcore->account.ledger[size_class][TALLY_HELD]) : 0;
    return moved != 0;
}

static void check_objects(struct check *check, const struct node *node)
{
    memset(check->live, 0, sizeof(check->live));
    FOR_EACH_REGION(region, &node->arena) {
        for (size_t slab = region->first_slab; slab < region->end_slab; slab++) {
            hsl_walk_run((struct run){region, slab}, check_object, check);
            if (HSL_CHECKED)
                check_holes(check, (struct run){region, slab});
        }
    }
    for (unsigned size_class = 0; size_class < CLASSES; size_class++) {
        struct hsl_class_stats stats = {0};

        /* The statistics of one class take as long as those of all. */
        if (may_count_objects(node, size_class))
            hsl_stats_class(check->heap, node->id, size_class, &stats);
        (void)EXPECT_UNLESS_KILLED(check, stats.objects == check->live[size_class],
                                   "node %d counts %zu live objects of class %u, and has %zu",
                                   node->id, (size_t)stats.objects, size_class,
                                   (size_t)check->live[size_class]);
    }
}

static void for_each_node(struct check *check, void (*step)(struct check *, const struct node *))
{
    for (int id = 0; id < HSL_MAX_NODES && check->status == 0; id++) {
        if ((check->node = node_by_id(check->heap->shared, id)) != NULL)
            step(check, check->node);
    }
}

int hsl_check_nodes(const struct hsl_heap *heap, struct hsl_error *error)
{
    struct check check = {
        .heap = heap, .error = error, .after_kill = PEEK(heap->shared->deaths) != 0};

    for_each_node(&check, check_tables);
    if (check.status == 0)
        hsl_walk_cached(heap->shared, check_cached, &check);
    if (check.status != 0)
        return check.status;
    hsl_walk_begin(heap->shared);
    hsl_walk_cached(heap->shared, flip_once, &check);
    for_each_node(&check, check_objects);
    hsl_walk_flip_cached(heap->shared);
    return check.status;
}
