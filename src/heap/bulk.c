/* SPDX-License-Identifier: BSD-3-Clause */
/* Many objects in one call. */
#include <errno.h>

#include "heap/object.h"
#include "lcore/cache.h"

/* Loops run over whole groups first, which the compiler unrolls with no set-up. */
#define GROUP 8

HSL_PRIVATE void *make_live(void *object, bool tagged, uint32_t tag)
{
    if (tagged)
        *hsl_tag_of(object) = tag;
    else
        *(hsl_word *)object = 0;
    return object;
}

/* The newest object comes last. The stack holds that many. */
HSL_PRIVATE void pop_many(struct hsl_stack *stack, bool tagged, void **restrict objects,
                          size_t count)
{
    void **restrict from = stack->top - count;
    uint32_t tag = stack->tag;
    size_t done = 0;

    HSL_PUBLISH(stack->top, from);
    for (; done < count / GROUP * GROUP; done += GROUP) {
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP; i++)
            objects[done + i] = make_live(from[done + i], tagged, tag);
    }
#pragma GCC unroll 1
    for (; done < count; done++)
        objects[done] = make_live(from[done], tagged, tag);
}

/* The stack that the inline path would use. It may be the one that is always empty. */
HSL_PRIVATE struct hsl_stack *stack_for(struct hsl_lcore *hot, size_t size, size_t align)
{
    return hsl_is_tagged(size, align)      ? hsl_tagged_stack(hot, size)
           : hsl_is_on_a_line(size, align) ? hsl_aligned_stack(hot, size)
                                           : &hot->none;
}

static int alloc_each(struct hsl_lcore *hot, size_t size, size_t align, void **objects,
                      size_t count, const struct hsl_caller *caller)
{
    if (!align_is_valid(align))
        return -EINVAL;
    for (size_t done = 0, some; done < count; done += max_size(some, 1)) {
        struct hsl_stack *stack = stack_for(hot, size, align);

        if ((some = min_size(stack_size(stack), count - done)) != 0) {
            pop_many(stack, align <= TAGGED_ALIGN, objects + done, some);
        } else if ((objects[done] =
                        hsl_object_allocate_uncached(lcore_of(hot), size, align, caller)) == NULL) {
            hsl_free_bulk(hot, objects, done);
            return -ENOMEM;
        }
    }
    return 0;
}

__attribute__((noinline)) static int alloc_refilling(struct hsl_lcore *hot, size_t size,
                                                     size_t align, void **objects, size_t count,
                                                     const void *site)
{
    return alloc_each(hot, size, align, objects, count, CALLER_AT(site, NULL));
}

HSL_PRIVATE int alloc_bulk(struct hsl_lcore *hot, size_t size, size_t align, void **objects,
                           size_t count)
{
    struct hsl_stack *stack = stack_for(hot, size, align);

    if (HSL_UNLIKELY(count - 1 >= stack_size(stack)))
        return alloc_refilling(hot, size, align, objects, count, RETURN_ADDRESS);
    pop_many(stack, align <= TAGGED_ALIGN, objects, count);
    return 0;
}

int hsl_alloc_bulk(struct hsl_lcore *hot, size_t size, void **objects, size_t count)
{
    return alloc_bulk(hot, size, TAGGED_ALIGN, objects, count);
}

int hsl_alloc_bulk_aligned(struct hsl_lcore *hot, size_t size, size_t align, void **objects,
                           size_t count)
{
    if (HSL_LIKELY(align == HSL_LINE))
        return alloc_bulk(hot, size, HSL_LINE, objects, count);
    return alloc_refilling(hot, size, align, objects, count, RETURN_ADDRESS);
}

int hsl_zalloc_bulk(struct hsl_lcore *hot, size_t size, size_t align, void **objects, size_t count)
{
    int result = alloc_each(hot, size, align, objects, count, CALLER);

    for (size_t i = 0; result == 0 && i < count; i++)
        memset(objects[i], 0, size);
    return result;
}

__attribute__((noinline)) static void free_each(struct hsl_lcore *hot, void *const *objects,
                                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        hsl_free(hot, objects[i]);
}

/* What makes a pointer a live object of one class: its tag, or lying on a slot of a known span. */
struct likeness {
    unsigned size_class; /* CLASS_FOREIGN: none */
    unsigned budget;     /* the number in the tag, or 0 */
    uint32_t tag;
    uint64_t multiplier, origin, bound, mark;
};

HSL_PRIVATE struct likeness untagged_likeness(const struct hsl_lcore *hot, const void *object)
{
    const struct hsl_slab *slab = hsl_window_slab(hot, object);

    if (HSL_UNLIKELY(slab == NULL))
        return (struct likeness){.size_class = CLASS_FOREIGN};
    uint32_t offset = hsl_slab_offset(slab, object), facts;

    /* The likeness covers the whole span, so no slab of it may hold objects of a budget. */
    if (HSL_UNLIKELY(!hsl_slab_admits(slab, offset, &facts)) ||
        HSL_UNLIKELY(slab_is_detoured(slab - offset / SLAB_BYTES, object)))
        return (struct likeness){.size_class = CLASS_FOREIGN};
    return (struct likeness){
        .size_class = facts & 0xff,
        .multiplier = slab->multiplier,
        .origin = ((uintptr_t)object - offset) * slab->multiplier,
        .bound = facts & ~HSL_LABEL_BITS,
        .mark = hot->free_mark,
    };
}

HSL_PRIVATE struct likeness likeness_of(const struct hsl_lcore *hot, const void *object,
                                        bool tagged)
{
    if (!tagged)
        return untagged_likeness(hot, object);
    uint32_t value = (uintptr_t)object & hot->tag_bit ? hsl_tag_class(hot, object) : CLASSES;
    unsigned size_class = value & 0xff, budget = value >> TAG_BUDGET_SHIFT;

    if (HSL_UNLIKELY(!class_is_tagged(size_class)) ||
        (HSL_UNLIKELY(budget != 0) && budget > budget_numbers(lcore_of(hot)->node->shared)))
        return (struct likeness){.size_class = CLASS_FOREIGN};
    return (struct likeness){
        .size_class = size_class, .budget = budget, .tag = *hsl_tag_of(object)};
}

/* Ends the object's life and stores it in `slot`, if it is alike. */
HSL_PRIVATE bool retire_alike(void *object, bool tagged, const struct likeness *like, void **slot)
{
    *slot = object;
    if (tagged) {
        if (HSL_UNLIKELY(!((uintptr_t)object & TAGGED_ALIGN)))
            return false;
        hsl_tag *found = (hsl_tag *)object - 1; /* hsl_tag_of() costs gcc an instruction here */

        if (HSL_UNLIKELY(*found != like->tag))
            return false;
        *found = 0;
        return true;
    }
    uint64_t mark = like->mark ^ (uintptr_t)object;

    if (HSL_UNLIKELY((uintptr_t)object * like->multiplier - like->origin >= like->bound) ||
        HSL_UNLIKELY(*(hsl_word *)object == mark))
        return false;
    *(hsl_word *)object = mark;
    return true;
}

/* Stacks the leading objects that are alike. The stack has room for all. */
HSL_PRIVATE size_t push_alike(struct lcore *lcore, bool tagged, struct likeness like,
                              void *const *restrict objects, size_t count)
{
    struct hsl_stack *stack = &lcore->stacks[like.size_class];
    void **restrict top = stack->top;
    size_t done = 0;

#pragma GCC unroll 1
    for (; done < count / GROUP * GROUP; done += GROUP) {
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP; i++) {
            if (HSL_UNLIKELY(!retire_alike(objects[done + i], tagged, &like, &top[done + i]))) {
                /* Or gcc works out each exit's result ahead of its branch. */
                done += i;
                __asm__ volatile("" : "+r"(done));
                goto unlike;
            }
        }
    }
    while (done < count && retire_alike(objects[done], tagged, &like, &top[done]))
        done++;
unlike:
    HSL_PUBLISH(stack->top, top + done);
    count_add_alone(&lcore->account.frees, (int64_t)done);
    if (HSL_UNLIKELY(like.budget != 0))
        hsl_budget_repay(budget_by_number(lcore->node->shared, like.budget), lcore,
                         done * stack->granules);
    return done;
}

HSL_PRIVATE void free_shedding(struct lcore *lcore, bool tagged, void *const *objects, size_t count)
{
    size_t done = 0;

    /* In a mix of classes, the first one's stack may not need the room. */
    for (size_t pushed = GROUP; done < count && pushed >= GROUP; done += pushed) {
        struct likeness like = likeness_of(&lcore->hot, objects[done], tagged);
        const struct hsl_stack *stack = &lcore->stacks[like.size_class];

        if (like.size_class == CLASS_FOREIGN ||
            likeness_of(&lcore->hot, objects[count - 1], tagged).size_class != like.size_class)
            break;
        if (stack_room(stack) < count - done)
            hsl_cache_make_room(lcore, like.size_class, count - done);
        pushed = push_alike(lcore, tagged, like, objects + done,
                            min_size(stack_room(stack), count - done));
    }
    free_each(&lcore->hot, objects + done, count - done);
}

__attribute__((noinline)) static void free_rest(struct lcore *lcore, void *const *objects,
                                                size_t count)
{
    if ((uintptr_t)objects[0] & TAGGED_ALIGN)
        free_shedding(lcore, true, objects, count);
    else
        free_shedding(lcore, false, objects, count);
    lcore_end_turn(lcore);
}

HSL_PRIVATE void free_bulk(struct lcore *lcore, bool tagged, void *const *objects, size_t count)
{
    struct likeness like = likeness_of(&lcore->hot, objects[0], tagged);
    size_t done = 0;

    if (HSL_LIKELY(stack_room(&lcore->stacks[like.size_class]) >= count))
        done = push_alike(lcore, tagged, like, objects, count);
    if (done != count)
        free_rest(lcore, objects + done, count - done);
    else
        lcore_end_turn(lcore);
}

void hsl_free_bulk(struct hsl_lcore *hot, void *const *objects, size_t count)
{
    for (size_t i = 0; HSL_CHECKED && i < count; i++)
        hsl_object_free(lcore_of(hot)->heap, lcore_of(hot), objects[i], 0, FREE_SITE);
    if (HSL_CHECKED || HSL_UNLIKELY(count == 0))
        return;
    if ((uintptr_t)objects[0] & TAGGED_ALIGN)
        free_bulk(lcore_of(hot), true, objects, count);
    else
        free_bulk(lcore_of(hot), false, objects, count);
}
