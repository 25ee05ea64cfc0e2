/* SPDX-License-Identifier: BSD-3-Clause */
/* The whole of a handle. Its thread alone writes it; what other threads read is atomic. */
#ifndef HSL_LCORE_LCORE_H
#define HSL_LCORE_LCORE_H

#include "node/account.h"

#define HANDLES_PER_SLAB 3
#define HANDLE_BYTES (SLAB_BYTES / HANDLES_PER_SLAB / CACHE_LINE * CACHE_LINE)
#define RUN_SLOTS 32
#define CLASS_FOREIGN                                                                              \
    CLASSES /* in the free queue: another node's object. Its stack has no room                     \
             */

struct lcore {
    struct hsl_lcore hot;
    alignas(sizeof(struct hsl_stack)) struct hsl_stack stacks[CLASSES + 1];

    /* See queue.h. */
    _Atomic size_t queue_depth;
    unsigned chore_countdown;   /* in filings */
    int lookahead;              /* in slots, while objects are freed in address order */
    unsigned lookahead_filings; /* how much longer that is believed */
    _Atomic uint16_t foreign[HSL_QUEUE_SLOTS]; /* node << 8 | class */

    /* See stacks.h. A stack with a limit of 0 is empty. */
    _Atomic uint16_t limit[CLASSES];
    uint16_t position[CLASSES]; /* of its bottom in stack_block */
    unsigned classes_placed;    /* none from here on has had a limit */
    unsigned block_slots;
    size_t block_used;
    _Atomic(void **) stack_block; /* NULL while the node cannot spare one */
    void *no_stack[1];            /* NULL: what lies below the top of a stack not in use */
    size_t granted;               /* the sum of limit * weight */

    /* See cache.c. */
    uint16_t surplus[CLASSES]; /* objects sent away since the stack last ran empty */
    size_t given_back;         /* weight of scattered objects lately given back, less those taken */
    bool draining;
    unsigned denials;   /* of a higher limit; also picks the object that a chore samples */
    unsigned victim;    /* the class whose limit was last cut */
    unsigned inspected; /* the class that the last chore looked at */
    unsigned evictions; /* counts turns, so that evictions and probes of rings are spread out */
    unsigned refills;   /* while the node was tight */

    /* See large.c. */
    unsigned large_turns;
    uint32_t run_slots; /* a bit for each length that is not 0 */
    uint16_t run_starts[RUN_SLOTS];
    int16_t run_lengths[RUN_SLOTS]; /* as it left them; another thread may have taken some since */

    struct sampler sampler;

    uint64_t pools_used[HSL_MAX_POOLS / 64]; /* by id: where it may have a cache */

    struct hsl_heap *heap;
    const struct region *window;
    const uint8_t *big_class; /* the heap's table */
    int64_t fail_countdown;
    bool lent; /* it woke while another thread was emptying its cache; see park.c */
    _Atomic int16_t dpdk_id;
    _Atomic int cpu;
    _Atomic int callers; /* checked build: threads inside a call */
    struct account account;

    /* Other lcores read this line when they send; it seldom changes. */
    alignas(CACHE_LINE) _Atomic int owner; /* a pid, or 0 while detached */
    _Atomic bool refuses_batches;
    struct node *node;
    size_t rank;                                  /* among the node's handles */
    _Atomic int64_t frees_before, objects_before; /* the account's, at the attach */

    /* Other threads write these when they are short of memory. */
    alignas(CACHE_LINE) _Atomic uint64_t loan; /* see park.c */
    _Atomic bool has_runs;
    _Atomic uintptr_t runs[RUN_SLOTS]; /* see large.c */
};

_Static_assert(sizeof(struct lcore) <= HANDLE_BYTES, "a handle outgrew its place");

static inline struct lcore *lcore_of(const struct hsl_lcore *hot)
{
    return (struct lcore *)hot;
}

/* The account that a slow path is to use. `lcore` may be NULL, and so may the result. */
static inline struct account *lcore_account(struct lcore *lcore)
{
    return lcore != NULL && !lcore->lent ? &lcore->account : NULL;
}

/* Lcores share rings when the node has too few. */
static inline struct ring *lcore_ring(const struct lcore *lcore)
{
    size_t rings = atomic_load(&lcore->node->ring_count);

    return node_ring(lcore->node, lcore->rank < rings ? lcore->rank : lcore->rank % rings);
}

/* The bytes that an lcore may cache: 1/8 of the node among all, and 1/32 of a small one at most. */
static inline size_t cache_allowance(const struct node *node)
{
    size_t capacity = node_capacity(node);

    return capacity / 8 / max_size((size_t)PEEK(node->attached), capacity < 32 * MIB ? 4 : 1);
}

/* NULL past the last handle. */
static inline struct lcore *lcore_by_id(const struct shared_heap *shared, size_t id)
{
    return id < HSL_MAX_LCORES ? atomic_load(&shared->lcores[id]) : NULL;
}

#define FOR_EACH_LCORE(each, of_shared)                                                            \
    for (struct lcore * (each) = lcore_by_id(of_shared, 0); (each) != NULL;                        \
         (each) = lcore_by_id(of_shared, (each)->hot.id + 1))

/* The node that a call means by `id`, or NULL if the heap has no such memory. */
struct node *hsl_node_choose(const struct shared_heap *shared, const struct lcore *lcore, int id);

/* Makes HANDLES_PER_SLAB detached handles in `memory`. False if the heap can have no more. */
bool hsl_handles_add(struct node *node, void *memory);

/* Takes a detached handle for this process, making more if need be. Its caches are empty. */
struct lcore *hsl_handle_acquire(struct hsl_heap *heap, int cpu, struct hsl_error *error);

/* The handle's caches are empty, or a borrower is emptying them. */
void hsl_handle_release(struct lcore *lcore);

/* Counts the node's attached lcores afresh, so that no kill can leave the count wrong. */
void hsl_node_count_lcores(struct node *node);

/* Sends every call to the slow path while the heap is checked, a failure planned or the cache lent.
 */
void hsl_handle_route(struct lcore *lcore);

/* The part of that which sends allocations there, as the profiler also does for a turn. */
void hsl_handle_route_allocations(struct lcore *lcore);

void hsl_routes_fill(struct routes *routes);

/* debug/sample.c, which explains turns. */
void hsl_sampler_turn(struct lcore *lcore);

/* At each filing of the queue, bulk free and miss of the cache. */
static inline void lcore_end_turn(struct lcore *lcore)
{
    if (HSL_UNLIKELY(picker_is_due(&lcore->sampler.turns)))
        hsl_sampler_turn(lcore);
}

static inline bool lcore_is_diverted(const struct hsl_lcore *hot)
{
    return hot->tag_bit == 0;
}

/* `region` is of the lcore's node. */
static inline void lcore_set_window(struct lcore *lcore, const struct region *region)
{
    lcore->window = region;
    lcore->hot.window = region->base;
    lcore->hot.window_bytes = lcore_is_diverted(&lcore->hot) ? 0 : region->end_slab * SLAB_BYTES;
    lcore->hot.window_slabs = region->slabs;
}

#endif
