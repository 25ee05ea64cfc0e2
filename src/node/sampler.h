/* SPDX-License-Identifier: BSD-3-Clause */
/* What the profiler keeps in a handle, and the counts that lead to it. debug/sample.h has the rest.
 */
#ifndef HSL_NODE_SAMPLER_H
#define HSL_NODE_SAMPLER_H

#include "base/atomic.h"
#include "base/util.h"

/* Picks one event at random from each block of `period` events. */
struct picker {
    _Atomic uint16_t countdown; /* events to pass over; hsl_profile_start() clears it */
    _Atomic uint16_t period;    /* of the block that holds the next pick */
    _Atomic uint16_t rest;      /* the events of that block which follow the pick */
    _Atomic uint16_t start;     /* the profile's count of starts, when the block began */
};

/* Threads without an lcore share one. Its fields order nothing, and a lost update only adds noise.
 */
struct sampler {
    struct picker turns, calls;
    _Atomic uint16_t watched_period; /* 0 unless the current turn was picked */
    _Atomic uint16_t turns_to_skip;  /* after this one */
    _Atomic uint16_t allocations;    /* in this one */
    _Atomic uint64_t random;
    /* When the time spent so far on picks, and on samples, will have been earned; in ticks. */
    _Atomic uint64_t picks_paid_at, samples_paid_at;
    _Atomic(char *) span; /* an address in the mixed span that last had room for a sample */
};

/* Counts an event. True if the profiler wants a look at it. */
static inline bool picker_is_due(struct picker *picker)
{
    uint32_t left = PEEK(picker->countdown);

    if (__builtin_expect(left == 0, 0))
        return true;
    POKE(picker->countdown, left - 1);
    return false;
}

#endif
