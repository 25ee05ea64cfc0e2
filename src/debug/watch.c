/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/watch.h"

#include "base/tools.h"
#include "debug/history.h"

/*
 * A record is atomic only so that one of two racing frees loses. Its relaxed accesses order
 * nothing: whoever hands the object to another thread orders them.
 */
static hsl_word *record_of(const void *pointer, const struct object *object)
{
    return (hsl_word *)align_down((uintptr_t)pointer + object->room - sizeof(uint64_t),
                                  sizeof(uint64_t));
}

static hsl_word *guard_end_of(const void *pointer, const struct object *object)
{
    return record_of(pointer, object) - HSL_CHECKED;
}

/* The record depends on the site too, so that a write to either is found. */
HSL_PRIVATE uint64_t record_key(const struct shared_heap *shared, const void *pointer,
                                const struct object *object)
{
    return free_mark(shared, pointer) ^
           (HSL_CHECKED ? *guard_end_of(pointer, object) * 0x9e3779b97f4a7c15 : 0);
}

/*
 * Apart from object_locate(): inlined into an UNWATCHED function, gcc poisons its variables when
 * they go out of scope and never clears that, so some later frame is reported.
 */
UNWATCHED static void mark_live(const struct shared_heap *shared, void *pointer,
                                const struct object *object, size_t size, const void *site)
{
    hsl_tools_look_away();
    if (HSL_CHECKED)
        *guard_end_of(pointer, object) = (uintptr_t)site;
    if (class_is_tagged(object->size_class))
        *hsl_tag_of(pointer) = node_tag(node_of(object->run.region), object->size_class);
    __atomic_store_n(record_of(pointer, object), record_key(shared, pointer, object) ^ size,
                     __ATOMIC_RELAXED);
    hsl_tools_look_back();
}

void hsl_watch_open(const struct hsl_heap *heap, void *pointer, size_t size, const void *site)
{
    struct object object;

    if (object_locate(heap->shared, pointer, &object) == HSL_MISUSE_FOREIGN_POINTER)
        __builtin_unreachable(); /* the heap has just allocated it */
    const void *written = hsl_tools_find_write(pointer, object.room);

    if (written != NULL) {
        hsl_misuse_report_at(heap, HSL_MISUSE_WRITE_AFTER_FREE, pointer,
                             object.room - WATCH_GUARD_BYTES, written);
        hsl_tools_vacate(pointer, object.room);
    }
    mark_live(heap->shared, pointer, &object, size, site);
    hsl_tools_object_begin(heap->shared, pointer, size);
}

HSL_PRIVATE int judge(const struct shared_heap *shared, const void *pointer, struct object *object,
                      uint64_t record)
{
    const char *guard_end = (const char *)guard_end_of(pointer, object);

    if (record == VACANT_WORD)
        return HSL_MISUSE_DOUBLE_FREE;
    size_t size = record ^ record_key(shared, pointer, object);

    if (size > object->room - WATCH_GUARD_BYTES)
        return HSL_MISUSE_OVERRUN;
    object->room = size;

    const char *guard = (const char *)pointer + size;

    if (hsl_tools_find_write(guard, (size_t)(guard_end - guard)) != NULL)
        return HSL_MISUSE_OVERRUN;
    return class_is_tagged(object->size_class) ? object_check(shared, pointer, object) : NO_MISUSE;
}

UNWATCHED int hsl_watch_check(const struct shared_heap *shared, const void *pointer,
                              struct object *object)
{
    hsl_tools_look_away();
    int misuse = judge(shared, pointer, object,
                       __atomic_load_n(record_of(pointer, object), __ATOMIC_RELAXED));

    hsl_tools_look_back();
    return misuse;
}

int hsl_object_inspect(const struct shared_heap *shared, const void *pointer, struct object *object)
{
    int misuse = object_locate(shared, pointer, object);

    if (misuse == NO_MISUSE)
        misuse = shared->checked ? hsl_watch_check(shared, pointer, object)
                                 : object_check(shared, pointer, object);
    if (misuse == NO_MISUSE)
        object_find_budget(shared, pointer, object);
    return misuse;
}

UNWATCHED int hsl_watch_close(const struct shared_heap *shared, void *pointer,
                              struct object *object, const void *site)
{
    hsl_word *record = record_of(pointer, object);
    size_t room = object->room;

    hsl_tools_look_away();
    uint64_t was = __atomic_exchange_n(record, VACANT_WORD, __ATOMIC_SEQ_CST);
    int misuse = judge(shared, pointer, object, was);

    if (misuse == NO_MISUSE && class_is_tagged(object->size_class))
        *hsl_tag_of(pointer) = (uint32_t)VACANT_WORD;
    if (HSL_CHECKED && misuse == NO_MISUSE) {
        hsl_history_add(&(struct life){pointer, object->room, (const void *)record[-1], site});
        record[-1] = VACANT_WORD;
    }
    if (misuse != NO_MISUSE && was != VACANT_WORD)
        __atomic_store_n(record, was, __ATOMIC_RELAXED);
    hsl_tools_look_back();
    if (misuse == NO_MISUSE) {
        /* The record stays as it is: a rival's free may be exchanging it. */
        hsl_tools_object_end(shared, pointer);
        hsl_tools_vacate(pointer, object->room);
        hsl_tools_hide(pointer, room);
    }
    return misuse;
}
