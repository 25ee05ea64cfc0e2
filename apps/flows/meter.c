/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The flow meter. A flow is allocated at its first packet and ends when it has been idle. It keeps
 * a copy of its newest segment, as a reassembler would; the one before goes to an exporter, which
 * is on another lcore if there is one.
 *
 * With many flows every access misses the cache, so each step runs over a whole burst and
 * prefetches for the next.
 */
#include "meter.h"

#include ALLOCATOR_HEADER

#define SWEPT_SLOTS (4 * BURST)

/* Stands for whatever would read the payload. The first word and the last overlap if they must. */
static uint64_t inspect(const uint8_t *segment, size_t size)
{
    uint32_t first;
    uint32_t last;

    memcpy(&first, segment, sizeof(first));
    memcpy(&last, segment + size - sizeof(last), sizeof(last));
    return ((uint64_t)first << 32 | last) * (2 * size + 1);
}

static void export_records(struct exporter *exporter, const struct record *records, unsigned count)
{
    for (const struct record *record = records; record < records + count; record++) {
        if (record->is_flow) {
            const struct flow *flow = record->object;

            exporter->flows++;
            exporter->packets += flow->packets;
            exporter->bytes += flow->bytes;
            csv_add(&exporter->csv, flow);
        } else {
            exporter->segments++;
            exporter->digest += inspect(record->object, record->size);
        }
        object_free(exporter->handle, record->object, record->size);
    }
}

static void hand_over(struct meter *meter)
{
    if (meter->exporters->inbox != NULL)
        meter_send(meter);
    else
        export_records(meter->exporters, meter->outbox, meter->outbox_count);
    meter->outbox_count = 0;
}

/* Every line, without a branch: the exporter reads the ends, and the next copy writes them all. */
static inline void prefetch_segment(const void *segment, size_t size)
{
    for (size_t at = 0; at <= MAX_OBJECT; at += RTE_CACHE_LINE_SIZE)
        rte_prefetch0((const void *)((uintptr_t)segment + RTE_MIN(at, size - 1)));
}

static inline void retire_segment(struct meter *meter, const struct flow *flow)
{
    if (flow->segment == NULL)
        return;
    meter->outbox[meter->outbox_count++] =
        (struct record){flow->segment, flow->segment_size, false};
    if (meter->exporters->inbox == NULL)
        prefetch_segment(flow->segment, flow->segment_size);
}

static inline void retire_flow(struct meter *meter, struct flow *flow)
{
    retire_segment(meter, flow);
    meter->outbox[meter->outbox_count++] = (struct record){flow, sizeof(*flow), true};
}

static inline bool is_idle(const struct meter *meter, const struct slot *slot, uint32_t now)
{
    /* One branch, seldom taken: whether a slot is empty cannot be predicted. */
    return (now - slot->last_seen) * (slot->flow != NULL) > meter->timeout;
}

/* A refusal can be an allocator's slowest answer, so it is final for that kind and burst. */
static inline void *allocate(struct meter *meter, enum object_kind kind, size_t size)
{
    void *object = likely(!meter->full[kind]) ? object_alloc(meter->handle, kind, size) : NULL;

    if (unlikely(object == NULL))
        meter->full[kind] = true;
    return object;
}

/* The packet's flow, new if need be; NULL if there is no room for it. */
static inline struct flow *flow_of(struct meter *meter, const struct flow_key *key, uint32_t hash,
                                   uint32_t now)
{
    struct table *table = &meter->table;
    struct slot *slot = table_find(table, key, hash);

    /* The sweep may be late, and where a flow ends should not depend on that. */
    if (unlikely(is_idle(meter, slot, now))) {
        retire_flow(meter, table_remove(table, slot));
        slot = table_find(table, key, hash);
    }
    if (slot->flow == NULL) {
        struct flow *flow =
            table_is_full(table) ? NULL : allocate(meter, OBJECT_FLOW, sizeof(*flow));

        if (flow == NULL)
            return NULL;
        *flow = (struct flow){.key = *key};
        *slot = (struct slot){.flow = flow, .hash = hash};
        table->count++;
    }
    slot->last_seen = now;
    return slot->flow;
}

static inline size_t copied_size(const struct packet *packet)
{
    return RTE_MIN(packet->segment_size, (uint32_t)MAX_OBJECT);
}

/* Returns where the segment is to be copied, or NULL. */
static inline void *count_packet(struct meter *meter, const struct frame *frame,
                                 const struct packet *packet, uint32_t hash)
{
    struct flow *flow = flow_of(meter, &packet->key, hash, frame->time);
    size_t size = copied_size(packet);

    if (unlikely(flow == NULL)) {
        meter->dropped++;
        return NULL;
    }
    flow->packets++;
    flow->bytes += frame->on_wire;
    if (unlikely(packet->key.ports_missing)) {
        meter->malformed++;
        return NULL;
    }
    retire_segment(meter, flow);
    flow->segment = allocate(meter, OBJECT_SEGMENT, size);
    flow->segment_size = size;
    meter->dropped_segments += flow->segment == NULL;
    /* It comes from the cache of the lcore that freed it. */
    if (meter->exporters->inbox != NULL)
        prefetch_segment(flow->segment, size);
    return flow->segment;
}

/* Takes up to BURST idle flows out of the next few slots of the table. */
static inline unsigned sweep(struct meter *meter, uint32_t now, struct flow **idle)
{
    struct table *table = &meter->table;
    size_t index = meter->sweep;
    unsigned count = 0;

    for (size_t end = index + SWEPT_SLOTS; index < end && count < BURST;) {
        struct slot *slot = &table->slots[index & table->mask];

        rte_prefetch0(&table->slots[(index + SWEPT_SLOTS) & table->mask]);
        if (likely(!is_idle(meter, slot, now))) {
            index++;
            continue;
        }
        idle[count] = table_remove(table, slot);
        prefetch_ends(idle[count++], sizeof(struct flow));
    }
    meter->sweep = index;
    return count;
}

static void count_burst(struct meter *meter, const struct burst *burst)
{
    const struct table *table = &meter->table;
    struct packet packets[BURST];
    const struct frame *frames[BURST];
    uint32_t hashes[BURST];
    struct flow *idle[BURST];
    void *copies[BURST];
    unsigned count = 0;

    meter->full[OBJECT_FLOW] = meter->full[OBJECT_SEGMENT] = false;
    for (const struct frame *frame = burst->frames; frame < burst->frames + burst->count; frame++) {
        enum verdict verdict = packet_parse(burst->link, frame, &packets[count]);

        meter->other += verdict == PACKET_OTHER;
        meter->malformed += verdict == PACKET_MALFORMED;
        frames[count] = frame;
        count += verdict == PACKET_FLOW;
    }
    for (unsigned i = 0; i < count; i++) {
        hashes[i] = table_hash(table, &packets[i].key);
        /* A probe often goes on to the next slot. */
        prefetch_ends(&table->slots[hashes[i] & table->mask], 2 * sizeof(struct slot));
    }

    unsigned idle_count = sweep(meter, count > 0 ? frames[0]->time : burst->time, idle);

    for (unsigned i = 0; i < count; i++)
        prefetch_ends(table_probe(table, hashes[i], hashes[i])->flow, sizeof(struct flow));
    for (unsigned i = 0; i < idle_count; i++)
        retire_flow(meter, idle[i]);
    for (unsigned i = 0; i < count; i++)
        copies[i] = count_packet(meter, frames[i], &packets[i], hashes[i]);
    for (unsigned i = 0; i < count; i++)
        if (likely(copies[i] != NULL))
            memcpy(copies[i], packets[i].segment, copied_size(&packets[i]));
    hand_over(meter);
}

static void end_idle(struct meter *meter, uint32_t now)
{
    size_t end = meter->sweep + meter->table.mask + 1;

    while (meter->sweep < end && meter->table.count > 0) {
        struct flow *idle[BURST];
        unsigned count = sweep(meter, now, idle);

        for (unsigned i = 0; i < count; i++)
            retire_flow(meter, idle[i]);
        if (count > 0)
            hand_over(meter);
    }
}

static void finish(struct meter *meter)
{
    for (size_t index = 0; index <= meter->table.mask; index++) {
        if (meter->table.slots[index].flow != NULL)
            retire_flow(meter, meter->table.slots[index].flow);
        if (meter->outbox_count >= BURST)
            hand_over(meter);
    }
    hand_over(meter);
}

const struct engine ENGINE = {&allocator, count_burst, end_idle, finish, export_records};
