/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/queue.h"

#include "lcore/cache.h"
#include "node/supply.h"
#include "slab/bitmap.h"

#define FILINGS_PER_CHORE 256
#define LOOKAHEAD 16
#define LOOKAHEAD_FILINGS 256

void hsl_queue_fit(struct lcore *lcore, size_t depth)
{
    if (depth != PEEK(lcore->queue_depth) && queue_length(lcore) == 0) {
        POKE_IN_ORDER(lcore->queue_depth, 0);
        HSL_PUBLISH(lcore->hot.queue_next, -(ptrdiff_t)depth);
        POKE_IN_ORDER(lcore->queue_depth, depth);
    }
}

/*
 * Objects that were allocated together and die in order, as when a table is torn down, are read
 * from cold memory at addresses that can be foreseen.
 */
void hsl_queue_note_order(struct lcore *lcore, unsigned size_class, void *const *objects,
                          size_t count)
{
    ptrdiff_t span = count >= 3 ? (intptr_t)objects[count - 1] - (intptr_t)objects[count - 3] : 0;
    ptrdiff_t stride = hsl_classes[size_class].stride;

    if (span == 2 * stride || span == -2 * stride) {
        lcore->lookahead = span > 0 ? LOOKAHEAD : -LOOKAHEAD;
        lcore->lookahead_filings = LOOKAHEAD_FILINGS;
    } else {
        lcore->lookahead_filings /= 2;
    }
}

__attribute__((noinline)) static void look_ahead(struct lcore *lcore)
{
    lcore->lookahead_filings--;
    for (size_t slot = 0; slot < HSL_QUEUE_SLOTS; slot++)
        prefetch_to_write((void *)((intptr_t)lcore->hot.queue[slot] +
                                   (ptrdiff_t)lcore->lookahead *
                                       hsl_classes[(uint8_t)lcore->hot.queue_class[slot]].stride));
}

/* Files a full queue of one class by a copy, if its stack has the room. */
static bool file_alike(struct lcore *lcore)
{
    const uint32_t *classes = lcore->hot.queue_class;
    uint8_t size_class = (uint8_t)classes[0];
    uint32_t unlike = 0;

    /* One branch, which mixed classes hardly ever pass. */
    for (size_t slot = 7; slot < HSL_QUEUE_SLOTS; slot += HSL_QUEUE_SLOTS / 4)
        unlike |= classes[slot] ^ classes[0];
    if ((uint8_t)unlike != 0)
        return false;
    for (size_t slot = 0; slot < HSL_QUEUE_SLOTS; slot++)
        unlike |= classes[slot] ^ classes[0];
    if ((uint8_t)unlike != 0 || stack_room(&lcore->stacks[size_class]) < HSL_QUEUE_SLOTS)
        return false;
    void **top = lcore->stacks[size_class].top;

    memcpy(top, lcore->hot.queue, sizeof(lcore->hot.queue));
    HSL_PUBLISH(lcore->stacks[size_class].top, top + HSL_QUEUE_SLOTS);
    return true;
}

/* Returns the former queue_end(). */
static size_t queue_clear(struct lcore *lcore)
{
    size_t end = queue_end(lcore), depth = PEEK(lcore->queue_depth);

    HSL_PUBLISH(lcore->hot.queue_next, -(ptrdiff_t)depth);
    count_add_alone(&lcore->account.frees, (int64_t)(end + depth - HSL_QUEUE_SLOTS));
    return end;
}

/* Gives the objects in the slots of `mask` to their spans, those of one class and node together. */
static void give_groups(struct lcore *lcore, uint32_t mask)
{
    while (mask != 0) {
        unsigned key = queue_key(lcore, (size_t)__builtin_ctz(mask));
        struct node *home = node_by_id(lcore->node->shared, (int)(key >> 8));
        void *group[HSL_QUEUE_SLOTS];
        size_t count = 0;

        for (uint32_t rest = mask; rest != 0; rest &= rest - 1) {
            size_t slot = (size_t)__builtin_ctz(rest);

            if (queue_key(lcore, slot) == key) {
                group[count++] = lcore->hot.queue[slot];
                mask ^= (uint32_t)1 << slot;
            }
        }
        if (home != lcore->node)
            hsl_tally(home, &lcore->account, key & 0xff, TALLY_REMOTE_FREES, (int64_t)count);
        hsl_supply_give(home, &lcore->account, key & 0xff, group, count);
    }
}

void hsl_queue_flush(struct lcore *lcore)
{
    size_t start = queue_start(lcore);

    if (queue_length(lcore) != 0)
        give_groups(lcore, (uint32_t)bitmap_range(0, start, queue_clear(lcore)));
}

void hsl_queue_add_foreign(struct lcore *lcore, const struct node *home, unsigned size_class,
                           void *object)
{
    POKE(lcore->foreign[queue_end(lcore)], (uint16_t)((unsigned)home->id << 8 | size_class));
    hsl_queue_add(&lcore->hot, object, CLASS_FOREIGN);
}

__attribute__((noinline)) static void file_each(struct lcore *lcore, size_t slot, size_t end)
{
    uint32_t foreign = 0;

    for (; slot < end; slot++) {
        unsigned size_class = (uint8_t)lcore->hot.queue_class[slot];

        if (HSL_LIKELY(stack_try_push(&lcore->stacks[size_class], lcore->hot.queue[slot])))
            continue;
        if (size_class == CLASS_FOREIGN)
            foreign |= (uint32_t)1 << slot;
        else
            hsl_cache_overflow(lcore, size_class, lcore->hot.queue[slot]);
    }
    give_groups(lcore, foreign);
}

HSL_PRIVATE void file(struct lcore *lcore, size_t start, size_t end)
{
    if (HSL_UNLIKELY(end - start != HSL_QUEUE_SLOTS)) {
        file_each(lcore, start, end);
        return;
    }
    if (HSL_UNLIKELY(lcore->lookahead_filings != 0))
        look_ahead(lcore);
    if (!file_alike(lcore)) {
        struct hsl_stack *stacks = lcore->stacks;

        __asm__("" : "+r"(stacks));
#pragma GCC unroll 64
        for (size_t slot = 0; slot < HSL_QUEUE_SLOTS; slot++) {
            size_t offset = (uint8_t)lcore->hot.queue_class[slot] * sizeof(struct hsl_stack);

            __asm__("" : "+r"(offset)); /* or gcc works the address out twice */
            if (HSL_UNLIKELY(!stack_try_push((struct hsl_stack *)((char *)stacks + offset),
                                             lcore->hot.queue[slot]))) {
                file_each(lcore, slot, HSL_QUEUE_SLOTS);
                return;
            }
        }
    }
}

__attribute__((noinline)) static void file_with_chores(struct lcore *lcore, size_t start,
                                                       size_t end)
{
    lcore->chore_countdown = FILINGS_PER_CHORE;
    file_each(lcore, start, end);
    hsl_cache_do_chores(lcore);
    lcore_end_turn(lcore);
}

__attribute__((noinline)) static void file_with_turn(struct lcore *lcore, size_t start, size_t end)
{
    file(lcore, start, end);
    hsl_sampler_turn(lcore);
}

void HSL_FOR_LAYOUT(hsl_queue_file)(struct hsl_lcore *hot)
{
    struct lcore *lcore = lcore_of(hot);
    size_t start = queue_start(lcore), end = queue_clear(lcore);

    if (HSL_UNLIKELY(lcore->chore_countdown-- == 0))
        file_with_chores(lcore, start, end);
    else if (HSL_UNLIKELY(picker_is_due(&lcore->sampler.turns)))
        file_with_turn(lcore, start, end);
    else
        file(lcore, start, end);
}
