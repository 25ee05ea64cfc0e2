/* SPDX-License-Identifier: BSD-3-Clause */
/* Each batch sent to a ring is refused or received exactly once, whole and as its own class. */
#include "node/ring.h"
#include "scenarios.h"

#define BATCHES 4
#define BATCH_OBJECTS 2
#define OPEN_SLOTS 2 /* stalled threads hold the others */

static struct mail {
    struct ring ring;
    unsigned settled[MAX_FIBERS][BATCHES]; /* by each thread: refused to it or received by it */
    bool sent[BATCHES][CACHE_LINE];
} * mail;

static void *object_of(size_t batch, size_t index)
{
    return (void *)(batch << 8 | (index + 1));
}

/* All are of one class and size, so a slot's state comes back with other contents. */
static void send(unsigned thread, size_t batch)
{
    void *objects[BATCH_OBJECTS] = {object_of(batch, 0), object_of(batch, 1)};

    mail->sent[batch][0] = true;
    if (!hsl_ring_send(&mail->ring, RING_SLOTS, thread + 1, 1, objects, BATCH_OBJECTS))
        mail->settled[thread][batch]++;
}

static void receive(unsigned thread, UNUSED size_t unused)
{
    for (unsigned slot = 0; slot < OPEN_SLOTS; slot++) {
        unsigned state = PEEK(mail->ring.state[slot]);
        void *objects[RING_BATCH];

        if (ring_count(state) == 0 ||
            !hsl_ring_receive(&mail->ring, thread + 1, slot, state, objects))
            continue;
        size_t batch = (uintptr_t)objects[0] >> 8;

        verify(ring_class(state) == 1 && ring_count(state) == BATCH_OBJECTS && batch < BATCHES &&
                   objects[0] == object_of(batch, 0) && objects[1] == object_of(batch, 1),
               "a batch arrived damaged");
        mail->settled[thread][batch]++;
    }
}

static void one_batch_waits(void)
{
    mail = world_map(sizeof(*mail));
    for (unsigned slot = OPEN_SLOTS; slot < RING_SLOTS; slot++)
        POKE(mail->ring.state[slot], RING_CLAIMED);
    send(0, 0);
}

static void each_is_settled_once(void)
{
    receive(0, 0);
    for (size_t batch = 0; batch < BATCHES; batch++) {
        unsigned times = 0;

        for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
            times += mail->settled[thread][batch];
        verify(times == mail->sent[batch][0], "batch %zu arrived %u times", batch, times);
    }
    for (unsigned slot = 0; slot < OPEN_SLOTS; slot++)
        verify(PEEK(mail->ring.state[slot]) == RING_EMPTY, "slot %u is lost", slot);
}

const struct scenario ring_scenarios[] = {
    {"ring: two senders overflow it under a receiver",
     one_batch_waits,
     {{{send, 1}, {send, 2}}, {{send, 3}}, {{receive, 0}, {receive, 0}}},
     each_is_settled_once,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {"ring: two receivers, and a sender that reuses their slot",
     one_batch_waits,
     {{{send, 1}, {send, 2}, {send, 3}}, {{receive, 0}, {receive, 0}}, {{receive, 0}}},
     each_is_settled_once,
     EXHAUSTIVE,
     EXHAUSTIVE},
    {0},
};
