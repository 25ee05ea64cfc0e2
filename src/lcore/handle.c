/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of handles. A handle, once made, stays, so any thread can read one without a protocol.
 */
#include <errno.h>
#include <sched.h>

#include "base/error.h"
#include "lcore/cache.h"
#include "lcore/supply.h"

bool hsl_handles_add(struct shared_heap *shared, struct node *node, void *memory)
{
    size_t id = 0;

    for (size_t i = 0; i < HANDLES_PER_SLAB; i++) {
        struct lcore *lcore = (void *)((char *)memory + i * HANDLE_BYTES);

        lcore->node = node;
        lcore->ring = &node->rings[(size_t)(count_add(&node->handles, 1) - 1) % node->ring_count];
        do {
            while (lcore_by_id(shared, id) != NULL)
                id++;
            if (id == HSL_MAX_LCORES)
                return i > 0;
            lcore->hot.id = id;
            lcore->number = (unsigned)id + 1;
        } while (
            !atomic_compare_exchange_strong(&shared->lcores[id], &(struct lcore *){NULL}, lcore));
    }
    return true;
}

static int make_handles(struct shared_heap *shared, struct node *node, struct hsl_error *error)
{
    if (lcore_by_id(shared, HSL_MAX_LCORES - 1) == NULL) {
        if (arena_free_slabs(&node->arena) == 0)
            hsl_supply_drain(shared, node, NULL);

        struct run run = hsl_supply_claim(node, NULL, SLAB_METADATA, 1, 1);

        if (run.region == NULL)
            return hsl_error_set(error, ENOMEM,
                                 "node %d is full, and more lcores need 64 KiB of it; attach "
                                 "earlier, free some memory or grow the heap",
                                 node->id);
        if (hsl_handles_add(shared, node, memset(run_address(run), 0, SLAB_BYTES)))
            return 0;
        hsl_supply_release(NULL, run);
    }
    return hsl_error_set(error, EMFILE, "a heap has at most %d lcores, and none is free on node %d",
                         HSL_MAX_LCORES, node->id);
}

static struct node *node_for_cpu(const struct hsl_heap *heap, int cpu, struct hsl_error *error)
{
    const struct shared_heap *shared = heap->shared;
    int id = node_id_for_cpu(shared, cpu);
    struct node *node = node_by_id(shared, id);

    if (id < 0)
        hsl_error_set(error, EINVAL, "there is no CPU %d on this host", cpu);
    else if (node != NULL || shared->spill)
        return node != NULL ? node : node_by_id(shared, shared->first_node);
    else if (heap->skipped != NULL && id < HSL_MAX_NODES && heap->skipped[id].code != 0)
        hsl_error_set(error, ENODEV, "CPU %d has no memory in this heap: %s", cpu,
                      heap->skipped[id].message);
    else
        hsl_error_set(error, ENODEV,
                      "CPU %d is on node %d, where this heap has no memory; add that node, or set "
                      "hsl_config.spill to use another's",
                      cpu, id);
    return NULL;
}

struct node *hsl_node_choose(const struct shared_heap *shared, const struct lcore *lcore, int id)
{
    if (id != HSL_NODE_ANY)
        return node_by_id(shared, id);
    if (lcore != NULL)
        return lcore->node;
    /* A thread without an lcore may run anywhere, so it takes what the heap has. */
    struct node *node = is_power_of_two(PEEK(shared->node_mask))
                            ? NULL
                            : node_by_id(shared, node_id_for_cpu(shared, sched_getcpu()));

    return node != NULL ? node : node_by_id(shared, shared->first_node);
}

void hsl_handle_route(struct lcore *lcore)
{
    bool diverted = lcore->heap->shared->watched || lcore->fail_countdown != 0;

    lcore->window.bytes = 0;
    lcore->hot.tag_bit = diverted ? 0 : TAGGED_ALIGN;
    for (size_t step = 0; step < COUNT_OF(lcore->hot.class_of); step++)
        lcore->hot.class_of[step] = (uint8_t)(diverted ? HSL_CLASSES : tagged_class(step * 32));
}

static void open_handle(struct lcore *lcore, struct hsl_heap *heap, int cpu)
{
    lcore->heap = heap;
    lcore->fail_countdown = 0;
    POKE(lcore->cpu, cpu);
    POKE(lcore->callers, 0);
    POKE(lcore->held.now, 0);
    POKE(lcore->held.peak, 0);
    for (size_t tally = 0; tally < TALLIES; tally++)
        POKE(lcore->since[tally], 0);
    lcore->hot.key = lcore->node->key;
    for (unsigned size_class = 0; size_class < HSL_TAGGED_CLASSES; size_class++)
        lcore->hot.tag[size_class] = node_tag(lcore->node, size_class);
    count_add(&lcore->node->attached, 1);
    hsl_handle_route(lcore);
    hsl_cache_open(lcore);
}

struct lcore *hsl_handle_acquire(struct hsl_heap *heap, int cpu, struct hsl_error *error)
{
    struct node *node = node_for_cpu(heap, cpu, error);
    struct lcore *lcore;

    if (node == NULL)
        return NULL;
    do {
        for (size_t id = 0; (lcore = lcore_by_id(heap->shared, id)) != NULL; id++) {
            /* Acquire: the last owner's use of the handle. Pairs with hsl_handle_release(). */
            if (lcore->node == node && PEEK(lcore->owner) == 0 &&
                atomic_compare_exchange_strong(&lcore->owner, &(int){0}, heap->pid)) {
                open_handle(lcore, heap, cpu);
                return lcore;
            }
        }
    } while (make_handles(heap->shared, node, error) == 0);
    return NULL;
}

void hsl_handle_release(struct lcore *lcore)
{
    hsl_stacks_release_block(lcore);
    count_add(&lcore->node->attached, -1);
    atomic_store(&lcore->owner, 0);
}
