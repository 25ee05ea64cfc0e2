/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of handles. A handle, once made, stays, so any thread can read one without a protocol.
 */
#include <errno.h>
#include <sched.h>

#include "base/error.h"
#include "lcore/cache.h"
#include "lcore/reclaim.h"
#include "node/supply.h"

bool hsl_handles_add(struct node *node, void *memory)
{
    struct shared_heap *shared = node->shared;
    size_t id = 0;

    for (size_t i = 0; i < HANDLES_PER_SLAB; i++) {
        struct lcore *lcore = (void *)((char *)memory + i * HANDLE_BYTES);

        lcore->node = lcore->account.node = node;
        lcore->rank = (size_t)count_add(&node->handles, 1) - 1;
        do {
            while (lcore_by_id(shared, id) != NULL)
                id++;
            if (id == HSL_MAX_LCORES)
                return i > 0;
            lcore->hot.id = id;
            lcore->account.number = (unsigned)id + 1;
        } while (
            !atomic_compare_exchange_strong(&shared->lcores[id], &(struct lcore *){NULL}, lcore));
        count_add(&shared->handles, 1);
    }
    return true;
}

static int make_handles(struct node *node, int pid, struct hsl_error *error)
{
    if (lcore_by_id(node->shared, HSL_MAX_LCORES - 1) == NULL) {
        if (PEEK(node->metadata_slabs) * 2 >= PEEK(node->arena.slabs))
            return hsl_error_set(error, ENOMEM,
                                 "the handles of %zu lcores take half of node %d; grow the heap",
                                 (size_t)PEEK(node->handles), node->id);

        struct run run = hsl_supply_claim(node, NULL, SLAB_METADATA, 1, 1);

        if (run.region == NULL) {
            hsl_reclaim_all(node, NULL, pid);
            run = hsl_supply_claim(node, NULL, SLAB_METADATA, 1, 1);
        }
        if (run.region == NULL)
            return hsl_error_set(error, ENOMEM,
                                 "node %d is full, and more lcores need 64 KiB of it; attach "
                                 "earlier, free some memory or grow the heap",
                                 node->id);
        if (hsl_handles_add(node, memset(run_address(run), 0, SLAB_BYTES)))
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
    if (id != HSL_NODE_ANY && id != HSL_NODE_NEAREST)
        return node_by_id(shared, id);
    if (lcore != NULL)
        return lcore->node;
    /* A thread without an lcore may run anywhere, so it takes what the heap has. */
    struct node *node = is_power_of_two(PEEK(shared->node_mask))
                            ? NULL
                            : node_by_id(shared, node_id_for_cpu(shared, sched_getcpu()));

    return node != NULL ? node : node_by_id(shared, shared->first_node);
}

/* Entry n of the table is for sizes up to `first` + n * `step`. */
static void fill_routes(uint16_t *table, size_t entries, unsigned size_class, size_t first,
                        size_t step)
{
    for (size_t entry = 0; entry < entries; size_class++) {
        size_t end = min_size((class_usable(size_class) - first) / step + 1, entries);

        while (entry < end && !hsl_classes[size_class].wide)
            table[entry++] = (uint16_t)offsetof(struct lcore, stacks[size_class]);
    }
}

void hsl_routes_fill(struct routes *routes)
{
    fill_routes(routes->tagged_stack, COUNT_OF(routes->tagged_stack), 0, class_usable(0), GRANULE);
    fill_routes(routes->aligned_stack, COUNT_OF(routes->aligned_stack), hsl_class_for(0, HSL_LINE),
                0, HSL_LINE);
}

void hsl_handle_route_allocations(struct lcore *lcore)
{
    const struct routes *routes = &lcore->node->shared->routes;
    struct hsl_lcore *hot = &lcore->hot;

    if (lcore_is_diverted(hot) || PEEK(lcore->sampler.watched_period) != 0) {
        memset(hot->tagged_stack, 0, sizeof(hot->tagged_stack));
        memset(hot->aligned_stack, 0, sizeof(hot->aligned_stack));
    } else {
        memcpy(hot->tagged_stack, routes->tagged_stack, sizeof(hot->tagged_stack));
        memcpy(hot->aligned_stack, routes->aligned_stack, sizeof(hot->aligned_stack));
    }
}

void hsl_handle_route(struct lcore *lcore)
{
    struct hsl_lcore *hot = &lcore->hot;
    bool diverted = lcore->node->shared->checked || lcore->fail_countdown != 0 || lcore->lent;

    hot->tag_bit = diverted ? 0 : TAGGED_ALIGN;
    hot->window_bytes = 0;
    hsl_handle_route_allocations(lcore);

    const struct region *first = atomic_load(&lcore->node->arena.first);

    if (!diverted && first != NULL)
        lcore_set_window(lcore, first);
}

static int64_t count_lcores(const struct node *node)
{
    int64_t count = 0;

    FOR_EACH_LCORE(lcore, node->shared)
        count += lcore->node == node && atomic_load(&lcore->owner) != 0;
    return count;
}

void hsl_node_count_lcores(struct node *node)
{
    /* Whoever stores last has counted again afterwards. */
    for (int64_t count; (count = count_lcores(node)) != atomic_load(&node->attached);)
        atomic_store(&node->attached, count);
}

static void open_handle(struct lcore *lcore, struct hsl_heap *heap, int cpu)
{
    struct account *account = &lcore->account;
    unsigned ring_slots = node_ring_slots(lcore->node, true);

    lcore->heap = heap;
    lcore->big_class = heap->shared->big_class;
    lcore->fail_countdown = 0;
    lcore->lent = false;
    POKE(lcore->cpu, cpu);
    POKE(lcore->dpdk_id, -1);
    POKE(lcore->callers, 0);
    POKE(lcore->frees_before, PEEK(account->frees));
    POKE(lcore->objects_before, PEEK(account->objects));
    POKE(account->held.now, 0);
    POKE(account->held.peak, 0);
    for (size_t tally = 0; tally < COUNT_OF(account->since); tally++)
        POKE(account->since[tally], 0);
    lcore->hot.key = lcore->node->key;
    lcore->hot.tagged_classes = TAGGED_CLASSES;
    lcore->hot.free_mark = lcore->node->free_mark;
    hsl_node_count_lcores(lcore->node);
    hsl_handle_route(lcore);
    hsl_cache_open(lcore);
    if (node_ring_slots(lcore->node, true) < ring_slots)
        hsl_supply_drain(lcore->node, account, node_ring_slots(lcore->node, true));
}

struct lcore *hsl_handle_acquire(struct hsl_heap *heap, int cpu, struct hsl_error *error)
{
    struct node *node = node_for_cpu(heap, cpu, error);

    if (node == NULL)
        return NULL;
    do {
        FOR_EACH_LCORE(lcore, heap->shared) {
            if (lcore->node != node || PEEK(lcore->owner) != 0 ||
                !atomic_compare_exchange_strong(&lcore->owner, &(int){0}, heap->pid))
                continue;
            if (hsl_park_is_awake(lcore)) {
                open_handle(lcore, heap, cpu);
                return lcore;
            }
            hsl_handle_release(lcore); /* another thread is still emptying its cache */
        }
    } while (make_handles(node, heap->pid, error) == 0);
    return NULL;
}

void hsl_handle_release(struct lcore *lcore)
{
    atomic_store(&lcore->owner, 0);
    hsl_node_count_lcores(lcore->node);
}
