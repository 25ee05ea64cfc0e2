/* SPDX-License-Identifier: BSD-3-Clause */
/* The slow path of every allocation and free. */
#ifndef HSL_HEAP_OBJECT_H
#define HSL_HEAP_OBJECT_H

#include "base/caller.h"
#include "debug/object.h"

struct request {
    size_t size;
    size_t align; /* a power of two up to HSL_MAX_ALIGN */
    int node;     /* a node's id, HSL_NODE_ANY or HSL_NODE_NEAREST */
    size_t spare; /* room to grow, which is added only if that much is free */
    /* Unless NULL, set in place of counting a failure: the caller may have another way. */
    bool *short_of_memory;
    struct budget *budget;
    size_t prepaid; /* granules of the budget that the caller has, which count toward the charge */
    const struct hsl_caller *caller;
};

/* `lcore` may be NULL. */
void *hsl_object_allocate(struct hsl_heap *heap, struct lcore *lcore,
                          const struct request *request);

/* Repays the object's budget, less `kept` granules: a realloc keeps those for the new object. */
void hsl_object_free(struct hsl_heap *heap, struct lcore *lcore, void *pointer, size_t kept,
                     const void *site);

/* What hsl_alloc_aligned() does behind its inline path. */
void *hsl_object_allocate_uncached(struct lcore *lcore, size_t size, size_t align,
                                   const struct hsl_caller *caller);

/* What a budget is charged for the request. */
size_t hsl_object_granules(const struct hsl_heap *heap, const struct request *request);

/* Counts a failure that `short_of_memory` stood for. */
void hsl_object_count_failure(struct hsl_heap *heap, struct lcore *lcore,
                              const struct request *request);

#endif
