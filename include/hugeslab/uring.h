/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-uring: heaps and pools as io_uring's registered and provided buffers.
 *
 * Calls that take a struct hsl_error, and hsl_uring_unregister(), enter the kernel. The rest make
 * no system call and take no lock. The ring, its submissions and its user_data stay the caller's.
 */
#ifndef HUGESLAB_URING_H
#define HUGESLAB_URING_H

#include <liburing.h>

#include <hugeslab/pool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Rings ---- */

/*
 * io_uring_queue_init_params(), with an error that names what forbids io_uring, the setup flag that
 * the kernel lacks, or the memlock limit. `params` may be NULL. Returns 0 or -errno.
 */
HSL_API int hsl_uring_queue_init(unsigned entries, struct io_uring *ring,
                                 struct io_uring_params *params, struct hsl_error *error);

enum hsl_uring_feature {
    HSL_URING_MULTISHOT_ACCEPT = 1,
    HSL_URING_MULTISHOT_RECEIVE = 2,
    HSL_URING_SEND_ZC = 4,
    HSL_URING_BUNDLES = 8,
};

/* Returns 0, or -EOPNOTSUPP and names the first of `features` that the kernel lacks. */
HSL_API int hsl_uring_require(struct io_uring *ring, unsigned features, struct hsl_error *error);

/* ---- Registered buffers ---- */

/*
 * The kernel takes buffers of up to 1 GiB, and an operation must lie within one. Larger memory is
 * registered as buffers that overlap by this much, so any range of up to this size lies within one.
 */
#define HSL_URING_OVERLAP ((size_t)512 << 20)

/* A ring's table of registered buffers. Constant, so any thread may look up an index. */
struct hsl_uring_table;

/*
 * Registers the regions that the heap has now, pools included. A ring has one table. Fails with
 * EBUSY if it has one already, E2BIG, or ENOMEM naming the locked bytes needed and allowed; the
 * ring and the heap are then as they were.
 */
HSL_API struct hsl_uring_table *hsl_uring_register_heap(struct io_uring *ring,
                                                        const struct hsl_heap *heap,
                                                        struct hsl_error *error);

/*
 * The same for one pool of `heap`, which locks only the pages under its objects. Prefer it for a
 * large heap: on Linux 6.1 the time to register hugepages grows with the square of their number.
 * An elastic pool can grow anywhere, so for one the whole heap is registered.
 */
HSL_API struct hsl_uring_table *hsl_uring_register_pool(struct io_uring *ring,
                                                        const struct hsl_heap *heap,
                                                        const struct hsl_pool *pool,
                                                        struct hsl_error *error);

/*
 * Call before io_uring_queue_exit(). Frees the table in any case, and returns 0 or the kernel's
 * -errno. NULL is fine.
 */
HSL_API int hsl_uring_unregister(struct hsl_uring_table *table);

/*
 * The buf_index for a fixed operation on `bytes` at `address`, in constant time. Returns -EFAULT if
 * the address is not registered, or -E2BIG if no one buffer holds all the bytes: for an object,
 * that takes more than HSL_URING_OVERLAP of them, and it works in pieces of that size.
 */
HSL_API int hsl_uring_index(const struct hsl_uring_table *table, const void *address, size_t bytes);

/* ---- Provided buffers ---- */

#define HSL_URING_MAX_ENTRIES 32768

/* A provided-buffer ring fed from a pool. Used by the thread of its lcore. */
struct hsl_uring_buffers;

struct hsl_uring_buffers_config {
    struct hsl_pool *pool;
    unsigned entries; /* a power of two up to HSL_URING_MAX_ENTRIES; the pool may have fewer */
    uint16_t group;   /* the buf_group of the requests that use it */
    size_t headroom;  /* bytes at the start of each object that the kernel leaves alone */
};

/*
 * Registers the ring, which comes from the lcore's heap, and fills it as far as the pool allows.
 * Fails with EINVAL, E2BIG (a field that this library lacks is set), EEXIST (the group), ENOMEM or
 * EOPNOTSUPP, and then takes nothing.
 */
HSL_SIZED struct hsl_uring_buffers *
hsl_uring_buffers_create(struct io_uring *ring, struct hsl_lcore *lcore,
                         const struct hsl_uring_buffers_config *config, struct hsl_error *error);

/*
 * The object that a completion of this group filled, or NULL if it used none. Call it once for
 * every completion, failed ones too. The data starts `headroom` bytes in. The object is now the
 * caller's, to keep or pass on; any thread may put it back in the pool.
 */
HSL_API HSL_NODISCARD void *hsl_uring_buffers_take(struct hsl_uring_buffers *buffers,
                                                   const struct io_uring_cqe *cqe);

/*
 * In place of that, for a receive with IORING_RECVSEND_BUNDLE and without MSG_TRUNC: the objects
 * that the completion filled, in order, and the bytes of data in each. Returns how many, or -E2BIG
 * with none taken if that is more than `capacity`. The ring's `entries` is always enough.
 */
HSL_API HSL_NODISCARD int hsl_uring_buffers_take_bundle(struct hsl_uring_buffers *buffers,
                                                        const struct io_uring_cqe *cqe,
                                                        void **objects, size_t *bytes,
                                                        size_t capacity);

/*
 * Replaces the objects taken, as far as the pool allows, and returns how many the ring has,
 * counting those whose completions are still to be seen. While it has none, receives end with
 * -ENOBUFS and their data waits in the socket: submit them again once this returns more than 0.
 */
HSL_API unsigned hsl_uring_buffers_refill(struct hsl_uring_buffers *buffers);

/*
 * Unregisters the ring and puts back every object not taken. Call it once the group's requests have
 * ended, and before io_uring_queue_exit(). Returns 0, or -errno with nothing changed. NULL is fine.
 */
HSL_API int hsl_uring_buffers_destroy(struct hsl_uring_buffers *buffers, struct hsl_error *error);

/* ---- Zero-copy send ---- */

/*
 * Final. Owns an object while the kernel may read it. Set the first two fields and zero the rest.
 */
struct hsl_uring_send {
    void *object;          /* may hold this struct, outside the bytes sent */
    struct hsl_pool *pool; /* NULL for an object of the heap */
    unsigned pending;      /* requests that may still read the object */
};

/*
 * Prepares a send of `bytes` at `data`, within send->object, with MSG_WAITALL and MSG_NOSIGNAL
 * added to `flags`, and `send` as user_data, which the caller may change. One object may go to
 * several sockets. With a NULL table the kernel pins the pages for each send. Returns 0, or an
 * error of hsl_uring_index() with `sqe` and `send` untouched.
 */
HSL_API HSL_NODISCARD int hsl_uring_prep_send_zc(struct io_uring_sqe *sqe,
                                                 const struct hsl_uring_table *table,
                                                 struct hsl_uring_send *send, int socket,
                                                 const void *data, size_t bytes, int flags);

/*
 * Call for each completion of those requests: the result, and the one marked IORING_CQE_F_NOTIF if
 * it follows. Frees the object and returns true once the kernel has let go of it, whether the sends
 * succeeded or not.
 */
HSL_API bool hsl_uring_send_complete(struct hsl_lcore *lcore, struct hsl_uring_send *send,
                                     const struct io_uring_cqe *cqe);

/* ---- The bodies of the inline functions. Nothing below is part of the interface. ---- */

HSL_API struct hsl_uring_buffers *
hsl_uring_buffers_create_sized(struct io_uring *ring, struct hsl_lcore *lcore,
                               const struct hsl_uring_buffers_config *config, size_t size,
                               struct hsl_error *error);

HSL_SIZED struct hsl_uring_buffers *
hsl_uring_buffers_create(struct io_uring *ring, struct hsl_lcore *lcore,
                         const struct hsl_uring_buffers_config *config, struct hsl_error *error)
{
    return hsl_uring_buffers_create_sized(ring, lcore, config, sizeof(*config), error);
}

#ifdef __cplusplus
}
#endif

#endif
