/* SPDX-License-Identifier: BSD-3-Clause */
/* What all lcores share. All but struct hsl_heap lives in the heap's own memory. */
#ifndef HSL_LCORE_HEAP_H
#define HSL_LCORE_HEAP_H

#include "arena/region.h"
#include "base/registry.h"
#include "lcore/ring.h"

/* One process's view of a heap. The data path only reads it. */
struct hsl_heap {
    struct shared_heap *shared;
    int pid;
    hsl_misuse_handler *on_misuse;
    void *context;
    /* HSL_MAX_NODES entries, or NULL: why create left a node out, where code is not 0. */
    const struct hsl_error *skipped;
};

enum tally {
    TALLY_HELD, /* objects taken from spans and rings, less those given back */
    TALLY_REMOTE_FREES,
    TALLY_RING_OVERFLOWS,
    TALLY_FAILURES,
    TALLIES,
};

/* A node's figures are the sum of its own ledger and those of its lcores. */
struct ledger {
    _Atomic int64_t count[HSL_CLASSES + 1][TALLIES];
};

struct node {
    int id;
    uint32_t key;
    struct ring *rings; /* an lcore uses the one at its rank, modulo ring_count */
    size_t ring_count;
    _Atomic int64_t handles; /* made so far; they are reused, never freed */
    _Atomic int64_t attached;
    _Atomic int64_t stack_blocks;
    _Atomic int64_t metadata_slabs;
    struct arena arena;
    alignas(CACHE_LINE) struct gauge used;    /* bytes held, as far as lcores have reported */
    alignas(CACHE_LINE) struct ledger ledger; /* for threads that have no lcore on this node */
};

struct shared_heap {
    /* These two keep their place in every layout. */
    _Atomic uint64_t magic;
    uint64_t layout;
    const struct shared_heap *self;
    uint64_t seed;
    uint64_t free_mark; /* xor its address: the first word of a freed, untagged object */
    bool spill;
    bool watched; /* every object has a guard zone, and takes the slow path */
    int first_node;
    _Atomic uint64_t node_mask;
    _Atomic int64_t fail_countdown; /* for calls without an lcore */
    _Atomic(struct node *) nodes[HSL_MAX_NODES];
    struct region_table regions;
    _Atomic(struct lcore *) lcores[HSL_MAX_LCORES]; /* filled from the start, never emptied */
    struct registry pools;
    uint8_t cpu_node[HSL_MAX_CPUS]; /* node + 2; 1: no such CPU; 0: first_node */
};

static inline struct node *node_of(const struct region *region)
{
    return (struct node *)((char *)region->arena - offsetof(struct node, arena));
}

/* NULL unless `id` is a node of the heap. */
static inline struct node *node_by_id(const struct shared_heap *shared, int id)
{
    return id >= 0 && id < HSL_MAX_NODES ? atomic_load(&shared->nodes[id]) : NULL;
}

/* The node that should serve `cpu`, or -1 if there is no such CPU. */
static inline int node_id_for_cpu(const struct shared_heap *shared, int cpu)
{
    if (cpu < 0 || cpu >= HSL_MAX_CPUS)
        return -1;
    return shared->cpu_node[cpu] == 0 ? shared->first_node : shared->cpu_node[cpu] - 2;
}

/* The bytes that objects can use. */
static inline size_t node_capacity(const struct node *node)
{
    return (size_t)(PEEK(node->arena.slabs) - PEEK(node->metadata_slabs)) * SLAB_BYTES;
}

static inline uint32_t node_tag(const struct node *node, unsigned size_class)
{
    return (node->key + size_class) * HSL_TAG_FACTOR;
}

#endif
