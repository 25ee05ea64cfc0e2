/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The flow table: open addressing with linear probing. A slot holds the hash and the time, so that
 * neither a probe nor the search for idle flows touches a flow in vain.
 */
#ifndef FLOWS_TABLE_H
#define FLOWS_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "packet.h"

struct flow {
    struct flow_key key;
    uint64_t packets : 48;
    uint64_t segment_size : 16;
    uint64_t bytes;
    void *segment; /* a copy of the newest, or NULL */
};

struct slot {
    struct flow *flow; /* NULL if empty */
    uint32_t hash;
    uint32_t last_seen;
};

struct table {
    struct slot *slots;
    size_t mask;
    size_t count;
    uint64_t secret[5]; /* random, so that no sender can choose flows that collide */
};

static inline uint64_t fold_product(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint32_t table_hash(const struct table *table, const struct flow_key *key)
{
    const uint64_t *secret = table->secret;
    uint64_t word[5];

    memcpy(word, key, sizeof(word));
    return fold_product(fold_product(word[0] ^ secret[0], word[2] ^ secret[1]) ^
                            fold_product(word[1] ^ secret[2], word[3] ^ secret[3]),
                        word[4] ^ secret[4]);
}

static inline bool table_is_full(const struct table *table)
{
    return table->count >= table->mask - table->mask / 8;
}

/* The first slot from `index` on that is empty or has this hash. */
static inline struct slot *table_probe(const struct table *table, size_t index, uint32_t hash)
{
    for (;; index++) {
        struct slot *slot = &table->slots[index & table->mask];

        if ((slot->flow == NULL) | (slot->hash == hash))
            return slot;
    }
}

/* The flow's slot, or the empty one where it belongs. */
static inline struct slot *table_find(const struct table *table, const struct flow_key *key,
                                      uint32_t hash)
{
    struct slot *slot = table_probe(table, hash, hash);

    while (slot->flow != NULL && memcmp(&slot->flow->key, key, sizeof(*key)) != 0)
        slot = table_probe(table, slot - table->slots + 1, hash);
    return slot;
}

/* NULL if there is none. */
static inline struct flow *table_any_flow(const struct table *table)
{
    for (size_t index = 0; table->count > 0; index++)
        if (table->slots[index].flow != NULL)
            return table->slots[index].flow;
    return NULL;
}

/* Later slots move back into the gap, unless that would put them before their home. */
static inline struct flow *table_remove(struct table *table, struct slot *slot)
{
    struct flow *flow = slot->flow;
    size_t mask = table->mask;
    size_t gap = slot - table->slots;

    for (size_t next = (gap + 1) & mask; table->slots[next].flow != NULL;
         next = (next + 1) & mask) {
        if (((next - table->slots[next].hash) & mask) >= ((next - gap) & mask)) {
            table->slots[gap] = table->slots[next];
            gap = next;
        }
    }
    table->slots[gap].flow = NULL;
    table->count--;
    return flow;
}

#endif
