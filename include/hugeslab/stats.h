/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Statistics. Any thread may read them at any time, and disturbs nobody. They are exact while the
 * heap is idle. Sizes are bytes, and an object counts with its share of its slab.
 */
#ifndef HUGESLAB_STATS_H
#define HUGESLAB_STATS_H

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Final. A new count goes at the end of the structs that hold this one. */
struct hsl_events {
    uint64_t remote_frees;       /* objects sent to another lcore's ring, or home to their node */
    uint64_t ring_overflows;     /* batches that found the ring full and went to their slabs */
    uint64_t failed_allocations; /* calls that returned NULL or -ENOMEM for want of memory */
};

/* reserved = metadata + in_use + cached + free */
struct hsl_node_stats {
    uint64_t reserved;
    uint64_t metadata;
    uint64_t in_use;           /* live objects and pools */
    uint64_t cached;           /* in lcores' caches and rings */
    uint64_t free;             /* free slots of slabs, and free slabs */
    uint64_t pinned;           /* slabs that cached objects alone may be keeping in their class */
    uint64_t high_water;       /* the highest hsl_fill.used so far */
    uint64_t largest_free_run; /* the largest object that free slabs could hold now */
    uint64_t lcores;
    struct hsl_events events;
    uint64_t allocations, frees; /* by its lcores, and of its memory by threads that have none */
};

struct hsl_class_stats {
    uint64_t object_size; /* usable bytes; 0 for the last class, whose objects are runs of slabs */
    uint64_t tagged;      /* 1 or 0 */
    uint64_t objects;     /* live; 0 for the last class */
    uint64_t reserved;    /* the slabs that the class has now */
    uint64_t in_use;
    uint64_t cached;
    uint64_t free;
    uint64_t pinned;
    uint64_t high_water; /* of reserved */
    struct hsl_events events;
};

/* Since the lcore was attached. */
struct hsl_lcore_stats {
    int cpu;
    int node;
    int pid;
    int64_t in_use; /* allocated less freed: negative on an lcore that frees for others */
    uint64_t cached;
    uint64_t cache_limit; /* the bound on cached */
    uint64_t high_water;  /* of in_use + cached */
    struct hsl_events events;
    uint64_t allocations, frees;
    int64_t dpdk_id; /* rte_lcore_id() of its thread, or -1 */
};

/* Final. Once `unassigned` is 0, objects go into the holes between others. */
struct hsl_fill {
    size_t capacity;   /* reserved less metadata */
    size_t used;       /* in use or in caches; each lcore reports within 1/1024 of the node */
    size_t unassigned; /* in free slabs, to the same precision */
};

/* The fill level of the lcore's node. A few loads: read it every burst. */
HSL_API struct hsl_fill hsl_lcore_fill(const struct hsl_lcore *lcore);

/*
 * HSL_NODE_ANY sums the nodes. Returns 0, or -ENODEV for a node that the heap lacks. Time grows
 * with the lcores and, by one load per 2 MiB, with the heap.
 */
HSL_SIZED int hsl_stats_node(const struct hsl_heap *heap, int node, struct hsl_node_stats *stats);

/* Classes count from 0. Returns 0, -ENODEV, or -ERANGE past the last class. */
HSL_SIZED int hsl_stats_class(const struct hsl_heap *heap, int node, unsigned index,
                              struct hsl_class_stats *stats);

/* Ids count from 0. Returns 0, -ENOENT if nothing is attached there, or -ERANGE past the last. */
HSL_SIZED int hsl_stats_lcore(const struct hsl_heap *heap, unsigned id,
                              struct hsl_lcore_stats *stats);
HSL_API unsigned hsl_lcore_id(const struct hsl_lcore *lcore);

/* Final. */
struct hsl_recovery {
    uint64_t lcores;    /* handles taken back */
    uint64_t recovered; /* bytes that their caches held */
    int64_t in_use;     /* bytes that they allocated less those they freed: nobody frees these */
};

/*
 * Takes back the lcores of process `pid`, which must be dead, wherever it died. "What a kill can
 * lose" in docs/promises.md says what stays lost.
 */
HSL_API struct hsl_recovery hsl_heap_recover(struct hsl_heap *heap, int pid);

/* ---- Inline wrappers: they pass the size of the caller's struct, so that it can grow. ---- */

HSL_API int hsl_stats_node_sized(const struct hsl_heap *heap, int node,
                                 struct hsl_node_stats *stats, size_t size);
HSL_API int hsl_stats_class_sized(const struct hsl_heap *heap, int node, unsigned index,
                                  struct hsl_class_stats *stats, size_t size);
HSL_API int hsl_stats_lcore_sized(const struct hsl_heap *heap, unsigned id,
                                  struct hsl_lcore_stats *stats, size_t size);

HSL_SIZED int hsl_stats_node(const struct hsl_heap *heap, int node, struct hsl_node_stats *stats)
{
    return hsl_stats_node_sized(heap, node, stats, sizeof(*stats));
}

HSL_SIZED int hsl_stats_class(const struct hsl_heap *heap, int node, unsigned index,
                              struct hsl_class_stats *stats)
{
    return hsl_stats_class_sized(heap, node, index, stats, sizeof(*stats));
}

HSL_SIZED int hsl_stats_lcore(const struct hsl_heap *heap, unsigned id,
                              struct hsl_lcore_stats *stats)
{
    return hsl_stats_lcore_sized(heap, id, stats, sizeof(*stats));
}

#ifdef __cplusplus
}
#endif

#endif
