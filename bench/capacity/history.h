/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How much of a heap a program can still get after a history: a peak, a change of sizes, or a few
 * objects that stay. Nothing is timed, and one thread drives the lcores in turn, so a seed gives
 * the same figure each time. Failures go to worker_fail().
 */
#ifndef BENCH_CAPACITY_HISTORY_H
#define BENCH_CAPACITY_HISTORY_H

#include "adapter.h"

struct setting {
    const struct workload *workload;
    const struct subject *subject;
    void *memory; /* on a 2 MiB boundary; each new heap is made in it */
    size_t bytes;
    unsigned lcores;
    size_t align;
    uint64_t seed;
    /* If not 0, a search for the largest live share tries only this percentage. */
    unsigned enough;
};

/* The sizes that a heap will be asked for, which pools must know in advance. */
struct demand {
    size_t min_size, max_size;
    size_t fill_size; /* or 0 */
};

/* An allocator that is confined to a setting's bytes. It has one heap at a time. */
struct subject {
    void (*open)(const struct setting *setting, struct demand demand);
    void (*close)(void); /* every object has been freed */
    void *(*alloc)(unsigned lcore, size_t size);
    void (*free)(unsigned lcore, void *object, size_t size);
    void (*park)(unsigned lcore); /* until the heap is closed; may be NULL */
};

extern const struct subject on_hugeslab, on_glibc;
/* Their addresses are NULL in a build without DPDK. */
extern const struct subject on_rte_malloc __attribute__((weak)), on_mempools __attribute__((weak));

struct capacity {
    double percent;    /* requested bytes, over the setting's */
    size_t worst_size; /* HISTORY_ONE_SIZE only */
    uint64_t allocations;
};

struct capacity history_measure(const struct setting *setting);

#endif
