/* SPDX-License-Identifier: BSD-3-Clause */
#include "shadow.h"

#include <search.h>
#include <stdlib.h>

#define DIRTY_BYTES 4096

struct model model;

size_t draw(size_t bound)
{
    size_t value = 0;

    for (size_t rest = bound - 1; rest != 0 && model.input < model.end; rest >>= 8)
        value = value << 8 | *model.input++;
    return value % bound;
}

struct hsl_lcore *draw_lcore(void)
{
    return model.lcores[draw(COUNT_OF(model.lcores))];
}

size_t draw_size(void)
{
    static const size_t bounds[] = {64,  64,  256,     KIB,     KIB,      KIB,       KIB,
                                    256, KIB, 4 * KIB, 4 * KIB, 40 * KIB, 300 * KIB, 5 * MIB};
    size_t kind = draw(COUNT_OF(bounds) + 2);

    if (kind < COUNT_OF(bounds))
        return draw(bounds[kind]);
    /* Around the edges of the classes, and of the address space. */
    return ((4 + draw(4)) << (kind == COUNT_OF(bounds) ? draw(20) : draw(64))) + draw(64) - 32;
}

size_t draw_align(void)
{
    return draw(4) != 0 ? 16 : (size_t)1 << draw(22);
}

/* Two objects that overlap are equal. Even one of no size has its address to itself. */
static int compare(const void *a, const void *b)
{
    const struct item *first = a, *second = b;

    return first->at + max_size(first->size, 1) <= second->at    ? -1
           : second->at + max_size(second->size, 1) <= first->at ? 1
                                                                 : 0;
}

struct live *shadow_add(struct lives *lives, void *object, size_t usable, size_t align)
{
    const struct hsl_region *region = hsl_heap_region_of(model.heap, object);
    struct live *live = malloc(sizeof(*live));

    verify(live != NULL, "malloc failed");
    *live = (struct live){.item = {object, usable, 0}, .align = align};
    verify((uintptr_t)object % align == 0, "%p is not aligned to %zu", object, align);
    verify(region != NULL && (char *)object + usable <= (char *)region->address + region->bytes,
           "the %zu bytes at %p leave the heap", usable, object);

    struct live **found = tsearch(live, &model.map, compare);

    verify(found != NULL && *found == live, "the %zu bytes at %p overlap a live object", usable,
           object);
    /* Or zalloc would have nothing to clear. */
    memset(object, 0xa5, min_size(usable, DIRTY_BYTES));
    live->item = item_stamp(object, usable, ++model.serial);
    return lives->at[lives->count++] = live;
}

struct live shadow_remove(struct lives *lives, size_t index)
{
    struct live *live = lives->at[index], copy = *live;

    item_verify(copy.item, SIZE_MAX);
    tdelete(live, &model.map, compare);
    lives->at[index] = lives->at[--lives->count];
    free(live);
    return copy;
}

const struct live *shadow_find(const void *address)
{
    struct live **found = tfind(&(struct item){(char *)address, 1, 0}, &model.map, compare);

    return found != NULL ? *found : NULL;
}
