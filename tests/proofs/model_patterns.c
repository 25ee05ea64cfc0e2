/* SPDX-License-Identifier: BSD-3-Clause */
/* Calls in the patterns that make an lcore change its ways. */
#include "judge.h"

#define MAX_SWING 10000
#define MAX_TURNS 40

static struct item items[MAX_SWING];

/* Up to `wanted` objects, which the shadow does not hold. */
static size_t take(struct hsl_lcore *lcore, size_t size, size_t align, size_t wanted)
{
    size_t count = 0;

    for (char *object; count < wanted && (object = hsl_alloc_aligned(lcore, size, align));) {
        verify(shadow_find(object) == NULL, "%p lies in a live object", (void *)object);
        verify_fresh_part(object, size);
        items[count++] = item_stamp(object, size, ++model.serial);
    }
    if (count < wanted)
        verify_no_room(size, align, node_for(lcore));
    return count;
}

static void give(struct hsl_lcore *lcore, size_t count)
{
    while (count-- > 0) {
        item_verify(items[count], SIZE_MAX);
        hsl_free(lcore, items[count].at);
    }
}

/* Many objects come and go, so that a stack deepens and moves the others. */
static void swing(struct hsl_lcore *lcore)
{
    size_t size = draw(100), align = (size_t)16 << draw(2), wanted = draw(MAX_SWING);

    for (size_t round = 0; round < 3; round++)
        give(lcore, take(lcore, size, align, wanted));
}

/* A peak dies in no order, so that the lcore drains. A few survive, and leave holes for guests. */
static void peak(struct hsl_lcore *lcore)
{
    size_t size = draw(3000), align = (size_t)16 << draw(3);
    size_t count = take(lcore, size, align, draw(MAX_SWING)), survivors = draw(64);
    uint64_t random = model.serial;

    for (size_t left = count; left > 1; left--) {
        struct item *other = &items[random_below(&random, left)], item = *other;

        *other = items[left - 1];
        items[left - 1] = item;
    }
    for (; survivors > 0 && count > 0 && model.objects.count < MAX_LIVE; survivors--)
        accept(items[--count].at, size, align, node_for(lcore));
    give(lcore, count);
}

/* Large objects come and go, so that the lcore keeps their runs. Later ones are longer. */
static void turn_runs(struct hsl_lcore *lcore)
{
    size_t size = 256 * KIB + 1;

    for (size_t turns = draw(MAX_TURNS); turns > 0; turns--) {
        give(lcore, take(lcore, size, 16, 1 + draw(3)));
        size += draw(4) == 0 ? draw(MIB) : 0;
    }
}

void model_pattern_step(void)
{
    static void (*const patterns[])(struct hsl_lcore *) = {swing, peak, turn_runs};
    struct hsl_lcore *lcore = draw_lcore();

    if (lcore != NULL)
        patterns[draw(COUNT_OF(patterns))](lcore);
}
