/* SPDX-License-Identifier: BSD-3-Clause */
/* The whole of a handle. Its thread alone writes it; what statistics read is atomic. */
#ifndef HSL_LCORE_LCORE_H
#define HSL_LCORE_LCORE_H

#include "lcore/heap.h"
#include "slab/class.h"

#define HANDLE_BYTES (8 * KIB)
#define HANDLES_PER_SLAB (SLAB_BYTES / HANDLE_BYTES)
#define OUTBOUND_SLOTS 48

/* What an untagged free needs of the region of the last one, which is on the lcore's node. */
struct window {
    uintptr_t base;
    size_t bytes; /* 0 while calls are diverted */
    const _Atomic struct slab_use *uses;
    const struct descriptor *descriptors;
    uint64_t free_mark;
};

struct lcore {
    struct hsl_lcore hot;
    struct window window;

    /* A stack runs from its bottom up to hot.top. One with a limit of 0 is empty. */
    void **end[HSL_CLASSES]; /* bottom + limit */
    _Atomic uint16_t limit[HSL_CLASSES];
    _Atomic uint16_t bottom[HSL_CLASSES]; /* as an index into stack_block */
    uint16_t surplus[HSL_CLASSES];        /* shed since it last ran empty; stops above DEPTH_MAX */
    size_t block_used;
    _Atomic size_t queue_depth;
    _Atomic(void **) stack_block; /* NULL while the node cannot spare one */
    void *no_stack[1];            /* NULL: what lies below the top of a stack not yet in use */
    size_t granted;               /* the sum of limit * charge */
    unsigned denials;             /* of a higher limit, for want of budget */
    unsigned victim;              /* the class whose limit was last cut */
    int lookahead;                /* in slots, while objects are freed in address order */
    unsigned lookahead_filings;   /* how much longer that is believed */
    unsigned evictions;           /* from its ring */

    /* Other nodes' objects, on their way home. */
    _Atomic size_t outbound_count;
    size_t outbound_bytes;
    _Atomic uint16_t outbound_key[OUTBOUND_SLOTS]; /* node << 8 | class */
    void *outbound[OUTBOUND_SLOTS];

    uint64_t pools_used[HSL_MAX_POOLS / 64]; /* by id: where it may have a seat */

    struct hsl_heap *heap;
    int64_t fail_countdown;
    _Atomic int cpu;
    _Atomic int callers;            /* checked build: threads inside a call */
    _Atomic int64_t unreported;     /* bytes held that node->used does not count yet */
    struct gauge held;              /* bytes, of any node, since the attach */
    _Atomic int64_t since[TALLIES]; /* events since the attach, on any node */
    struct ledger ledger;           /* on its own node, since the handle was made */

    /* Other lcores read this line when they send; it changes only at attach and detach. */
    alignas(CACHE_LINE) _Atomic int owner; /* a pid, or 0 while detached */
    unsigned number;                       /* id + 1 */
    struct node *node;
    struct ring *ring;
};

_Static_assert(sizeof(struct lcore) <= HANDLE_BYTES, "a handle outgrew its place");

static inline struct lcore *lcore_of(const struct hsl_lcore *hot)
{
    return (struct lcore *)hot;
}

/* What spans and rings know the caller by. */
static inline unsigned lcore_number(const struct lcore *lcore)
{
    return lcore != NULL ? lcore->number : 0;
}

/*
 * The bytes that an lcore may cache: 1/8 of the node among all, and 1/16 at most, or 1/32 of a
 * small node. Its stacks get 6/8 of that, its queue 1/8 and other nodes' objects 1/8.
 */
static inline size_t cache_budget(const struct node *node)
{
    size_t capacity = node_capacity(node);

    return capacity / 8 / max_size((size_t)PEEK(node->attached), capacity < 128 * MIB ? 4 : 2);
}

/* NULL past the last handle. */
static inline struct lcore *lcore_by_id(const struct shared_heap *shared, size_t id)
{
    return id < HSL_MAX_LCORES ? atomic_load(&shared->lcores[id]) : NULL;
}

/* The node that a call means by `id`, or NULL if the heap has no such memory. */
struct node *hsl_node_choose(const struct shared_heap *shared, const struct lcore *lcore, int id);

/* Makes HANDLES_PER_SLAB detached handles in `memory`. False if the heap can have no more. */
bool hsl_handles_add(struct shared_heap *shared, struct node *node, void *memory);

/* Takes a detached handle for this process, making more if need be. Its caches are empty. */
struct lcore *hsl_handle_acquire(struct hsl_heap *heap, int cpu, struct hsl_error *error);

/* The handle's caches are empty. */
void hsl_handle_release(struct lcore *lcore);

/* Sends every call to the slow path while the heap is watched or a failure is planned. */
void hsl_handle_route(struct lcore *lcore);

static inline bool lcore_is_diverted(const struct hsl_lcore *hot)
{
    return hot->tag_bit == 0;
}

#endif
