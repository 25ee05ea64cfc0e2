/* SPDX-License-Identifier: BSD-3-Clause */
/* Making, finding and listing budgets, and allocating from them. */
#include "heap/budget.h"

#include <errno.h>

#include "base/error.h"
#include "heap/object.h"
#include "lcore/reclaim.h"
#include "node/owners.h"
#include "node/runs.h"
#include "pool/elastic.h"

/* NOLINTBEGIN(misc-redundant-expression): equal by design */
_Static_assert(HSL_MAX_BUDGETS == REGISTRY_IDS, "a budget's id is its place in the registry");
_Static_assert(HSL_BUDGET_NAME_SIZE == REGISTRY_NAME_SIZE, "the registry holds a budget's name");
/* NOLINTEND(misc-redundant-expression) */

#define BOOK_SLABS divide_up(sizeof(struct budgets), SLAB_BYTES)

static void keep_memory(__attribute__((unused)) struct registry_item *item)
{
}

/* Its `registry` is NULL before the heap's first budget. */
static struct registrar registrar_for(const struct shared_heap *shared, int pid)
{
    struct budgets *budgets = atomic_load(&shared->budgets);

    return (struct registrar){budgets != NULL ? &budgets->registry : NULL, pid, NULL, keep_memory};
}

static struct budget *budget_of_item(const struct registry_item *item)
{
    return item != NULL ? (struct budget *)((char *)item - offsetof(struct budget, item)) : NULL;
}

/* The slabs that the first budget takes from a node. */
static size_t slabs_needed(const struct node *node)
{
    size_t slabs = node->id == node->shared->first_node ? BOOK_SLABS : 0;

    FOR_EACH_REGION(region, &node->arena)
        slabs += region->superslab_count;
    return slabs;
}

static int open_books(struct hsl_heap *heap, struct hsl_error *error)
{
    struct shared_heap *shared = heap->shared;

    for (uint64_t nodes = atomic_load(&shared->node_mask); nodes != 0; nodes &= nodes - 1) {
        struct node *node = node_by_id(shared, __builtin_ctzll(nodes));

        for (unsigned step = 0; hsl_arena_free_slabs(&node->arena) < slabs_needed(node) &&
                                hsl_pools_make_room(heap, NULL, node, &step);)
            continue;
        if (hsl_arena_free_slabs(&node->arena) < slabs_needed(node) &&
            atomic_load(&shared->budgets) == NULL)
            return hsl_error_set(error, ENOMEM,
                                 "a heap's first budget needs %zu KiB of node %d for tables, and "
                                 "%zu are in free slabs; create it earlier, or grow the heap",
                                 slabs_needed(node) * SLAB_BYTES / KIB, node->id,
                                 hsl_arena_free_slabs(&node->arena) * SLAB_BYTES / KIB);
    }
    struct run run = hsl_supply_claim(node_by_id(shared, shared->first_node), NULL, SLAB_METADATA,
                                      BOOK_SLABS, 1);

    if (run.region == NULL && atomic_load(&shared->budgets) == NULL)
        return hsl_error_set(error, ENOMEM,
                             "a heap's first budget needs %zu KiB in one piece; create it earlier, "
                             "or grow the heap",
                             BOOK_SLABS * SLAB_BYTES / KIB);
    if (run.region != NULL &&
        !atomic_compare_exchange_strong(&shared->budgets, &(struct budgets *){NULL},
                                        memset(run_address(run), 0, sizeof(struct budgets))))
        hsl_supply_release(NULL, run);
    /* If others have taken the slabs meanwhile, a table is made when it is first needed. */
    hsl_owners_provide_all(shared);
    return 0;
}

/* An id whose last budget has left no objects, or REGISTRY_IDS. */
static unsigned reserve_id(const struct registrar *registrar, const struct shared_heap *shared)
{
    uint16_t passed[REGISTRY_IDS];
    size_t count = 0;
    unsigned id;

    while ((id = hsl_registry_reserve(registrar)) != REGISTRY_IDS) {
        const struct budget *budget = budget_by_number(shared, id + 1);

        if (atomic_load(&budget->charged) == 0 || hsl_budget_used(&budget->hot) == 0)
            break;
        passed[count++] = (uint16_t)id;
    }
    while (count > 0)
        hsl_registry_close(registrar, passed[--count]);
    return id;
}

struct hsl_budget *hsl_budget_create(struct hsl_heap *heap, const char *name, size_t limit,
                                     struct hsl_error *error)
{
    struct shared_heap *shared = heap->shared;
    size_t length = name != NULL ? strnlen(name, HSL_BUDGET_NAME_SIZE) : 0;

    if (length == HSL_BUDGET_NAME_SIZE) {
        hsl_error_set(error, EINVAL, "a budget's name has at most %d bytes",
                      HSL_BUDGET_NAME_SIZE - 1);
        return NULL;
    }
    if (atomic_load(&shared->budgets) == NULL && open_books(heap, error) != 0)
        return NULL;
    struct registrar registrar = registrar_for(shared, heap->pid);
    unsigned id = reserve_id(&registrar, shared);

    if (id == REGISTRY_IDS) {
        hsl_error_set(
            error, EMFILE,
            "a heap has at most %d budgets, destroyed ones that still have objects included",
            HSL_MAX_BUDGETS);
        return NULL;
    }
    struct budget *budget = budget_by_number(shared, id + 1);

    /* Lcores may still hold credit of the id's last budget. They keep it, under the new limit. */
    if (atomic_load(&budget->charged) == 0) {
        budget->shared = shared;
        budget->hot.number = id + 1;
        budget->hot.tag_offset = ((id + 1) << TAG_BUDGET_SHIFT) * HSL_TAG_FACTOR;
    }
    copy_sized(budget->item.name, sizeof(budget->item.name), name, length);
    atomic_store(&budget->peak, 0);
    atomic_store(&budget->refusals, 0);
    hsl_budget_set_limit(&budget->hot, limit);
    hsl_registry_fill(&registrar, id, &budget->item);
    if (hsl_registry_publish(&registrar, id))
        return &budget->hot;
    hsl_registry_close(&registrar, id);
    hsl_error_set(error, EEXIST, "the heap already has a budget named \"%s\"", name);
    return NULL;
}

void hsl_budget_close(struct hsl_budget *hot, int pid)
{
    struct registrar registrar = registrar_for(budget_of(hot)->shared, pid);

    hsl_registry_close(&registrar, hot->number - 1);
}

void hsl_budgets_recover(const struct hsl_heap *heap, int dead_pid)
{
    struct registrar registrar = registrar_for(heap->shared, heap->pid);

    if (registrar.registry != NULL)
        hsl_registry_recover(&registrar, dead_pid);
}

struct hsl_budget *hsl_budget_find(const struct hsl_heap *heap, const char *name)
{
    struct registrar registrar = registrar_for(heap->shared, heap->pid);

    if (registrar.registry == NULL)
        return NULL;
    return (struct hsl_budget *)budget_of_item(hsl_registry_find(&registrar, name));
}

int hsl_stats_budget_sized(const struct hsl_heap *heap, unsigned id, struct hsl_budget_stats *stats,
                           size_t size)
{
    if (id >= budget_numbers(heap->shared))
        return -ERANGE;
    struct registrar registrar = registrar_for(heap->shared, heap->pid);
    struct pin pin = hsl_registry_pin(&registrar, id, PIN_TO_READ);
    const struct budget *budget = budget_of_item(pin.item);

    if (budget == NULL)
        return -ENOENT;
    struct hsl_budget_stats sum = {
        .limit = atomic_load(&budget->limit),
        .used = hsl_budget_used(&budget->hot),
        .refusals = (uint64_t)PEEK(budget->refusals),
    };

    sum.high_water = max_size(atomic_load(&budget->peak) * GRANULE, sum.used);
    memcpy(sum.name, budget->item.name, sizeof(sum.name));
    hsl_registry_unpin(&registrar, pin);
    copy_sized(stats, size, &sum, sizeof(sum));
    return 0;
}

#define REQUEST(of_budget, of_size, of_align, of_caller)                                           \
    (&(struct request){.size = (of_size),                                                          \
                       .align = (of_align),                                                        \
                       .node = HSL_NODE_ANY,                                                       \
                       .budget = budget_of(of_budget),                                             \
                       .caller = (of_caller)})

/* The owner's entry for a stack's newest object, if its slab has held one of a budget before. */
HSL_PRIVATE uint16_t *entry_for_newest(const struct lcore *lcore, const struct hsl_stack *stack)
{
    const void *object = stack->top[-1];
    const struct hsl_slab *slab = hsl_window_slab(&lcore->hot, object);

    if (HSL_UNLIKELY(slab == NULL) || HSL_UNLIKELY(!slab_is_detoured(slab, object)))
        return NULL;
    return owner_entry(lcore->window, object);
}

HSL_PRIVATE void *enter(void *object, uint16_t *entry, const struct hsl_budget *budget)
{
    *entry = (uint16_t)budget->number;
    *(hsl_word *)object = 0;
    return object;
}

HSL_PRIVATE void *alloc_untagged_cached(struct lcore *lcore, struct hsl_budget *budget, size_t size)
{
    struct hsl_stack *stack = hsl_aligned_stack(&lcore->hot, size);
    uint16_t *entry = entry_for_newest(lcore, stack);
    void *object = HSL_LIKELY(entry != NULL) ? hsl_budget_pop(&lcore->hot, budget, stack) : NULL;

    return HSL_LIKELY(object != NULL) ? enter(object, entry, budget) : NULL;
}

/* As many of `count` objects as the cache has at hand. They have been paid for. */
static size_t pop_prepaid(struct lcore *lcore, const struct hsl_budget *budget, size_t size,
                          size_t align, void **objects, size_t count)
{
    size_t done = 0;

    if (hsl_is_tagged(size, align)) {
        struct hsl_stack *stack = hsl_tagged_stack(&lcore->hot, size);
        uint32_t tag = stack->tag + budget->tag_offset;

        for (; done < count && (objects[done] = hsl_stack_pop(stack)) != NULL; done++)
            *hsl_tag_of(objects[done]) = tag;
    } else if (hsl_is_on_a_line(size, align)) {
        struct hsl_stack *stack = hsl_aligned_stack(&lcore->hot, size);

        for (uint16_t *entry; done < count && (entry = entry_for_newest(lcore, stack)) != NULL;)
            objects[done++] = enter(hsl_stack_pop(stack), entry, budget);
    }
    return done;
}

__attribute__((noinline)) static void *alloc_uncached(struct lcore *lcore,
                                                      struct hsl_budget *budget, size_t size,
                                                      size_t align, const void *site)
{
    if (!align_is_valid(align))
        return NULL;
    return hsl_object_allocate(lcore->heap, lcore,
                               REQUEST(budget, size, align, CALLER_AT(site, NULL)));
}

HSL_PRIVATE void *alloc_out_of_line(struct hsl_lcore *hot, struct hsl_budget *budget, size_t size,
                                    size_t align)
{
    void *object =
        hsl_is_on_a_line(size, align) ? alloc_untagged_cached(lcore_of(hot), budget, size) : NULL;

    return HSL_LIKELY(object != NULL)
               ? object
               : alloc_uncached(lcore_of(hot), budget, size, align, RETURN_ADDRESS);
}

void *HSL_FOR_LAYOUT(hsl_budget_alloc_slow)(struct hsl_lcore *hot, struct hsl_budget *budget,
                                            size_t size, size_t align)
{
    return alloc_out_of_line(hot, budget, size, align);
}

void *hsl_budget_zalloc(struct hsl_lcore *hot, struct hsl_budget *budget, size_t size, size_t align)
{
    void *object = hsl_budget_alloc_cached(hot, budget, size, align);

    if (object == NULL)
        object = alloc_out_of_line(hot, budget, size, align);
    return object != NULL ? memset(object, 0, size) : NULL;
}

int hsl_budget_alloc_bulk(struct hsl_lcore *hot, struct hsl_budget *budget, size_t size,
                          size_t align, void **objects, size_t count)
{
    struct lcore *lcore = lcore_of(hot);
    struct request *request = REQUEST(budget, size, align, CALLER);
    size_t total, done = 0;

    if (!align_is_valid(align))
        return -EINVAL;
    /* All at once, so that a call that will be refused takes nothing from others meanwhile. */
    request->prepaid = hsl_object_granules(lcore->heap, request);
    if (__builtin_mul_overflow(request->prepaid, count, &total))
        total = SIZE_MAX / 2;
    if (!hsl_pools_charge(lcore->heap, lcore, request->budget, total))
        return -EDQUOT;
    for (; (done += pop_prepaid(lcore, budget, size, align, objects + done, count - done)) < count;
         done++) {
        if ((objects[done] = hsl_object_allocate(lcore->heap, lcore, request)) == NULL) {
            hsl_budget_repay(request->budget, lcore, (count - done) * request->prepaid);
            hsl_free_bulk(hot, objects, done);
            return -ENOMEM;
        }
    }
    return 0;
}

void *hsl_heap_budget_alloc(struct hsl_heap *heap, struct hsl_budget *budget, size_t size,
                            size_t align)
{
    return align_is_valid(align)
               ? hsl_object_allocate(heap, NULL, REQUEST(budget, size, align, CALLER))
               : NULL;
}
