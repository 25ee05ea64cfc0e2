/* SPDX-License-Identifier: BSD-3-Clause */
/* CPUs and NUMA nodes, by the kernel's numbers. A set of nodes has bit N for node N. */
#ifndef HSL_OS_TOPOLOGY_H
#define HSL_OS_TOPOLOGY_H

#include "os/text.h"

struct topology {
    uint64_t nodes;
    uint64_t usable; /* those with memory that this process may have */
    uint64_t wanted; /* those that serve the CPUs it may run on */
    /* -1 if the CPU is not online. */
    int8_t node_of_cpu[HSL_MAX_CPUS];
    /* The node itself if it is usable, else the nearest that is. */
    int8_t served_by[HSL_MAX_NODES];
};

static inline bool has_node(uint64_t nodes, int node)
{
    return node >= 0 && node < HSL_MAX_NODES && (nodes >> node & 1);
}

/* Returns 0 or -errno. */
int hsl_topology_load(struct topology *topology, struct hsl_error *error);

/*
 * hsl_os_reserve() on a node that must be usable. Where the NUMA calls are denied, the thread moves
 * to that node meanwhile, as the kernel then takes pages from the node that touches them.
 */
int hsl_topology_reserve(const struct topology *topology, struct hsl_region *region, size_t bytes,
                         enum hsl_pages pages, int node, struct hsl_error *error);

#endif
