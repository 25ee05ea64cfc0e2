/* SPDX-License-Identifier: BSD-3-Clause */
/* The consistency check. Each step relies on those before it, so a damaged table is not followed.
 */
#include <hugeslab/debug.h>

#include "base/error.h"
#include "base/tools.h"
#include "heap/survey.h"
#include "pool/pool.h"

struct check {
    const struct hsl_heap *heap;
    struct hsl_error *error;
    int status;
    /* Of the node in hand. */
    int64_t class_slabs[HSL_CLASSES + 1], metadata_slabs, claimed_slabs;
    uint64_t live[HSL_CLASSES];
};

/* Keeps the first disagreement. Yields whether all is well so far. */
#define EXPECT(check, condition, ...)                                                              \
    ((check)->status == 0 && ((condition) || ((check)->status = hsl_error_set(                     \
                                                  (check)->error, EUCLEAN, __VA_ARGS__)) == 0))

static void check_span(struct check *check, struct run span, unsigned size_class)
{
    const struct descriptor *descriptor = run_descriptor(span);
    uint32_t state = PEEK(descriptor->state);
    size_t capacity = span_capacity(state), free_bits = 0;

    if (!EXPECT(check,
                size_class < HSL_CLASSES && span_class(state) == size_class &&
                    span_free(state) < capacity && capacity <= SPAN_WORDS * 64 &&
                    descriptor->first_offset + capacity * hsl_classes[size_class].stride <=
                        descriptor->slabs * SLAB_BYTES + HSL_TAG_BYTES,
                "the span at %p has a damaged descriptor", run_address(span)))
        return;
    for (size_t word = 0; word < divide_up(capacity, 64); word++)
        free_bits += (size_t)__builtin_popcountll(PEEK(descriptor->free_slots[word]));
    (void)EXPECT(check, free_bits == span_free(state),
                 "the span at %p counts %u free slots, and its bitmap has %zu", run_address(span),
                 span_free(state), free_bits);
    (void)EXPECT(check,
                 free_bits == 0 ||
                     hsl_hint_next(&span.region->partial_spans, size_class, span.slab) == span.slab,
                 "no hint leads to the free slots of the span at %p", run_address(span));
}

static bool is_labelled(struct run run, size_t position, struct slab_use first)
{
    struct slab_use use = PEEK(run.region->uses[run.slab + position]);

    if (slab_is_free(run.region, run.slab + position))
        return false;
    if (first.kind == SLAB_LARGE && position != 0)
        return use.kind == SLAB_NONE;
    return use.kind == first.kind && use.size_class == first.size_class &&
           use.position == (use.kind == SLAB_SPAN ? position : 0);
}

/* Returns the run's length. */
static size_t check_run(struct check *check, struct run run)
{
    struct slab_use use = PEEK(run.region->uses[run.slab]);
    size_t slabs = run_descriptor(run)->slabs;
    const void *written;

    if (slab_is_free(run.region, run.slab)) {
        (void)EXPECT(check, use.kind == SLAB_NONE && PEEK(run_descriptor(run)->state) == 0,
                     "the slab at %p is both free and in use", run_address(run));
        written = hsl_tools_find_write(run_address(run), SLAB_BYTES);
        (void)EXPECT(check, written == NULL, "%p was written while free", written);
        return 1;
    }
    if (!EXPECT(check,
                use.kind != SLAB_NONE && slabs != 0 && slabs <= run.region->end_slab - run.slab,
                "the slab at %p is neither free nor in use", run_address(run)))
        return 1;
    for (size_t position = 0; position < slabs; position++)
        (void)EXPECT(check, is_labelled(run, position, use),
                     "slab %zu of the run at %p is mislabelled", position, run_address(run));
    if (use.kind == SLAB_SPAN)
        check_span(check, run, use.size_class);
    if (check->status != 0)
        return 1;
    check->claimed_slabs += (int64_t)slabs;
    *(use.kind == SLAB_METADATA
          ? &check->metadata_slabs
          : &check->class_slabs[use.kind == SLAB_SPAN ? use.size_class : CLASS_LARGE]) +=
        (int64_t)slabs;
    return slabs;
}

static void check_tables(struct check *check, const struct node *node)
{
    memset(check->class_slabs, 0, sizeof(check->class_slabs));
    check->metadata_slabs = check->claimed_slabs = 0;
    FOR_EACH_REGION(region, &node->arena) {
        for (size_t slab = region->first_slab; slab < region->end_slab && check->status == 0;)
            slab += check_run(check, (struct run){region, slab});
        for (size_t superslab = 0; superslab < region->superslabs; superslab++)
            (void)EXPECT(check, hsl_superslab_is_hinted(region, superslab),
                         "no hint leads to the free slabs at %p",
                         slab_address(region, superslab * SUPERSLAB_SLABS));
    }
    bool agree = check->claimed_slabs == PEEK(node->arena.claimed_slabs) &&
                 check->metadata_slabs == PEEK(node->metadata_slabs);

    for (unsigned size_class = 0; size_class <= CLASS_LARGE; size_class++)
        agree &= check->class_slabs[size_class] == PEEK(node->arena.class_slabs[size_class].now);
    (void)EXPECT(check, agree, "node %d's counts of slabs disagree with its tables", node->id);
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
}

static void flip_once(void *pointer, __attribute__((unused)) unsigned size_class, void *context)
{
    struct check *check = context;
    bool flipped_before = survey_flip(check->heap->shared, pointer);

    (void)EXPECT(check, !flipped_before, "%p is cached twice", pointer);
}

static void check_live(struct check *check, void *pointer)
{
    struct object object;
    int misuse = hsl_object_inspect(check->heap->shared, pointer, &object);

    (void)EXPECT(check, misuse == NO_MISUSE, "%p (%zu bytes) should be live: %s", pointer,
                 object.room, hsl_misuse_cause(misuse));
}

static void check_free(struct check *check, const struct node *node, unsigned size_class,
                       void *pointer)
{
    const void *written = hsl_tools_find_write(pointer, class_usable(size_class));

    (void)EXPECT(check, written == NULL, "%p was written while free", written);
    (void)EXPECT(check,
                 check->heap->shared->watched || !class_is_tagged(size_class) ||
                     *hsl_tag_of(pointer) != node_tag(node, size_class),
                 "%p is free, and has a live tag", pointer);
}

static void check_slots(struct check *check, const struct node *node, struct run run)
{
    struct slab_use use = PEEK(run.region->uses[run.slab]);

    if (use.kind == SLAB_LARGE)
        check_live(check, run_address(run));
    for (size_t slot = 0; slot < span_capacity(PEEK(run_descriptor(run)->state)); slot++) {
        if (slot_is_free(run_descriptor(run), slot)) {
            check_free(check, node, use.size_class, span_slot(run, use.size_class, slot));
        } else {
            check_live(check, span_slot(run, use.size_class, slot));
            check->live[use.size_class]++;
        }
    }
}

static void check_objects(struct check *check, const struct node *node)
{
    memset(check->live, 0, sizeof(check->live));
    FOR_EACH_REGION(region, &node->arena) {
        for (size_t slab = region->first_slab; slab < region->end_slab; slab++)
            check_slots(check, node, (struct run){region, slab});
    }
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        struct hsl_class_stats stats;

        hsl_stats_class(check->heap, node->id, size_class, &stats);
        (void)EXPECT(check, stats.objects == check->live[size_class],
                     "node %d counts %zu live objects of class %u, and has %zu", node->id,
                     (size_t)stats.objects, size_class, (size_t)check->live[size_class]);
    }
}

static void for_each_node(struct check *check, void (*step)(struct check *, const struct node *))
{
    for (int id = 0; id < HSL_MAX_NODES && check->status == 0; id++) {
        const struct node *node = node_by_id(check->heap->shared, id);

        if (node != NULL)
            step(check, node);
    }
}

int hsl_heap_check(const struct hsl_heap *heap, struct hsl_error *error)
{
    struct check check = {.heap = heap, .error = error};

    for_each_node(&check, check_tables);
    if (check.status == 0)
        hsl_survey_cached(heap->shared, check_cached, &check);
    if (check.status != 0)
        return check.status;
    hsl_survey_cached(heap->shared, flip_once, &check);
    for_each_node(&check, check_objects);
    hsl_survey_flip_cached(heap->shared);
    return check.status != 0 ? check.status : hsl_pools_check(heap, error);
}
