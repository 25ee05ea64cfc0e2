/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Shorthand for statistics and hints, whose values order nothing. Protocols spell their atomics
 * out, and are sequentially consistent unless they name an order. Where a protocol keeps data in
 * such words, one of its own atomics orders them, and a comment there says so.
 */
#ifndef HSL_BASE_ATOMIC_H
#define HSL_BASE_ATOMIC_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define POKE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

/* Also keeps the compiler from moving stores across it, for whoever outlives a killed thread. */
#define POKE_IN_ORDER(place, value)                                                                \
    (atomic_signal_fence(memory_order_seq_cst), POKE(place, value),                                \
     atomic_signal_fence(memory_order_seq_cst))

/* A counter that remembers its highest value. */
struct gauge {
    _Atomic int64_t now;
    _Atomic int64_t peak;
};

static inline int64_t count_add(_Atomic int64_t *count, int64_t amount)
{
    return atomic_fetch_add_explicit(count, amount, memory_order_relaxed) + amount;
}

/* For a counter with one writer. */
static inline int64_t count_add_alone(_Atomic int64_t *count, int64_t amount)
{
    int64_t now = PEEK(*count) + amount;

    POKE(*count, now);
    return now;
}

static inline void gauge_add(struct gauge *gauge, int64_t amount)
{
    int64_t now = count_add(&gauge->now, amount);
    int64_t peak = PEEK(gauge->peak);

    while (now > peak && !atomic_compare_exchange_weak_explicit(
                             &gauge->peak, &peak, now, memory_order_relaxed, memory_order_relaxed))
        continue;
}

#endif
