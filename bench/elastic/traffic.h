/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Traffic that shifts between three sizes of packet, over a pair of memif ports. A tester sends; a
 * forwarder receives each size into a mempool of its own, and sends it back. In each phase the
 * forwarder's egress stalls until a peak of one size has queued up, then keeps pace, then drains.
 */
#ifndef BENCH_ELASTIC_TRAFFIC_H
#define BENCH_ELASTIC_TRAFFIC_H

#include <hugeslab/dpdk.h>

#define SIZES 3
#define PHASES 5 /* from the smallest to the largest, and back */
#define PEAK_PERCENT 80
#define MEMPOOL_CACHE 128

struct size {
    const char *name;
    uint16_t packet, data_room;
};

extern const struct size sizes[SIZES];

struct outcome {
    uint64_t sent, lost;
    uint64_t damaged; /* came back changed, or out of order */
    long page_faults;
    struct phase {
        unsigned size;
        uint64_t sent, lost;
        uint64_t most_held; /* mbufs at one time */
    } phases[PHASES];
};

struct traffic;

/* The bytes that a mempool takes for an mbuf of that size. */
size_t size_stride(unsigned size);

/* The packets of a peak: their mbufs take PEAK_PERCENT of `heap_bytes`. */
unsigned size_peak(unsigned size, size_t heap_bytes);

/* The mbufs that a mempool needs to lose nothing. */
unsigned size_worst_case(unsigned size, size_t heap_bytes);

/* Elastic mempools that may each take all of the heap. These calls end the program if they fail. */
void pools_create_elastic(struct hsl_dpdk *dpdk, size_t heap_bytes, struct rte_mempool **pools);

/* Connects the ports. */
struct traffic *traffic_open(struct rte_mempool *const *pools, size_t heap_bytes);

/* A little of each size, which takes the ports' first page faults. On the thread that will run. */
void traffic_warm(struct traffic *traffic);

/* Its only system calls are the two of getrusage() that count the page faults. */
struct outcome traffic_run(struct traffic *traffic);

void traffic_close(struct traffic *traffic);

#endif
