/* SPDX-License-Identifier: BSD-3-Clause */
/* The size of a live object, and changing it. */
#include "debug/sample.h"
#include "heap/object.h"
#include "node/runs.h"
#include "pool/pool.h"

/* False after a report of misuse. */
static bool inspect(const struct hsl_heap *heap, const void *pointer, struct object *object)
{
    int misuse = hsl_object_inspect(heap->shared, pointer, object);

    if (misuse != NO_MISUSE)
        hsl_misuse_report(heap, misuse, pointer, object->room);
    return misuse == NO_MISUSE;
}

size_t hsl_heap_usable_size(const struct hsl_heap *heap, const void *pointer)
{
    struct object object;

    return pointer != NULL && inspect(heap, pointer, &object) ? object.room : 0;
}

/* Not 0 only for a live, tagged object of the lcore's node. */
static size_t tagged_room(const struct hsl_lcore *hot, const void *pointer)
{
    uint32_t size_class = (uintptr_t)pointer & hot->tag_bit ? hsl_tag_class(hot, pointer) : CLASSES;

    return class_is_tagged(size_class) ? class_usable(size_class) : 0;
}

size_t hsl_usable_size(const struct hsl_lcore *hot, const void *pointer)
{
    size_t room = tagged_room(hot, pointer);

    return room != 0 ? room : hsl_heap_usable_size(lcore_of(hot)->heap, pointer);
}

/* A slot is kept unless that would waste most of it. */
static bool slot_suits(size_t room, size_t size)
{
    return size <= room && size + 64 >= room / 2;
}

/*
 * An object of up to 2 MiB must lie in one hugepage. A longer one may start anywhere, so shrinking
 * it in place can break that.
 */
static bool crosses_needlessly(const void *pointer, size_t size)
{
    return size <= SUPERSLAB_BYTES && (uintptr_t)pointer % SUPERSLAB_BYTES + size > SUPERSLAB_BYTES;
}

static struct budget *budget_for(const struct object *object)
{
    const struct node *node = node_of(object->run.region);

    return object->budget != 0 ? budget_by_number(node->shared, object->budget) : NULL;
}

/* Sets `*refused` if the object's budget stands in the way. */
static bool resize_run(const struct hsl_heap *heap, struct lcore *lcore,
                       const struct object *object, size_t size, bool *refused)
{
    if (object->size_class != CLASS_LARGE || size > object->run.region->memory.bytes ||
        crosses_needlessly(run_address(object->run), size))
        return false;
    struct budget *budget = budget_for(object);
    size_t had = run_slabs(object->run), slabs = divide_up(max_size(size, 1), SLAB_BYTES);

    if (budget != NULL && slabs > had &&
        !hsl_pools_charge(heap, lcore, budget, (slabs - had) * SLAB_GRANULES)) {
        *refused = true;
        return false;
    }
    bool resized = hsl_supply_resize(lcore_account(lcore), object->run, slabs);
    size_t paid = max_size(slabs, had), owed = run_slabs(object->run);

    if (budget != NULL && paid != owed)
        hsl_budget_repay(budget, lcore, (paid - owed) * SLAB_GRANULES);
    return resized;
}

/* Shrinks a long run to the part of it that begins on the next hugepage. */
static void *slide(const struct hsl_heap *heap, struct lcore *lcore, struct object *object,
                   size_t size)
{
    char *from = run_address(object->run);
    size_t distance = -(uintptr_t)from % SUPERSLAB_BYTES;
    struct budget *budget = budget_for(object);
    struct region *region = object->run.region;

    if (object->size_class != CLASS_LARGE || !crosses_needlessly(from, size) ||
        distance + size > object->room ||
        (budget != NULL && !hsl_owners_provide(region, from + distance)))
        return NULL;
    memmove(from + distance, from, size);
    if (budget != NULL) {
        *owner_entry(region, from) = 0;
        *owner_entry(region, from + distance) = (uint16_t)object->budget;
        hsl_budget_repay(budget, lcore, distance / GRANULE);
    }
    object->run = hsl_supply_drop_front(lcore_account(lcore), object->run, distance / SLAB_BYTES);
    resize_run(heap, lcore, object, size, &(bool){false});
    return from + distance;
}

/*
 * For when no new place was found. Shrinking needs none, and the failed search may have freed the
 * slabs that follow the object.
 */
static void *resize_in_own_room(const struct hsl_heap *heap, struct lcore *lcore, void *pointer,
                                struct object *object, size_t size)
{
    if (resize_run(heap, lcore, object, size, &(bool){false}) ||
        (object->size_class != CLASS_LARGE && size <= object->room))
        return pointer;
    return slide(heap, lcore, object, size);
}

/* To the profiler, a large object that changes its length is a new one. */
static void *resample(struct hsl_heap *heap, struct lcore *lcore, void *before, void *after,
                      const struct object *object, const struct request *request)
{
    if (object->size_class == CLASS_LARGE && after != NULL) {
        sample_forget(heap->shared, before);
        hsl_sample_memory(heap, lcore,
                          &(struct allocation){.object = after,
                                               .size = request->size,
                                               .budget = budget_for(object),
                                               .caller = request->caller});
    }
    return after;
}

__attribute__((noinline)) static void *reallocate(struct hsl_heap *heap, struct lcore *lcore,
                                                  void *pointer, struct request request)
{
    size_t size = request.size;
    struct object object;

    if (!align_is_valid(request.align))
        return NULL;
    if (pointer == NULL)
        return hsl_object_allocate(heap, lcore, &request);
    if (!inspect(heap, pointer, &object))
        return NULL;

    /* In a checked heap objects always move, so that a stale pointer is caught. */
    bool may_stay = (uintptr_t)pointer % request.align == 0 && !heap->shared->checked &&
                    (request.node < 0 || request.node == object.run.region->memory.node);

    bool refused = false, short_of_memory = false;

    if (may_stay && (object.size_class == CLASS_LARGE
                         ? size > SLAB_BYTES / 2 && resize_run(heap, lcore, &object, size, &refused)
                         : slot_suits(object.room, size)))
        return resample(heap, lcore, pointer, pointer, &object, &request);
    if (refused)
        return NULL;
    /* Its budget is charged only the difference, so that at the limit it can still shrink. */
    request.budget = budget_for(&object);
    request.prepaid = object_granules(&object);
    request.short_of_memory = &short_of_memory;

    void *moved = hsl_object_allocate(heap, lcore, &request);

    if (moved != NULL) {
        memcpy(moved, pointer, min_size(size, object.room));
        hsl_object_free(heap, lcore, pointer,
                        request.budget != NULL ? hsl_object_granules(heap, &request) : 0,
                        request.caller->site);
        return moved;
    }
    if (short_of_memory &&
        (!may_stay || (moved = resize_in_own_room(heap, lcore, pointer, &object, size)) == NULL))
        hsl_object_count_failure(heap, lcore, &request);
    return resample(heap, lcore, pointer, moved, &object, &request);
}

/* A tagged object that stays, or moves to a cached one. NULL if that will not do. */
HSL_PRIVATE void *resize_cached(struct hsl_lcore *hot, void *pointer, size_t size, size_t align)
{
    size_t room = tagged_room(hot, pointer);

    if (HSL_LIKELY(room != 0 && align == TAGGED_ALIGN)) {
        if (slot_suits(room, size))
            return pointer;
        void *moved = hsl_alloc_cached(hot, size);

        if (HSL_LIKELY(moved != NULL)) {
            memcpy(moved, pointer, min_size(size, room));
            hsl_free(hot, pointer);
            return moved;
        }
    }
    return NULL;
}

void *hsl_realloc_aligned(struct hsl_lcore *hot, void *pointer, size_t size, size_t align)
{
    void *resized = resize_cached(hot, pointer, size, align);

    if (HSL_LIKELY(resized != NULL))
        return resized;
    return reallocate(
        lcore_of(hot)->heap, lcore_of(hot), pointer,
        (struct request){.size = size, .align = align, .node = HSL_NODE_ANY, .caller = CALLER});
}

void *HSL_FOR_LAYOUT(hsl_resize)(struct hsl_heap *heap, struct hsl_lcore *hot, void *pointer,
                                 size_t size, size_t spare, size_t align, int node,
                                 const struct hsl_caller *caller)
{
    if (hot != NULL && spare == 0 && node == HSL_NODE_ANY) {
        if (pointer == NULL)
            return hsl_object_allocate_uncached(lcore_of(hot), size, align, caller);
        void *resized = resize_cached(hot, pointer, size, align);

        if (HSL_LIKELY(resized != NULL))
            return resized;
    }
    return reallocate(
        heap, lcore_of(hot), pointer,
        (struct request){
            .size = size, .align = align, .node = node, .spare = spare, .caller = caller});
}

void *hsl_heap_realloc(struct hsl_heap *heap, void *pointer, size_t size, size_t align, int node)
{
    if (node < HSL_NODE_ANY)
        return NULL;
    return reallocate(
        heap, NULL, pointer,
        (struct request){.size = size, .align = align, .node = node, .caller = CALLER});
}
