/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * leaky EAL_OPTION... [-- NAME...]
 * A leak in a DPDK program that forwards port 0 on its second lcore. Each NAME is given to a pool,
 * a budget, a mempool and a large object's type. With the name "none" there is no heap.
 */
#include <sys/socket.h>
#include <sys/un.h>

#include <rte_ethdev.h>

#include <hugeslab/budget.h>
#include <hugeslab/dpdk.h>
#include <hugeslab/pool.h>
#include <hugeslab/profile.h>

#define ALLOCATE(type, size) hsl_rte_malloc(type, size, 0)
#define RELEASE(object) hsl_rte_free(object)
#include "handlers.h"

#define BURST 32

static atomic_bool launched;

static int forward(void *unused __rte_unused)
{
    struct rte_mbuf *packets[BURST];

    /* ThreadSanitizer cannot see EAL's own ordering. */
    RTE_VERIFY(launched);
    while (!ending) {
        uint16_t count = rte_eth_rx_burst(0, 0, packets, BURST);

        for (unsigned i = 0; i < count; i++)
            handle_packet(i);

        uint16_t sent = rte_eth_tx_burst(0, 0, packets, count);

        rte_pktmbuf_free_bulk(packets + sent, count - sent);
    }
    return 0;
}

static void open_port(struct hsl_dpdk *dpdk)
{
    struct rte_mempool *mbufs = hsl_dpdk_pktmbuf_pool_create(
        dpdk, "rx", 1023, 64, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

    RTE_VERIFY(mbufs != NULL && rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){0}) == 0);
    RTE_VERIFY(rte_eth_rx_queue_setup(0, 0, 256, SOCKET_ID_ANY, NULL, mbufs) == 0);
    RTE_VERIFY(rte_eth_tx_queue_setup(0, 0, 256, SOCKET_ID_ANY, NULL) == 0);
    RTE_VERIFY(rte_eth_dev_start(0) == 0);
}

/* The pool and the budget are used up, with one failure each. */
static void use_name(struct hsl_dpdk *dpdk, const char *name)
{
    const struct hsl_pool_config config = {.name = name, .count = 100, .object_size = 256};
    struct hsl_pool *pool = hsl_pool_create(hsl_dpdk_heap(dpdk), HSL_NODE_ANY, &config, NULL);

    RTE_VERIFY(pool != NULL);
    while (hsl_pool_get(hsl_dpdk_lcore(dpdk), pool) != NULL)
        continue;
    RTE_VERIFY(hsl_dpdk_pktmbuf_pool_create(dpdk, name, 8, 0, 0, 0, SOCKET_ID_ANY) != NULL);
    struct hsl_budget *budget = hsl_budget_create(hsl_dpdk_heap(dpdk), name, 2 << 20, NULL);

    RTE_VERIFY(budget != NULL);
    RTE_VERIFY(hsl_profile_start(hsl_dpdk_heap(dpdk), 0, NULL) == 0);
    RTE_VERIFY(hsl_rte_malloc(name, 4 << 20, 0) != NULL);
    while (hsl_budget_alloc(hsl_dpdk_lcore(dpdk), budget, 1 << 20) != NULL)
        continue;
}

/* ThreadSanitizer cannot see DPDK's locks. It can see that later clients come after this one. */
static void be_first_client(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int link = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    char greeting[256];

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/dpdk_telemetry.v2",
             rte_eal_get_runtime_dir());
    RTE_VERIFY(connect(link, (struct sockaddr *)&address, sizeof(address)) == 0);
    RTE_VERIFY(read(link, greeting, sizeof(greeting)) > 0 && close(link) == 0);
}

int main(int argc, char **argv)
{
    int taken = rte_eal_init(argc, argv);
    struct hsl_error error;

    RTE_VERIFY(taken >= 0);
    if (taken + 1 < argc && strcmp(argv[taken + 1], "none") == 0) {
        take_orders();
        return EXIT_SUCCESS;
    }

    struct hsl_dpdk *dpdk = hsl_dpdk_create(NULL, &error);

    if (dpdk == NULL)
        rte_exit(EXIT_FAILURE, "%s\n", error.message);
    open_port(dpdk);
    for (int i = taken + 1; i < argc; i++)
        use_name(dpdk, argv[i]);
    be_first_client();
    launched = true;
    rte_eal_mp_remote_launch(forward, NULL, SKIP_MAIN);
    take_orders();
    rte_eal_mp_wait_lcore();
    return EXIT_SUCCESS;
}
