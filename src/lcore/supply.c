/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/supply.h"

#include "base/tools.h"
#include "slab/span.h"

/* An lcore reports to the node's shared fill level once it is this share of the node out. */
#define REPORT_SHARE 1024

void hsl_tally(struct node *node, struct lcore *lcore, unsigned size_class, enum tally tally,
               int64_t amount)
{
    if (lcore != NULL)
        count_add_alone(&lcore->since[tally], amount);
    if (lcore != NULL && lcore->node == node)
        count_add_alone(&lcore->ledger.count[size_class][tally], amount);
    else
        count_add(&node->ledger.count[size_class][tally], amount);
}

void hsl_tally_report(struct lcore *lcore)
{
    int64_t bytes = PEEK(lcore->unreported);

    POKE(lcore->unreported, 0);
    if (bytes != 0)
        gauge_add(&lcore->node->used, bytes);
}

void hsl_tally_held(struct node *node, struct lcore *lcore, unsigned size_class, int64_t objects)
{
    int64_t bytes = objects * hsl_classes[size_class].charge;

    hsl_tally(node, lcore, size_class, TALLY_HELD, objects);
    if (lcore != NULL && count_add_alone(&lcore->held.now, bytes) > PEEK(lcore->held.peak))
        POKE(lcore->held.peak, PEEK(lcore->held.now));
    if (lcore == NULL || lcore->node != node)
        gauge_add(&node->used, bytes);
    else if ((size_t)__builtin_labs(count_add_alone(&lcore->unreported, bytes)) >
             node_capacity(node) / REPORT_SHARE)
        hsl_tally_report(lcore);
}

size_t hsl_supply_take(struct node *node, struct lcore *lcore, unsigned size_class, void **objects,
                       size_t wanted)
{
    /* Only an lcore of the node can be sent its objects. */
    uint32_t taker = lcore != NULL && lcore->node == node ? lcore->number : 0;
    size_t count = hsl_spans_take(&node->arena, size_class, objects, wanted, taker);

    if (count == 0)
        count = hsl_span_create(&node->arena, size_class, objects, wanted, taker);
    if (count != 0)
        hsl_tally_held(node, lcore, size_class, (int64_t)count);
    return count;
}

void hsl_supply_give(const struct shared_heap *shared, struct node *node, struct lcore *lcore,
                     unsigned size_class, void *const *objects, size_t count)
{
    hsl_tally_held(node, lcore, size_class, -(int64_t)count);
    hsl_spans_give(&shared->regions, size_class, objects, count);
}

void hsl_supply_drain_slot(const struct shared_heap *shared, struct lcore *lcore, struct ring *ring,
                           unsigned slot)
{
    unsigned state = PEEK(ring->state[slot]);
    void *objects[RING_BATCH];

    if (ring_count(state) != 0 && hsl_ring_receive(ring, lcore_number(lcore), slot, state, objects))
        hsl_spans_give(&shared->regions, ring_class(state), objects, ring_count(state));
}

void hsl_supply_drain(const struct shared_heap *shared, struct node *node, struct lcore *lcore)
{
    for (size_t ring = 0, rings = node_rings_in_use(node); ring < rings; ring++) {
        for (unsigned slot = 0; slot < RING_SLOTS; slot++) {
            if (PEEK(node->rings[ring].state[slot]) != RING_EMPTY)
                hsl_supply_drain_slot(shared, lcore, &node->rings[ring], slot);
        }
    }
}

static void tally_run(struct node *node, struct lcore *lcore, enum slab_kind kind, int64_t slabs)
{
    if (kind == SLAB_METADATA) {
        count_add(&node->metadata_slabs, slabs);
    } else {
        gauge_add(&node->arena.class_slabs[CLASS_LARGE], slabs);
        hsl_tally_held(node, lcore, CLASS_LARGE, slabs);
    }
}

/* A large object is known by its first slab alone, so that its cost does not grow with its size. */
static void label(struct run run, enum slab_kind kind, enum slab_kind label_kind)
{
    if (kind == SLAB_LARGE)
        POKE(run.region->uses[run.slab], ((struct slab_use){.kind = (uint8_t)label_kind}));
    else
        hsl_run_label(run, label_kind, 0);
}

struct run hsl_supply_claim(struct node *node, struct lcore *lcore, enum slab_kind kind,
                            size_t slabs, size_t align)
{
    struct run run = hsl_run_claim(&node->arena, slabs, align);

    if (run.region != NULL) {
        label(run, kind, kind);
        tally_run(node, lcore, kind, (int64_t)slabs);
        if (kind != SLAB_LARGE)
            hsl_tools_show(run_address(run), slabs * SLAB_BYTES);
    }
    return run;
}

bool hsl_supply_resize(struct lcore *lcore, struct run run, size_t slabs)
{
    int64_t change = (int64_t)slabs - run_descriptor(run)->slabs;

    if (!hsl_run_resize(run, slabs))
        return false;
    tally_run(node_of(run.region), lcore, SLAB_LARGE, change);
    return true;
}

void hsl_supply_release(struct lcore *lcore, struct run run)
{
    struct slab_use use = PEEK(run.region->uses[run.slab]);

    if (use.kind != SLAB_LARGE)
        hsl_tools_vacate(run_address(run), run_descriptor(run)->slabs * SLAB_BYTES);
    label(run, use.kind, SLAB_NONE);
    tally_run(node_of(run.region), lcore, use.kind, -(int64_t)run_descriptor(run)->slabs);
    hsl_run_release(run);
}
