/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab: one heap for all sizes, on memory reserved at start-up.
 *
 * Only create, grow, add_memory, join and destroy enter the kernel. Every other call is lock-free.
 * A struct hsl_lcore is used by one thread at a time; a struct hsl_heap by any number.
 *
 * In every header, a struct that is marked final never changes. Any other may gain fields at its
 * end: zero a configuration before filling it in, and a library that lacks a field that is set
 * fails with E2BIG. Statistics that the library lacks read as 0.
 */
#ifndef HUGESLAB_H
#define HUGESLAB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <hugeslab/api.h>
#include <hugeslab/version.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HSL_CPU_CURRENT (-1)
#define HSL_NODE_ANY (-1)

#define HSL_MAX_ALIGN ((size_t)2 << 20)
#define HSL_MAX_CPUS 8192    /* CPU numbers are below this */
#define HSL_MAX_NODES 64     /* NUMA node numbers are below this */
#define HSL_MAX_LCORES 4096  /* attached at one time, over all processes */
#define HSL_MAX_BUDGETS 1024 /* per heap */
#define HSL_MAX_REGIONS 1024 /* each create, grow and supplied range makes one per node */

struct hsl_heap;
struct hsl_lcore;

/* Final. Filled in on failure only. Every `error` argument may be NULL. */
struct hsl_error {
    int code;          /* an errno value */
    char message[508]; /* what was wanted, what was found, and how to fix it */
};

enum hsl_pages {
    HSL_PAGES_HUGETLB, /* hugetlb pages of any size */
    HSL_PAGES_2M,
    HSL_PAGES_1G,
    HSL_PAGES_THP, /* transparent hugepages */
    HSL_PAGES_4K,  /* the kernel's base pages */
    HSL_PAGES_ANY, /* hugetlb, else THP, else base pages */
};

/* Final. Writable memory on one node, 2 MiB or more, that outlives the heap. It is overwritten. */
struct hsl_memory {
    void *address;
    size_t bytes;
    void *user; /* comes back in struct hsl_region */
};

enum hsl_misuse_kind {
    HSL_MISUSE_DOUBLE_FREE,
    HSL_MISUSE_INNER_POINTER,
    HSL_MISUSE_FOREIGN_POINTER, /* not from this heap, or not from this pool */
    HSL_MISUSE_POOL_POINTER,    /* a pool's object given to the heap */
    HSL_MISUSE_SMASHED_TAG,
    HSL_MISUSE_OVERRUN,          /* checked build */
    HSL_MISUSE_WRITE_AFTER_FREE, /* checked build */
    HSL_MISUSE_SHARED_LCORE,     /* checked build: two threads in one handle */
};

struct hsl_misuse {
    enum hsl_misuse_kind kind;
    const char *cause; /* the kind, in words */
    const void *pointer;
    size_t size; /* of the object concerned; 0 if unknown */
    /* Checked build: the return addresses of those calls, for an object that is used after its
     * free. Otherwise NULL. */
    const void *allocated_at;
    const void *freed_at;
};

/* Runs inside the faulty call. If it returns, the call leaves the object alone. */
typedef void hsl_misuse_handler(const struct hsl_misuse *misuse, void *context);

/* A zero field means its default. */
struct hsl_config {
    /* Metadata included, and rounded down to whole pages. Default 256 MiB. */
    size_t bytes_per_node;
    enum hsl_pages pages;
    /* All required. Default: the nodes of the CPUs that the process may use, less any that cannot
     * supply the pages. */
    const int *nodes;
    size_t node_count;
    /* Use these ranges and reserve nothing. The kernel is asked for their node and page size. */
    const struct hsl_memory *memory;
    size_t memory_count;
    /* When an lcore's node is full, or not in the heap, give it another node's memory. */
    bool spill;
    /* Marks this process's lcores, for hsl_heap_recover(). Default getpid(); set it where processes
     * that share a heap may have the same pid, as in containers. */
    int pid;
    /* Default: print the pointer and the cause, then abort. */
    hsl_misuse_handler *on_misuse;
    /* Runs at the end of hsl_heap_destroy(), to release supplied memory. */
    void (*on_destroy)(void *context);
    void *context;
};

/* One range of a heap's memory, as the kernel confirmed it. Constant for the life of the heap. */
struct hsl_region {
    void *address;
    size_t bytes;
    size_t page_size;
    enum hsl_pages pages; /* 2M, 1G, THP, 4K, or HUGETLB for any other size of hugetlb page */
    int node;
    bool bound;    /* a memory policy holds it on the node */
    bool supplied; /* by the caller, who releases it */
    void *user;
};

/* ---- Heaps ---- */

/*
 * Reserves, populates and verifies the memory. `config` may be NULL. On failure returns NULL with
 * nothing left mapped. Costs about as much as clearing the memory.
 */
HSL_SIZED struct hsl_heap *hsl_heap_create(const struct hsl_config *config,
                                           struct hsl_error *error);

/* Reserves `bytes` more on `node`: old, new, or HSL_NODE_ANY for the caller's. 0 or -errno. */
HSL_API int hsl_heap_grow(struct hsl_heap *heap, int node, size_t bytes, struct hsl_error *error);

/* Adds supplied memory to a live heap. Returns 0 or -errno. */
HSL_API int hsl_heap_add_memory(struct hsl_heap *heap, const struct hsl_memory *memory,
                                struct hsl_error *error);

/*
 * Opens a heap that another process made in supplied, shared memory. `address` is that of its first
 * range, and every range must be mapped at the same address here. Only the pid, callbacks and
 * context of `config` are read. Fails with EPROTO if a build with another layout made the heap.
 */
HSL_SIZED struct hsl_heap *hsl_heap_join(void *address, const struct hsl_config *config,
                                         struct hsl_error *error);

/*
 * In the creating process, ends the heap with all its objects, pools and lcores. In one that
 * joined, detaches that process's lcores and leaves the rest. NULL is fine.
 */
HSL_API void hsl_heap_destroy(struct hsl_heap *heap);

/* Regions in the order they were added; NULL past the last. */
HSL_API const struct hsl_region *hsl_heap_region(const struct hsl_heap *heap, unsigned index);

/* The region that holds `address`, or NULL. Safe on any address; constant time. */
HSL_API const struct hsl_region *hsl_heap_region_of(const struct hsl_heap *heap,
                                                    const void *address);

/* Whether `address` lies in the heap's memory. Never reads it. */
HSL_INLINE bool hsl_heap_owns(const struct hsl_heap *heap, const void *address);

/* ---- Lcores ---- */

/*
 * Makes a handle that allocates from the node of `cpu`. Pins nothing; handles may share a CPU.
 * Fails with EINVAL (no such CPU), ENODEV (no memory on its node), EMFILE or ENOMEM.
 */
HSL_API struct hsl_lcore *hsl_lcore_attach(struct hsl_heap *heap, int cpu, struct hsl_error *error);

/* Gives back every object that the lcore caches, pools' too. */
HSL_API void hsl_lcore_flush(struct hsl_lcore *lcore);

/*
 * Call these before and after a sleep; together they cost one atomic operation. In between the
 * handle must not be used, and a thread that is short of memory may empty its cache, pools' objects
 * excepted. Neither call waits.
 */
HSL_API void hsl_lcore_park(struct hsl_lcore *lcore);
HSL_API void hsl_lcore_unpark(struct hsl_lcore *lcore);

/* Flushes and ends the handle. Objects allocated through it stay valid. NULL is fine. */
HSL_API void hsl_lcore_detach(struct hsl_lcore *lcore);

HSL_API struct hsl_heap *hsl_lcore_heap(const struct hsl_lcore *lcore);
HSL_API int hsl_lcore_node(const struct hsl_lcore *lcore);

/* ---- Objects ---- */

/* 16-byte aligned. Size 0 gives a distinct object. NULL when nothing fits. */
HSL_INLINE HSL_NODISCARD void *hsl_alloc(struct hsl_lcore *lcore, size_t size);
HSL_API HSL_NODISCARD void *hsl_zalloc(struct hsl_lcore *lcore, size_t size);

/* NULL also if `align` is not a power of two up to HSL_MAX_ALIGN. */
HSL_INLINE HSL_NODISCARD void *hsl_alloc_aligned(struct hsl_lcore *lcore, size_t size,
                                                 size_t align);

/* An uninitialised `type`, aligned as the type is, or NULL. */
#define HSL_NEW(lcore, type) ((type *)hsl_alloc_aligned(lcore, sizeof(type), __alignof__(type)))

/* `lcore` is the caller's, whoever allocated. Needs no memory and cannot fail. NULL is fine. */
HSL_INLINE void hsl_free(struct hsl_lcore *lcore, void *object);

/*
 * Resizes in place where it can. A NULL object allocates; size 0 keeps a minimal object. On failure
 * returns NULL and keeps the original.
 */
HSL_INLINE HSL_NODISCARD void *hsl_realloc(struct hsl_lcore *lcore, void *object, size_t size);
HSL_API HSL_NODISCARD void *hsl_realloc_aligned(struct hsl_lcore *lcore, void *object, size_t size,
                                                size_t align);

/* The bytes that may be used at `object`: at least those asked for. 0 for NULL. */
HSL_API size_t hsl_usable_size(const struct hsl_lcore *lcore, const void *object);

/*
 * All or nothing: 0, -ENOMEM, or -EINVAL for a bad `align`. hsl_zalloc_bulk() also zeroes `size`
 * bytes of each object.
 */
HSL_API HSL_NODISCARD int hsl_alloc_bulk(struct hsl_lcore *lcore, size_t size, void **objects,
                                         size_t count);
HSL_API HSL_NODISCARD int hsl_alloc_bulk_aligned(struct hsl_lcore *lcore, size_t size, size_t align,
                                                 void **objects, size_t count);
HSL_API HSL_NODISCARD int hsl_zalloc_bulk(struct hsl_lcore *lcore, size_t size, size_t align,
                                          void **objects, size_t count);

/* Any mix of sizes and origins, and NULLs. */
HSL_API void hsl_free_bulk(struct hsl_lcore *lcore, void *const *objects, size_t count);

/* ---- Objects, for threads without an lcore: slower, as nothing is cached ---- */

/* A named node never spills. HSL_NODE_ANY is the node of the current CPU, as for an lcore. */
HSL_API HSL_NODISCARD void *hsl_heap_alloc_on(struct hsl_heap *heap, size_t size, size_t align,
                                              int node);
HSL_INLINE HSL_NODISCARD void *hsl_heap_alloc(struct hsl_heap *heap, size_t size);

/* As hsl_realloc_aligned(). An object that is not on a named `node` moves there. */
HSL_API HSL_NODISCARD void *hsl_heap_realloc(struct hsl_heap *heap, void *object, size_t size,
                                             size_t align, int node);
HSL_API void hsl_heap_free(struct hsl_heap *heap, void *object);
HSL_API size_t hsl_heap_usable_size(const struct hsl_heap *heap, const void *object);

/* ---- For options and messages ---- */

/*
 * Reads "4096", "2G", "2GiB", "2 gb", "2048m" or "1.5G". Units are powers of 1024. Returns 0,
 * -EINVAL or -ERANGE.
 */
HSL_API int hsl_size_parse(const char *text, size_t *bytes, struct hsl_error *error);

/* Reads "hugetlb", "2M", "1G", "thp", "4K" or "any", sizes in any spelling. Returns 0 or -EINVAL.
 */
HSL_API int hsl_pages_parse(const char *text, enum hsl_pages *pages, struct hsl_error *error);

/* "hugetlb", "2M", "1G", "thp", "4K" or "any". */
HSL_API const char *hsl_pages_name(enum hsl_pages pages);

#ifdef __cplusplus
}
#endif

#include <hugeslab/inline.h>
#include <hugeslab/stats.h>

#endif
