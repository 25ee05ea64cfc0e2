/* SPDX-License-Identifier: BSD-3-Clause */
/* The bodies of hugeslab.h's inline functions. Nothing else here is part of the interface. */
#ifndef HUGESLAB_INLINE_H
#define HUGESLAB_INLINE_H

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Any change to what inline code knows raises this number, the suffix below and the soname, so that
 * a program built for another layout does not link. It knows nothing of the size classes.
 */
#define HSL_LAYOUT 2
#define HSL_FOR_LAYOUT(name) name##_layout2

#define HSL_TAG_BYTES 4
#define HSL_TAGGED_MAX 32796 /* the largest tagged object: 32 KiB + 32, less the tag */
#define HSL_LINE 64
#define HSL_ALIGNED_MAX 32832 /* the largest object that is served inline on a cache line */
#define HSL_SLAB_SHIFT 16
#define HSL_QUEUE_SLOTS 32

/*
 * A live object's tag is (key + class) * HSL_TAG_FACTOR, and a freed one's is 0. The factor keeps
 * any two tags apart in both their first and last byte, so an overrun that changes up to three
 * bytes from either side never makes another valid tag.
 */
#define HSL_TAG_FACTOR 0x9e3779b1u
#define HSL_TAG_INVERSE 0x0e8b2f51u /* HSL_TAG_FACTOR * HSL_TAG_INVERSE = 1 (mod 2^32) */

typedef uint32_t __attribute__((may_alias)) hsl_tag;
typedef uint64_t __attribute__((may_alias)) hsl_word;

/* An lcore's cache of one size class or one pool: bottom <= top <= end, and bottom[-1] is NULL. */
struct hsl_stack {
    void **top; /* one past the newest object */
    void **end;
    void **bottom;
    uint32_t tag;      /* of a live object, if its class is tagged */
    uint32_t granules; /* the stride, in units of 32 bytes */
};

/*
 * What a 64 KiB slab is used for. The low bits of `facts` are a label, whose low byte is the class,
 * and the rest is a bound. With offset = (uint32_t)address - start, a slot that has been in use
 * begins at `address` exactly if offset * multiplier is below the bound: Lemire's test of
 * divisibility, which also stops at the last such slot.
 */
struct hsl_slab {
    uint64_t multiplier;
    uint32_t start;
    uint32_t facts;
};

#define HSL_LABEL_BITS 0x7ffu

/*
 * An lcore's credit with a budget, in units of 32 bytes: what it may still spend, and its lease,
 * which is the most that it may have.
 */
struct hsl_credit {
    uint16_t have, lease;
};

/* The hot part of an lcore. Only its thread writes it; statistics read what HSL_PUBLISH stores. */
struct hsl_lcore {
    struct hsl_stack none; /* always empty; a zeroed table of stacks leads here */
    uint32_t key;          /* random for each heap and node */
    uint32_t tag_bit; /* 16, which only tagged pointers have set; 0 sends all frees the slow way */
    uint32_t tagged_classes;
    /*
     * Freed objects wait in `queue` to be filed into the stacks together. This is the next index,
     * counted from the arrays' end: it is negative, and the queue is full at 0.
     */
    ptrdiff_t queue_next;
    size_t id;
    /* The region of the lcore's node in which untagged objects are freed inline. */
    uintptr_t window;
    size_t window_bytes;
    const struct hsl_slab *window_slabs;
    uint64_t free_mark; /* xor its address: the first word of a free, untagged object */
    uint32_t queue_class[HSL_QUEUE_SLOTS]; /* in the low byte */
    void *queue[HSL_QUEUE_SLOTS];
    /* By size: the offset of a stack from the start of this struct. */
    uint16_t tagged_stack[(HSL_TAGGED_MAX + HSL_TAG_BYTES) / 32];
    uint16_t aligned_stack[HSL_ALIGNED_MAX / HSL_LINE + 1];
    struct hsl_credit credits[HSL_MAX_BUDGETS + 1]; /* by a budget's id + 1 */
};

/*
 * A plain store that the compiler keeps in order with the others. Whoever takes over from a
 * killed thread then never finds an object both in the cache and outside it. It orders nothing
 * between running threads.
 */
#define HSL_PUBLISH(place, value)                                                                  \
    (__atomic_signal_fence(__ATOMIC_RELEASE), __atomic_store_n(&(place), value, __ATOMIC_RELAXED), \
     __atomic_signal_fence(__ATOMIC_RELEASE))

HSL_API void *HSL_FOR_LAYOUT(hsl_alloc_slow)(struct hsl_lcore *lcore, size_t size, size_t align);
HSL_API void HSL_FOR_LAYOUT(hsl_free_slow)(struct hsl_lcore *lcore, void *object);
HSL_API void HSL_FOR_LAYOUT(hsl_queue_file)(struct hsl_lcore *lcore);
/*
 * Any allocation or realloc as one call, for the adapters: it counts one failure at most, and
 * reports misuse once. `lcore` and `object` may be NULL. `node` is an id, HSL_NODE_ANY or
 * HSL_NODE_NEAREST. An object that has to move gets `spare` more bytes if there is room for them.
 */
struct hsl_caller;
#define HSL_NODE_NEAREST (-2) /* the caller's node, and then any other */
HSL_API void *HSL_FOR_LAYOUT(hsl_resize)(struct hsl_heap *heap, struct hsl_lcore *lcore,
                                         void *object, size_t size, size_t spare, size_t align,
                                         int node, const struct hsl_caller *caller);
/* For hugeslab-dpdk: sets hsl_lcore_stats.dpdk_id. */
HSL_API void HSL_FOR_LAYOUT(hsl_lcore_set_dpdk_id)(struct hsl_lcore *lcore, int id);
/* For adapters that check objects of their own: whether the heap checks, and its way to report. */
HSL_API bool HSL_FOR_LAYOUT(hsl_heap_is_checked)(const struct hsl_heap *heap);
HSL_API void HSL_FOR_LAYOUT(hsl_heap_report)(const struct hsl_heap *heap, int kind,
                                             const void *pointer, size_t size);
HSL_API struct hsl_heap *hsl_heap_create_sized(const struct hsl_config *config, size_t size,
                                               struct hsl_error *error);
HSL_API struct hsl_heap *hsl_heap_join_sized(void *address, const struct hsl_config *config,
                                             size_t size, struct hsl_error *error);

/*
 * For the adapters: the heap of this process, other than `except`, that holds `address`, or NULL.
 * Lock-free, and safe beside the creation and destruction of any other heap.
 */
HSL_API struct hsl_heap *HSL_FOR_LAYOUT(hsl_heap_of)(const void *address,
                                                     const struct hsl_heap *except);

/* An adapter that keeps handles is told at the start of every hsl_heap_destroy(). */
struct hsl_subscriber {
    void (*heap_ends)(struct hsl_heap *heap);
    struct hsl_subscriber *next; /* the library's */
};
HSL_API void HSL_FOR_LAYOUT(hsl_subscribe)(struct hsl_subscriber *subscriber, bool wanted);

/* Hides where the pointer came from: the compiler would take object[-1] for a bug. */
HSL_PRIVATE hsl_tag *hsl_tag_of(const void *object)
{
    return (hsl_tag *)((uintptr_t)object - HSL_TAG_BYTES);
}

/* Below lcore->tagged_classes only for a live object of this lcore's heap and node. */
HSL_PRIVATE uint32_t hsl_tag_class(const struct hsl_lcore *lcore, const void *object)
{
    return *hsl_tag_of(object) * HSL_TAG_INVERSE - lcore->key;
}

/* The entry of the slab that holds `object`, or NULL if that lies outside the window. */
HSL_PRIVATE const struct hsl_slab *hsl_window_slab(const struct hsl_lcore *lcore,
                                                   const void *object)
{
    size_t offset = (uintptr_t)object - lcore->window;

    if (HSL_UNLIKELY(offset >= lcore->window_bytes))
        return NULL;
    const struct hsl_slab *slab = &lcore->window_slabs[offset >> HSL_SLAB_SHIFT];

    if (slab == NULL || object == NULL) /* no window holds address 0 */
        __builtin_unreachable();
    return slab;
}

/* These two order nothing: a slab's entry was written before any of its objects was handed out. */
HSL_PRIVATE uint32_t hsl_slab_offset(const struct hsl_slab *slab, const void *object)
{
    return (uint32_t)(uintptr_t)object - __atomic_load_n(&slab->start, __ATOMIC_RELAXED);
}

HSL_PRIVATE bool hsl_slab_admits(const struct hsl_slab *slab, uint32_t offset, uint32_t *facts)
{
    *facts = __atomic_load_n(&slab->facts, __ATOMIC_RELAXED);
    return (offset * slab->multiplier | HSL_LABEL_BITS) < *facts;
}

/* size <= HSL_TAGGED_MAX */
HSL_PRIVATE struct hsl_stack *hsl_tagged_stack(const struct hsl_lcore *lcore, size_t size)
{
    return (struct hsl_stack *)((uintptr_t)lcore +
                                lcore->tagged_stack[(size + HSL_TAG_BYTES - 1) / 32]);
}

/* size <= HSL_ALIGNED_MAX */
HSL_PRIVATE struct hsl_stack *hsl_aligned_stack(const struct hsl_lcore *lcore, size_t size)
{
    return (struct hsl_stack *)((uintptr_t)lcore +
                                lcore->aligned_stack[(size + HSL_LINE - 1) / HSL_LINE]);
}

/* Whether a request takes a tagged class, and whether it takes one of hsl_aligned_stack(). */
HSL_PRIVATE bool hsl_is_tagged(size_t size, size_t align)
{
    return align - 1 < 16 && (align & (align - 1)) == 0 && HSL_LIKELY(size <= HSL_TAGGED_MAX);
}

HSL_PRIVATE bool hsl_is_on_a_line(size_t size, size_t align)
{
    return (align == HSL_LINE || (align == 32 && size > 32)) && HSL_LIKELY(size <= HSL_ALIGNED_MAX);
}

/* The newest object of a stack, or NULL. */
HSL_PRIVATE void *hsl_stack_pop(struct hsl_stack *stack)
{
    void **newest = stack->top - 1;
    void *object = *newest;

    if (HSL_LIKELY(object != NULL))
        HSL_PUBLISH(stack->top, newest);
    return object;
}

/* hsl_alloc_aligned() from the cache alone. */
HSL_PRIVATE void *hsl_alloc_aligned_cached(struct hsl_lcore *lcore, size_t size, size_t align)
{
    bool tagged = hsl_is_tagged(0, align);

    if (HSL_UNLIKELY(size > (tagged ? HSL_TAGGED_MAX : HSL_ALIGNED_MAX)))
        return NULL;
    if (!tagged && HSL_UNLIKELY(!hsl_is_on_a_line(size, align)))
        return NULL;
    struct hsl_stack *stack =
        tagged ? hsl_tagged_stack(lcore, size) : hsl_aligned_stack(lcore, size);
    void *object = hsl_stack_pop(stack);

    if (HSL_UNLIKELY(object == NULL))
        return NULL;
    if (tagged)
        *hsl_tag_of(object) = stack->tag;
    else
        *(hsl_word *)object = 0; /* it held the free mark */
    return object;
}

/* hsl_alloc() from the cache alone. */
HSL_PRIVATE void *hsl_alloc_cached(struct hsl_lcore *lcore, size_t size)
{
    return hsl_alloc_aligned_cached(lcore, size, 16);
}

/* `object` has been marked free. */
HSL_PRIVATE void hsl_queue_add(struct hsl_lcore *lcore, void *object, uint32_t size_class)
{
    ptrdiff_t next = lcore->queue_next;

    *(void **)((uintptr_t)(lcore->queue + HSL_QUEUE_SLOTS) + next * sizeof(object)) = object;
    /* Orders nothing: other threads read it only for statistics, or once the cache is theirs. */
    __atomic_store_n(
        (uint32_t *)((uintptr_t)(lcore->queue_class + HSL_QUEUE_SLOTS) + next * sizeof(size_class)),
        size_class, __ATOMIC_RELAXED);
    HSL_PUBLISH(lcore->queue_next, ++next);
    if (HSL_UNLIKELY(next == 0))
        HSL_FOR_LAYOUT(hsl_queue_file)(lcore);
}

#pragma GCC diagnostic push
#ifndef __clang__
/* A free reads the object's first word, which its user need not have written. */
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

/* hsl_free() into the cache alone. False, with nothing changed, if that takes the slow path. */
HSL_PRIVATE bool hsl_free_cached(struct hsl_lcore *lcore, void *object)
{
    uint32_t size_class;

    if ((uintptr_t)object & lcore->tag_bit) {
        size_class = hsl_tag_class(lcore, object);
        if (HSL_UNLIKELY(size_class >= lcore->tagged_classes))
            return false;
        *hsl_tag_of(object) = 0;
    } else {
        const struct hsl_slab *slab = hsl_window_slab(lcore, object);

        if (HSL_UNLIKELY(slab == NULL))
            return false;
        uint64_t mark = lcore->free_mark ^ (uintptr_t)object;

        if (HSL_UNLIKELY(!hsl_slab_admits(slab, hsl_slab_offset(slab, object), &size_class)) ||
            /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): as for gcc */
            HSL_UNLIKELY(*(hsl_word *)object == mark))
            return false;
        *(hsl_word *)object = mark;
    }
    hsl_queue_add(lcore, object, size_class);
    return true;
}

#pragma GCC diagnostic pop

HSL_INLINE void *hsl_alloc(struct hsl_lcore *lcore, size_t size)
{
    return hsl_alloc_aligned(lcore, size, 16);
}

HSL_INLINE void *hsl_alloc_aligned(struct hsl_lcore *lcore, size_t size, size_t align)
{
    void *object = hsl_alloc_aligned_cached(lcore, size, align);

    return HSL_LIKELY(object != NULL) ? object : HSL_FOR_LAYOUT(hsl_alloc_slow)(lcore, size, align);
}

HSL_INLINE void hsl_free(struct hsl_lcore *lcore, void *object)
{
    if (HSL_UNLIKELY(!hsl_free_cached(lcore, object)))
        HSL_FOR_LAYOUT(hsl_free_slow)(lcore, object);
}

HSL_INLINE void *hsl_realloc(struct hsl_lcore *lcore, void *object, size_t size)
{
    return hsl_realloc_aligned(lcore, object, size, 16);
}

HSL_INLINE void *hsl_heap_alloc(struct hsl_heap *heap, size_t size)
{
    return hsl_heap_alloc_on(heap, size, 16, HSL_NODE_ANY);
}

HSL_INLINE bool hsl_heap_owns(const struct hsl_heap *heap, const void *address)
{
    return hsl_heap_region_of(heap, address) != NULL;
}

HSL_SIZED struct hsl_heap *hsl_heap_create(const struct hsl_config *config, struct hsl_error *error)
{
    return hsl_heap_create_sized(config, sizeof(*config), error);
}

HSL_SIZED struct hsl_heap *hsl_heap_join(void *address, const struct hsl_config *config,
                                         struct hsl_error *error)
{
    return hsl_heap_join_sized(address, config, sizeof(*config), error);
}

#ifdef __cplusplus
}
#endif

#endif
