/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/outbound.h"

#include "lcore/supply.h"

void hsl_outbound_put(struct lcore *lcore, const struct node *home, unsigned size_class,
                      void *object)
{
    size_t count = PEEK(lcore->outbound_count);

    lcore->outbound[count] = object;
    POKE(lcore->outbound_key[count], (uint16_t)((unsigned)home->id << 8 | size_class));
    POKE_IN_ORDER(lcore->outbound_count, count + 1);
    lcore->outbound_bytes += hsl_classes[size_class].charge;
    if (count + 1 == OUTBOUND_SLOTS || lcore->outbound_bytes > cache_budget(lcore->node) / 8)
        hsl_outbound_flush(lcore);
}

void hsl_outbound_flush(struct lcore *lcore)
{
    const struct shared_heap *shared = lcore->heap->shared;
    size_t count = PEEK(lcore->outbound_count);

    POKE_IN_ORDER(lcore->outbound_count, 0);
    lcore->outbound_bytes = 0;
    while (count > 0) {
        unsigned key = PEEK(lcore->outbound_key[0]);
        struct node *home = node_by_id(shared, outbound_node(key));
        void *group[OUTBOUND_SLOTS];
        size_t grouped = 0, left = 0;

        for (size_t i = 0; i < count; i++) {
            if (PEEK(lcore->outbound_key[i]) == key) {
                group[grouped++] = lcore->outbound[i];
            } else {
                POKE(lcore->outbound_key[left], PEEK(lcore->outbound_key[i]));
                lcore->outbound[left++] = lcore->outbound[i];
            }
        }
        hsl_tally(home, lcore, outbound_class(key), TALLY_REMOTE_FREES, (int64_t)grouped);
        hsl_supply_give(shared, home, lcore, outbound_class(key), group, grouped);
        count = left;
    }
}
