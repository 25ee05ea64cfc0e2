/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * forward EAL_OPTION... -- PACKETS [LIBRARY]
 * Loads LIBRARY once EAL runs, and prints the table of mempool drivers. If there is a port, prints
 * its pool's driver and sends back what it receives: PACKETS, or with 0 until standard input ends.
 * Compiled with IN_HEAP, it has the pool in a hugeslab heap.
 */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_pdump.h>

#ifdef IN_HEAP
#include <hugeslab/dpdk.h>

#define make_pool(...)                                                                             \
    hsl_dpdk_pktmbuf_pool_create(                                                                  \
        hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = 16 << 20}, NULL), __VA_ARGS__)
#else
#define make_pool rte_pktmbuf_pool_create
#endif

#define BURST 32

static void forward(unsigned long packets)
{
    struct rte_mempool *pool =
        make_pool("mbufs", 2047, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    struct pollfd input = {.events = POLLIN};

    RTE_VERIFY(pool != NULL && rte_pdump_init() == 0);
    RTE_VERIFY(rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){0}) == 0 &&
               rte_eth_rx_queue_setup(0, 0, 128, SOCKET_ID_ANY, NULL, pool) == 0 &&
               rte_eth_tx_queue_setup(0, 0, 128, SOCKET_ID_ANY, NULL) == 0 &&
               rte_eth_dev_start(0) == 0);
    printf("pool: %s\n", rte_mempool_get_ops(pool->ops_index)->name);
    fflush(stdout);
    for (unsigned long sent = 0; packets != 0 ? sent < packets : poll(&input, 1, 1) == 0;) {
        struct rte_mbuf *burst[BURST];
        uint16_t count = rte_eth_rx_burst(0, 0, burst, BURST);

        RTE_VERIFY(rte_eth_tx_burst(0, 0, burst, count) == count);
        sent += count;
    }
    RTE_VERIFY(rte_eth_dev_stop(0) == 0 && rte_mempool_full(pool));
}

int main(int argc, char **argv)
{
    int parsed = rte_eal_init(argc, argv);

    RTE_VERIFY(parsed >= 0 && parsed + 1 < argc);
    argv += parsed;
    RTE_VERIFY(argv[2] == NULL || dlopen(argv[2], RTLD_NOW) != NULL);
    printf("drivers:");
    for (unsigned index = 0; index < rte_mempool_ops_table.num_ops; index++)
        printf(" %s", rte_mempool_ops_table.ops[index].name);
    printf("\n");
    if (rte_eth_dev_count_avail() > 0)
        forward(strtoul(argv[1], NULL, 10));
    return rte_eal_cleanup();
}
