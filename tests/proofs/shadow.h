/* SPDX-License-Identifier: BSD-3-Clause */
/* The model's picture of a heap, and the input that it draws its choices from. */
#ifndef TESTS_PROOFS_SHADOW_H
#define TESTS_PROOFS_SHADOW_H

#include "rig.h"

#define MODEL_NODES 2
#define MODEL_LCORES 3
#define MODEL_BUDGETS 3
#define MAX_LIVE 2048
#define MAX_BULK 300

struct live {
    struct item item; /* all of its usable bytes */
    size_t size, align;
    bool resized;
    struct hsl_budget *budget; /* or NULL */
};

/* Objects in no order. */
struct lives {
    struct live *at[MAX_LIVE];
    size_t count;
};

extern struct model {
    const uint8_t *input, *end;
    struct hsl_heap *heap;
    bool spill;
    struct hsl_lcore *lcores[MODEL_LCORES + 1]; /* the last is always NULL */
    struct hsl_lcore *sleeper;                  /* parked, and not among those; or NULL */
    struct lives objects;
    void *map; /* every live object, pools' too, by address */
    uint64_t serial;
    struct model_budget {
        struct hsl_budget *budget; /* NULL: not in use */
        bool destroyed;
        size_t limit;
        uint64_t refusals;
    } budgets[MODEL_BUDGETS];
} model;

/* Below `bound`; 0 once the input has run out. */
size_t draw(size_t bound);

/* NULL stands for the calls that take no lcore. */
struct hsl_lcore *draw_lcore(void);

size_t draw_size(void);
size_t draw_align(void);

/* Verifies that an object is aligned, in the heap and apart from all others, and fills it. */
struct live *shadow_add(struct lives *lives, void *object, size_t usable, size_t align);

/* Verifies its contents, and forgets it. The last object takes its index. */
struct live shadow_remove(struct lives *lives, size_t index);

/* The live object that holds `address`, or NULL. */
const struct live *shadow_find(const void *address);

/* One call on a pool; and destroying them all. */
void model_pool_step(void);
void model_pools_end(void);

/* One call on a budget; and holding each one's books against its objects. */
void model_budget_step(void);
void model_budgets_audit(void);

/* After a call that was charged. */
void model_budget_verify_within(const struct hsl_budget *budget);

/* Whether the budget has refused a call since this was last asked. It must have had cause. */
bool model_budget_refused(const struct hsl_budget *budget, size_t size, size_t align, size_t count);

/* Calls in patterns that random ones hardly ever make. */
void model_pattern_step(void);

#endif
