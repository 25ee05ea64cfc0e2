/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files of hugeslab-dpdk share. */
#ifndef HSL_DPDK_ADAPTER_H
#define HSL_DPDK_ADAPTER_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include <rte_errno.h>
#include <rte_memzone.h>

#include <hugeslab/dpdk.h>

#include "base/caller.h"
#include "base/error.h"
#include "base/util.h"

#define ZONE_UNIT (2 * MIB)
#define ZONE_PREFIX "hsl." /* of the name of every memzone of a heap */
#define PID_BITS 22        /* the kernel's PID_MAX_LIMIT */

/* "hslDPDK" and a number that rises with any change to the shared structs or their locks. */
#define DIRECTORY_FORMAT 0x68736c4450444b02

/* One memzone of a heap, and the `user` of its region. In EAL memory. */
struct zone {
    const struct rte_memzone *memzone;
    struct zone *older;
    /* With offset = address - base, the IOVA is iova[offset >> page_shift] + (offset in the page).
     * With IOVA as VA the whole address space is one page. */
    uintptr_t base;
    unsigned page_shift;
    rte_iova_t iova[];
};

/* A joined process. Only the holder of the slot's file lock writes it. */
struct member {
    _Atomic int pid;   /* 0 while the slot is free */
    _Atomic int owner; /* what its lcores are marked with; 0 until that is settled */
};

/* What a secondary finds by name: a memzone of its own. */
struct directory {
    _Atomic uint64_t format; /* 0 until the heap is ready */
    void *address;           /* of the heap's first region */
    struct zone *_Atomic newest_zone;
    _Atomic unsigned zone_serial;
    _Atomic uint64_t nodes; /* a bit for each node that has memory */
    enum hsl_pages pages;
    bool spill;
    int creator_pid;
    _Atomic uint64_t deaths; /* recovered so far */
    _Atomic int64_t deaths_in_use;
    struct member members[HSL_DPDK_MAX_SECONDARIES];
};

struct hsl_dpdk {
    /* By lcore id + 1, and first: see hsl_dpdk_lcore_attached(). */
    struct hsl_lcore *lcores[RTE_MAX_LCORE + 1];
    struct hsl_heap *heap;
    struct directory *directory;
    const struct rte_memzone *directory_zone; /* NULL in a process that joined */
    char name[HSL_DPDK_NAME_MAX + 1];
    void *lcore_callback;
    int pid;
    int lock_file; /* -1 until needed */
    int member;    /* this process's slot, or -1 */
    TAILQ_ENTRY(hsl_dpdk) link;
};

/* heap.c: this process's heaps, oldest first. The lock covers the list and control-plane calls. */
TAILQ_HEAD(heap_list, hsl_dpdk);
extern struct heap_list hsl_dpdk_heaps;
extern pthread_mutex_t hsl_dpdk_lock;
extern struct hsl_dpdk *_Atomic hsl_dpdk_oldest;

/*
 * Takes the lock, unless `dpdk` has been destroyed meanwhile (-ENOENT) or belongs to the parent of
 * a fork (-EPERM).
 */
int hsl_dpdk_lock_heap(const struct hsl_dpdk *dpdk, struct hsl_error *error);

/* alloc.c: any allocation or realloc, as one call of the engine. Sets rte_errno. */
void *hsl_dpdk_resize(struct hsl_heap *heap, struct hsl_lcore *lcore, void *object, size_t size,
                      size_t align, int socket, const struct hsl_caller *caller);

/* zones.c */
bool hsl_dpdk_zones_hold(const void *address); /* those of any heap, joined or not; takes a lock */
int hsl_dpdk_zones_add(struct hsl_dpdk *dpdk, int node, size_t bytes,
                       const struct hsl_config *config, struct hsl_error *error);
void hsl_dpdk_zones_free(struct directory *directory);

/* lcores.c */
uint64_t hsl_dpdk_lcores_nodes(void);
int hsl_dpdk_lcores_attach(struct hsl_dpdk *dpdk, bool all_required, struct hsl_error *error);
void hsl_dpdk_lcores_detach(struct hsl_dpdk *dpdk);

/* members.c */
enum gate_use {
    GATE_TO_CREATE,
    GATE_TO_JOIN,
    GATE_TO_DESTROY
};
int hsl_dpdk_gate_take(struct hsl_dpdk *dpdk, enum gate_use use, struct hsl_error *error);
void hsl_dpdk_gate_release(const struct hsl_dpdk *dpdk);
int hsl_dpdk_members_enter(struct hsl_dpdk *dpdk, struct hsl_error *error);
int hsl_dpdk_members_check_gone(struct hsl_dpdk *dpdk, struct hsl_error *error);
void hsl_dpdk_members_leave(struct hsl_dpdk *dpdk);

/* mempool.c */
typedef void mempool_visitor(const struct rte_mempool *pool, void *context);
void hsl_dpdk_mempools_walk(const struct hsl_dpdk *dpdk, mempool_visitor *visit, void *context);

/* telemetry.c */
void hsl_dpdk_telemetry_register(void);

/* `lcore` may be NULL. */
static inline void free_with(struct hsl_heap *heap, struct hsl_lcore *lcore, void *object)
{
    if (HSL_LIKELY(lcore != NULL))
        hsl_free(lcore, object);
    else
        hsl_heap_free(heap, object);
}

static inline void *fail_with(int code)
{
    rte_errno = code;
    return NULL;
}

#endif
