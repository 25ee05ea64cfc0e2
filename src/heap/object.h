/* SPDX-License-Identifier: BSD-3-Clause */
/* The slow path of every allocation and free. */
#ifndef HSL_HEAP_OBJECT_H
#define HSL_HEAP_OBJECT_H

#include "debug/object.h"

struct request {
    size_t size;
    size_t align;  /* a power of two up to HSL_MAX_ALIGN */
    int node;      /* a node's id, HSL_NODE_ANY or HSL_NODE_NEAREST */
    size_t spare;  /* bytes more, if they are there for the taking */
    bool optional; /* the caller has another way, so a refusal is no failure */
};

/* `lcore` may be NULL. */
void *hsl_object_allocate(struct hsl_heap *heap, struct lcore *lcore, struct request request);
void hsl_object_free(struct hsl_heap *heap, struct lcore *lcore, void *pointer);

/* Counts the failure of an optional request. */
void hsl_object_count_failure(struct hsl_heap *heap, struct lcore *lcore, struct request request);

#endif
