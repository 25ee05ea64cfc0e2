/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocation, behind the inline path. */
#include <hugeslab/debug.h>

#include "debug/sample.h"
#include "debug/watch.h"
#include "heap/object.h"
#include "lcore/cache.h"
#include "lcore/large.h"
#include "lcore/reclaim.h"
#include "node/supply.h"
#include "pool/pool.h"

/* Before it refuses, a call searches at most this often while others are reshaping spans. */
#define LAST_SEARCHES 8

/* What is looked for, and by whom. */
struct search {
    struct lcore *lcore; /* NULL: none, or its cache is lent */
    const struct hsl_heap *heap;
    size_t size; /* with any guard zone */
    size_t align;
    unsigned size_class;
    bool exact; /* it has been charged, so a longer run will not do */
};

static void *take_large(struct node *node, const struct search *search, bool insist)
{
    size_t slabs = divide_up(max_size(search->size, 1), SLAB_BYTES);
    size_t align = divide_up(search->align, SLAB_BYTES);
    struct lcore *lcore = search->lcore;
    struct run run = {0};

    if (search->size > node_capacity(node))
        return NULL;
    if (lcore != NULL && lcore->node == node)
        run = hsl_large_get(lcore, slabs, align);
    if (run.region == NULL)
        run = (insist ? hsl_supply_claim_anywhere : hsl_supply_claim)(node, lcore_account(lcore),
                                                                      SLAB_LARGE, slabs, align);
    return run.region != NULL ? run_address(run) : NULL;
}

static void *take(struct node *node, const struct search *search, bool insist)
{
    struct account *account = lcore_account(search->lcore);
    void *object = NULL;

    if (search->size_class == CLASS_LARGE)
        return take_large(node, search, insist);
    if (account_with(account, node) != NULL) {
        object = hsl_cache_get(search->lcore, search->size_class, search->align);
        /* A cached guest may lie on no more than a cache line. */
        if (HSL_LIKELY(((uintptr_t)object & (search->align - 1)) == 0))
            return object;
        hsl_supply_give(node, account, search->size_class, &object, 1);
    }
    return hsl_supply_take(node, account, search->size_class, search->align, &object, 1) != 0
               ? object
               : NULL;
}

/* The one long path. It stops at the first step that makes room. */
__attribute__((noinline)) static void *take_last_resort(struct node *node,
                                                        const struct search *search)
{
    void *object;

    hsl_reclaim_own(node, search->lcore);
    if ((object = take(node, search, false)) != NULL)
        return object;
    FOR_EACH_LCORE(other, node->shared) {
        if (other->node == node && hsl_reclaim_from(other, search->lcore, search->heap->pid) &&
            (object = take(node, search, false)) != NULL)
            return object;
    }
    while (hsl_pools_give_back(search->heap, search->lcore, node)) {
        if ((object = take(node, search, false)) != NULL)
            return object;
    }
    for (unsigned searches = 1;; searches++) {
        uint64_t noted = supply_reshaping(node);

        if ((object = take(node, search, true)) != NULL || searches == LAST_SEARCHES ||
            !hsl_supply_may_have_missed(node, noted))
            return object;
    }
}

static void *take_on(struct node *node, const struct search *search)
{
    void *object = take(node, search, false);

    if (HSL_LIKELY(object != NULL) || search->size > node_capacity(node))
        return object;
    return take_last_resort(node, search);
}

/* From the other nodes in turn. Sets `*node` to the one that served. */
static void *spill(struct node **node, const struct search *search)
{
    for (int step = 1; step < HSL_MAX_NODES; step++) {
        struct node *other = node_by_id((*node)->shared, ((*node)->id + step) % HSL_MAX_NODES);
        void *object = other != NULL ? take_on(other, search) : NULL;

        if (object != NULL) {
            *node = other;
            return object;
        }
    }
    return NULL;
}

static bool failure_is_due(struct shared_heap *shared, struct lcore *lcore)
{
    if (lcore == NULL)
        return PEEK(shared->fail_countdown) > 0 && count_add(&shared->fail_countdown, -1) == 0;
    if (lcore->fail_countdown == 0 || --lcore->fail_countdown != 0)
        return false;
    hsl_handle_route(lcore);
    return true;
}

void hsl_lcore_fail_nth(struct hsl_lcore *hot, unsigned nth)
{
    lcore_of(hot)->fail_countdown = nth;
    hsl_handle_route(lcore_of(hot));
}

void hsl_heap_fail_nth(struct hsl_heap *heap, unsigned nth)
{
    POKE(heap->shared->fail_countdown, nth);
}

static struct search plan(const struct hsl_heap *heap, struct lcore *lcore,
                          const struct request *request)
{
    size_t size = request->size, align = request->align;

    if (heap->shared->checked) {
        /* Only its guard zone may reach into another hugepage. */
        if (size <= SUPERSLAB_BYTES && size + WATCH_GUARD_BYTES > SUPERSLAB_BYTES)
            align = SUPERSLAB_BYTES;
        size = min_size(size, SIZE_MAX - WATCH_GUARD_BYTES) + WATCH_GUARD_BYTES;
    }
    /* The table of owners has one entry for each cache line. */
    if (request->budget != NULL && (align > TAGGED_ALIGN || heap->shared->checked))
        size = max_size(size, GRANULE + 1);
    return (struct search){lcore_if_ready(lcore),  heap, size, align, hsl_class_for(size, align),
                           request->budget != NULL};
}

static size_t granules_for(const struct search *search)
{
    if (search->size_class != CLASS_LARGE)
        return class_granules(search->size_class);
    return divide_up(clamp_size(search->size, 1, SIZE_MAX / 2), SLAB_BYTES) * SLAB_GRANULES;
}

size_t hsl_object_granules(const struct hsl_heap *heap, const struct request *request)
{
    struct search search = plan(heap, NULL, request);

    return granules_for(&search);
}

void hsl_object_count_failure(struct hsl_heap *heap, struct lcore *lcore,
                              const struct request *request)
{
    struct node *node = hsl_node_choose(heap->shared, lcore, request->node);
    struct search search = plan(heap, lcore, request);

    if (node != NULL)
        hsl_tally(node, lcore_account(search.lcore), search.size_class, TALLY_FAILURES, 1);
}

/* Sets `*node` and `*search` to what served. */
static void *find(const struct hsl_heap *heap, struct node **node, struct search *search,
                  const struct request *request)
{
    const struct shared_heap *shared = heap->shared;
    void *object;

    if (HSL_UNLIKELY(request->spare != 0) && !shared->checked && !search->exact &&
        request->size + request->spare > request->size) {
        struct search ample = plan(
            heap, search->lcore,
            &(struct request){.size = request->size + request->spare, .align = request->align});

        if ((object = take(*node, &ample, false)) != NULL) {
            *search = ample;
            return object;
        }
    }
    object = take_on(*node, search);
    if (HSL_UNLIKELY(object == NULL) &&
        (request->node == HSL_NODE_NEAREST || (request->node == HSL_NODE_ANY && shared->spill)))
        object = spill(node, search);
    return object;
}

/*
 * A large object may begin where a small one was free, so its first word may hold that one's mark.
 * Copied back there one day, it would make a live object look free, so it is cleared. Memory that
 * was never used has no mark, and is left untouched: under the malloc drop-in it may not be there
 * yet.
 */
static bool may_hold_a_mark(const struct shared_heap *shared, const void *object)
{
    struct run run = run_at(&shared->regions, object);

    return run.slab < atomic_load(&run.region->dirty_end);
}

/* Enters the object's budget in the table of owners. If it cannot, gives the object back. */
static bool enter_owner(const struct search *search, void *object, const struct budget *budget)
{
    struct run place = run_at(&budget->shared->regions, object);
    struct account *account = lcore_account(search->lcore);
    bool large = search->size_class == CLASS_LARGE;

    while (!hsl_owners_provide(place.region, object)) {
        if (hsl_pools_give_back(search->heap, search->lcore, node_of(place.region)))
            continue;
        if (large)
            hsl_supply_release(account, place);
        else
            hsl_supply_give(node_of(place.region), account, search->size_class, &object, 1);
        return false;
    }
    if (!large)
        hsl_slab_detour(place);
    *owner_entry(place.region, object) = (uint16_t)budget->hot.number;
    return true;
}

/* Makes a live object of what was found. */
static bool hand_over(const struct hsl_heap *heap, const struct node *node,
                      const struct search *search, const struct request *request, void *object)
{
    const struct shared_heap *shared = heap->shared;

    if (class_is_tagged(search->size_class) && !shared->checked) {
        *hsl_tag_of(object) = node_tag(node, search->size_class) +
                              (request->budget != NULL ? request->budget->hot.tag_offset : 0);
        return true;
    }
    if (request->budget != NULL && !enter_owner(search, object, request->budget))
        return false;
    if (shared->checked)
        hsl_watch_open(heap, object, request->size, request->caller->site);
    else if (search->size_class != CLASS_LARGE || may_hold_a_mark(shared, object))
        *(hsl_word *)object = 0;
    return true;
}

void *hsl_object_allocate(struct hsl_heap *heap, struct lcore *lcore, const struct request *request)
{
    struct node *node = hsl_node_choose(heap->shared, lcore, request->node);

    if (node == NULL || !lcore_enter(lcore))
        return NULL;
    struct search search = plan(heap, lcore, request);
    size_t due = request->budget != NULL
                     ? max_size(granules_for(&search), request->prepaid) - request->prepaid
                     : 0;

    if (due != 0 && !hsl_pools_charge(heap, lcore, request->budget, due)) {
        lcore_leave(lcore);
        return NULL;
    }
    void *object = failure_is_due(heap->shared, lcore) ? NULL : find(heap, &node, &search, request);

    if (HSL_UNLIKELY(object == NULL || !hand_over(heap, node, &search, request, object))) {
        object = NULL;
        if (due != 0)
            hsl_budget_repay(request->budget, lcore, due);
        if (request->short_of_memory != NULL)
            *request->short_of_memory = true;
        else
            hsl_object_count_failure(heap, lcore, request);
    } else {
        object = sample_offer(heap, lcore,
                              (struct allocation){.object = object,
                                                  .size = request->size,
                                                  .align = request->align,
                                                  .node = request->node,
                                                  .budget = request->budget,
                                                  .caller = request->caller});
    }
    lcore_leave(lcore);
    return object;
}

/* The inline path leaves these to a call: its table ends at 32 KiB. */
HSL_PRIVATE void *alloc_big_cached(struct lcore *lcore, size_t size, size_t align)
{
    if (size - HSL_ALIGNED_MAX - 1 >= UNTAGGED_MAX - HSL_ALIGNED_MAX || align > HSL_LINE ||
        lcore_is_diverted(&lcore->hot))
        return NULL;
    uint32_t unpicked = PEEK(lcore->sampler.calls.countdown);

    if (HSL_UNLIKELY(unpicked == 0))
        return NULL;
    void *object = hsl_stack_pop(&lcore->stacks[lcore->big_class[(size - 1) / BIG_STEP]]);

    if (HSL_LIKELY(object != NULL)) {
        *(hsl_word *)object = 0;
        POKE(lcore->sampler.calls.countdown, unpicked - 1);
    }
    return object;
}

void *hsl_object_allocate_uncached(struct lcore *lcore, size_t size, size_t align,
                                   const struct hsl_caller *caller)
{
    if (!align_is_valid(align))
        return NULL;
    void *object = alloc_big_cached(lcore, size, align);

    if (object != NULL)
        return object;
    return hsl_object_allocate(
        lcore->heap, lcore,
        &(struct request){.size = size, .align = align, .node = HSL_NODE_ANY, .caller = caller});
}

__attribute__((noinline)) static void *allocate_for(struct lcore *lcore, size_t size, size_t align,
                                                    const void *site)
{
    return hsl_object_allocate_uncached(lcore, size, align, CALLER_AT(site, NULL));
}

void *HSL_FOR_LAYOUT(hsl_alloc_slow)(struct hsl_lcore *hot, size_t size, size_t align)
{
    void *object = align_is_valid(align) ? alloc_big_cached(lcore_of(hot), size, align) : NULL;

    return object != NULL ? object : allocate_for(lcore_of(hot), size, align, RETURN_ADDRESS);
}

__attribute__((noinline)) static void *zero_for(struct lcore *lcore, size_t size, const void *site)
{
    void *object = hsl_object_allocate_uncached(lcore, size, TAGGED_ALIGN, CALLER_AT(site, NULL));

    return object != NULL ? memset(object, 0, size) : NULL;
}

void *hsl_zalloc(struct hsl_lcore *hot, size_t size)
{
    void *object = hsl_alloc_cached(hot, size);

    return HSL_LIKELY(object != NULL) ? memset(object, 0, size)
                                      : zero_for(lcore_of(hot), size, RETURN_ADDRESS);
}

void *hsl_heap_alloc_on(struct hsl_heap *heap, size_t size, size_t align, int node)
{
    if (!align_is_valid(align) || node < HSL_NODE_ANY)
        return NULL;
    return hsl_object_allocate(
        heap, NULL,
        &(struct request){.size = size, .align = align, .node = node, .caller = CALLER});
}
