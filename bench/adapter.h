/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An adapter is one C or C++ file that defines these functions, and then includes loops.h, which
 * compiles every workload around them:
 *
 *   void  adapter_open(const struct plan *)     once per process; worker_fail() if it cannot
 *   void *adapter_attach(void)                  once per thread; the result is `handle` below
 *   void  adapter_detach(void *handle)
 *   void *adapter_alloc(void *handle, size_t size)
 *   void  adapter_free(void *handle, void *object, size_t size)
 *
 * It defines ADAPTER_NAME, which rows of catalogue.c refer to, and for what else it can do:
 *
 *   ADAPTER_BULK     bool adapter_alloc_bulk(handle, size, objects), of BURST objects
 *                    void adapter_free_bulk(handle, size, objects)
 *   ADAPTER_ALIGNED  void *adapter_alloc_aligned(handle, size), to OBJECT_ALIGN
 *   ADAPTER_REALLOC  void *adapter_realloc(handle, object, size)
 *   ADAPTER_PARK     void adapter_park(handle): what a thread calls before and after a sleep
 *   ADAPTER_INSPECT  size_t adapter_inspect(void): bytes used by its own count, or 0; not timed
 */
#ifndef BENCH_ADAPTER_H
#define BENCH_ADAPTER_H

#include "plan.h"

#ifdef __cplusplus
extern "C" {
#endif

#define INLINE static inline __attribute__((always_inline, unused))

/* Single producer, single consumer, counted in bursts. 0 <= published - taken <= RING_BURSTS. */
#define RING_BURSTS (RING_SLOTS / BURST)
struct ring {
    uint64_t published __attribute__((aligned(2 * CACHE_LINE)));
    uint64_t taken __attribute__((aligned(2 * CACHE_LINE)));
    void *slots[RING_BURSTS][BURST] __attribute__((aligned(2 * CACHE_LINE)));
};

/* One thread's share of a workload. */
struct lane {
    const struct workload *workload;
    void *handle;
    uint64_t random;
    void **slots;       /* workload->live of them; twice that for LOOP_SHIFT */
    uint32_t *order;    /* the slots, in the order of freeing */
    uint32_t *burst_ns; /* LOOP_SURGE: the allocating bursts, then the freeing ones */
    struct ring *out;   /* NULL on a pipeline's consumer */
    struct ring *in;    /* NULL on a pipeline's producer */
} __attribute__((aligned(2 * CACHE_LINE)));

/* Does `pairs` allocations and frees: a multiple of what one round of the loop does. */
typedef void loop_function(struct lane *lane, uint64_t pairs);

struct adapter {
    const char *name;
    void (*open)(const struct plan *plan);
    void *(*attach)(void);
    void (*detach)(void *handle);
    size_t (*inspect)(void);
    void *(*alloc)(void *handle, size_t size); /* these two are for what is not timed */
    void (*free)(void *handle, void *object, size_t size);
    void (*fill)(struct lane *lane);
    loop_function *(*loop)(enum loop loop); /* NULL for a loop whose calls it lacks */
    struct adapter *next;
};

void adapter_register(struct adapter *adapter);

/* Each ends the worker, and the row shows the reason. */
__attribute__((noreturn, cold, format(printf, 1, 2))) void worker_fail(const char *format, ...);
__attribute__((noreturn, cold)) void worker_out_of_memory(void);
__attribute__((noreturn, cold)) void worker_corrupted(void);

/* Notes the memory held now, and the pages under the lane's objects. Slow. */
void worker_note_peak(const struct lane *lane);

/* Fills the heap with the workload's ballast, and frees all but its survivors, evenly spread. */
void ballast_load(const struct adapter *adapter, struct lane *lane);

/* Zeroed, present and on transparent hugepages if possible, whatever serves malloc. */
void *harness_alloc(size_t bytes);

uint64_t clock_ns(void);

#ifdef __cplusplus
}
#endif

#endif
