/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * xdp_send EAL_OPTION... --vdev=net_af_xdp0,iface=PORT -- PEER eal|heap
 * Sends each mbuf of a large pool, made in EAL's memory or in a heap, to the interface PEER at the
 * other end of the wire. Prints how many never arrived there.
 */
#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <linux/if_xdp.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

#include <rte_eal.h>
#include <rte_ethdev.h>

#include <hugeslab/dpdk.h>

#define MBUFS 16383
#define BURST 32
#define ETHERTYPE 0x88b5 /* for experiments */
#define QUIET_MS 300     /* nothing more comes after such a silence */
#define STUCK_SECONDS 10

struct frame {
    struct rte_ether_hdr header;
    uint32_t mbuf; /* its index in the pool */
    char padding[44];
};

static const struct frame blank = {
    .header = {.dst_addr = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}},
               .src_addr = {{2, 0, 0, 0, 0, 1}},
               .ether_type = RTE_BE16(ETHERTYPE)},
};
static struct rte_mbuf *by_index[MBUFS];
static bool arrived[MBUFS];
static int wire;

static void list_mbuf(struct rte_mempool *pool __rte_unused, void *context __rte_unused, void *mbuf,
                      unsigned index)
{
    RTE_VERIFY(index == 0 || (uintptr_t)mbuf > (uintptr_t)by_index[index - 1]);
    by_index[index] = mbuf;
}

static int compare_addresses(const void *mbuf, const void *entry)
{
    uintptr_t a = (uintptr_t)mbuf, b = (uintptr_t) * (struct rte_mbuf *const *)entry;

    return (a > b) - (a < b);
}

static void collect(int patience_ms)
{
    struct frame frame;

    while (poll(&(struct pollfd){.fd = wire, .events = POLLIN}, 1, patience_ms) == 1) {
        RTE_VERIFY(recv(wire, &frame, sizeof(frame), 0) == sizeof(frame) && frame.mbuf < MBUFS);
        arrived[frame.mbuf] = true;
    }
}

typedef uint16_t burst_call(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs, uint16_t count);

static void transfer(burst_call *call, const char *verb, struct rte_mbuf **mbufs, uint16_t count)
{
    time_t deadline = time(NULL) + STUCK_SECONDS;

    for (uint16_t done = 0; done < count; done += call(0, 0, mbufs + done, count - done))
        if (time(NULL) > deadline)
            rte_exit(EXIT_FAILURE, "the port %s %u of %u frames\n", verb, done, count);
}

static void send_burst(struct rte_mbuf **mbufs, uint16_t count)
{
    for (uint16_t i = 0; i < count; i++) {
        struct rte_mbuf **entry =
            bsearch(mbufs[i], by_index, MBUFS, sizeof(void *), compare_addresses);
        struct frame frame = blank;

        RTE_VERIFY(entry != NULL);
        frame.mbuf = entry - by_index;
        memcpy(rte_pktmbuf_mtod(mbufs[i], void *), &frame, sizeof(frame));
        mbufs[i]->pkt_len = mbufs[i]->data_len = sizeof(frame);
    }
    transfer(rte_eth_tx_burst, "sent", mbufs, count);
    collect(0);
}

/* The port keeps these mbufs for receiving, so each has to be filled before it can be sent. */
static void send_received(unsigned wanted)
{
    for (unsigned received = 0; received < wanted; received += BURST) {
        struct rte_mbuf *mbufs[BURST];

        for (unsigned i = 0; i < BURST; i++)
            RTE_VERIFY(send(wire, &blank, sizeof(blank), 0) == sizeof(blank));
        transfer(rte_eth_rx_burst, "received", mbufs, BURST);
        send_burst(mbufs, BURST);
    }
}

static void open_wire(const char *peer)
{
    const struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                        .sll_protocol = htons(ETHERTYPE),
                                        .sll_ifindex = (int)if_nametoindex(peer)};

    wire = socket(AF_PACKET, SOCK_RAW, 0);
    RTE_VERIFY(address.sll_ifindex != 0 &&
               setsockopt(wire, SOL_SOCKET, SO_RCVBUFFORCE, &(int){32 << 20}, sizeof(int)) == 0 &&
               bind(wire, (const struct sockaddr *)&address, sizeof(address)) == 0);
}

/* The port's socket is this process's only one of its kind. */
static const char *xdp_mode(void)
{
    struct xdp_options options;

    for (int file = 0; file < 1024; file++)
        if (getsockopt(file, SOL_XDP, XDP_OPTIONS, &options, &(socklen_t){sizeof(options)}) == 0)
            return options.flags & XDP_OPTIONS_ZEROCOPY ? "zero-copy" : "copy";
    rte_panic("the port has no AF_XDP socket\n");
}

static struct rte_mempool *make_pool(const char *place)
{
    if (strcmp(place, "eal") == 0)
        return rte_pktmbuf_pool_create("mbufs", MBUFS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                       SOCKET_ID_ANY);

    struct hsl_dpdk *dpdk =
        hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = 72 << 20}, NULL);

    RTE_VERIFY(dpdk != NULL);
    return hsl_dpdk_pktmbuf_pool_create(dpdk, "mbufs", MBUFS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                        SOCKET_ID_ANY);
}

int main(int argc, char **argv)
{
    static struct rte_mbuf *mbufs[MBUFS];
    int parsed = rte_eal_init(argc, argv);
    unsigned lost = 0;

    RTE_VERIFY(parsed >= 0 && parsed + 3 == argc);

    struct rte_mempool *pool = make_pool(argv[parsed + 2]);

    RTE_VERIFY(pool != NULL && rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){0}) == 0 &&
               rte_eth_rx_queue_setup(0, 0, 2048, SOCKET_ID_ANY, NULL, pool) == 0 &&
               rte_eth_tx_queue_setup(0, 0, 2048, SOCKET_ID_ANY, NULL) == 0 &&
               rte_eth_dev_start(0) == 0);
    open_wire(argv[parsed + 1]);
    rte_mempool_obj_iter(pool, list_mbuf, NULL);

    unsigned spare = rte_mempool_avail_count(pool);

    RTE_VERIFY(rte_pktmbuf_alloc_bulk(pool, mbufs, spare) == 0);
    for (unsigned sent = 0; sent < spare; sent += BURST)
        send_burst(mbufs + sent, RTE_MIN(spare - sent, (unsigned)BURST));
    send_received(MBUFS - spare);
    collect(QUIET_MS);
    for (unsigned index = 0; index < MBUFS; index++)
        lost += !arrived[index];
    printf("%s, %s: lost %u of %u\n", xdp_mode(), rte_mempool_get_ops(pool->ops_index)->name, lost,
           MBUFS);
    RTE_VERIFY(rte_eth_dev_stop(0) == 0 && rte_eth_dev_close(0) == 0);
    return 0;
}
