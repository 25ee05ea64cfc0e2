/* SPDX-License-Identifier: BSD-3-Clause */
/* The input is a program of calls on one heap, and each result is held against a shadow map. */
#include <errno.h>
#include <sys/mman.h>

#include <hugeslab/debug.h>

#include "fuzz.h"
#include "judge.h"
#include "node/heap.h"

#define MAX_REGIONS 4
#define REGION_SPACING (40 * MIB)

static char *memory;
static unsigned regions;
static struct hsl_misuse misuse;
static bool misuse_is_expected;

static uint64_t failures(void)
{
    return rig_stats(model.heap, HSL_NODE_ANY).events.failed_allocations;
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
    verify_zero(object, zeroed ? size : 0);
    verify_fresh_part(object, size);
    verify_within_hugepage(accept(object, size, align, node));
}

static void allocate_bulk(void)
{
    struct hsl_lcore *lcore = draw_lcore();
    size_t size = draw_size(), count = min_size(draw(MAX_BULK), MAX_LIVE - model.objects.count);
    size_t align = draw(2) == 0 ? draw_align() : CACHE_LINE, kind = draw(4);
    void *objects[MAX_BULK];

    if (lcore == NULL)
        return;
    align = kind < 2 ? 16 : align;
    count = min_size(count, 1 + 2 * MIB / max_size(size, 1));

    /* If a failed call kept anything, the next audit finds it. */
    int result = kind < 2    ? hsl_alloc_bulk(lcore, size, objects, count)
                 : kind == 2 ? hsl_alloc_bulk_aligned(lcore, size, align, objects, count)
                             : hsl_zalloc_bulk(lcore, size, align, objects, count);

    verify(result == 0 || result == -ENOMEM, "a bulk allocation returned %d", result);
    for (size_t i = 0; result == 0 && i < count; i++) {
        verify_zero(objects[i], kind == 3 ? size : 0);
        verify_within_hugepage(accept(objects[i], size, align, node_for(lcore)));
    }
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
    size_t charge = old.budget != NULL ? rig_charge(model.heap, old.item.at) : 0;
    uint64_t failed = old.item.size > MIB ? failures() : 0;
    char *object = lcore == NULL ? hsl_heap_realloc(model.heap, old.item.at, size, align, node)
                   : align == 16 ? hsl_realloc(lcore, old.item.at, size)
                                 : hsl_realloc_aligned(lcore, old.item.at, size, align);

    bool refused = old.budget != NULL && model_budget_refused(old.budget, size, align, 1);

    if (object == NULL) {
        verify(!refused || size > old.size || align > old.align,
               "a budget refused to let an object shrink");
        if (!refused && (lcore != NULL || node != HSL_NODE_ANY))
            verify_no_room(size, align, lcore != NULL ? node_for(lcore) : node);
        if (old.item.at != NULL) {
            item_verify(old.item, SIZE_MAX);

            struct live *live = accept(old.item.at, old.size, old.align, HSL_NODE_ANY);

            live->resized = true;
            live->budget = old.budget;
        }
        return;
    }
    bool moved = object != old.item.at, slid = (size_t)(object - old.item.at) < old.item.size;

    old.item.at = object;
    item_verify(old.item, size);

    struct live *live =
        accept(object, size, align, moved && lcore && !slid ? node_for(lcore) : node);

    live->resized = true;
    live->budget = old.budget;
    if (old.budget != NULL && rig_charge(model.heap, object) > charge)
        model_budget_verify_within(old.budget);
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

static void change_lcore(void)
{
    struct hsl_lcore **lcore = &model.lcores[draw(MODEL_LCORES)];
    struct hsl_lcore_stats stats;
    struct hsl_error error = {0};

    if (*lcore == NULL || draw(2) == 0) {
        hsl_lcore_detach(*lcore);
        /* A full heap may have no room for another handle, while one sleeps. */
        *lcore = draw(8) != 7 ? hsl_lcore_attach(model.heap, draw(4) == 3, &error) : NULL;
        verify(error.code == 0 || (error.code == ENOMEM && model.sleeper != NULL), "%s",
               error.message);
    } else {
        hsl_lcore_flush(*lcore);
        verify(hsl_stats_lcore(model.heap, hsl_lcore_id(*lcore), &stats) == 0 && stats.cached == 0,
               "a flushed lcore caches something");
    }
}

/* An lcore is parked and takes no part, or the one that was comes back in place of another. */
static void change_sleeper(void)
{
    struct hsl_lcore **lcore = &model.lcores[draw(MODEL_LCORES)], *woken = model.sleeper;

    if (woken != NULL)
        hsl_lcore_unpark(woken);
    if (*lcore != NULL)
        hsl_lcore_park(*lcore);
    model.sleeper = *lcore;
    *lcore = woken;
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
    model_budgets_audit();
}

static void rare_step(void)
{
    size_t choice = draw(16);

    if (choice == 0 && regions < MAX_REGIONS)
        grow((int)draw(MODEL_NODES));
    else if (choice < 3)
        audit();
    else if (choice < 7)
        model_pattern_step();
    else if (choice < 9)
        plan_a_failure();
    else if (choice < 11)
        change_sleeper();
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
    hsl_lcore_detach(model.sleeper);
    model_budgets_audit();
    verify_empty(model.heap);
    rig_close(model.heap);
    verify(madvise(memory, regions * REGION_SPACING, MADV_DONTNEED) == 0, "cannot clear the heap");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const steps[])(void) = {
        allocate,        allocate,          allocate,          allocate,      allocate_bulk,
        free_one,        free_one,          free_one,          free_bulk,     resize,
        resize,          free_and_retake,   rare_step,         commit_misuse, model_pool_step,
        model_pool_step, model_budget_step, model_budget_step,
    };

    model = (struct model){.input = data, .end = data + size};
    open_model();
    while (model.input < model.end)
        steps[draw(COUNT_OF(steps))]();
    close_model();
    return 0;
}
