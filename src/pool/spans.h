/* SPDX-License-Identifier: BSD-3-Clause */
/* The spans of an elastic pool: constructed when they are made, and gone as soon as they are free.
 */
#ifndef HSL_POOL_SPANS_H
#define HSL_POOL_SPANS_H

#include "pool/pool.h"
#include "pool/span_plan.h"

/* Why a pool did not grow. */
enum refusal {
    REFUSED_BY_POOL, /* its greatest count, its budget, or this process's lack of a constructor */
    REFUSED_BY_HEAP,
};

/* Makes the tables of a pool's plan. False if there is no memory. */
bool hsl_pool_spans_format(struct pool *pool);

/* Up to `wanted` free objects, from the lowest numbers. */
size_t hsl_pool_spans_take(struct pool *pool, void **objects, size_t wanted);

/* The same from one new span. Where it returns 0, it says why. */
size_t hsl_pool_spans_grow(struct pool_user *user, struct pool *pool, void **objects, size_t wanted,
                           enum refusal *refusal);

/* Ahead of hsl_pool_spans_give(). */
static inline void hsl_pool_spans_prefetch(const struct pool *pool, size_t number)
{
    __builtin_prefetch(table_word(&pool->spans.table, 2 * number));
}

/* Frees the first objects, as many as share span `number`, and returns how many. */
size_t hsl_pool_spans_give(struct pool_user *user, struct pool *pool, size_t number,
                           void *const *objects, size_t count);

/* Ends one span that was freed by a process without a destructor. False if there is none to end. */
bool hsl_pool_spans_end_idle(struct pool_user *user, struct pool *pool);

/* The objects of a span. `count` is 0 if there is no such span now. From any thread. */
struct hsl_pool_range hsl_pool_span_range(const struct pool *pool, size_t number);

typedef void range_visitor(const struct pool *pool, struct hsl_pool_range range, void *context);

/*
 * Visits each span, which nobody can end meanwhile. If `last`, nobody can afterwards either, until
 * hsl_pool_spans_release().
 */
void hsl_pool_spans_visit(struct pool_user *user, struct pool *pool, range_visitor *visit,
                          void *context, bool last);

/* Releases every span of a closed pool. After a kill it can be called again. */
void hsl_pool_spans_release(struct pool *pool);

/* Takes over the spans that a dead process was making, ending or visiting. */
void hsl_pool_spans_recover(struct pool_user *user, struct pool *pool, int dead_pid);

/* What is wrong with the spans of an idle pool, or NULL. */
const char *hsl_pool_spans_check(const struct pool *pool);

#endif
