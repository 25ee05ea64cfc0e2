/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a port can receive into a mempool. DPDK never tells a mempool which PMD uses it. */
#include <errno.h>

#include <rte_ethdev.h>

#include "dpdk/elastic.h"

static const char one_run[] = "it registers the pool as one dense run of objects";
static const char own_pools[] = "its hardware manages the buffers, through its own mempool driver";

/* By the start of the driver's name. */
static const struct {
    const char *driver, *reason;
} ruled_out[] = {
    {"net_af_xdp", one_run},  {"net_cn9k", own_pools}, {"net_cn10k", own_pools},
    {"net_cn20k", own_pools}, {"net_dpaa", own_pools}, {"net_octeontx", own_pools},
};

/* Why the driver cannot use the elastic mempool, or NULL. */
static const char *objection(const char *driver, const struct rte_mempool *mempool)
{
    for (size_t i = 0; i < COUNT_OF(ruled_out); i++) {
        if (strncmp(driver, ruled_out[i].driver, strlen(ruled_out[i].driver)) == 0)
            return ruled_out[i].reason;
    }
    if (strcmp(driver, "net_thunderx") == 0 && mempool->nb_mem_chunks != 1)
        return "it needs the pool in one chunk, and the heap is not one IOVA-contiguous GiB";
    return NULL;
}

/* Returns 0, -ENODEV or -ENOTSUP. `port` receives through `member`, or is that. */
static int check(uint16_t port, uint16_t member, const struct rte_mempool *mempool,
                 struct hsl_error *error)
{
    const char *name = rte_mempool_get_ops(mempool->ops_index)->name, *reason = NULL;
    struct rte_eth_dev_info info;

    if (rte_eth_dev_info_get(member, &info) != 0)
        return hsl_error_set(error, ENODEV, "port %u does not say what it is", member);
    if (rte_eth_dev_pool_ops_supported(member, name) < 0)
        reason = "it refuses the pool's driver";
    else if (hsl_dpdk_elastic_of(mempool) != NULL)
        reason = objection(info.driver_name, mempool);
    if (reason == NULL)
        return 0;
    return hsl_error_set(error, ENOTSUP,
                         "port %u (%s)%s cannot receive into mempool \"%s\": %s; give it a fixed "
                         "pool from rte_pktmbuf_pool_create()",
                         member, info.driver_name,
                         member != port ? ", which may be a member of this port," : "",
                         mempool->name, reason);
}

/* Such a port hands its mempool on to others, and only its own library can say to which. */
static bool has_members(uint16_t port)
{
    struct rte_eth_dev_info info;

    return rte_eth_dev_info_get(port, &info) == 0 &&
           (strcmp(info.driver_name, "net_bonding") == 0 ||
            strcmp(info.driver_name, "net_failsafe") == 0);
}

int hsl_dpdk_port_check(uint16_t port, const struct rte_mempool *mempool, struct hsl_error *error)
{
    if (mempool == NULL)
        return hsl_error_set(error, EINVAL, "there is no mempool to check port %u against", port);
    if (!rte_eth_dev_is_valid_port(port))
        return hsl_error_set(error, ENODEV, "there is no port %u", port);

    int result = check(port, port, mempool, error);

    if (!has_members(port))
        return result;
    for (uint16_t other = 0; other < RTE_MAX_ETHPORTS && result == 0; other++) {
        if (rte_eth_dev_is_valid_port(other))
            result = check(port, other, mempool, error);
    }
    return result;
}
