/* SPDX-License-Identifier: BSD-3-Clause */
/* What all lcores share. All but struct hsl_heap lives in the heap's own memory. */
#ifndef HSL_NODE_HEAP_H
#define HSL_NODE_HEAP_H

#include "base/registry.h"
#include "node/pools.h"
#include "node/ring.h"
#include "node/sampler.h"
#include "slab/class.h"

/* The tables by which the inline path finds a stack. */
struct routes {
    __typeof__(((struct hsl_lcore *)0)->tagged_stack) tagged_stack;
    __typeof__(((struct hsl_lcore *)0)->aligned_stack) aligned_stack;
};

struct site_key;

/* One process's view of a heap. The data path only reads it. */
struct hsl_heap {
    struct shared_heap *shared;
    int pid;
    hsl_misuse_handler *on_misuse;
    void *context;
    /* HSL_MAX_NODES entries, or NULL: why create left a node out, where code is not 0. */
    const struct hsl_error *skipped;
    struct pool_adoption adoptions[HSL_MAX_POOLS];
    /* NULL, or what finds the profiler's call stacks in place of frame pointers. */
    void (*unwind)(struct site_key *key);
};

/* A ledger has a row for each class. The one of CLASS_LARGE counts slabs, and the next objects. */
#define ROW_LARGE_OBJECTS (CLASS_LARGE + 1)
#define ROWS (ROW_LARGE_OBJECTS + 1)

enum tally {
    TALLY_HELD, /* objects that lcores took from spans and rings, less those they gave back */
    TALLY_REMOTE_FREES,
    /* The rest are kept by the node alone. */
    TALLY_RING_OVERFLOWS,
    TALLY_FAILURES,
    TALLY_TAKEN, /* these two are for threads that have no lcore */
    TALLY_GIVEN,
    TALLIES,
};

#define MAX_RINGS 96

struct node {
    struct shared_heap *shared;
    int id;
    uint32_t key;
    uint64_t free_mark; /* the heap's, or 0 in a checked heap, whose free bytes hold a pattern */
    /* Few slabs are free: objects go into holes first, and caches are small. */
    _Atomic bool tight;
    _Atomic int64_t handles; /* made so far; they are reused, never freed */
    _Atomic int64_t attached;
    _Atomic int64_t stack_blocks;
    _Atomic int64_t metadata_slabs;
    _Atomic(char *) spare; /* a span that may be empty and was not recycled; see supply.c */
    struct arena arena;
    _Atomic size_t ring_count;
    _Atomic(struct ring *) rings[MAX_RINGS];

    alignas(CACHE_LINE) _Atomic uint64_t reshaping; /* see supply_reshaping() */
    _Atomic uint32_t stalled; /* threads that have been reshaping for too long */
    /* By class: the mixed span that an object last left. It may have ended since. */
    alignas(CACHE_LINE) _Atomic(char *) vacated[CLASSES];

    /* As far as lcores have reported. Each keeps the rest in its account. */
    alignas(CACHE_LINE) struct gauge used; /* bytes held */
    _Atomic int64_t claimed_slabs;
    struct gauge class_slabs[CLASSES + 1];
    /* A node's figures are the sum of this ledger and those of its lcores. */
    alignas(CACHE_LINE) _Atomic int64_t ledger[ROWS][TALLIES];
};

struct shared_heap {
    /* These two keep their place in every layout. */
    _Atomic uint64_t magic;
    uint64_t layout;
    const struct shared_heap *self;
    uint64_t seed;
    uint64_t free_mark; /* xor its address: the first word of a free, untagged object */
    bool spill;
    bool checked; /* every object has a guard zone, and takes the slow path */
    int first_node;
    _Atomic uint64_t node_mask;
    _Atomic int64_t handles;        /* of all nodes */
    _Atomic int64_t fail_countdown; /* for calls without an lcore */
    _Atomic int64_t deaths;         /* threads that may have been killed inside a call */
    _Atomic int grower;             /* the process that is adding a region, or 0 */
    _Atomic(struct profile *) profile;
    _Atomic(struct node *) nodes[HSL_MAX_NODES];
    struct region_table regions;
    _Atomic(struct lcore *) lcores[HSL_MAX_LCORES]; /* filled from the start, never emptied */
    _Atomic(struct budgets *) budgets;              /* NULL before the first */
    struct registry pools;
    struct pool_directory pool_directory;
    uint8_t cpu_node[HSL_MAX_CPUS];             /* node + 2; 1: no such CPU; 0: first_node */
    uint8_t big_class[UNTAGGED_MAX / BIG_STEP]; /* by (size - 1) / BIG_STEP */
    struct routes routes;                       /* a copy of every handle's */
    alignas(CACHE_LINE) struct sampler sampler; /* for calls without an lcore */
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

/* The node's memory divided among its lcores. */
static inline size_t node_share(const struct node *node)
{
    return node_capacity(node) / max_size((size_t)PEEK(node->attached), 1);
}

/* Each lcore's part of it may lag by 1/1024 of the node, unless that is tight. */
static inline size_t node_free_slabs(const struct node *node)
{
    int64_t slabs = PEEK(node->arena.slabs) - PEEK(node->claimed_slabs);

    return slabs > 0 ? (size_t)slabs : 0;
}

/* In a tag, the number of the object's budget lies above its class. */
#define TAG_BUDGET_SHIFT 8

static inline uint32_t node_tag(const struct node *node, unsigned size_class)
{
    return (node->key + size_class) * HSL_TAG_FACTOR;
}

/* Every ring below this index is there. */
static inline size_t node_rings_in_use(const struct node *node)
{
    return min_size(atomic_load(&node->ring_count), (size_t)PEEK(node->handles));
}

static inline struct ring *node_ring(const struct node *node, size_t index)
{
    return atomic_load(&node->rings[index]);
}

/*
 * How many slots of a ring may be filled. Together the rings then hold MAX_RINGS batches of
 * scattered objects at most, or some more of neighbours, which go back to their spans several times
 * as fast. That bounds the time that it takes to empty them.
 */
static inline unsigned node_ring_slots(const struct node *node, bool scattered)
{
    size_t users = min_size(PEEK(node->ring_count), (size_t)PEEK(node->attached));
    unsigned batches = scattered ? MAX_RINGS : 6 * MAX_RINGS;

    return users * RING_SLOTS <= batches ? RING_SLOTS : batches / (unsigned)users;
}

#endif
