/* SPDX-License-Identifier: BSD-3-Clause */
/* What the model holds the heap's results against. */
#ifndef TESTS_PROOFS_JUDGE_H
#define TESTS_PROOFS_JUDGE_H

#include "shadow.h"

int node_of_object(const void *object);

/* Where an lcore's objects have to lie: a node, or HSL_NODE_ANY. */
int node_for(const struct hsl_lcore *lcore);

/* Verifies a new object and enters it. `node` is where it has to lie, or HSL_NODE_ANY. */
struct live *accept(void *object, size_t size, size_t align, int node);

void verify_within_hugepage(const struct live *live);

/* NULL means that nothing fits. */
void verify_no_room(size_t size, size_t align, int node);

void verify_zero(const char *object, size_t size);

/* A new, large object is zero where the heap says that it was never used. calloc relies on that. */
void verify_fresh_part(const char *object, size_t size);

/* With or without an lcore. */
void release(struct hsl_lcore *lcore, void *object);

#endif
