/* SPDX-License-Identifier: BSD-3-Clause */
/* The input is a program of calls on one heap, and each result is held against a shadow map. */
#include <errno.h>
#include <sys/mman.h>

#include <hugeslab/debug.h>

#include "fuzz.h"
#include "node/heap.h"
#include "shadow.h"

#define MAX_REGIONS 4
#define MAX_SWING 10000
#define REGION_SPACING (40 * MIB)
#define GUARD_BYTES 32 /* the most that a watched heap adds to a request */

static char *memory;
static unsigned regions;
static struct hsl_misuse misuse;
static bool misuse_is_expected;

static size_t draw_size(void)
{
    static const size_t bounds[] = {64,  64,  256,     KIB,     KIB,      KIB,       KIB,
                                    256, KIB, 4 * KIB, 4 * KIB, 40 * KIB, 300 * KIB, 5 * MIB};
    size_t kind = draw(COUNT_OF(bounds) + 2);

    if (kind < COUNT_OF(bounds))
        return draw(bounds[kind]);
    /* Around the edges of the classes, and of the address space. */
    return ((4 + draw(4)) << (kind == COUNT_OF(bounds) ? draw(20) : draw(64))) + draw(64) - 32;
}

static size_t draw_align(void)
{
    return draw(4) != 0 ? 16 : (size_t)1 << draw(22);
}

static int node_of_object(const void *object)
{
    return hsl_heap_region_of(model.heap, object)->node;
}

static uint64_t failures(void)
{
    return rig_stats(model.heap, HSL_NODE_ANY).events.failed_allocations;
}

/* `node` is where it has to lie, or HSL_NODE_ANY. */
static struct live *accept(void *object, size_t size, size_t align, int node)
{
    struct hsl_lcore *lcore = model.lcores[model.serial % COUNT_OF(model.lcores)];
    size_t usable = hsl_heap_usable_size(model.heap, object);
    struct live *live = shadow_add(&model.objects, object, usable, max_size(align, 16));

    verify(usable >= size && (lcore == NULL || hsl_usable_size(lcore, object) == usable),
           "%p has %zu usable bytes of %zu", object, usable, size);
    verify(node == HSL_NODE_ANY || node_of_object(object) == node, "%p is not on node %d", object,
           node);
    live->size = size;
    return live;
}

static void verify_within_hugepage(const struct live *live)
{
    verify(live->size > 2 * MIB || (uintptr_t)live->item.at % (2 * MIB) + live->size <= 2 * MIB,
           "the %zu bytes at %p cross a hugepage", live->size, (void *)live->item.at);
}

/* NULL means that nothing fits. A class is up to a quarter above the size, in whole slabs. */
static void verify_no_room(size_t size, size_t align, int node)
{
    size_t room = rig_stats(model.heap, node).largest_free_run, needed = size + GUARD_BYTES;

    /* A run of less than two superslabs may hold less of one than a smaller object needs. */
    if (size <= 2 * MIB && room > 2 * MIB && room < 4 * MIB)
        room /= 2;
    if (size > room)
        return;
    if (size <= 256 * KIB)
        needed = align_up(needed, align) * 5 / 4;
    verify(needed + (align > SLAB_BYTES ? align : 0) > room,
           "%zu bytes aligned to %zu were refused, and %zu are free in one run", size, align, room);
}

static int node_for(const struct hsl_lcore *lcore)
{
    return model.spill ? HSL_NODE_ANY : hsl_lcore_node(lcore);
}

static void allocate(void)
{
    struct hsl_lcore *lcore = draw_lcore();
    size_t size = draw_size(), align = draw_align();
    int node = lcore != NULL ? node_for(lcore) : (int)draw(MODEL_NODES);
    bool zeroed = lcore != NULL && align == 16 && size < 64 * KIB && draw(4) == 0;

    if (model.objects.count == MAX_LIVE)
        return;
    char *object = lcore == NULL ? hsl_heap_alloc_on(model.heap, size, align, node)
                   : zeroed      ? hsl_zalloc(lcore, size)
                   : align == 16 ? hsl_alloc(lcore, size)
                                 : hsl_alloc_aligned(lcore, size, align);

    if (object == NULL) {
        verify_no_room(size, align, node);
        return;
    }
    verify(!zeroed || size == 0 || (object[0] == 0 && memcmp(object, object + 1, size - 1) == 0),
           "the %zu bytes at %p are not zero", size, (void *)object);
    verify_within_hugepage(accept(object, size, align, node));
}

static void allocate_bulk(void)
{
    struct hsl_lcore *lcore = draw_lcore();
    size_t size = draw_size(), count = min_size(draw(MAX_BULK), MAX_LIVE - model.objects.count);
    void *objects[MAX_BULK];

    if (lcore == NULL)
        return;
    count = min_size(count, 1 + 2 * MIB / max_size(size, 1));

    /* If a failed call kept anything, the next audit finds it. */
    int result = hsl_alloc_bulk(lcore, size, objects, count);

    verify(result == 0 || result == -ENOMEM, "a bulk allocation returned %d", result);
    for (size_t i = 0; result == 0 && i < count; i++)
        verify_within_hugepage(accept(objects[i], size, 16, node_for(lcore)));
}

static void release(struct hsl_lcore *lcore, void *object)
{
    if (lcore != NULL)
        hsl_free(lcore, object);
    else
        hsl_heap_free(model.heap, object);
}

static struct live draw_and_remove(void)
{
    size_t count = model.objects.count;

    return count != 0 ? shadow_remove(&model.objects, draw(count)) : (struct live){0};
}

static void free_one(void)
{
    void *object = draw_and_remove().item.at;

    release(draw_lcore(), object);
}

/* Neighbours in the list often come from one bulk call. */
static void free_bulk(void)
{
    struct hsl_lcore *lcore = draw_lcore();
    size_t count = draw(MAX_BULK), end = draw(model.objects.count + 1), hole = draw(MAX_BULK);
    void *objects[MAX_BULK];

    if (lcore == NULL)
        return;
    for (size_t i = 0; i < count; i++)
        objects[i] = i != hole && end > 0 ? shadow_remove(&model.objects, --end).item.at : NULL;
    hsl_free_bulk(lcore, objects, count);
}

static void resize(void)
{
    struct live old = draw_and_remove();
    struct hsl_lcore *lcore = draw_lcore();
    size_t size = draw(2) == 0 ? draw_size() : old.size * draw(32) / 16, align = draw_align();
    int node = lcore != NULL ? HSL_NODE_ANY : (int)draw(MODEL_NODES + 1) - 1;
    uint64_t failed = old.item.size > MIB ? failures() : 0;
    char *object = lcore == NULL ? hsl_heap_realloc(model.heap, old.item.at, size, align, node)
                   : align == 16 ? hsl_realloc(lcore, old.item.at, size)
                                 : hsl_realloc_aligned(lcore, old.item.at, size, align);

    if (object == NULL) {
        if (lcore != NULL || node != HSL_NODE_ANY)
            verify_no_room(size, align, lcore != NULL ? node_for(lcore) : node);
        if (old.item.at != NULL) {
            item_verify(old.item, SIZE_MAX);
            accept(old.item.at, old.size, old.align, HSL_NODE_ANY)->resized = true;
        }
        return;
    }
    bool moved = object != old.item.at, slid = (size_t)(object - old.item.at) < old.item.size;

    old.item.at = object;
    item_verify(old.item, size);

    struct live *live =
        accept(object, size, align, moved && lcore && !slid ? node_for(lcore) : node);

    live->resized = true;
    verify_within_hugepage(live);
    verify(old.item.size <= MIB || failures() == failed,
           "a realloc that succeeded counts as failed");
}

/* However full the heap is, what was freed and flushed can be had again. */
static void free_and_retake(void)
{
    struct live old = draw_and_remove();
    struct hsl_lcore *lcore = draw_lcore();

    release(lcore, old.item.at);
    if (old.item.at == NULL || old.resized)
        return;
    int node = node_of_object(old.item.at);

    if (lcore != NULL)
        hsl_lcore_flush(lcore);

    void *object = lcore != NULL && hsl_lcore_node(lcore) == node
                       ? hsl_alloc_aligned(lcore, old.size, old.align)
                       : hsl_heap_alloc_on(model.heap, old.size, old.align, node);

    verify(object != NULL, "%zu bytes were freed and flushed, and then refused", old.size);
    accept(object, old.size, old.align, model.spill ? HSL_NODE_ANY : node);
}

static void on_misuse(const struct hsl_misuse *report, UNUSED void *context)
{
    verify(misuse_is_expected, "%p: %s", report->pointer, report->cause);
    misuse_is_expected = false;
    misuse = *report;
}

static void expect_misuse(char *pointer, enum hsl_misuse_kind kind)
{
    misuse_is_expected = true;
    release(draw_lcore(), pointer);
    verify(!misuse_is_expected, "freeing %p was not reported", (void *)pointer);
    verify(misuse.kind == kind && misuse.pointer == pointer, "%p: %s", (void *)pointer,
           misuse.cause);
}

static void commit_misuse(void)
{
    struct live old = draw_and_remove();

    if (old.item.at == NULL)
        return;
    if (old.size > 16)
        expect_misuse(old.item.at + 16 * (1 + draw((old.size - 1) / 16)), HSL_MISUSE_INNER_POINTER);
    release(draw_lcore(), old.item.at);
    expect_misuse(old.item.at, HSL_MISUSE_DOUBLE_FREE);
}

static void plan_a_failure(void)
{
    struct hsl_lcore *lcore = draw_lcore();
    unsigned nth = 1 + (unsigned)draw(4);

    if (lcore != NULL)
        hsl_lcore_fail_nth(lcore, nth);
    else
        hsl_heap_fail_nth(model.heap, nth);
    while (nth-- > 0) {
        void *object =
            lcore != NULL ? hsl_alloc(lcore, 40) : hsl_heap_alloc_on(model.heap, 40, 16, 0);

        verify(nth > 0 || object == NULL, "the planned failure did not come");
        if (nth > 0 && object == NULL)
            verify_no_room(40, 16, lcore != NULL ? node_for(lcore) : 0);
        release(lcore, object);
    }
}

/* More objects than the shadow holds come and go, so that a stack deepens and moves the others. */
static void swing(void)
{
    static struct item items[MAX_SWING];
    struct hsl_lcore *lcore = draw_lcore();
    size_t size = draw(100), align = (size_t)16 << draw(2), wanted = draw(MAX_SWING);

    for (size_t round = 0; lcore != NULL && round < 3; round++) {
        size_t count = 0;

        for (void *object; count < wanted && (object = hsl_alloc_aligned(lcore, size, align));)
            items[count++] = item_stamp(object, size, ++model.serial);
        if (count < wanted)
            verify_no_room(size, align, node_for(lcore));
        while (count-- > 0) {
            item_verify(items[count], SIZE_MAX);
            hsl_free(lcore, items[count].at);
        }
    }
}

static void change_lcore(void)
{
    struct hsl_lcore **lcore = &model.lcores[draw(MODEL_LCORES)];
    struct hsl_lcore_stats stats;

    if (*lcore == NULL || draw(2) == 0) {
        hsl_lcore_detach(*lcore);
        *lcore = draw(8) != 7 ? rig_attach(model.heap, draw(4) == 3) : NULL;
    } else {
        hsl_lcore_flush(*lcore);
        verify(hsl_stats_lcore(model.heap, hsl_lcore_id(*lcore), &stats) == 0 && stats.cached == 0,
               "a flushed lcore caches something");
    }
}

/* Regions begin and end anywhere on a 4 KiB page. */
static size_t draw_region(char **address)
{
    *address = memory + regions++ * REGION_SPACING + draw(512) * 4 * KIB;
    return (2 * MIB << draw(5)) + draw(512) * 4 * KIB;
}

static void grow(int node)
{
    char *address;
    size_t bytes = draw_region(&address);

    rig_grow(model.heap, node, address, bytes);
}

static void visit(void *object, size_t size, UNUSED void *context)
{
    const struct live *live = shadow_find(object);

    verify(live != NULL && live->item.at == object && live->item.size == size,
           "the walk found %zu bytes at %p, which are no live object", size, object);
}

static void audit(void)
{
    size_t walked = hsl_heap_walk(model.heap, visit, NULL), bytes = 0;

    verify(walked == model.objects.count, "the walk found %zu objects of %zu", walked,
           model.objects.count);
    for (size_t i = 0; i < model.objects.count; i++)
        bytes += model.objects.at[i]->item.size;
    verify(rig_stats(model.heap, HSL_NODE_ANY).in_use >= bytes, "in_use is below %zu", bytes);
    verify_consistent(model.heap);
}

static void rare_step(void)
{
    size_t choice = draw(16);

    if (choice == 0 && regions < MAX_REGIONS)
        grow((int)draw(MODEL_NODES));
    else if (choice < 3)
        audit();
    else if (choice < 5)
        swing();
    else if (choice < 9)
        plan_a_failure();
    else
        change_lcore();
}

static void open_model(void)
{
    char *address;

    if (memory == NULL)
        memory = rig_map(MAX_REGIONS * REGION_SPACING);
    regions = 0;
    model.spill = draw(4) == 3;

    size_t bytes = draw_region(&address);

    model.heap = rig_heap(address, bytes, model.spill);
    model.heap->on_misuse = on_misuse;
    grow(1);
    for (int i = 0; i < MODEL_LCORES; i++)
        model.lcores[i] = rig_attach(model.heap, i == MODEL_LCORES - 1);
}

static void close_model(void)
{
    audit();
    model_pools_end();
    while (model.objects.count > 0)
        release(model.lcores[0], draw_and_remove().item.at);
    for (int i = 0; i < MODEL_LCORES; i++)
        hsl_lcore_detach(model.lcores[i]);
    verify_empty(model.heap);
    rig_close(model.heap);
    verify(madvise(memory, regions * REGION_SPACING, MADV_DONTNEED) == 0, "cannot clear the heap");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const steps[])(void) = {
        allocate,  allocate,      allocate,        allocate,        allocate_bulk, free_one,
        free_one,  free_one,      free_bulk,       resize,          resize,        free_and_retake,
        rare_step, commit_misuse, model_pool_step, model_pool_step,
    };

    model = (struct model){.input = data, .end = data + size};
    open_model();
    while (model.input < model.end)
        steps[draw(COUNT_OF(steps))]();
    close_model();
    return 0;
}
