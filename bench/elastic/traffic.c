/* SPDX-License-Identifier: BSD-3-Clause */
#include "traffic.h"

#include <err.h>
#include <sys/resource.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_ethdev.h>

#include "base/util.h"

#define BURST 32
#define RING_LOG 8
#define GUARANTEED 256
#define WARM_PACKETS 1024
#define LINK_WAIT_MS 10000

const struct size sizes[SIZES] = {
    {"small", 64, RTE_PKTMBUF_HEADROOM + 128},
    {"2 KiB", 1500, RTE_PKTMBUF_HEADROOM + 2048},
    {"9 KiB", 9000, RTE_PKTMBUF_HEADROOM + 9216},
};

enum side {
    FORWARDER,
    TESTER,
    SIDES
};

/* A port has a queue in each direction for each size. */
struct traffic {
    uint16_t ports[SIDES];
    char socket_paths[SIDES][64];
    char folder[40];
    struct rte_mempool *tester_pool;
    size_t heap_bytes;
    uint64_t next_number, last_number; /* to send, and received */
    uint64_t damaged;
    /* The forwarder's queue. */
    struct rte_mbuf **waiting;
    size_t room, oldest, length;
};

size_t size_stride(unsigned size)
{
    return rte_mempool_calc_obj_size(sizeof(struct rte_mbuf) + sizes[size].data_room, 0, NULL);
}

unsigned size_peak(unsigned size, size_t heap_bytes)
{
    return (unsigned)align_up(heap_bytes / 100 * PEAK_PERCENT / size_stride(size), BURST);
}

unsigned size_worst_case(unsigned size, size_t heap_bytes)
{
    return size_peak(size, heap_bytes) + 2 * BURST + MEMPOOL_CACHE;
}

void pools_create_elastic(struct hsl_dpdk *dpdk, size_t heap_bytes, struct rte_mempool **pools)
{
    for (unsigned size = 0; size < SIZES; size++) {
        const struct hsl_dpdk_elastic_config config = {
            .name = sizes[size].name,
            .count = GUARANTEED,
            .max_count = (unsigned)(heap_bytes / size_stride(size)),
            .cache_size = MEMPOOL_CACHE,
        };
        struct hsl_error error;

        pools[size] = hsl_dpdk_elastic_pktmbuf_pool_create(dpdk, &config, 0, sizes[size].data_room,
                                                           SOCKET_ID_ANY, &error);
        if (pools[size] == NULL)
            errx(EXIT_FAILURE, "%s", error.message);
    }
}

static void must(int result, const char *what)
{
    if (result < 0)
        errx(EXIT_FAILURE, "cannot %s a memif port: %s", what, rte_strerror(-result));
}

static const char *port_name(enum side side)
{
    return side == FORWARDER ? "net_memif_forwarder" : "net_memif_tester";
}

static void open_port(struct traffic *traffic, enum side side, struct rte_mempool *const *pools)
{
    uint16_t *port = &traffic->ports[side];
    struct hsl_error error;
    char arguments[192];

    snprintf(arguments, sizeof(arguments),
             "role=%s,socket=%s,socket-abstract=no,rsize=%d,bsize=16384",
             side == FORWARDER ? "server" : "client", traffic->socket_paths[side], RING_LOG);
    must(rte_eal_hotplug_add("vdev", port_name(side), arguments), "add");
    must(rte_eth_dev_get_port_by_name(port_name(side), port), "find");
    must(rte_eth_dev_configure(*port, SIZES, SIZES, &(struct rte_eth_conf){0}), "configure");
    for (unsigned size = 0; size < SIZES; size++) {
        if (hsl_dpdk_port_check(*port, pools[size], &error) != 0)
            errx(EXIT_FAILURE, "%s", error.message);
        must(rte_eth_rx_queue_setup(*port, size, 1 << RING_LOG, SOCKET_ID_ANY, NULL, pools[size]),
             "set up");
        must(rte_eth_tx_queue_setup(*port, size, 1 << RING_LOG, SOCKET_ID_ANY, NULL), "set up");
    }
    must(rte_eth_dev_start(*port), "start");
}

static void await_link(uint16_t port)
{
    struct rte_eth_link link = {0};

    for (int waited = 0; rte_eth_link_get_nowait(port, &link) != 0 || !link.link_status; waited++) {
        must(waited < LINK_WAIT_MS ? 0 : -ETIMEDOUT, "connect");
        usleep(1000);
    }
}

/* The PMD takes one path for one role in a process, so the client goes through a link. */
static void name_sockets(struct traffic *traffic)
{
    strcpy(traffic->folder, "/tmp/hugeslab-elastic-XXXXXX");
    if (mkdtemp(traffic->folder) == NULL)
        err(EXIT_FAILURE, "cannot make a folder for memif's socket");
    for (int side = 0; side < SIDES; side++)
        snprintf(traffic->socket_paths[side], sizeof(traffic->socket_paths[side]), "%s/%d",
                 traffic->folder, side);
    if (symlink(traffic->socket_paths[FORWARDER], traffic->socket_paths[TESTER]) != 0)
        err(EXIT_FAILURE, "%s", traffic->socket_paths[TESTER]);
}

struct traffic *traffic_open(struct rte_mempool *const *pools, size_t heap_bytes)
{
    struct traffic *traffic = calloc(1, sizeof(*traffic));
    size_t room = size_worst_case(0, heap_bytes) + WARM_PACKETS;

    if (traffic == NULL || (traffic->waiting = malloc(room * sizeof(void *))) == NULL)
        err(EXIT_FAILURE, "no memory for the forwarder's queue");
    memset(traffic->waiting, 0xff, room * sizeof(void *));
    traffic->room = room;
    traffic->heap_bytes = heap_bytes;
    traffic->tester_pool = rte_pktmbuf_pool_create("tester", 4 * BURST, 0, 0,
                                                   sizes[SIZES - 1].data_room, SOCKET_ID_ANY);
    if (traffic->tester_pool == NULL)
        errx(EXIT_FAILURE, "no mempool for the tester: %s", rte_strerror(rte_errno));

    struct rte_mempool *same[SIZES] = {traffic->tester_pool, traffic->tester_pool,
                                       traffic->tester_pool};

    name_sockets(traffic);
    open_port(traffic, FORWARDER, pools);
    open_port(traffic, TESTER, same);
    for (int side = 0; side < SIDES; side++)
        await_link(traffic->ports[side]);
    return traffic;
}

void traffic_close(struct traffic *traffic)
{
    for (int side = SIDES; side-- > 0;) {
        rte_eth_dev_stop(traffic->ports[side]);
        rte_eth_dev_close(traffic->ports[side]);
        rte_eal_hotplug_remove("vdev", port_name(side));
    }
    unlink(traffic->socket_paths[TESTER]);
    rmdir(traffic->folder);
    rte_mempool_free(traffic->tester_pool);
    free(traffic->waiting);
    free(traffic);
}

/* Each packet begins and ends with its number. What the port has no room for is lost. */
static void send_burst(struct traffic *traffic, unsigned size)
{
    struct rte_mbuf *packets[BURST];
    uint16_t length = sizes[size].packet;

    RTE_VERIFY(rte_pktmbuf_alloc_bulk(traffic->tester_pool, packets, BURST) == 0);
    for (unsigned i = 0; i < BURST; i++) {
        char *data = rte_pktmbuf_append(packets[i], length);
        uint64_t number = ++traffic->next_number;

        memcpy(data, &number, sizeof(number));
        memcpy(data + length - sizeof(number), &number, sizeof(number));
    }

    unsigned sent = rte_eth_tx_burst(traffic->ports[TESTER], size, packets, BURST);

    rte_pktmbuf_free_bulk(packets + sent, BURST - sent);
}

static unsigned receive_burst(struct traffic *traffic, unsigned size)
{
    struct rte_mbuf *packets[BURST];
    unsigned count = rte_eth_rx_burst(traffic->ports[TESTER], size, packets, BURST);

    for (unsigned i = 0; i < count; i++) {
        const char *data = rte_pktmbuf_mtod(packets[i], const char *);
        uint64_t first, last;

        memcpy(&first, data, sizeof(first));
        memcpy(&last, data + sizes[size].packet - sizeof(last), sizeof(last));
        traffic->damaged += packets[i]->pkt_len != sizes[size].packet || first != last ||
                            first <= traffic->last_number;
        traffic->last_number = first;
    }
    rte_pktmbuf_free_bulk(packets, count);
    return count;
}

static unsigned forwarder_receive(struct traffic *traffic, unsigned size)
{
    struct rte_mbuf *packets[BURST];
    unsigned count = rte_eth_rx_burst(traffic->ports[FORWARDER], size, packets, BURST);

    RTE_VERIFY(traffic->length + count <= traffic->room);
    for (unsigned i = 0; i < count; i++)
        traffic->waiting[(traffic->oldest + traffic->length++) % traffic->room] = packets[i];
    return count;
}

static void forwarder_send(struct traffic *traffic, unsigned size)
{
    size_t count = min_size(min_size(traffic->length, BURST), traffic->room - traffic->oldest);

    if (count == 0) /* DPDK 24.11's memif reads the first packet even of an empty burst */
        return;
    count = rte_eth_tx_burst(traffic->ports[FORWARDER], size, traffic->waiting + traffic->oldest,
                             (uint16_t)count);
    traffic->oldest = (traffic->oldest + count) % traffic->room;
    traffic->length -= count;
}

static struct phase run_phase(struct traffic *traffic, unsigned size, unsigned peak)
{
    struct phase phase = {.size = size};
    uint64_t received = 0;

    /* A memif server can send only into buffers that the client's receive call has offered. */
    receive_burst(traffic, size);
    for (bool busy = true; busy;) {
        busy = phase.sent < 2 * (uint64_t)peak;
        if (busy) {
            send_burst(traffic, size);
            phase.sent += BURST;
        }
        busy |= forwarder_receive(traffic, size) != 0;
        phase.most_held = max_size(phase.most_held, traffic->length);
        busy |= traffic->length != 0;
        if (phase.sent > peak) {
            forwarder_send(traffic, size);
            received += receive_burst(traffic, size);
        }
    }
    phase.lost = phase.sent - received;
    return phase;
}

static long thread_faults(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

void traffic_warm(struct traffic *traffic)
{
    for (unsigned size = 0; size < SIZES; size++)
        run_phase(traffic, size, WARM_PACKETS);
    thread_faults();
}

struct outcome traffic_run(struct traffic *traffic)
{
    struct outcome outcome = {.page_faults = -thread_faults()};

    for (unsigned i = 0; i < PHASES; i++) {
        unsigned size = i < SIZES ? i : PHASES - 1 - i;

        outcome.phases[i] = run_phase(traffic, size, size_peak(size, traffic->heap_bytes));
        outcome.sent += outcome.phases[i].sent;
        outcome.lost += outcome.phases[i].lost;
    }
    outcome.page_faults += thread_faults();
    outcome.damaged = traffic->damaged;
    return outcome;
}
