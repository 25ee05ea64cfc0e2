/* SPDX-License-Identifier: BSD-3-Clause */
/* What the scheduler and a worker process tell each other. They send these structs as they are, so
 * none holds a pointer. */
#ifndef BENCH_PLAN_H
#define BENCH_PLAN_H

#include <limits.h>

#include <hugeslab/hugeslab.h>

#include "base/util.h"

#define NAME_BYTES 32
#define MAX_THREADS 256
#define BURST 32
#define RING_SLOTS 1024
#define OBJECT_ALIGN 64 /* of LOOP_ALIGNED, and of all that KINDS_ALIGNED hand out */
#define JUMBO_MIN 1500  /* the sizes that LOOP_SHIFT moves to */
#define JUMBO_MAX 9216
#define PERCENTILES 4 /* p50, p99, p99.9, p99.99 */
#define MEAN_WORKLOADS 8
#define MAX_HISTORY_LCORES 128
#define BYTES_PER_LCORE (48 * MIB) /* of a history's heap */
#define CAPACITY_SETTINGS "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"
#define HUGETLBFS "/dev/hugepages"

enum loop {
    LOOP_REPLACE,
    LOOP_ALIGNED,
    LOOP_REALLOC,
    LOOP_PARK,
    LOOP_LARSON,
    LOOP_ORDERED,
    LOOP_BURST,
    LOOP_PIPELINE,
    LOOP_BULK_PIPELINE,
    LOOP_EXCHANGE,
    LOOP_SURGE,
    LOOP_SHIFT,
    LOOP_APPLICATION, /* see application.h */
};

/* In which objects are freed. */
enum order {
    ORDER_FIFO,
    ORDER_LIFO,
    ORDER_RANDOM,
    ORDER_INTERLEAVED
};

/* Sets of workloads, as bits. */
enum suite {
    SUITE_MEAN = 1,  /* those of the geometric mean */
    SUITE_POOL = 2,  /* one size, where mempool drivers and cache sizes differ */
    SUITE_ORDER = 4, /* one size, freed in a given order */
    SUITE_OTHER = 8,
    SUITE_CAPACITY = 16, /* how much a heap can give after a history, and no times */
    SUITE_ALL = 31,
};

/* What a heap goes through before it is filled. See capacity/history.c. */
enum history {
    HISTORY_PEAK_BUSY,
    HISTORY_PEAK_ASLEEP,
    HISTORY_SLEEPERS,
    HISTORY_SURVIVORS,
    HISTORY_DRIFT,
    HISTORY_NEW,
    HISTORY_ONE_SIZE,
};

struct workload {
    char name[NAME_BYTES];
    enum loop loop;
    unsigned suites;
    size_t live; /* objects per thread */
    size_t min_size;
    size_t max_size;
    enum order order;
    size_t heap_bytes; /* 0: as the live set or the lcores need */
    /* If not 0, the heap is first filled with objects of half this size up to this size. */
    size_t ballast_size;
    unsigned survivors; /* the percentage of the ballast, or of a history's objects, that stays */
    unsigned most_ns;   /* if not 0, a target for the time itself, where no peer has the call */
    /* SUITE_CAPACITY only. The sizes above are those of the history. */
    enum history history;
    bool parks;       /* lcores that sleep say so, where the allocator has a call for it */
    size_t fill_size; /* of the objects that fill the heap afterwards; 0 if the history does */
    unsigned required, goal; /* percentages of the heap */
    /* LOOP_APPLICATION only. */
    char application[NAME_BYTES];
    char unit[NAME_BYTES];
    char allocators[128]; /* those that it can use: an fnmatch() pattern with FNM_EXTMATCH */
    unsigned threads;
    unsigned repeats;
};

/* What an allocator offers, as bits. Rows are compared with peers of the same kind. */
enum kind {
    KIND_FLOOR = 1,
    KIND_HEAP = 2, /* hugeslab through an lcore */
    KIND_MALLOC = 4,
    KIND_RTE_MALLOC = 8,
    KIND_POOL = 16,
    KIND_UNCACHED_POOL = 32,
    KIND_ALIGNED_HEAP = 64, /* hugeslab through an lcore, asked for OBJECT_ALIGN */
    KINDS_ALIGNED = KIND_RTE_MALLOC | KIND_POOL | KIND_UNCACHED_POOL | KIND_ALIGNED_HEAP,
};

struct allocator {
    char name[NAME_BYTES];
    char adapter[NAME_BYTES]; /* empty if only applications use it */
    enum kind kind;
    bool ours;
    bool baseline;   /* it runs in the program that --baseline names */
    unsigned suites; /* where it runs unless it is asked for by name */
    enum hsl_pages pages;
    char variant[PATH_MAX]; /* the library to preload, or the mempool driver */
    char settings[128];     /* NAME=VALUE words for the environment, which turn on hugepages */
};

struct plan {
    struct workload workload;
    struct allocator allocator;
    uint64_t seed;
    uint64_t run_ns;
    size_t reservation; /* for allocators that take their memory in advance */
    bool probing;       /* it may well run out of memory, so nobody wants its messages */
    unsigned lcores;    /* SUITE_CAPACITY: one thread drives them in turn */
    unsigned threads;
    int cpus[MAX_THREADS];
};

/* The answer to a plan, and then to each request for a sample. */
struct sample {
    char error[512]; /* if not empty, nothing else is valid and the worker has ended */
    bool out_of_memory;
    double ns_per_pair;
    double burst_ns[PERCENTILES];
    double percent;    /* SUITE_CAPACITY: of the heap, in place of a time */
    size_t worst_size; /* HISTORY_ONE_SIZE: that which got the least */
    uint64_t pairs;
    uint64_t faults;
    size_t resident; /* the most that the process was seen to hold, less the harness's arrays */
    size_t used;     /* the most by the allocator's own count; 0 if it has none */
    char pages[NAME_BYTES]; /* empty if unknown */
};

static inline bool loop_hands_over(enum loop loop)
{
    return loop == LOOP_PIPELINE || loop == LOOP_BULK_PIPELINE || loop == LOOP_EXCHANGE;
}

static inline enum hsl_pages pages_of_size(size_t bytes)
{
    return bytes >= GIB ? HSL_PAGES_1G : bytes >= 2 * MIB ? HSL_PAGES_2M : HSL_PAGES_4K;
}

static inline bool pages_are_hugetlb(enum hsl_pages pages)
{
    return pages == HSL_PAGES_HUGETLB || pages == HSL_PAGES_2M || pages == HSL_PAGES_1G;
}

#endif
