/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Generated traffic, the same in every run. Each packet belongs to a random flow in a window of ids
 * that slides on, so flows keep starting and ending. Its mbufs go round as in a NIC's ring, and
 * only the source address is written afresh.
 */
#include <err.h>
#include <netinet/in.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "source.h"

#define MBUFS 1024
#define PACKETS_PER_FLOW 8
#define MILLISECONDS_BETWEEN_PACKETS 10000 /* of one flow, on average */
#define MIN_PAYLOAD 2
#define MAX_PAYLOAD 240
/* A flow id modulo KINDS gives the protocols: one in four is IPv6, and one in four UDP. */
#define KINDS 4
#define KIND_UDP 0
#define KIND_IPV6 1

static struct rte_mempool *pool;
static struct rte_mbuf *mbufs[MBUFS];
static struct prototype {
    struct frame frame;
    unaligned_uint32_t *source_address; /* its last four bytes */
    uint32_t kind;
} prototypes[MBUFS];
static uint64_t flows;
static uint64_t sent;
static uint64_t total;

/* splitmix64, as a function of a counter. */
static inline uint64_t random_for(uint64_t counter)
{
    uint64_t value = (counter + 1) * 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    return (value ^ value >> 27) * 0x94d049bb133111eb;
}

static void *append(struct rte_mbuf *mbuf, size_t size)
{
    return memset(rte_pktmbuf_append(mbuf, size), 0, size);
}

static struct prototype build(struct rte_mbuf *mbuf, uint64_t random)
{
    struct prototype prototype = {.kind = (random >> 32) % KINDS};
    bool udp = prototype.kind == KIND_UDP;
    size_t payload = MIN_PAYLOAD + (random >> 40) % (MAX_PAYLOAD - MIN_PAYLOAD + 1);
    size_t segment = payload + (udp ? sizeof(struct rte_udp_hdr) : sizeof(struct rte_tcp_hdr));
    struct rte_ether_hdr *ethernet = append(mbuf, sizeof(*ethernet));

    if (prototype.kind == KIND_IPV6) {
        struct rte_ipv6_hdr *ip = append(mbuf, sizeof(*ip));

        ethernet->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV6);
        ip->vtc_flow = RTE_BE32(6 << 28);
        ip->payload_len = rte_cpu_to_be_16(segment);
        ip->proto = IPPROTO_TCP;
        inet_pton(AF_INET6, "2001:db8:1::", &ip->src_addr);
        inet_pton(AF_INET6, "2001:db8::1", &ip->dst_addr);
        prototype.source_address = RTE_PTR_ADD(&ip->src_addr, 12);
    } else {
        struct rte_ipv4_hdr *ip = append(mbuf, sizeof(*ip));

        ethernet->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
        ip->version_ihl = RTE_IPV4_VHL_DEF;
        ip->total_length = rte_cpu_to_be_16(sizeof(*ip) + segment);
        ip->next_proto_id = udp ? IPPROTO_UDP : IPPROTO_TCP;
        ip->dst_addr = RTE_BE32(RTE_IPV4(192, 0, 2, 1));
        prototype.source_address = RTE_PTR_ADD(ip, offsetof(struct rte_ipv4_hdr, src_addr));
    }

    struct rte_udp_hdr *ports = append(mbuf, segment);

    ports->src_port = RTE_BE16(49152);
    ports->dst_port = RTE_BE16(443);
    memset(RTE_PTR_ADD(ports, segment - payload), (int)(random >> 56), payload);
    prototype.frame =
        (struct frame){rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->pkt_len, mbuf->pkt_len, 0};
    return prototype;
}

static bool generator_read(struct burst *burst)
{
    burst->link = LINK_ETHERNET;
    burst->count = stopping ? 0 : RTE_MIN((uint64_t)BURST, total - sent);
    /* Few flows would make a burst last so long that none survives it. */
    burst->time = sent * MILLISECONDS_BETWEEN_PACKETS / RTE_MAX(flows, (uint64_t)MBUFS);
    for (unsigned i = 0; i < burst->count; i++) {
        const struct prototype *prototype = &prototypes[(sent + i) % MBUFS];
        uint32_t id = sent / PACKETS_PER_FLOW + ((random_for(sent + i) >> 32) * flows >> 32);

        *prototype->source_address =
            rte_cpu_to_be_32(RTE_IPV4(10, 0, 0, 0) + id - id % KINDS + prototype->kind);
        burst->frames[i] = prototype->frame;
        burst->frames[i].time = burst->time;
    }
    sent += burst->count;
    return burst->count > 0;
}

static void generator_feed(void)
{
    struct burst burst;

    while (generator_read(&burst))
        run_count(&burst);
}

static bool generator_close(void)
{
    rte_pktmbuf_free_bulk(mbufs, MBUFS);
    rte_mempool_free(pool);
    return true;
}

struct source generator_open(const struct options *options, const struct allocator *allocator)
{
    flows = options->flows != 0 ? options->flows : 100000;
    total = options->packets != 0 ? options->packets : RTE_MAX(10 * flows, (uint64_t)4000000);
    if (__builtin_mul_overflow(total, options->loops, &total))
        total = UINT64_MAX;
    pool = allocator->mbuf_pool("mbufs", MBUFS, 0, 0, RTE_PKTMBUF_HEADROOM + 384, SOCKET_ID_ANY);
    if (pool == NULL || rte_pktmbuf_alloc_bulk(pool, mbufs, MBUFS) != 0)
        errx(EXIT_FAILURE, "cannot make %d mbufs: %s", MBUFS, rte_strerror(rte_errno));
    for (unsigned i = 0; i < MBUFS; i++)
        prototypes[i] = build(mbufs[i], random_for(~(uint64_t)i));
    return (struct source){"generated", -1, generator_feed, generator_close};
}
