/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of an lcore. */
#include <sched.h>

#include "heap/object.h"
#include "lcore/cache.h"
#include "lcore/supply.h"
#include "pool/pool.h"

struct hsl_lcore *hsl_lcore_attach(struct hsl_heap *heap, int cpu, struct hsl_error *error)
{
    struct lcore *lcore =
        hsl_handle_acquire(heap, cpu == HSL_CPU_CURRENT ? sched_getcpu() : cpu, error);

    return lcore != NULL ? &lcore->hot : NULL;
}

void hsl_lcore_flush(struct hsl_lcore *hot)
{
    struct lcore *lcore = lcore_of(hot);

    if (!lcore_enter(lcore))
        return;
    hsl_pools_flush(lcore);
    /* Every ring, not just its own: what it has sent may be waiting for an lcore that sleeps. */
    hsl_reclaim(lcore->heap->shared, lcore->node, lcore);
    lcore_leave(lcore);
}

void hsl_lcore_detach(struct hsl_lcore *hot)
{
    if (hot != NULL) {
        hsl_lcore_flush(hot);
        hsl_handle_release(lcore_of(hot));
    }
}

/* Of every node, since an allocation that spills drains the others' rings. */
static void evict_from_rings(const struct shared_heap *shared, const struct lcore *lcore)
{
    for (int id = 0; id < HSL_MAX_NODES; id++) {
        const struct node *node = node_by_id(shared, id);

        for (size_t ring = 0; node != NULL && ring < node_rings_in_use(node); ring++)
            hsl_ring_evict(&node->rings[ring], lcore->number);
    }
}

struct hsl_recovery hsl_heap_recover(struct hsl_heap *heap, int pid)
{
    struct hsl_recovery recovery = {0};
    struct lcore *lcore;

    if (pid == heap->pid || pid == 0)
        return recovery;
    for (unsigned id = 0; (lcore = lcore_by_id(heap->shared, id)) != NULL; id++) {
        struct hsl_lcore_stats stats;

        if (!atomic_compare_exchange_strong(&lcore->owner, &(int){pid}, heap->pid))
            continue;
        lcore->heap = heap;
        POKE(lcore->callers, 0);
        hsl_stats_lcore(heap, id, &stats);
        recovery.lcores++;
        recovery.recovered += stats.cached;
        recovery.in_use += stats.in_use;
        evict_from_rings(heap->shared, lcore);
        hsl_lcore_detach(&lcore->hot);
    }
    hsl_pools_recover(heap, pid);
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

unsigned hsl_lcore_id(const struct hsl_lcore *hot)
{
    return (unsigned)hot->id;
}
