/* SPDX-License-Identifier: BSD-3-Clause */
#include "setups.h"

#include "lcore/large.h"
#include "lcore/stacks.h"
#include "slab/span.h"

static char *newest(unsigned thread)
{
    return hands[thread].items[hands[thread].count - 1].at;
}

void set_up_tight(void)
{
    POKE(node_by_id(stage->shared, 0)->tight, true);
}

void set_up_guest(unsigned thread, size_t size)
{
    act_take(thread, size);
    verify(span_phase(span_state(span_of(&stage->shared->regions, newest(thread)))) == SPAN_MIXED,
           "%p is no guest", (void *)newest(thread));
}

/* These end at the latest when the hand or the heap is full. */
void set_up_private_span(unsigned thread, size_t size)
{
    unsigned size_class = hsl_class_for(size, hands[thread].align);

    /* With none cached, whose return would hint the span anyway. */
    while (PEEK(lcore_of(hands[thread].lcore)->account.span[size_class]) == NULL ||
           stack_size(&lcore_of(hands[thread].lcore)->stacks[size_class]) != 0)
        act_take(thread, size);
}

void set_up_private_superslab(unsigned thread, size_t size)
{
    const struct account *account = &lcore_of(hands[thread].lcore)->account;

    /* One that it has from the first slab on, so that most of it is free. */
    while (PEEK(account->superslab) == NULL ||
           (uintptr_t)PEEK(account->superslab) % SUPERSLAB_BYTES != 0)
        act_take(thread, size);
}

void set_up_kept_run(unsigned thread, size_t size)
{
    for (size_t turns = 0; hsl_large_kept_slabs(lcore_of(hands[thread].lcore)) == 0; turns++) {
        verify(turns < 1000, "the lcore keeps no run of %zu bytes", size);
        act_take(thread, size);
        act_give(thread, 1);
    }
}

void set_up_draining(unsigned thread)
{
    struct hand *hand = &hands[thread];
    uint64_t random = 1;

    for (size_t last = hand->count - 1; last > 0; last--) {
        struct item *other = &hand->items[random_below(&random, last)], item = *other;

        *other = hand->items[last];
        hand->items[last] = item;
    }
    while (!lcore_of(hand->lcore)->draining) {
        verify(hand->count > 0, "the lcore does not drain");
        act_give(thread, 1);
    }
}

void set_up_astride(unsigned thread, size_t size)
{
    stage_narrow(align_up(size - SLAB_BYTES, SUPERSLAB_BYTES) + SLAB_BYTES);
    act_take(thread, size);
    verify(((uintptr_t)newest(thread) + SLAB_BYTES) % SUPERSLAB_BYTES == 0,
           "%p is not just before a hugepage", (void *)newest(thread));
    stage_narrow(0);
}
