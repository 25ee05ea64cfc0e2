/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hugeslab-thread: malloc-shaped and pool calls that take no handle, on one chosen heap. libc's
 * malloc is not replaced.
 *
 * A thread gets an lcore on first use, for the CPU that it runs on then, and gives it back when it
 * exits. A thread that cannot have one still works, on the heap's uncached calls. On a heap of
 * hugeslab-dpdk, it is the lcore that hsl_dpdk_lcore() gives.
 */
#ifndef HUGESLAB_THREAD_H
#define HUGESLAB_THREAD_H

#include <hugeslab/hugeslab.h>
#include <hugeslab/pool.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Chooses the heap for all threads; NULL chooses none, as does destroying the chosen one. Detaches
 * the caller from the former heap, whose objects can still be freed and resized. Returns 0, or
 * -EBUSY while another thread has an lcore that hugeslab-dpdk does not keep for its lcore id. No
 * other thread may be inside a call of this header, here or while the chosen heap is destroyed. The
 * child of a fork starts with no heap.
 */
HSL_API int hsl_thread_use_heap(struct hsl_heap *heap, struct hsl_error *error);

/* The chosen heap, or NULL. */
HSL_API struct hsl_heap *hsl_thread_heap(void);

/* The caller's lcore, for bulk calls and the like, or NULL if it can have none. Do not detach it.
 */
HSL_INLINE struct hsl_lcore *hsl_thread_lcore(void);

/* Gives the caller's lcore back, as before a long sleep or after a move to another node. */
HSL_API void hsl_thread_detach(void);

/* ---- As in glibc. NULL comes with errno ENOMEM: the heap is full, or none is chosen. ---- */

HSL_INLINE HSL_NODISCARD void *hsl_thread_malloc(size_t size);
HSL_API HSL_NODISCARD void *hsl_thread_calloc(size_t count, size_t size);

/* EINVAL if `align` is not a power of two up to HSL_MAX_ALIGN. */
HSL_INLINE HSL_NODISCARD void *hsl_thread_aligned_alloc(size_t align, size_t size);

/*
 * These three take an object of any heap of the process, and pass other pointers on to libc. A
 * realloc keeps an object where it came from, and to size 0 frees it.
 */
HSL_INLINE void hsl_thread_free(void *object);
HSL_API HSL_NODISCARD void *hsl_thread_realloc(void *object, size_t size);
HSL_API size_t hsl_thread_usable_size(const void *object);

/* ---- As in hugeslab/pool.h, for any pool. Only those of the chosen heap are cached. ---- */

HSL_INLINE HSL_NODISCARD void *hsl_thread_pool_get(struct hsl_pool *pool);
HSL_INLINE void hsl_thread_pool_put(struct hsl_pool *pool, void *object);
HSL_INLINE HSL_NODISCARD int hsl_thread_pool_get_bulk(struct hsl_pool *pool, void **objects,
                                                      size_t count);
HSL_INLINE void hsl_thread_pool_put_bulk(struct hsl_pool *pool, void *const *objects, size_t count);

/* ---- The bodies of the inline functions. Nothing below is part of the interface. ---- */

struct hsl_thread {
    /* Never NULL: a thread without an lcore has a stand-in, whose cache is always empty. */
    struct hsl_lcore *lcore;
    /* A region of the heap, in which a tag may be read. Empty exactly while there is no lcore. */
    uintptr_t window;
    size_t window_bytes;
};

#define HSL_THREAD HSL_FOR_LAYOUT(hsl_thread)
extern __thread struct hsl_thread HSL_THREAD
    __attribute__((visibility("default"), tls_model("initial-exec")));

HSL_API struct hsl_lcore *HSL_FOR_LAYOUT(hsl_thread_attach)(void);
HSL_API void *HSL_FOR_LAYOUT(hsl_thread_malloc_slow)(size_t size);
HSL_API void *HSL_FOR_LAYOUT(hsl_thread_aligned_alloc_slow)(size_t align, size_t size);
HSL_API void HSL_FOR_LAYOUT(hsl_thread_free_slow)(void *object);
HSL_API struct hsl_heap *HSL_FOR_LAYOUT(hsl_thread_pool_heap)(const struct hsl_pool *pool);

/*
 * For hugeslab-dpdk, so that a thread has one lcore on a heap: see src/thread/lazy.h.
 *
 * start:   before the rest. `thread_id` names the calling thread. Returns 0 or -errno.
 * reserve: attaches an lcore now, which the thread of that id will find as its own.
 * hold:    the caller's lcore, attached if need be, and kept until the release or its exit. `view`
 *          is NULL or thread-local; it points to the lcore for that long, and then to a stand-in.
 * find:    the caller's lcore if it has one.
 */
HSL_API int HSL_FOR_LAYOUT(hsl_lazy_start)(unsigned (*thread_id)(void), struct hsl_error *error);
HSL_API struct hsl_lcore *HSL_FOR_LAYOUT(hsl_lazy_reserve)(struct hsl_heap *heap, int cpu,
                                                           unsigned thread_id,
                                                           struct hsl_error *error);
HSL_API struct hsl_lcore *HSL_FOR_LAYOUT(hsl_lazy_hold)(struct hsl_heap *heap, int holder,
                                                        struct hsl_lcore **view,
                                                        struct hsl_error *error);
HSL_API struct hsl_lcore *HSL_FOR_LAYOUT(hsl_lazy_find)(const struct hsl_heap *heap);
HSL_API void HSL_FOR_LAYOUT(hsl_lazy_release)(const struct hsl_heap *heap, int holder);

HSL_PRIVATE bool hsl_thread_window_holds(const void *object)
{
    return (uintptr_t)object - HSL_THREAD.window < HSL_THREAD.window_bytes;
}

HSL_INLINE struct hsl_lcore *hsl_thread_lcore(void)
{
    return HSL_LIKELY(HSL_THREAD.window_bytes != 0) ? HSL_THREAD.lcore
                                                    : HSL_FOR_LAYOUT(hsl_thread_attach)();
}

HSL_INLINE void *hsl_thread_malloc(size_t size)
{
    void *object = hsl_alloc_cached(HSL_THREAD.lcore, size);

    return HSL_LIKELY(object != NULL) ? object : HSL_FOR_LAYOUT(hsl_thread_malloc_slow)(size);
}

HSL_INLINE void *hsl_thread_aligned_alloc(size_t align, size_t size)
{
    void *object = hsl_alloc_aligned_cached(HSL_THREAD.lcore, size, align);

    return HSL_LIKELY(object != NULL) ? object
                                      : HSL_FOR_LAYOUT(hsl_thread_aligned_alloc_slow)(align, size);
}

HSL_INLINE void hsl_thread_free(void *object)
{
    if (HSL_LIKELY(hsl_thread_window_holds(object)))
        hsl_free(HSL_THREAD.lcore, object);
    else
        HSL_FOR_LAYOUT(hsl_thread_free_slow)(object);
}

/* The caller's lcore, or NULL if it has none on the heap that the pool lies in. */
HSL_PRIVATE struct hsl_lcore *hsl_thread_pool_lcore(const struct hsl_pool *pool)
{
    if (HSL_LIKELY(hsl_thread_window_holds(pool)))
        return HSL_THREAD.lcore;
    return HSL_FOR_LAYOUT(hsl_thread_pool_heap)(pool) == hsl_thread_heap() ? hsl_thread_lcore()
                                                                           : NULL;
}

HSL_INLINE void *hsl_thread_pool_get(struct hsl_pool *pool)
{
    struct hsl_lcore *lcore = hsl_thread_pool_lcore(pool);
    void *object;

    if (HSL_LIKELY(lcore != NULL))
        return hsl_pool_get(lcore, pool);
    return hsl_heap_pool_get(HSL_FOR_LAYOUT(hsl_thread_pool_heap)(pool), pool, &object, 1) == 0
               ? object
               : NULL;
}

HSL_INLINE void hsl_thread_pool_put(struct hsl_pool *pool, void *object)
{
    struct hsl_lcore *lcore = hsl_thread_pool_lcore(pool);

    if (HSL_LIKELY(lcore != NULL)) {
        hsl_pool_put(lcore, pool, object);
    } else {
        void *in_memory = object;

        hsl_heap_pool_put(HSL_FOR_LAYOUT(hsl_thread_pool_heap)(pool), pool, &in_memory, 1);
    }
}

HSL_INLINE int hsl_thread_pool_get_bulk(struct hsl_pool *pool, void **objects, size_t count)
{
    struct hsl_lcore *lcore = hsl_thread_pool_lcore(pool);

    return HSL_LIKELY(lcore != NULL) ? hsl_pool_get_bulk(lcore, pool, objects, count)
                                     : hsl_heap_pool_get(HSL_FOR_LAYOUT(hsl_thread_pool_heap)(pool),
                                                         pool, objects, count);
}

HSL_INLINE void hsl_thread_pool_put_bulk(struct hsl_pool *pool, void *const *objects, size_t count)
{
    struct hsl_lcore *lcore = hsl_thread_pool_lcore(pool);

    if (HSL_LIKELY(lcore != NULL))
        hsl_pool_put_bulk(lcore, pool, objects, count);
    else
        hsl_heap_pool_put(HSL_FOR_LAYOUT(hsl_thread_pool_heap)(pool), pool, objects, count);
}

#ifdef __cplusplus
}
#endif

#endif
