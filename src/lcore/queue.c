/* SPDX-License-Identifier: BSD-3-Clause */
#include "lcore/queue.h"

#include "lcore/cache.h"

/* The largest charge of a class whose objects go through the queue. */
#define QUEUED_MAX (37 * KIB)
#define LOOKAHEAD 16
#define LOOKAHEAD_FILINGS 256

void hsl_queue_fit(struct lcore *lcore, size_t bytes)
{
    size_t depth = clamp_size(bytes / QUEUED_MAX, 1, HSL_QUEUE_SLOTS);

    if (depth != PEEK(lcore->queue_depth) && queue_start(lcore) == queue_end(lcore)) {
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
                                       hsl_classes[lcore->hot.queue_class[slot]].stride));
}

/* Files a full queue of one class by a copy, if its stack has the room. */
static bool file_alike(struct lcore *lcore)
{
    const uint8_t *classes = lcore->hot.queue_class;
    unsigned size_class = classes[0];
    uint64_t words[HSL_QUEUE_SLOTS / 8], unlike = 0;

    /* One branch, which mixed classes hardly ever pass. */
    for (size_t slot = 7; slot < HSL_QUEUE_SLOTS; slot += HSL_QUEUE_SLOTS / 4)
        unlike |= classes[slot] ^ size_class;
    if (unlike != 0)
        return false;
    memcpy(words, classes, sizeof(words));
    for (size_t word = 0; word < COUNT_OF(words); word++)
        unlike |= words[word] ^ size_class * (UINT64_MAX / 0xff);
    if (unlike != 0 || stack_room(lcore, size_class) < HSL_QUEUE_SLOTS)
        return false;
    void **top = lcore->hot.top[size_class];

    memcpy(top, lcore->hot.queue, sizeof(lcore->hot.queue));
    HSL_PUBLISH(lcore->hot.top[size_class], top + HSL_QUEUE_SLOTS);
    return true;
}

__attribute__((noinline)) static void file_each(struct lcore *lcore, size_t slot, size_t end)
{
    for (; slot < end; slot++)
        cache_put(lcore, lcore->hot.queue_class[slot], lcore->hot.queue[slot]);
}

void HSL_FOR_LAYOUT(hsl_queue_file)(struct hsl_lcore *hot)
{
    struct lcore *lcore = lcore_of(hot);
    size_t start = queue_start(lcore), end = queue_clear(lcore);

    if (HSL_UNLIKELY(end - start != HSL_QUEUE_SLOTS)) {
        file_each(lcore, start, end);
        return;
    }
    if (HSL_UNLIKELY(lcore->lookahead_filings != 0))
        look_ahead(lcore);
    if (!file_alike(lcore)) {
#pragma GCC unroll 64
        for (size_t slot = 0; slot < HSL_QUEUE_SLOTS; slot++) {
            if (HSL_UNLIKELY(!cache_try_put(lcore, hot->queue_class[slot], hot->queue[slot]))) {
                file_each(lcore, slot, HSL_QUEUE_SLOTS);
                return;
            }
        }
    }
}
