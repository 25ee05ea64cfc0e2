/* SPDX-License-Identifier: BSD-3-Clause */
/* An array of words in pieces of one slab, so that a fragmented heap can hold a long one. */
#ifndef HSL_POOL_TABLE_H
#define HSL_POOL_TABLE_H

#include "base/atomic.h"
#include "base/util.h"

#define SEGMENT_WORDS 8192

struct table {
    _Atomic uint64_t **segments;
};

/* Gives `bytes` on a cache line boundary, or NULL. Whoever carves also releases. */
typedef void *carver(void *context, size_t bytes);

/* The words start undefined. */
static inline bool table_format(struct table *table, size_t words, carver *carve, void *context)
{
    table->segments = carve(context, divide_up(words, SEGMENT_WORDS) * sizeof(*table->segments));
    if (table->segments == NULL)
        return false;
    for (size_t at = 0; at < words; at += SEGMENT_WORDS) {
        void *segment = carve(context, min_size(words - at, SEGMENT_WORDS) * sizeof(uint64_t));

        if (segment == NULL)
            return false;
        table->segments[at / SEGMENT_WORDS] = segment;
    }
    return true;
}

static inline _Atomic uint64_t *table_word(const struct table *table, size_t index)
{
    return &table->segments[index / SEGMENT_WORDS][index % SEGMENT_WORDS];
}

/*
 * Words that another thread may be reading or overwriting, and that it then discards. These order
 * nothing: the ends of a shelf, or the heads of a pile, publish and validate them.
 */
static inline void words_store(_Atomic uint64_t *words, void *const *objects, size_t count)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        POKE(words[i], (uintptr_t)objects[i]);
}

static inline void words_load(void **objects, const _Atomic uint64_t *words, size_t count)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        objects[i] = (void *)(uintptr_t)PEEK(words[i]);
}

#endif
