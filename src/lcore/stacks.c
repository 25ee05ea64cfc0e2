/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/stacks.h"

#include "node/runs.h"

/* With this much of the node for each lcore, a block has two slabs. */
#define ROOMY_SHARE (64 * MIB)
/* No block is taken from the last few slabs, which the allocation that asked for it may need. */
#define SLABS_LEFT (UNTAGGED_MAX / SLAB_BYTES)

static size_t slots_for(size_t limit)
{
    return limit != 0 ? limit + 1 : 0;
}

static void point(struct hsl_stack *stack, void **bottom, size_t size, size_t limit)
{
    HSL_PUBLISH(stack->bottom, bottom);
    stack->end = bottom + limit;
    HSL_PUBLISH(stack->top, bottom + size);
}

static void unplace(struct lcore *lcore, unsigned size_class)
{
    POKE_IN_ORDER(lcore->limit[size_class], 0);
    point(&lcore->stacks[size_class], lcore->no_stack + 1, 0, 0);
}

/* Moves a stack to its position. Meanwhile its limit is 0, so a kill loses it and no more. */
static void place(struct lcore *lcore, unsigned size_class, size_t limit)
{
    struct hsl_stack *stack = &lcore->stacks[size_class];
    void **bottom = PEEK(lcore->stack_block) + lcore->position[size_class];
    size_t size = stack_size(stack);

    POKE_IN_ORDER(lcore->limit[size_class], 0);
    if (bottom != stack->bottom && size != 0)
        memmove(bottom, stack->bottom, size * sizeof(*bottom));
    bottom[-1] = NULL;
    point(stack, bottom, size, limit);
    POKE_IN_ORDER(lcore->limit[size_class], (uint16_t)limit);
}

void hsl_stack_set_limit(struct lcore *lcore, unsigned size_class, size_t limit)
{
    size_t former = PEEK(lcore->limit[size_class]);
    ptrdiff_t distance = (ptrdiff_t)slots_for(limit) - (ptrdiff_t)slots_for(former);
    unsigned end = lcore->classes_placed =
        (unsigned)max_size(lcore->classes_placed, size_class + 1);

    for (unsigned higher = size_class + 1; higher < CLASSES; higher++)
        lcore->position[higher] += (uint16_t)distance;
    for (unsigned step = 1; size_class + step < end; step++) {
        unsigned higher = distance > 0 ? end - step : size_class + step;

        if (PEEK(lcore->limit[higher]) != 0)
            place(lcore, higher, PEEK(lcore->limit[higher]));
    }
    lcore->block_used += (size_t)distance;
    lcore->granted += (limit - former) * class_weight(size_class);
    if (limit != 0)
        place(lcore, size_class, limit);
    else
        unplace(lcore, size_class);
}

size_t hsl_stacks_spare(const struct lcore *lcore)
{
    return lcore->block_slots - min_size(lcore->block_used + 1, lcore->block_slots);
}

void hsl_stacks_reset(struct lcore *lcore)
{
    for (unsigned size_class = 0; size_class < CLASSES; size_class++) {
        unplace(lcore, size_class);
        lcore->position[size_class] = 1;
        lcore->stacks[size_class].tag = node_tag(lcore->node, size_class);
        lcore->stacks[size_class].granules = (uint32_t)class_granules(size_class);
    }
    point(&lcore->stacks[CLASS_FOREIGN], lcore->no_stack + 1, 0, 0);
    point(&lcore->hot.none, lcore->no_stack + 1, 0, 0);
    lcore->classes_placed = 0;
    lcore->block_used = 0;
    lcore->granted = 0;
}

/* A node has a block for each MiB at most; further lcores go without, and cache nothing. */
void hsl_stacks_find_block(struct lcore *lcore)
{
    struct node *node = lcore->node;
    size_t allowed = max_size((size_t)PEEK(node->arena.slabs) / 16, 2);
    size_t slabs = node_share(node) >= ROOMY_SHARE && !PEEK(node->tight) ? 2 : 1;
    struct run run = {0};

    lcore->block_slots = (unsigned)(slabs * SLAB_BYTES / sizeof(void *));
    if ((size_t)count_add(&node->stack_blocks, 1) <= allowed && node_free_slabs(node) > SLABS_LEFT)
        run = hsl_supply_claim(node, &lcore->account, SLAB_METADATA, slabs, 1);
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
        hsl_supply_release(&lcore->account, run_at(&lcore->node->shared->regions, block));
    }
}
