/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Budgets: named limits on what a subsystem or tenant may have of a heap. Their objects are freed
 * and resized like any others, by any thread, and stay charged to their budget until they are
 * freed. Nothing here enters the kernel, and a stalled thread holds up no other.
 */
#ifndef HUGESLAB_BUDGET_H
#define HUGESLAB_BUDGET_H

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HSL_BUDGET_NAME_SIZE 32

struct hsl_budget;

/* Bytes, after rounding. */
struct hsl_budget_stats {
    char name[HSL_BUDGET_NAME_SIZE];
    uint64_t limit;
    uint64_t used;
    uint64_t high_water; /* of used, to within 1/16 of the limit */
    uint64_t refusals;   /* calls that failed because of the limit */
};

/*
 * `name` may be NULL. A heap's first budget takes 1/32 of it for tables. Fails with EINVAL, EEXIST
 * (the name), EMFILE (above HSL_MAX_BUDGETS) or ENOMEM.
 */
HSL_API struct hsl_budget *hsl_budget_create(struct hsl_heap *heap, const char *name, size_t limit,
                                             struct hsl_error *error);

/* Frees the name. Its objects stay valid, and its id is reused once they have gone. NULL is fine.
 */
HSL_API void hsl_budget_destroy(struct hsl_budget *budget);

/* NULL if there is none. Works in a process that joined the heap. */
HSL_API struct hsl_budget *hsl_budget_find(const struct hsl_heap *heap, const char *name);

/* From any thread. Below what is used, it refuses everything until enough has been freed. */
HSL_API void hsl_budget_set_limit(struct hsl_budget *budget, size_t limit);

/* From any thread; exact while nobody uses the budget. Time grows with the lcores. */
HSL_API size_t hsl_budget_used(const struct hsl_budget *budget);

/* Ids count from 0. Returns 0, -ENOENT if no budget has that id, or -ERANGE past the last. */
HSL_SIZED int hsl_stats_budget(const struct hsl_heap *heap, unsigned id,
                               struct hsl_budget_stats *stats);

/* ---- As their counterparts in hugeslab.h. They also fail at the budget's limit. ---- */

HSL_INLINE HSL_NODISCARD void *hsl_budget_alloc(struct hsl_lcore *lcore, struct hsl_budget *budget,
                                                size_t size);
HSL_INLINE HSL_NODISCARD void *hsl_budget_alloc_aligned(struct hsl_lcore *lcore,
                                                        struct hsl_budget *budget, size_t size,
                                                        size_t align);
HSL_API HSL_NODISCARD void *hsl_budget_zalloc(struct hsl_lcore *lcore, struct hsl_budget *budget,
                                              size_t size, size_t align);

/* All or nothing: 0, -EDQUOT (the limit), -ENOMEM (the heap) or -EINVAL (`align`). */
HSL_API HSL_NODISCARD int hsl_budget_alloc_bulk(struct hsl_lcore *lcore, struct hsl_budget *budget,
                                                size_t size, size_t align, void **objects,
                                                size_t count);

/* For a thread without an lcore. */
HSL_API HSL_NODISCARD void *hsl_heap_budget_alloc(struct hsl_heap *heap, struct hsl_budget *budget,
                                                  size_t size, size_t align);

/* ---- The bodies of the inline functions. Nothing below is part of the interface. ---- */

struct hsl_budget {
    int32_t floor;       /* 0; or more than any credit, while nobody may spend theirs */
    uint32_t number;     /* its id + 1 */
    uint32_t tag_offset; /* what it adds to its objects' tags */
};

HSL_API void *HSL_FOR_LAYOUT(hsl_budget_alloc_slow)(struct hsl_lcore *lcore,
                                                    struct hsl_budget *budget, size_t size,
                                                    size_t align);
HSL_API int hsl_stats_budget_sized(const struct hsl_heap *heap, unsigned id,
                                   struct hsl_budget_stats *stats, size_t size);

/* The newest object of a stack, paid for from the lcore's credit; or NULL. */
HSL_PRIVATE void *hsl_budget_pop(struct hsl_lcore *lcore, const struct hsl_budget *budget,
                                 struct hsl_stack *stack)
{
    /* These order nothing: a call that overlaps a change of the limit may go by the old one. */
    uint16_t *have = &lcore->credits[budget->number].have;
    int32_t left = (int32_t)(__atomic_load_n(have, __ATOMIC_RELAXED) - stack->granules);
    void *object = NULL;

    if (HSL_LIKELY(left >= __atomic_load_n(&budget->floor, __ATOMIC_RELAXED)) &&
        HSL_LIKELY((object = hsl_stack_pop(stack)) != NULL))
        __atomic_store_n(have, (uint16_t)left, __ATOMIC_RELAXED);
    return object;
}

HSL_PRIVATE void *hsl_budget_alloc_cached(struct hsl_lcore *lcore, struct hsl_budget *budget,
                                          size_t size, size_t align)
{
    if (HSL_LIKELY(hsl_is_tagged(size, align))) {
        struct hsl_stack *stack = hsl_tagged_stack(lcore, size);
        void *object = hsl_budget_pop(lcore, budget, stack);

        if (HSL_LIKELY(object != NULL)) {
            *hsl_tag_of(object) = stack->tag + budget->tag_offset;
            return object;
        }
    }
    return NULL;
}

HSL_INLINE void *hsl_budget_alloc_aligned(struct hsl_lcore *lcore, struct hsl_budget *budget,
                                          size_t size, size_t align)
{
    void *object = hsl_budget_alloc_cached(lcore, budget, size, align);

    return HSL_LIKELY(object != NULL)
               ? object
               : HSL_FOR_LAYOUT(hsl_budget_alloc_slow)(lcore, budget, size, align);
}

HSL_INLINE void *hsl_budget_alloc(struct hsl_lcore *lcore, struct hsl_budget *budget, size_t size)
{
    return hsl_budget_alloc_aligned(lcore, budget, size, 16);
}

HSL_SIZED int hsl_stats_budget(const struct hsl_heap *heap, unsigned id,
                               struct hsl_budget_stats *stats)
{
    return hsl_stats_budget_sized(heap, id, stats, sizeof(*stats));
}

#ifdef __cplusplus
}
#endif

#endif
