/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/ring.h"

/* Acquire: the slot's batch, written or read by its last claimant. Pairs with publish(). */
static bool claim(struct ring *ring, unsigned slot, unsigned state, unsigned claimant)
{
    return atomic_compare_exchange_strong_explicit(&ring->state[slot], &(uint16_t){(uint16_t)state},
                                                   (uint16_t)(RING_CLAIMED | claimant),
                                                   memory_order_acquire, memory_order_relaxed);
}

/* Release: the batch, and the sender's last use of its objects. Pairs with claim(). */
static void publish(struct ring *ring, unsigned slot, size_t state)
{
    atomic_store_explicit(&ring->state[slot], (uint16_t)state, memory_order_release);
}

bool hsl_ring_send(struct ring *ring, unsigned slots, unsigned claimant, unsigned size_class,
                   void *const *objects, size_t count)
{
    for (unsigned slot = 0; slot < slots; slot++) {
        if (PEEK(ring->state[slot]) == RING_EMPTY && claim(ring, slot, RING_EMPTY, claimant)) {
            memcpy(ring->batch[slot], objects, count * sizeof(*objects));
            publish(ring, slot, (count - 1) << 8 | (size_class + 1));
            return true;
        }
    }
    return false;
}

bool hsl_ring_receive(struct ring *ring, unsigned claimant, unsigned slot, unsigned state,
                      void **objects)
{
    if (!claim(ring, slot, state, claimant))
        return false;
    memcpy(objects, ring->batch[slot], ring_count(state) * sizeof(*objects));
    publish(ring, slot, RING_EMPTY);
    return true;
}

void hsl_ring_evict(struct ring *ring, unsigned claimant)
{
    for (unsigned slot = 0; slot < RING_SLOTS; slot++) {
        if (PEEK(ring->state[slot]) == (RING_CLAIMED | claimant))
            publish(ring, slot, RING_EMPTY);
    }
}

void hsl_ring_visit(const struct ring *ring, void (*visit)(void *, unsigned, void *), void *context)
{
    for (unsigned slot = 0; slot < RING_SLOTS; slot++) {
        unsigned state = PEEK(ring->state[slot]);

        for (size_t i = 0; i < ring_count(state); i++)
            visit(ring->batch[slot][i], ring_class(state), context);
    }
}
