/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The checked mode, of heaps and pools: the checked build, and any build under AddressSanitizer or
 * Valgrind. Every object has a guard zone behind it, and a word that records whether it is live.
 *
 * A heap's object has that word at the end of its guard zone, and holds a pattern while it is free.
 * In the checked build the word before it says where the object was allocated.
 * A constructed object, as a pool has, keeps its contents, so its word lies apart and holds their
 * checksum.
 */
#ifndef HSL_DEBUG_WATCH_H
#define HSL_DEBUG_WATCH_H

#include "debug/object.h"

#define WATCH_GUARD_BYTES (HSL_CHECKED ? 32 : 24)

/* Makes a free slot or run a live object of `size` bytes. */
void hsl_watch_open(const struct hsl_heap *heap, void *pointer, size_t size, const void *site);

/* Checks a located object, and lowers its `room` to the size asked for. */
int hsl_watch_check(const struct shared_heap *shared, const void *pointer, struct object *object);

/* Checks it and ends its life. Of two threads that do so at once, one gets a double free. */
int hsl_watch_close(const struct shared_heap *shared, void *pointer, struct object *object,
                    const void *site);

/* ---- watch_constructed.c ---- */

struct constructed {
    char *object;
    size_t size, guard_bytes;
    _Atomic uint64_t *record;
    bool open; /* its owner may use it while it is free */
};

/* Makes it free, with its contents as they are now. */
void hsl_watch_seal(const struct constructed *constructed);

/* Makes a free one live. */
void hsl_watch_unseal(const struct hsl_heap *heap, const struct constructed *constructed);

/* Checks a live one and seals it. Returns the misuse, as hsl_watch_close() does. */
int hsl_watch_reseal(const struct constructed *constructed);

/* Lets the caller use a free one until it is sealed again. False if it is live. */
bool hsl_watch_lend(const struct constructed *constructed);

/* Whether it has been written while free, or its guard zone has. */
bool hsl_watch_is_damaged(const struct constructed *constructed);

#endif
