/* SPDX-License-Identifier: BSD-3-Clause */
/* The meter counts packets into flows. Exporters inspect, write out and free what it is done with.
 */
#ifndef FLOWS_METER_H
#define FLOWS_METER_H

#include <rte_prefetch.h>
#include <rte_ring.h>

#include "csv.h"
#include "source.h"
#include "table.h"

/* Each packet may end a flow with its segment, and so may each of BURST idle flows. */
#define OUTBOX (4 * BURST)
#define INBOX_RECORDS 2048

/* An object on its way to an exporter. */
struct record {
    void *object;
    uint32_t size;
    uint32_t is_flow; /* else a segment */
};

struct exporter {
    _Alignas(RTE_CACHE_LINE_SIZE) void *handle;
    struct rte_ring *inbox;                       /* NULL if the meter's own lcore exports */
    _Alignas(RTE_CACHE_LINE_SIZE) uint64_t flows; /* the meter never reads from here on */
    uint64_t packets;
    uint64_t bytes;
    uint64_t segments;
    uint64_t digest; /* of the segments' contents, in any order */
    long page_faults;
    struct csv_buffer csv;
};

struct meter {
    void *handle;
    struct table table;
    size_t sweep; /* the next slot to check for an idle flow */
    uint32_t timeout;
    bool full[OBJECT_KINDS]; /* an allocation has failed in this burst */
    uint64_t other;
    uint64_t malformed;
    uint64_t dropped;          /* packets of new flows that found no room */
    uint64_t dropped_segments; /* counted in their flow, but not copied */
    struct exporter *exporters;
    unsigned exporter_count;
    unsigned next_exporter;
    unsigned outbox_count;
    struct record outbox[OUTBOX];
};

/* meter.c, as compiled for one allocator. */
struct engine {
    const struct allocator *allocator;
    void (*count)(struct meter *meter, const struct burst *burst);
    void (*end_idle)(struct meter *meter, uint32_t now); /* searches the whole table */
    void (*finish)(struct meter *meter);                 /* ends every flow */
    void (*export_records)(struct exporter *exporter, const struct record *records, unsigned count);
};

extern const struct engine hugeslab_engine, mempool_engine, rte_malloc_engine, libc_engine;

/* The first and last cache line of an object, which may be NULL. */
static inline void prefetch_ends(const void *object, size_t size)
{
    rte_prefetch0(object);
    rte_prefetch0((const void *)((uintptr_t)object + size - 1));
}

/* In run.c: gives the outbox to the next exporter's lcore, and waits while its inbox is full. */
void meter_send(struct meter *meter);

#endif
