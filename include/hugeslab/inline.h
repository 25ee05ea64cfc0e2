/* SPDX-License-Identifier: BSD-3-Clause */
/* The bodies of hugeslab.h's inline functions. Nothing else here is part of the interface. */
#ifndef HUGESLAB_INLINE_H
#define HUGESLAB_INLINE_H

#include <hugeslab/hugeslab.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Any change to struct hsl_lcore or to the tag raises this number, the suffix below and the soname,
 * so that a program built for another layout does not link.
 */
#define HSL_LAYOUT 1
#define HSL_FOR_LAYOUT(name) name##_layout1

#define HSL_TAG_BYTES 4
#define HSL_TAGGED_MAX 32796 /* the largest tagged object: 32 KiB and its class's slack */
#define HSL_UNTAGGED_MAX 262144
#define HSL_TAGGED_CLASSES 53
#define HSL_CLASSES 102
#define HSL_QUEUE_SLOTS 32

/*
 * A live object's tag is (key + class) * HSL_TAG_FACTOR, and a freed one's is 0. The factor keeps
 * any two tags apart in both their first and last byte, so an overrun that changes up to three
 * bytes from either side never makes another valid tag.
 */
#define HSL_TAG_FACTOR 0x9e3779b1u
#define HSL_TAG_INVERSE 0x0e8b2f51u /* HSL_TAG_FACTOR * HSL_TAG_INVERSE = 1 (mod 2^32) */

typedef uint32_t __attribute__((may_alias)) hsl_tag;

/* The hot part of an lcore. Only its thread writes it; statistics read what HSL_PUBLISH stores. */
struct hsl_lcore {
    /* One past the newest object of each class's stack. Below the oldest lies NULL. The extra stack
     * is always empty. */
    void **top[HSL_CLASSES + 1];
    uint32_t key;     /* random for each heap and node */
    uint32_t tag_bit; /* 16, which only tagged pointers have set; 0 sends all frees the slow way */
    size_t id;
    /* Freed objects wait here to be filed into the stacks together. The next goes this far from
     * the end of the arrays, so the queue is full at 0. */
    ptrdiff_t queue_next;
    void *queue[HSL_QUEUE_SLOTS];
    uint8_t queue_class[HSL_QUEUE_SLOTS];
    uint32_t tag[HSL_TAGGED_CLASSES];
    uint8_t class_of[(HSL_TAGGED_MAX + HSL_TAG_BYTES) / 32];
};

/*
 * A plain store that the compiler keeps in order with the others. Whoever takes over from a
 * killed thread then never finds an object both in the cache and outside it.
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
#define HSL_NODE_NEAREST (-2) /* the caller's node, and then any other */
HSL_API void *HSL_FOR_LAYOUT(hsl_resize)(struct hsl_heap *heap, struct hsl_lcore *lcore,
                                         void *object, size_t size, size_t spare, size_t align,
                                         int node);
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

/* Below HSL_TAGGED_CLASSES only for a live, tagged object of this lcore's heap and node. */
HSL_PRIVATE uint32_t hsl_own_class(const struct hsl_lcore *lcore, const void *object)
{
    if (HSL_UNLIKELY(!((uintptr_t)object & lcore->tag_bit)))
        return UINT32_MAX;
    return *hsl_tag_of(object) * HSL_TAG_INVERSE - lcore->key;
}

HSL_PRIVATE size_t hsl_tagged_class(const struct hsl_lcore *lcore, size_t size)
{
    return lcore->class_of[(size + HSL_TAG_BYTES - 1) / 32];
}

/* From the offset of an object's last byte: 0 for 1025 to 1280 B, and four more per doubling. */
HSL_PRIVATE unsigned hsl_quarter_steps(size_t last)
{
    unsigned log = 63 ^ (unsigned)__builtin_clzll(last);

    return (log - 11) * 4 + (unsigned)(last >> (log - 2));
}

/* last < HSL_UNTAGGED_MAX */
HSL_PRIVATE size_t hsl_untagged_class(size_t last)
{
    return HSL_TAGGED_CLASSES +
           (HSL_LIKELY(last < 1024) ? last / 64 + (last >= 32) : 17 + hsl_quarter_steps(last));
}

/* The newest object of a stack, or NULL. */
HSL_PRIVATE void *hsl_stack_pop(void ***top)
{
    void **newest = *top - 1;
    void *object = *newest;

    if (HSL_LIKELY(object != NULL))
        HSL_PUBLISH(*top, newest);
    return object;
}

/* hsl_alloc() from the cache alone. */
HSL_PRIVATE void *hsl_alloc_cached(struct hsl_lcore *lcore, size_t size)
{
    if (HSL_UNLIKELY(size > HSL_TAGGED_MAX))
        return NULL;
    size_t size_class = hsl_tagged_class(lcore, size);
    void *object = hsl_stack_pop(&lcore->top[size_class]);

    if (HSL_LIKELY(object != NULL))
        *hsl_tag_of(object) = lcore->tag[size_class];
    return object;
}

/* hsl_alloc_aligned() from the cache alone. */
HSL_PRIVATE void *hsl_alloc_aligned_cached(struct hsl_lcore *lcore, size_t size, size_t align)
{
    size_t mask = align - 1, last = (size - 1) | mask;

    if (HSL_UNLIKELY((align & mask) != 0 || mask > UINT16_MAX))
        return NULL;
    if (align <= 16)
        return hsl_alloc_cached(lcore, size);
    if (HSL_UNLIKELY(last >= HSL_UNTAGGED_MAX || lcore->tag_bit == 0))
        return NULL;
    void *object = hsl_stack_pop(&lcore->top[hsl_untagged_class(last)]);

    /* Its first word has marked it as free. */
    return HSL_LIKELY(object != NULL) ? __builtin_memset(object, 0, sizeof(uint64_t)) : NULL;
}

/* `object` is of the lcore's node, and has been marked free. */
HSL_PRIVATE void hsl_queue_add(struct hsl_lcore *lcore, void *object, uint32_t size_class)
{
    ptrdiff_t next = lcore->queue_next;

    *(void **)((uintptr_t)(lcore->queue + HSL_QUEUE_SLOTS) + next * sizeof(object)) = object;
    __atomic_store_n(&(lcore->queue_class + HSL_QUEUE_SLOTS)[next], (uint8_t)size_class,
                     __ATOMIC_RELAXED);
    HSL_PUBLISH(lcore->queue_next, ++next);
    if (HSL_UNLIKELY(next == 0))
        HSL_FOR_LAYOUT(hsl_queue_file)(lcore);
}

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
    uint32_t size_class = hsl_own_class(lcore, object);

    if (HSL_UNLIKELY(size_class >= HSL_TAGGED_CLASSES)) {
        HSL_FOR_LAYOUT(hsl_free_slow)(lcore, object);
        return;
    }
    *hsl_tag_of(object) = 0;
    hsl_queue_add(lcore, object, size_class);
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

HSL_INLINE struct hsl_heap *hsl_heap_create(const struct hsl_config *config,
                                            struct hsl_error *error)
{
    return hsl_heap_create_sized(config, sizeof(*config), error);
}

HSL_INLINE struct hsl_heap *hsl_heap_join(void *address, const struct hsl_config *config,
                                          struct hsl_error *error)
{
    return hsl_heap_join_sized(address, config, sizeof(*config), error);
}

#ifdef __cplusplus
}
#endif

#endif
