/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/reclaim.h"

#include "lcore/cache.h"
#include "lcore/large.h"
#include "node/supply.h"

void hsl_reclaim_own(struct node *node, struct lcore *lcore)
{
    if (lcore != NULL)
        hsl_cache_flush(lcore);
    hsl_supply_drain(node, lcore_account(lcore), 0);
    hsl_supply_drop_spare(node, lcore_account(lcore));
    /* Emptying the rings may have given it spans or a superslab to itself again. */
    if (lcore != NULL)
        hsl_account_settle(&lcore->account);
}

bool hsl_reclaim_from(struct lcore *other, struct lcore *lcore, int pid)
{
    bool had_runs = atomic_load(&other->has_runs) && hsl_large_kept_slabs(other) != 0;
    bool had_superslab = hsl_account_show_superslab(&other->account, false);

    if (had_runs)
        hsl_large_flush(other, lcore_account(lcore));
    return hsl_park_empty(other, pid) || had_runs || had_superslab;
}

void hsl_reclaim_all(struct node *node, struct lcore *lcore, int pid)
{
    hsl_reclaim_own(node, lcore);
    FOR_EACH_LCORE(other, node->shared) {
        if (other->node == node)
            hsl_reclaim_from(other, lcore, pid);
    }
}

void hsl_reclaim_one(struct lcore *lcore, size_t turn)
{
    struct shared_heap *shared = lcore->node->shared;
    struct lcore *other = lcore_by_id(shared, turn % max_size((size_t)PEEK(shared->handles), 1));

    if (other != NULL && other != lcore && other->node == lcore->node)
        hsl_reclaim_from(other, lcore, lcore->heap->pid);
}
