/* SPDX-License-Identifier: BSD-3-Clause */
/* Many objects in one call. */
#include <errno.h>

#include "heap/object.h"
#include "lcore/cache.h"

/* Up to `wanted` objects off a tagged class's stack, newest first. */
static size_t pop_many(struct hsl_lcore *hot, size_t size_class, void **restrict objects,
                       size_t wanted)
{
    size_t count = min_size(wanted, stack_size(lcore_of(hot), (unsigned)size_class));
    void **restrict top = hot->top[size_class];
    uint32_t tag = hot->tag[size_class];

    HSL_PUBLISH(hot->top[size_class], top - count);
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        void *object = top[-1 - (ptrdiff_t)i];

        objects[i] = object;
        *hsl_tag_of(object) = tag;
    }
    return count;
}

__attribute__((noinline)) static int alloc_rest(struct hsl_lcore *hot, size_t size, void **objects,
                                                size_t done, size_t count)
{
    while (done < count) {
        /* This also refills the stack. */
        if ((objects[done] = hsl_alloc(hot, size)) == NULL) {
            hsl_free_bulk(hot, objects, done);
            return -ENOMEM;
        }
        done++;
        if (size <= HSL_TAGGED_MAX && !lcore_is_diverted(hot))
            done += pop_many(hot, hsl_tagged_class(hot, size), objects + done, count - done);
    }
    return 0;
}

int hsl_alloc_bulk(struct hsl_lcore *hot, size_t size, void **objects, size_t count)
{
    size_t done = 0;

    if (HSL_LIKELY(size <= HSL_TAGGED_MAX && !lcore_is_diverted(hot)))
        done = pop_many(hot, hsl_tagged_class(hot, size), objects, count);
    return HSL_LIKELY(done == count) ? 0 : alloc_rest(hot, size, objects, done, count);
}

/* Stacks the leading objects that are live and of one class, as far as there is room. */
static size_t push_alike(struct hsl_lcore *hot, void *const *restrict objects, size_t count)
{
    if (!((uintptr_t)objects[0] & hot->tag_bit))
        return 0;
    uint32_t tag = *hsl_tag_of(objects[0]), size_class = hsl_tag_class(hot, objects[0]);

    if (!class_is_tagged(size_class))
        return 0;
    void **restrict top = hot->top[size_class];
    size_t room = min_size(count, (size_t)(lcore_of(hot)->end[size_class] - top)), done = 0;

#pragma GCC unroll 8
    for (; done < room; done++) {
        void *object = objects[done];

        if (HSL_UNLIKELY(!((uintptr_t)object & TAGGED_ALIGN) || *hsl_tag_of(object) != tag))
            break;
        *hsl_tag_of(object) = 0;
        top[done] = object;
    }
    HSL_PUBLISH(hot->top[size_class], top + done);
    return done;
}

__attribute__((noinline)) static void free_each(struct hsl_lcore *hot, void *const *objects,
                                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        hsl_free(hot, objects[i]);
}

void hsl_free_bulk(struct hsl_lcore *hot, void *const *objects, size_t count)
{
    size_t done = count != 0 ? push_alike(hot, objects, count) : 0;

    if (done != count)
        free_each(hot, objects + done, count - done);
}
