/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames from every port that EAL has, in turn. Nothing is transmitted. */
#include <err.h>
#include <stdlib.h>

#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_ethdev.h>

#include "source.h"

#define RX_DESCRIPTORS 1024
#define MBUF_CACHE 256

static struct rte_mempool *pool;
static uint16_t ports[RTE_MAX_ETHPORTS];
static unsigned port_count;
static unsigned next_port;
static struct rte_mbuf *mbufs[BURST];
static unsigned held;
static uint64_t packets_left;
static uint64_t cycles_per_millisecond;

static bool ports_read(struct burst *burst)
{
    rte_pktmbuf_free_bulk(mbufs, held);
    held = 0;
    if (stopping || packets_left == 0)
        return false;
    /* Vector drivers return nothing when asked for only a few. */
    held = rte_eth_rx_burst(ports[next_port], 0, mbufs, BURST);
    next_port = next_port + 1 < port_count ? next_port + 1 : 0;
    burst->link = LINK_ETHERNET;
    burst->count = RTE_MIN((uint64_t)held, packets_left);
    burst->time = rte_rdtsc() / cycles_per_millisecond;
    packets_left -= burst->count;
    for (unsigned i = 0; i < burst->count; i++) {
        const struct rte_mbuf *mbuf = mbufs[i];

        burst->frames[i] = (struct frame){rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len,
                                          mbuf->pkt_len, burst->time};
        rte_prefetch0(burst->frames[i].data);
    }
    return true;
}

static void ports_feed(void)
{
    struct burst burst;

    while (ports_read(&burst))
        run_count(&burst);
}

static bool ports_close(void)
{
    for (unsigned i = 0; i < port_count; i++) {
        struct rte_eth_stats stats;

        if (rte_eth_stats_get(ports[i], &stats) == 0 && stats.imissed + stats.ierrors != 0)
            warnx("port %u missed %" PRIu64 " packets and had %" PRIu64 " errors", ports[i],
                  stats.imissed, stats.ierrors);
        rte_eth_dev_stop(ports[i]);
        rte_eth_dev_close(ports[i]);
    }
    rte_mempool_free(pool);
    return true;
}

static void check(uint16_t port, const char *step, int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "cannot %s port %u: %s", step, port, rte_strerror(-result));
}

/* Some drivers start only with a queue in each direction. */
static void start(uint16_t port)
{
    const struct rte_eth_conf defaults = {0};
    uint16_t rx = RX_DESCRIPTORS;
    uint16_t tx = RX_DESCRIPTORS;
    int socket = rte_eth_dev_socket_id(port);

    check(port, "configure", rte_eth_dev_configure(port, 1, 1, &defaults));
    check(port, "size the rings of", rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx, &tx));
    check(port, "receive on", rte_eth_rx_queue_setup(port, 0, rx, socket, NULL, pool));
    check(port, "set up", rte_eth_tx_queue_setup(port, 0, tx, socket, NULL));
    check(port, "start", rte_eth_dev_start(port));
    if (rte_eth_promiscuous_enable(port) != 0)
        warnx("port %u cannot be promiscuous, so it sees only its own traffic", port);
}

struct source ports_open(const struct options *options, const struct allocator *allocator)
{
    uint16_t port;

    RTE_ETH_FOREACH_DEV(port)
        ports[port_count++] = port;
    if (port_count == 0)
        errx(EXIT_FAILURE, "none of the devices in the EAL options gave a port; see above");
    if (options->loops != 1)
        errx(EXIT_FAILURE, "ports cannot be replayed; use --packets in place of --loops");

    /* Some drivers hold several mbufs for each descriptor. */
    unsigned count = port_count * 4 * RX_DESCRIPTORS + 2 * MBUF_CACHE + BURST;

    pool = allocator->mbuf_pool("mbufs", count, MBUF_CACHE, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                SOCKET_ID_ANY);
    if (pool == NULL)
        errx(EXIT_FAILURE, "cannot make %u mbufs: %s; raise --heap", count,
             rte_strerror(rte_errno));
    for (unsigned i = 0; i < port_count; i++)
        start(ports[i]);
    packets_left = options->packets != 0 ? options->packets : UINT64_MAX;
    cycles_per_millisecond = rte_get_tsc_hz() / 1000;
    return (struct source){"ports", -1, ports_feed, ports_close};
}
