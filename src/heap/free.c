/* SPDX-License-Identifier: BSD-3-Clause */
/* Freeing, behind the inline path. */
#include "debug/sample.h"
#include "debug/watch.h"
#include "heap/object.h"
#include "lcore/cache.h"
#include "lcore/large.h"
#include "lcore/queue.h"
#include "lcore/reclaim.h"
#include "node/supply.h"

/* Checks a located object and marks it free. */
HSL_PRIVATE int retire(const struct shared_heap *shared, void *pointer, struct object *object,
                       const void *site)
{
    if (HSL_UNLIKELY(shared->checked))
        return hsl_watch_close(shared, pointer, object, site);
    int misuse = object_check(shared, pointer, object);

    if (HSL_UNLIKELY(misuse != NO_MISUSE))
        return misuse;
    if (class_is_tagged(object->size_class))
        *hsl_tag_of(pointer) = 0;
    else if (object->size_class != CLASS_LARGE)
        *(hsl_word *)pointer = free_mark(shared, pointer);
    return NO_MISUSE;
}

static void repay(const struct shared_heap *shared, struct lcore *lcore, void *pointer,
                  struct object *object, size_t kept)
{
    object_find_budget(shared, pointer, object);
    if (object->budget == 0)
        return;
    uint16_t *entry = object_owner(shared, pointer, object);

    if (entry != NULL)
        *entry = 0;
    if (object_granules(object) > kept)
        hsl_budget_repay(budget_by_number(shared, object->budget), lcore,
                         object_granules(object) - kept);
}

static void keep(struct lcore *lcore, void *pointer, const struct object *object)
{
    if (object->size_class == CLASS_LARGE) {
        count_add_alone(&lcore->account.frees, 1);
        hsl_large_put(lcore, object->run);
        return;
    }
    lcore_set_window(lcore, object->run.region);
    if (object->size_class < FIRST_BIG_CLASS && !lcore_is_diverted(&lcore->hot))
        hsl_queue_add(&lcore->hot, pointer, object->size_class);
    else
        cache_put(lcore, object->size_class, pointer);
}

HSL_PRIVATE void give(struct lcore *lcore, void *pointer, const struct object *object,
                      bool may_keep)
{
    struct node *home = node_of(object->run.region);
    struct account *account = lcore_account(lcore);

    if (lcore != NULL && lcore->node == home && may_keep) {
        keep(lcore, pointer, object);
    } else if (lcore != NULL && object->size_class < FIRST_BIG_CLASS) {
        hsl_queue_add_foreign(lcore, home, object->size_class, pointer);
    } else {
        if (account != NULL)
            count_add_alone(&account->frees, 1);
        if (object->size_class == CLASS_LARGE)
            hsl_supply_release(account, object->run);
        else
            hsl_supply_give(home, account, object->size_class, &(void *){pointer}, 1);
    }
}

__attribute__((noinline)) void hsl_object_free(struct hsl_heap *heap, struct lcore *lcore,
                                               void *pointer, size_t kept, const void *site)
{
    struct object object;

    if (pointer == NULL || !lcore_enter(lcore))
        return;
    int misuse = object_locate(heap->shared, pointer, &object);

    if (HSL_LIKELY(misuse == NO_MISUSE))
        misuse = retire(heap->shared, pointer, &object, site);
    if (HSL_LIKELY(misuse == NO_MISUSE)) {
        if (atomic_load(&heap->shared->budgets) != NULL)
            repay(heap->shared, lcore, pointer, &object, kept);
        give(lcore_if_ready(lcore), pointer, &object,
             profile_of(heap->shared) == NULL || hsl_sample_end(heap, lcore, pointer, &object));
    }
    lcore_leave(lcore);
    if (HSL_UNLIKELY(misuse != NO_MISUSE))
        hsl_misuse_report(heap, misuse, pointer, object.room);
}

/* Apart, so that the paths below end in a jump wherever they call, and save no registers. */
__attribute__((noinline)) static void free_in_full(struct lcore *lcore, void *pointer,
                                                   const void *site)
{
    hsl_object_free(lcore->heap, lcore, pointer, 0, site);
}

/* The inline path, for a tag that names a budget, while the lcore's credit has room. */
HSL_PRIVATE void free_charged(struct lcore *lcore, void *pointer)
{
    uint32_t value = hsl_tag_class(&lcore->hot, pointer);
    size_t size_class = value & 0xff, number = value >> TAG_BUDGET_SHIFT;

    if (HSL_UNLIKELY(number > HSL_MAX_BUDGETS) || HSL_UNLIKELY(size_class >= TAGGED_CLASSES) ||
        HSL_UNLIKELY(!budget_repay_cached(lcore, number, lcore->stacks[size_class].granules))) {
        free_in_full(lcore, pointer, FREE_SITE);
        return;
    }
    *hsl_tag_of(pointer) = 0;
    hsl_queue_add(&lcore->hot, pointer, (uint32_t)size_class);
}

/* The same for a live slot in a slab with SLAB_DETOUR: a big object, or perhaps one of a budget. */
HSL_PRIVATE void free_detoured(struct lcore *lcore, void *pointer)
{
    const struct hsl_slab *slab = hsl_window_slab(&lcore->hot, pointer);
    uint64_t mark = lcore->hot.free_mark ^ (uintptr_t)pointer;
    uint32_t facts;

    if (HSL_UNLIKELY(slab == NULL) ||
        HSL_UNLIKELY(
            !hsl_slab_admits(slab, hsl_slab_offset(slab, pointer) & ~SLAB_DETOUR, &facts)) ||
        HSL_UNLIKELY(*(hsl_word *)pointer == mark)) {
        free_in_full(lcore, pointer, FREE_SITE);
        return;
    }
    unsigned size_class = facts & 0xff;
    uint16_t *entry = owner_entry(lcore->window, pointer);

    if (entry != NULL && *entry != 0) {
        if (HSL_UNLIKELY(!budget_repay_cached(lcore, *entry, lcore->stacks[size_class].granules))) {
            free_in_full(lcore, pointer, FREE_SITE);
            return;
        }
        *entry = 0;
    }
    *(hsl_word *)pointer = lcore->hot.free_mark ^ (uintptr_t)pointer;
    if (size_class < FIRST_BIG_CLASS)
        hsl_queue_add(&lcore->hot, pointer, size_class);
    else
        cache_put(lcore, size_class, pointer);
}

void HSL_FOR_LAYOUT(hsl_free_slow)(struct hsl_lcore *hot, void *object)
{
    if ((uintptr_t)object & hot->tag_bit)
        free_charged(lcore_of(hot), object);
    else
        free_detoured(lcore_of(hot), object);
}

void hsl_heap_free(struct hsl_heap *heap, void *object)
{
    hsl_object_free(heap, NULL, object, 0, FREE_SITE);
}
