/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Chooses the profiler's samples, in two stages, with nothing added to the inline path.
 *
 * First, allocations are picked. Those that are never inline are picked one by one. The rest are
 * picked by the turn: all from one of the lcore's calls out of line to the next, which are
 * meanwhile routed the slow way. Each allocation lies in one turn, whose ends do not depend on
 * whether it was picked, so each is picked with probability 1 / period whatever the program's
 * pattern.
 *
 * Then a picked one becomes a sample with probability size * period / interval, or 1, and weighs
 * its size divided by both probabilities (a Horvitz-Thompson estimate). The period is 1, and the
 * interval the user's, unless that would take more than a small share of the lcore's time.
 *
 * The free of a sample must not be inline: it has another tag, or lies in a mixed span, or is
 * large.
 */
#ifndef HSL_DEBUG_SAMPLE_H
#define HSL_DEBUG_SAMPLE_H

#include "base/caller.h"
#include "debug/object.h"
#include "debug/profile.h"

/* An allocation that has just succeeded. */
struct allocation {
    void *object;
    size_t size, align;
    int node; /* as it was asked for */
    const struct hsl_caller *caller;
    const struct budget *budget; /* or NULL */
};

/* NULL until the first start. */
static inline struct profile *profile_of(const struct shared_heap *shared)
{
    /* Acquire: its layout. Pairs with the exchange in hsl_sampler_install(). */
    return atomic_load_explicit(&shared->profile, memory_order_acquire);
}

static inline bool profiler_runs(const struct shared_heap *shared)
{
    const struct profile *profile = profile_of(shared);

    return profile != NULL && PEEK(profile->interval) != 0;
}

/* Makes formatted tables the heap's. False if it has some already. Takes a millisecond. */
bool hsl_sampler_install(struct shared_heap *shared, struct profile *profile);

/* The heap has tables. */
void hsl_sampler_start(struct shared_heap *shared, size_t interval);

/* For sample_offer(). */
void *hsl_sample_object(struct hsl_heap *heap, struct lcore *lcore, const struct allocation *made,
                        bool is_inline);

/* Returns the object that the caller is to have, which may be another. `lcore` may be NULL. */
static inline void *sample_offer(struct hsl_heap *heap, struct lcore *lcore, struct allocation made)
{
    bool is_inline =
        lcore != NULL && !lcore_is_diverted(&lcore->hot) &&
        (made.node < 0 || made.node == lcore->node->id) &&
        (hsl_is_tagged(made.size, made.align) || hsl_is_on_a_line(made.size, made.align));
    bool is_picked = is_inline       ? PEEK(lcore->sampler.watched_period) != 0
                     : lcore != NULL ? picker_is_due(&lcore->sampler.calls)
                                     : profiler_runs(heap->shared) &&
                                           picker_is_due(&heap->shared->sampler.calls);

    return HSL_UNLIKELY(is_picked) ? hsl_sample_object(heap, lcore, &made, is_inline) : made.object;
}

/*
 * At a free that is not inline, in a heap that has tables. Returns whether the object may be
 * cached: the guest of a sample would make the free of every later owner slow.
 */
bool hsl_sample_end(const struct hsl_heap *heap, struct lcore *lcore, const void *pointer,
                    const struct object *object);

/* For memory that is no object of the heap. Its owner calls sample_forget() before it ends. */
void hsl_sample_memory(const struct hsl_heap *heap, struct lcore *lcore,
                       const struct allocation *made);

/* Whether that was a sample. */
static inline bool sample_forget(const struct shared_heap *shared, const void *address)
{
    struct profile *profile = profile_of(shared);

    return HSL_UNLIKELY(profile != NULL) && hsl_profile_remove(profile, address);
}

#endif
