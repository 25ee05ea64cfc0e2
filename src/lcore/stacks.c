/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/stacks.h"

#include "lcore/supply.h"

/* Holds every class's stack at its usual depth. */
#define BLOCK_SLABS 2
#define BLOCK_SLOTS (BLOCK_SLABS * SLAB_BYTES / sizeof(void *))
/* A block leaves room for a span of any class, or it could take what its caller came for. */
#define SLABS_LEFT 7

static size_t slots_for(size_t limit)
{
    return limit != 0 ? limit + 1 : 0;
}

static void unplace(struct lcore *lcore, unsigned size_class)
{
    POKE_IN_ORDER(lcore->limit[size_class], 0);
    lcore->end[size_class] = lcore->no_stack + 1;
    HSL_PUBLISH(lcore->hot.top[size_class], lcore->no_stack + 1);
}

/* Moves a stack by `distance` slots. Meanwhile its limit is 0, so a kill loses it and no more. */
static void place(struct lcore *lcore, unsigned size_class, ptrdiff_t distance, size_t limit)
{
    size_t size = stack_size(lcore, size_class);
    void **from = stack_bottom(lcore, size_class), **bottom = from + distance;

    POKE_IN_ORDER(lcore->limit[size_class], 0);
    if (distance != 0)
        memmove(bottom, from, size * sizeof(*bottom));
    bottom[-1] = NULL;
    POKE(lcore->bottom[size_class], (uint16_t)(PEEK(lcore->bottom[size_class]) + distance));
    lcore->end[size_class] = bottom + limit;
    HSL_PUBLISH(lcore->hot.top[size_class], bottom + size);
    POKE_IN_ORDER(lcore->limit[size_class], (uint16_t)limit);
}

void hsl_stack_set_limit(struct lcore *lcore, unsigned size_class, size_t limit)
{
    size_t former = PEEK(lcore->limit[size_class]);
    ptrdiff_t distance = (ptrdiff_t)slots_for(limit) - (ptrdiff_t)slots_for(former);

    for (unsigned step = 1; size_class + step < HSL_CLASSES; step++) {
        unsigned higher = distance > 0 ? HSL_CLASSES - step : size_class + step;

        if (PEEK(lcore->limit[higher]) != 0)
            place(lcore, higher, distance, PEEK(lcore->limit[higher]));
        else
            POKE(lcore->bottom[higher], (uint16_t)(PEEK(lcore->bottom[higher]) + distance));
    }
    lcore->block_used += (size_t)distance;
    lcore->granted += (limit - former) * hsl_classes[size_class].charge;
    if (limit != 0)
        place(lcore, size_class, 0, limit);
    else
        unplace(lcore, size_class);
}

size_t hsl_stacks_spare(const struct lcore *lcore)
{
    return BLOCK_SLOTS - min_size(lcore->block_used + 1, BLOCK_SLOTS);
}

void hsl_stacks_reset(struct lcore *lcore)
{
    for (unsigned size_class = 0; size_class < HSL_CLASSES; size_class++) {
        unplace(lcore, size_class);
        POKE(lcore->bottom[size_class], 1);
    }
    lcore->hot.top[HSL_CLASSES] = lcore->no_stack + 1;
    lcore->block_used = 0;
    lcore->granted = 0;
}

/* All blocks together take at most 1/8 of a node; further lcores go without, and cache nothing. */
void hsl_stacks_find_block(struct lcore *lcore)
{
    struct node *node = lcore->node;
    size_t allowed = max_size((size_t)PEEK(node->arena.slabs) / 8 / BLOCK_SLABS, 2);
    struct run run = {0};

    if ((size_t)count_add(&node->stack_blocks, 1) <= allowed &&
        arena_free_slabs(&node->arena) >= BLOCK_SLABS + SLABS_LEFT)
        run = hsl_supply_claim(node, lcore, SLAB_METADATA, BLOCK_SLABS, 1);
    if (run.region != NULL)
        POKE_IN_ORDER(lcore->stack_block, (void **)run_address(run));
    else
        count_add(&node->stack_blocks, -1);
}

void hsl_stacks_release_block(struct lcore *lcore)
{
    void **block = PEEK(lcore->stack_block);

    if (block != NULL) {
        POKE_IN_ORDER(lcore->stack_block, NULL);
        count_add(&lcore->node->stack_blocks, -1);
        hsl_supply_release(lcore, run_at(&lcore->heap->shared->regions, block));
    }
}
