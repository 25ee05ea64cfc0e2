/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A handle for each thread. They are hugeslab-thread's lazy handles, and the table by lcore id is a
 * copy for speed. It is this process's own, so a secondary may use the primary's lcore ids.
 */
#include <errno.h>
#include <numa.h>

#include "dpdk/adapter.h"
#include "thread/lazy.h"

_Static_assert(NO_THREAD_ID == LCORE_ID_ANY, "lazy handles go by lcore id");

/* The first CPU of an lcore that EAL started, else -1. */
static int cpu_of(unsigned lcore_id)
{
    if (!rte_lcore_has_role(lcore_id, ROLE_RTE) && !rte_lcore_has_role(lcore_id, ROLE_SERVICE))
        return -1;

    rte_cpuset_t cpus = rte_lcore_cpuset(lcore_id);

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus))
            return cpu;
    return -1;
}

/* The node that hsl_lcore_attach() will look for: the nearest with memory for this process. */
static int node_serving(int cpu)
{
    int own = numa_node_of_cpu(cpu);
    int nearest = -1;

    for (int node = 0; own >= 0 && node < HSL_MAX_NODES && nearest != own; node++) {
        if (!numa_bitmask_isbitset(numa_all_nodes_ptr, node) || numa_node_size64(node, NULL) <= 0)
            continue;
        if (nearest < 0 || node == own || numa_distance(own, node) < numa_distance(own, nearest))
            nearest = node;
    }
    return nearest;
}

/* The nodes that serve an lcore. Where the kernel shows none, EAL's first node. */
uint64_t hsl_dpdk_lcores_nodes(void)
{
    uint64_t nodes = 0;

    for (unsigned id = 0; id < RTE_MAX_LCORE; id++) {
        int cpu = cpu_of(id);
        int node = cpu >= 0 ? node_serving(cpu) : -1;

        if (node >= 0)
            nodes |= (uint64_t)1 << node;
    }
    return nodes != 0 ? nodes : (uint64_t)1 << rte_socket_id_by_idx(0);
}

/*
 * EAL reuses the id, perhaps on another node. This runs on a thread that unregisters, and for every
 * id on the one that destroys the heap, which ends the others' handles by itself.
 */
static void lcore_ended(unsigned lcore_id, void *context)
{
    struct hsl_dpdk *dpdk = context;

    if (lcore_id == rte_lcore_id() && dpdk->lcores[lcore_id + 1] != NULL)
        HSL_FOR_LAYOUT(hsl_lcore_set_dpdk_id)(dpdk->lcores[lcore_id + 1], -1);
    dpdk->lcores[lcore_id + 1] = NULL;
    if (lcore_id == rte_lcore_id())
        HSL_FOR_LAYOUT(hsl_lazy_release)(dpdk->heap, HOLDER_LCORE_ID);
}

int hsl_dpdk_lcores_attach(struct hsl_dpdk *dpdk, bool all_required, struct hsl_error *error)
{
    int result = HSL_FOR_LAYOUT(hsl_lazy_start)(rte_lcore_id, error);

    if (result != 0)
        return result;
    dpdk->lcore_callback = rte_lcore_callback_register("hugeslab", NULL, lcore_ended, dpdk);
    if (dpdk->lcore_callback == NULL)
        return hsl_error_set(error, ENOMEM, "EAL cannot register an lcore callback");
    for (unsigned id = 0; id < RTE_MAX_LCORE; id++) {
        int cpu = cpu_of(id);
        struct hsl_error why;

        if (cpu < 0)
            continue;
        dpdk->lcores[id + 1] = HSL_FOR_LAYOUT(hsl_lazy_reserve)(dpdk->heap, cpu, id, &why);
        if (dpdk->lcores[id + 1] == NULL && (all_required || why.code != ENODEV))
            return hsl_error_set(error, why.code, "lcore %u: %s", id, why.message);
        if (dpdk->lcores[id + 1] != NULL)
            HSL_FOR_LAYOUT(hsl_lcore_set_dpdk_id)(dpdk->lcores[id + 1], (int)id);
    }
    return 0;
}

void hsl_dpdk_lcores_detach(struct hsl_dpdk *dpdk)
{
    if (dpdk->lcore_callback != NULL)
        rte_lcore_callback_unregister(dpdk->lcore_callback);
}

struct hsl_lcore *HSL_FOR_LAYOUT(hsl_dpdk_lcore_slow)(struct hsl_dpdk *dpdk)
{
    unsigned id = rte_lcore_id();
    struct hsl_error error;
    struct hsl_lcore *lcore = HSL_FOR_LAYOUT(hsl_lazy_hold)(
        dpdk->heap, id != LCORE_ID_ANY ? HOLDER_LCORE_ID : HOLDER_THREAD, NULL, &error);

    if (lcore == NULL)
        return fail_with(error.code);
    if (id != LCORE_ID_ANY) {
        dpdk->lcores[id + 1] = lcore;
        HSL_FOR_LAYOUT(hsl_lcore_set_dpdk_id)(lcore, (int)id);
    }
    return lcore;
}
