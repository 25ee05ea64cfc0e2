/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-dpdk: a heap in EAL memory, which devices and secondary processes can reach.
 *
 * Calls that take a struct hsl_error are control-plane work and take locks, as do those that make
 * mempools, and those that are given an object of rte_malloc(). The rest wait for nobody and run on
 * any thread. Calls shaped like DPDK's set rte_errno.
 */
#ifndef HUGESLAB_DPDK_H
#define HUGESLAB_DPDK_H

#include <string.h>

#include <rte_lcore.h>
#include <rte_mbuf.h>
#include <rte_mempool.h>

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HSL_DPDK_NAME_MAX 20
#define HSL_DPDK_MAX_SECONDARIES 256 /* joined to one heap, dead but unrecovered ones included */

/* One process's view of a heap in EAL memory. */
struct hsl_dpdk;
struct hsl_budget;

/* A zero field means its default. */
struct hsl_dpdk_config {
    /* Up to HSL_DPDK_NAME_MAX letters, digits, '_' and '-'. Default "default". */
    const char *name;
    /* Metadata included, and rounded down to 2 MiB. Default 256 MiB. */
    size_t bytes_per_node;
    /* HSL_PAGES_2M or HSL_PAGES_1G to insist. Default: whichever pages EAL has. */
    enum hsl_pages pages;
    /* All required. Default: the nodes of the enabled lcores, service cores included. */
    const int *nodes;
    size_t node_count;
    /* As in struct hsl_config. */
    bool spill;
    hsl_misuse_handler *on_misuse;
    void *context;
};

/* ---- Heaps ---- */

/*
 * Call after rte_eal_init(). `config` may be NULL. Reserves memzones, attaches a handle for each
 * enabled lcore and registers the telemetry commands. On failure returns NULL and keeps nothing.
 */
HSL_SIZED struct hsl_dpdk *hsl_dpdk_create(const struct hsl_dpdk_config *config,
                                           struct hsl_error *error);

/*
 * Opens, in a secondary process, the heap of that name. Only the name, on_misuse and context of
 * `config` are read. Fails with ENOENT, or EPROTO if a build with another layout made the heap.
 */
HSL_SIZED struct hsl_dpdk *hsl_dpdk_join(const struct hsl_dpdk_config *config,
                                         struct hsl_error *error);

/* Reserves `bytes` more of EAL memory on `node`. Returns 0 or -errno; what was added stays. */
HSL_API int hsl_dpdk_grow(struct hsl_dpdk *dpdk, int node, size_t bytes, struct hsl_error *error);

/*
 * Takes back the handles of every joined process that has died, and adds what it found to `*total`.
 * Returns how many processes, or -errno.
 */
HSL_API int hsl_dpdk_recover(struct hsl_dpdk *dpdk, struct hsl_recovery *total,
                             struct hsl_error *error);

/*
 * Call before rte_eal_cleanup(). In the creating process, ends the heap and frees its memzones; in
 * one that joined, leaves it. Threads that used it may live on, outside its calls; they lose their
 * handles, and hugeslab-thread its choice of this heap. Returns 0, or -EBUSY with nothing changed
 * while a mempool or a live secondary still needs the heap. A grow or recover on another thread
 * either finishes first or fails with ENOENT. NULL is fine.
 */
HSL_API int hsl_dpdk_destroy(struct hsl_dpdk *dpdk, struct hsl_error *error);

/* For statistics, pools and the handle-less calls. Grow and destroy it by the calls above only. */
HSL_API struct hsl_heap *hsl_dpdk_heap(const struct hsl_dpdk *dpdk);

/* ---- Objects ---- */

/*
 * The calling thread's handle, for hsl_alloc() and the rest of hugeslab.h. A thread that EAL did
 * not start gets one at its first call, and loses it at rte_thread_unregister() or, if it was not
 * registered, when it exits. NULL, with rte_errno as from hsl_lcore_attach(), if there can be none.
 */
HSL_INLINE struct hsl_lcore *hsl_dpdk_lcore(struct hsl_dpdk *dpdk);

/*
 * Allocates with the caller's lcore, or without one on an unregistered thread. SOCKET_ID_ANY is the
 * caller's node and then any other; a named socket never spills. NULL with EINVAL (`align` is not a
 * power of two up to HSL_MAX_ALIGN) or ENOMEM.
 */
HSL_API HSL_NODISCARD void *hsl_dpdk_alloc(struct hsl_dpdk *dpdk, size_t size, size_t align,
                                           int socket);

/* Frees any object of the heap on any thread. NULL is fine. */
HSL_API void hsl_dpdk_free(struct hsl_dpdk *dpdk, void *object);

/* ---- DMA ---- */

/* The IOVA of any address in the heap, else RTE_BAD_IOVA. Constant time. */
HSL_API rte_iova_t hsl_dpdk_iova(const struct hsl_dpdk *dpdk, const void *address);

/* How many of the `size` bytes at `address` are IOVA-contiguous. One step per hugepage. */
HSL_API size_t hsl_dpdk_iova_run(const struct hsl_dpdk *dpdk, const void *address, size_t size);

/*
 * As hsl_dpdk_alloc(), for a buffer that is IOVA-contiguous and shares no cache line. With IOVA as
 * PA, one larger than a hugepage is refused with ERANGE unless its pages happen to be adjacent.
 */
HSL_API HSL_NODISCARD void *hsl_dpdk_alloc_dma(struct hsl_dpdk *dpdk, size_t size, size_t align,
                                               int socket, rte_iova_t *iova);

/*
 * Makes a packet of the `length` bytes at `object` + `headroom` without copying them: mbufs from
 * `pool`, chained every 65,535 bytes and at every hugepage. The packet owns the object, which is
 * freed by whichever thread of this process drops the last reference. On failure (EINVAL, ENOMEM)
 * returns NULL and the caller keeps the object.
 */
HSL_API HSL_NODISCARD struct rte_mbuf *hsl_dpdk_extbuf_attach(struct hsl_dpdk *dpdk,
                                                              struct rte_mempool *pool,
                                                              void *object, uint16_t headroom,
                                                              size_t length);

/* ---- Mempools whose objects lie in the heap. rte_mempool_free() gives the memory back. ---- */

/* As rte_pktmbuf_pool_create(). */
HSL_API struct rte_mempool *hsl_dpdk_pktmbuf_pool_create(struct hsl_dpdk *dpdk, const char *name,
                                                         unsigned count, unsigned cache_size,
                                                         uint16_t private_size,
                                                         uint16_t data_room_size, int socket);

/* As rte_mempool_create(). */
HSL_API struct rte_mempool *
hsl_dpdk_mempool_create(struct hsl_dpdk *dpdk, const char *name, unsigned count,
                        unsigned object_size, unsigned cache_size, unsigned private_size,
                        rte_mempool_ctor_t *pool_init, void *pool_init_argument,
                        rte_mempool_obj_cb_t *object_init, void *object_init_argument, int socket,
                        unsigned flags);

/* ---- Elastic mempools, which grow and shrink within the heap, on the data path ---- */

/* A zero field means its default. */
struct hsl_dpdk_elastic_config {
    const char *name;    /* required; the heap's pool has it too */
    unsigned count;      /* objects that are guaranteed */
    unsigned max_count;  /* required; the mempool's `size` */
    unsigned cache_size; /* DPDK's, for each lcore */
    struct hsl_budget *budget;
    /* Runs once, before any object is made. */
    rte_mempool_ctor_t *pool_init;
    /*
     * Run on each new object, after rte_pktmbuf_init() if it is an mbuf, and before an object's
     * memory goes back. Any thread may run them, beside others; they must not block or allocate.
     */
    rte_mempool_obj_cb_t *object_init;
    rte_mempool_obj_cb_t *object_fini;
    void *argument; /* of all three */
};

/*
 * The other arguments are those of rte_pktmbuf_pool_create(). On failure returns NULL and sets
 * rte_errno too: as hsl_pool_create() and rte_mempool_create_empty(), or ENOSPC if DPDK's table of
 * mempool drivers is full.
 */
HSL_SIZED struct rte_mempool *hsl_dpdk_elastic_pktmbuf_pool_create(
    struct hsl_dpdk *dpdk, const struct hsl_dpdk_elastic_config *config, uint16_t private_size,
    uint16_t data_room_size, int socket, struct hsl_error *error);

/* The same for any objects, with the other arguments of rte_mempool_create(). */
HSL_SIZED struct rte_mempool *
hsl_dpdk_elastic_mempool_create(struct hsl_dpdk *dpdk, const struct hsl_dpdk_elastic_config *config,
                                unsigned object_size, unsigned private_size, int socket,
                                unsigned flags, struct hsl_error *error);

/*
 * Gives this process its counterparts of the callbacks that another made the mempool with. Until
 * then it can get and put, but not run what they are needed for. Returns 0, -EINVAL, -EEXIST or
 * -ENOMEM.
 */
HSL_API int hsl_dpdk_elastic_set_callbacks(struct hsl_dpdk *dpdk, struct rte_mempool *mempool,
                                           rte_mempool_obj_cb_t *object_init,
                                           rte_mempool_obj_cb_t *object_fini, void *argument,
                                           struct hsl_error *error);

/*
 * Call before rte_eth_rx_queue_setup(). Returns 0, or -ENOTSUP if the port is known not to work
 * with the mempool; -ENODEV or -EINVAL.
 */
HSL_API int hsl_dpdk_port_check(uint16_t port, const struct rte_mempool *mempool,
                                struct hsl_error *error);

/*
 * ---- Counterparts of rte_malloc.h, with its arguments and defaults ----
 *
 * They allocate from the oldest heap that this process has created or joined, and fail with ENODEV
 * if there is none. Size 0 gives NULL; alignment is at least a cache line.
 *
 * Free and realloc take an object of any heap of the process, and pass one of rte_malloc() on to
 * DPDK. A realloc keeps an object in the heap that it came from. To size 0 it changes nothing, and
 * gives the object if `align` is not 0 and the object suits it and the socket; otherwise NULL.
 */

HSL_INLINE HSL_NODISCARD void *hsl_rte_malloc_socket(const char *type, size_t size, unsigned align,
                                                     int socket);
HSL_INLINE HSL_NODISCARD void *hsl_rte_zmalloc_socket(const char *type, size_t size, unsigned align,
                                                      int socket);
HSL_INLINE HSL_NODISCARD void *hsl_rte_calloc_socket(const char *type, size_t count, size_t size,
                                                     unsigned align, int socket);
HSL_API HSL_NODISCARD void *hsl_rte_realloc_socket(void *object, size_t size, unsigned align,
                                                   int socket);
HSL_INLINE HSL_NODISCARD void *hsl_rte_malloc(const char *type, size_t size, unsigned align);
HSL_INLINE HSL_NODISCARD void *hsl_rte_zmalloc(const char *type, size_t size, unsigned align);
HSL_INLINE HSL_NODISCARD void *hsl_rte_calloc(const char *type, size_t count, size_t size,
                                              unsigned align);
HSL_INLINE HSL_NODISCARD void *hsl_rte_realloc(void *object, size_t size, unsigned align);
HSL_INLINE void hsl_rte_free(void *object);

/* ---- The bodies of the inline functions. Nothing else below is part of the interface. ---- */

HSL_API struct hsl_dpdk *hsl_dpdk_create_sized(const struct hsl_dpdk_config *config, size_t size,
                                               struct hsl_error *error);
HSL_API struct hsl_dpdk *hsl_dpdk_join_sized(const struct hsl_dpdk_config *config, size_t size,
                                             struct hsl_error *error);

/*
 * A change to struct hsl_rte_thread, or to the start of struct hsl_dpdk, raises HSL_LAYOUT. Every
 * inline function that knows of either calls one of these.
 */
HSL_API struct hsl_lcore *HSL_FOR_LAYOUT(hsl_dpdk_lcore_slow)(struct hsl_dpdk *dpdk);
HSL_API void *HSL_FOR_LAYOUT(hsl_rte_malloc_slow)(const char *type, size_t size, unsigned align,
                                                  int socket);
HSL_API void HSL_FOR_LAYOUT(hsl_rte_free_slow)(void *object);

struct hsl_rte_thread {
    /* On the oldest heap. Never NULL: until the first call it is a stand-in with an empty cache. */
    struct hsl_lcore *lcore;
    int socket; /* of that lcore */
};

#define HSL_RTE_THREAD HSL_FOR_LAYOUT(hsl_rte_thread)
extern __thread struct hsl_rte_thread HSL_RTE_THREAD
    __attribute__((visibility("default"), tls_model("initial-exec")));

/* Raises 0 and smaller powers of two to a cache line, and leaves a bad alignment bad. */
HSL_PRIVATE size_t hsl_rte_align(size_t align)
{
    return align < RTE_CACHE_LINE_SIZE && (align & (align - 1)) == 0 ? RTE_CACHE_LINE_SIZE : align;
}

/* A struct hsl_dpdk starts with its handles by lcore id. LCORE_ID_ANY + 1 wraps to a NULL entry. */
HSL_PRIVATE struct hsl_lcore *hsl_dpdk_lcore_attached(const struct hsl_dpdk *dpdk)
{
    return ((struct hsl_lcore *const *)(const void *)dpdk)[rte_lcore_id() + 1];
}

HSL_INLINE struct hsl_lcore *hsl_dpdk_lcore(struct hsl_dpdk *dpdk)
{
    struct hsl_lcore *lcore = hsl_dpdk_lcore_attached(dpdk);

    return HSL_LIKELY(lcore != NULL) ? lcore : HSL_FOR_LAYOUT(hsl_dpdk_lcore_slow)(dpdk);
}

HSL_SIZED struct hsl_dpdk *hsl_dpdk_create(const struct hsl_dpdk_config *config,
                                           struct hsl_error *error)
{
    return hsl_dpdk_create_sized(config, sizeof(*config), error);
}

HSL_SIZED struct hsl_dpdk *hsl_dpdk_join(const struct hsl_dpdk_config *config,
                                         struct hsl_error *error)
{
    return hsl_dpdk_join_sized(config, sizeof(*config), error);
}

HSL_INLINE void *hsl_rte_malloc_socket(const char *type, size_t size, unsigned align, int socket)
{
    /* Read first, so that the compiler makes one test of size 0 and of the largest size. */
    struct hsl_lcore *lcore = HSL_RTE_THREAD.lcore;
    void *object = NULL;

    if (HSL_LIKELY((socket == SOCKET_ID_ANY || socket == HSL_RTE_THREAD.socket) && size != 0))
        object = hsl_alloc_aligned_cached(lcore, size, hsl_rte_align(align));
    return HSL_LIKELY(object != NULL)
               ? object
               : HSL_FOR_LAYOUT(hsl_rte_malloc_slow)(type, size, align, socket);
}

HSL_INLINE void *hsl_rte_zmalloc_socket(const char *type, size_t size, unsigned align, int socket)
{
    void *object = hsl_rte_malloc_socket(type, size, align, socket);

    return HSL_LIKELY(object != NULL) ? memset(object, 0, size) : NULL;
}

HSL_INLINE void *hsl_rte_calloc_socket(const char *type, size_t count, size_t size, unsigned align,
                                       int socket)
{
    size_t bytes;

    if (HSL_UNLIKELY(__builtin_mul_overflow(count, size, &bytes)))
        return HSL_FOR_LAYOUT(hsl_rte_malloc_slow)(type, SIZE_MAX, align, socket);
    return hsl_rte_zmalloc_socket(type, bytes, align, socket);
}

HSL_INLINE void hsl_rte_free(void *object)
{
    if (HSL_UNLIKELY(!hsl_free_cached(HSL_RTE_THREAD.lcore, object)))
        HSL_FOR_LAYOUT(hsl_rte_free_slow)(object);
}

HSL_INLINE void *hsl_rte_malloc(const char *type, size_t size, unsigned align)
{
    return hsl_rte_malloc_socket(type, size, align, SOCKET_ID_ANY);
}

HSL_INLINE void *hsl_rte_zmalloc(const char *type, size_t size, unsigned align)
{
    return hsl_rte_zmalloc_socket(type, size, align, SOCKET_ID_ANY);
}

HSL_INLINE void *hsl_rte_calloc(const char *type, size_t count, size_t size, unsigned align)
{
    return hsl_rte_calloc_socket(type, count, size, align, SOCKET_ID_ANY);
}

HSL_INLINE void *hsl_rte_realloc(void *object, size_t size, unsigned align)
{
    return hsl_rte_realloc_socket(object, size, align, SOCKET_ID_ANY);
}

HSL_API struct rte_mempool *hsl_dpdk_elastic_pktmbuf_pool_create_sized(
    struct hsl_dpdk *dpdk, const struct hsl_dpdk_elastic_config *config, size_t size,
    uint16_t private_size, uint16_t data_room_size, int socket, struct hsl_error *error);
HSL_API struct rte_mempool *
hsl_dpdk_elastic_mempool_create_sized(struct hsl_dpdk *dpdk,
                                      const struct hsl_dpdk_elastic_config *config, size_t size,
                                      unsigned object_size, unsigned private_size, int socket,
                                      unsigned flags, struct hsl_error *error);

HSL_SIZED struct rte_mempool *hsl_dpdk_elastic_pktmbuf_pool_create(
    struct hsl_dpdk *dpdk, const struct hsl_dpdk_elastic_config *config, uint16_t private_size,
    uint16_t data_room_size, int socket, struct hsl_error *error)
{
    return hsl_dpdk_elastic_pktmbuf_pool_create_sized(dpdk, config, sizeof(*config), private_size,
                                                      data_room_size, socket, error);
}

HSL_SIZED struct rte_mempool *
hsl_dpdk_elastic_mempool_create(struct hsl_dpdk *dpdk, const struct hsl_dpdk_elastic_config *config,
                                unsigned object_size, unsigned private_size, int socket,
                                unsigned flags, struct hsl_error *error)
{
    return hsl_dpdk_elastic_mempool_create_sized(dpdk, config, sizeof(*config), object_size,
                                                 private_size, socket, flags, error);
}

#ifdef __cplusplus
}
#endif

#endif
