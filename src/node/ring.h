/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A remote-free ring: slots that each carry a batch of one class to an lcore. A slot is claimed,
 * filled and published on its own, so a stalled thread holds one slot and nobody waits for it. Any
 * thread may send, and any may receive.
 */
#ifndef HSL_NODE_RING_H
#define HSL_NODE_RING_H

#include "base/atomic.h"
#include "base/util.h"

#define RING_SLOTS 32
#define RING_BATCH 128

/* A slot's state: RING_EMPTY, RING_CLAIMED | claimant, or (count - 1) << 8 | class + 1. */
#define RING_EMPTY 0
#define RING_CLAIMED 0x8000u

struct ring {
    alignas(CACHE_LINE) _Atomic uint16_t state[RING_SLOTS]; /* one cache line */
    void *batch[RING_SLOTS][RING_BATCH];
};

/* 0 unless a batch waits in the slot. */
static inline size_t ring_count(unsigned state)
{
    return state == RING_EMPTY || state & RING_CLAIMED ? 0 : (state >> 8) + 1;
}

static inline unsigned ring_class(unsigned state)
{
    return (state & 0xff) - 1;
}

/* False if the first `slots` are all taken. `claimant` is an lcore's number, or 0. */
bool hsl_ring_send(struct ring *ring, unsigned slots, unsigned claimant, unsigned size_class,
                   void *const *objects, size_t count);

/* Copies out the batch that `state` announced in `slot`. False if the state has changed. */
bool hsl_ring_receive(struct ring *ring, unsigned claimant, unsigned slot, unsigned state,
                      void **objects);

/* Empties the slots that a dead lcore had claimed. Their batches are lost. */
void hsl_ring_evict(struct ring *ring, unsigned claimant);

/* Calls `visit` with each object and its class. The ring must be idle. */
void hsl_ring_visit(const struct ring *ring, void (*visit)(void *, unsigned, void *),
                    void *context);

#endif
