/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A pile is a Treiber stack of pointers, with room for all of a pool's, that never touches the
 * objects.
 *
 * It is a chain of cells. A cell is a link word and then one pointer (narrow) or up to WIDE_OBJECTS
 * (wide). Wide cells make bulk calls a copy. There is a narrow cell for each object, and a thread
 * holds one only while it holds an object, so a push always finds room.
 */
#ifndef HSL_POOL_PILE_H
#define HSL_POOL_PILE_H

#include "pool/table.h"

#define WIDE_OBJECTS 63

/*
 * A head is version << 32 | place. A place is an index into `words`, and 0 is none. A link is
 * objects beneath << 32 | the place of the newest of them; in a spare cell, the next spare cell.
 */
struct pile {
    struct table words;
    uint32_t wide_from;
    alignas(CACHE_LINE) _Atomic uint64_t top; /* the newest object */
    _Atomic uint64_t spare[2];                /* narrow, wide */
};

/* The length of its table. */
size_t hsl_pile_words(size_t capacity);

/* capacity <= 2^30 */
bool hsl_pile_format(struct pile *pile, size_t capacity, carver *carve, void *context);

/* The newest object comes last. False only if the pile is given more than its capacity. */
bool hsl_pile_push(struct pile *pile, void *const *objects, size_t count);

/* Takes up to `wanted`, and writes them just below `end`, newest last. */
size_t hsl_pile_take(struct pile *pile, void **end, size_t wanted);

/* Exact while the pile is idle. */
size_t hsl_pile_size(const struct pile *pile);

#endif
