/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of an lcore. */
#include <sched.h>

#include "debug/misuse.h"
#include "heap/budget.h"
#include "lcore/cache.h"
#include "lcore/reclaim.h"
#include "pool/pool.h"

struct hsl_lcore *hsl_lcore_attach(struct hsl_heap *heap, int cpu, struct hsl_error *error)
{
    cpu = cpu == HSL_CPU_CURRENT ? sched_getcpu() : cpu;

    const struct node *node = node_by_id(heap->shared, node_id_for_cpu(heap->shared, cpu));
    struct lcore *lcore;

    while ((lcore = hsl_handle_acquire(heap, cpu, error)) == NULL && node != NULL &&
           hsl_pools_give_back(heap, NULL, node))
        continue;
    return lcore != NULL ? &lcore->hot : NULL;
}

void hsl_lcore_flush(struct hsl_lcore *hot)
{
    struct lcore *lcore = lcore_of(hot);

    if (!lcore_enter(lcore))
        return;
    hsl_pools_flush(lcore);
    hsl_budgets_settle(lcore);
    /* Every ring, not just its own: what it has sent may be waiting for an lcore that sleeps. */
    hsl_reclaim_own(lcore->node, lcore_if_ready(lcore));
    lcore_leave(lcore);
}

void hsl_lcore_detach(struct hsl_lcore *hot)
{
    struct lcore *lcore = lcore_of(hot);

    if (lcore == NULL)
        return;
    hsl_lcore_unpark(hot);
    hsl_lcore_flush(hot);
    hsl_park_abandon(lcore);
    hsl_handle_release(lcore);
}

/* Of every node, since an allocation that spills drains the others' rings. */
static void evict_from_rings(const struct shared_heap *shared, const struct lcore *lcore)
{
    for (int id = 0; id < HSL_MAX_NODES; id++) {
        const struct node *node = node_by_id(shared, id);

        for (size_t ring = 0; node != NULL && ring < node_rings_in_use(node); ring++)
            hsl_ring_evict(node_ring(node, ring), lcore->account.number);
    }
}

struct hsl_recovery hsl_heap_recover(struct hsl_heap *heap, int pid)
{
    struct shared_heap *shared = heap->shared;
    struct hsl_recovery recovery = {0};

    if (pid == heap->pid || pid == 0)
        return recovery;
    FOR_EACH_LCORE(lcore, shared)
        hsl_park_take_over(lcore, pid, heap->pid);
    FOR_EACH_LCORE(lcore, shared) {
        struct hsl_lcore_stats stats = {0};

        if (!atomic_compare_exchange_strong(&lcore->owner, &(int){pid}, heap->pid))
            continue;
        lcore->heap = heap;
        POKE(lcore->callers, 0);
        hsl_stats_lcore(heap, (unsigned)lcore->hot.id, &stats);
        recovery.lcores++;
        recovery.recovered += stats.cached;
        recovery.in_use += stats.in_use;
        evict_from_rings(shared, lcore);
        hsl_lcore_detach(&lcore->hot);
    }
    /* One more for threads that had no lcore. */
    count_add(&shared->deaths, (int64_t)recovery.lcores + 1);
    for (int id = 0; id < HSL_MAX_NODES; id++) {
        if (node_by_id(shared, id) != NULL)
            hsl_node_count_lcores(node_by_id(shared, id));
    }
    hsl_pools_recover(heap, pid);
    hsl_budgets_recover(heap, pid);
    return recovery;
}

struct hsl_heap *hsl_lcore_heap(const struct hsl_lcore *hot)
{
    return lcore_of(hot)->heap;
}

int hsl_lcore_node(const struct hsl_lcore *hot)
{
    return lcore_of(hot)->node->id;
}

void HSL_FOR_LAYOUT(hsl_lcore_set_dpdk_id)(struct hsl_lcore *hot, int id)
{
    POKE(lcore_of(hot)->dpdk_id, id);
}

unsigned hsl_lcore_id(const struct hsl_lcore *hot)
{
    return (unsigned)hot->id;
}
