/* SPDX-License-Identifier: BSD-3-Clause */
/* Many objects in one call. */
#include <errno.h>

#include "heap/object.h"
#include "lcore/cache.h"

/* Loops run over whole groups first, which the compiler unrolls with no set-up. */
#define GROUP 8

/* The newest object comes last. The stack holds that many. */
HSL_PRIVATE void pop_many(struct hsl_lcore *hot, size_t size_class, void **restrict objects,
                          size_t count)
{
    void **restrict from = hot->top[size_class] - count;
    uint32_t tag = hot->tag[size_class];
    size_t done = 0;

    HSL_PUBLISH(hot->top[size_class], from);
    for (; done < count / GROUP * GROUP; done += GROUP) {
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP; i++)
            *hsl_tag_of(objects[done + i] = from[done + i]) = tag;
    }
#pragma GCC unroll 1
    for (; done < count; done++)
        *hsl_tag_of(objects[done] = from[done]) = tag;
}

/* How many objects of `size` can be had from their stack. */
HSL_PRIVATE size_t stacked_for(const struct hsl_lcore *hot, size_t size)
{
    return size <= HSL_TAGGED_MAX && !lcore_is_diverted(hot)
               ? stack_size(lcore_of(hot), hsl_tagged_class(hot, size))
               : 0;
}

__attribute__((noinline)) static int alloc_refilling(struct hsl_lcore *hot, size_t size,
                                                     void **objects, size_t count)
{
    for (size_t done = 0, some; done < count; done += max_size(some, 1)) {
        if ((some = min_size(stacked_for(hot, size), count - done)) != 0) {
            pop_many(hot, hsl_tagged_class(hot, size), objects + done, some);
        } else if ((objects[done] = hsl_alloc(hot, size)) == NULL) {
            hsl_free_bulk(hot, objects, done);
            return -ENOMEM;
        }
    }
    return 0;
}

int hsl_alloc_bulk(struct hsl_lcore *hot, size_t size, void **objects, size_t count)
{
    if (HSL_UNLIKELY(count - 1 >= stacked_for(hot, size)))
        return alloc_refilling(hot, size, objects, count);
    pop_many(hot, hsl_tagged_class(hot, size), objects, count);
    return 0;
}

__attribute__((noinline)) static void free_each(struct hsl_lcore *hot, void *const *objects,
                                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        hsl_free(hot, objects[i]);
}

/* Ends the object's life and stores it in `slot`, if its tag is `tag`. */
HSL_PRIVATE bool retire_alike(void *object, uint32_t tag, void **slot)
{
    *slot = object;
    if (HSL_UNLIKELY(!((uintptr_t)object & TAGGED_ALIGN)))
        return false;
    hsl_tag *found = (hsl_tag *)object - 1; /* hsl_tag_of() costs gcc an instruction here */

    if (HSL_UNLIKELY(*found != tag))
        return false;
    *found = 0;
    return true;
}

/* Stacks the leading objects that are live and of the class. The stack has room for all. */
HSL_PRIVATE size_t push_alike(struct hsl_lcore *hot, size_t size_class,
                              void *const *restrict objects, size_t count)
{
    void **restrict top = hot->top[size_class];
    uint32_t tag = hot->tag[size_class];
    size_t done = 0;

#pragma GCC unroll 1
    for (; done < count / GROUP * GROUP; done += GROUP) {
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP; i++) {
            if (HSL_UNLIKELY(!retire_alike(objects[done + i], tag, &top[done + i]))) {
                /* Or gcc works out each exit's result ahead of its branch. */
                done += i;
                __asm__ volatile("" : "+r"(done));
                goto unlike;
            }
        }
    }
    while (done < count && retire_alike(objects[done], tag, &top[done]))
        done++;
unlike:
    HSL_PUBLISH(hot->top[size_class], top + done);
    return done;
}

__attribute__((noinline)) static void free_shedding(struct hsl_lcore *hot, void *const *objects,
                                                    size_t count, unsigned size_class)
{
    size_t done = 0, some;

    /* In a mix of classes, this stack may not need the room. */
    while (done < count && hsl_own_class(hot, objects[count - 1]) == size_class) {
        if (stack_room(lcore_of(hot), size_class) < count - done)
            hsl_cache_make_room(lcore_of(hot), size_class, count - done);
        some = min_size(stack_room(lcore_of(hot), size_class), count - done);

        size_t pushed = push_alike(hot, size_class, objects + done, some);

        done += pushed;
        if (pushed != some || some == 0)
            break;
    }
    free_each(hot, objects + done, count - done);
}

void hsl_free_bulk(struct hsl_lcore *hot, void *const *objects, size_t count)
{
    uint32_t size_class = count != 0 ? hsl_own_class(hot, objects[0]) : UINT32_MAX;
    size_t done = 0;

    if (HSL_LIKELY(class_is_tagged(size_class))) {
        if (HSL_UNLIKELY(stack_room(lcore_of(hot), size_class) < count)) {
            free_shedding(hot, objects, count, size_class);
            return;
        }
        done = push_alike(hot, size_class, objects, count);
    }
    if (done != count)
        free_each(hot, objects + done, count - done);
}
