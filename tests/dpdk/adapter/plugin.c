/* SPDX-License-Identifier: BSD-3-Clause */
/* A plug-in with its own copy of hugeslab-dpdk. */
#include <hugeslab/dpdk.h>

int plugin_work(void);

/* Sets up and tears down. Returns 0 if all went well. */
int plugin_work(void)
{
    struct hsl_dpdk *dpdk =
        hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = 4 << 20}, NULL);
    void *object = hsl_rte_malloc(NULL, 100, 0);

    hsl_rte_free(object);
    return hsl_dpdk_destroy(dpdk, NULL) != 0 || object == NULL;
}
