/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/topology.h"

#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <numa.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/inspect.h"
#include "os/reserve.h"

static int nearest_usable(const struct topology *topology, int node)
{
    int nearest = node, shortest = INT_MAX;

    if (has_node(topology->usable, node))
        return node;
    for (int other = 0; other < HSL_MAX_NODES; other++) {
        if (has_node(topology->usable, other) && numa_distance(node, other) < shortest) {
            nearest = other;
            shortest = numa_distance(node, other);
        }
    }
    return nearest;
}

static void read_nodes(struct topology *topology, hwloc_topology_t machine)
{
    hwloc_const_nodeset_t allowed = hwloc_topology_get_allowed_nodeset(machine);
    hwloc_obj_t node = NULL;
    bool alone = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_NUMANODE) == 1;

    while ((node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node)) != NULL) {
        if (node->os_index >= HSL_MAX_NODES)
            continue;
        topology->nodes |= (uint64_t)1 << node->os_index;
        if (alone ||
            (node->attr->numanode.local_memory > 0 && hwloc_bitmap_isset(allowed, node->os_index)))
            topology->usable |= (uint64_t)1 << node->os_index;
        /* Memory without CPUs (CXL, HBM) lists those near it too, and has a higher number. */
        for (int cpu = hwloc_bitmap_first(node->cpuset); cpu >= 0 && cpu < HSL_MAX_CPUS;
             cpu = hwloc_bitmap_next(node->cpuset, cpu)) {
            if ((uint8_t)topology->node_of_cpu[cpu] > node->os_index)
                topology->node_of_cpu[cpu] = (int8_t)node->os_index;
        }
    }
    for (int index = 0; index < HSL_MAX_NODES; index++) {
        if (has_node(topology->nodes, index))
            topology->served_by[index] = (int8_t)nearest_usable(topology, index);
    }
}

static int read_machine(struct topology *topology, hwloc_topology_t machine, hwloc_cpuset_t cpus)
{
    /* The x86 component would run this thread on every CPU in turn, isolated ones too. */
    hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_all_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(machine, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    /*
     * The process's CPUs are those of all its threads, as each may be pinned to one. Only /proc
     * lists the threads; without it, the caller stands for all.
     */
    if (hwloc_topology_load(machine) != 0 ||
        (hwloc_get_cpubind(machine, cpus, HWLOC_CPUBIND_PROCESS) != 0 &&
         hwloc_get_cpubind(machine, cpus, HWLOC_CPUBIND_THREAD) != 0))
        return -1;
    read_nodes(topology, machine);
    for (unsigned cpu = 0; cpu < HSL_MAX_CPUS; cpu++) {
        if (topology->node_of_cpu[cpu] >= 0 && hwloc_bitmap_isset(cpus, cpu))
            topology->wanted |= (uint64_t)1 << topology->served_by[topology->node_of_cpu[cpu]];
    }
    return topology->wanted != 0 ? 0 : -1;
}

/* Without sysfs, hwloc makes up one node for all CPUs, and their memory would not be local. */
static int check_own_node(const struct topology *topology, struct hsl_error *error)
{
    unsigned cpu, node;

    /* glibc has a getcpu() from 2.29 on. */
    if (syscall(SYS_getcpu, &cpu, &node, NULL) != 0 || node >= HSL_MAX_NODES ||
        has_node(topology->nodes, (int)node))
        return 0;
    return hsl_error_set(error, ENODEV,
                         "the kernel has CPU %u on node %u, which hwloc does not see; make "
                         "/sys/devices/system/node readable, and unset any HWLOC_ variables",
                         cpu, node);
}

int hsl_topology_load(struct topology *topology, struct hsl_error *error)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    hwloc_topology_t machine;
    int result = -1, code = ENOMEM;

    *topology = (struct topology){0};
    memset(topology->node_of_cpu, -1, sizeof(topology->node_of_cpu));
    if (cpus != NULL && hwloc_topology_init(&machine) == 0) {
        result = read_machine(topology, machine, cpus);
        code = errno != 0 ? errno : ENODEV;
        hwloc_topology_destroy(machine);
    }
    hwloc_bitmap_free(cpus);
    return result == 0 ? check_own_node(topology, error)
                       : hsl_error_system(error, code, "learn this host's CPUs and nodes");
}

struct cpus {
    cpu_set_t sets[HSL_MAX_CPUS / CPU_SETSIZE];
};

static bool move_to_node(const struct topology *topology, int node, struct cpus *before)
{
    struct cpus local = {0};

    for (unsigned cpu = 0; cpu < HSL_MAX_CPUS; cpu++) {
        if (topology->node_of_cpu[cpu] == node)
            CPU_SET_S(cpu, sizeof(local), local.sets);
    }
    return sched_getaffinity(0, sizeof(*before), before->sets) == 0 &&
           sched_setaffinity(0, sizeof(local), local.sets) == 0;
}

int hsl_topology_reserve(const struct topology *topology, struct hsl_region *region, size_t bytes,
                         enum hsl_pages pages, int node, struct hsl_error *error)
{
    struct cpus before;

    if (!has_node(topology->nodes, node))
        return hsl_error_set(error, ENODEV,
                             "this host has no node %d; list its nodes with:\n  hugeslab doctor",
                             node);
    if (!has_node(topology->usable, node))
        return hsl_error_set(error, ENODEV,
                             "node %d has no memory, or none that this process's cpuset allows; "
                             "the nearest that has is node %d",
                             node, topology->served_by[node]);
    bool moved = !is_power_of_two(topology->usable) && !hsl_os_numa_allowed() &&
                 move_to_node(topology, node, &before);
    int result = hsl_os_reserve(region, bytes, pages, node, error);

    if (moved)
        sched_setaffinity(0, sizeof(before), before.sets);
    return result;
}
