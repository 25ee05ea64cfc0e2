/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The free objects of a pool that any thread can get: a shelf for each lcore, over one pile. It
 * knows nothing of the objects or the heap, so the mempool driver uses it too.
 *
 * `shelf` is always the caller's own, or NULL if it has none.
 */
#ifndef HSL_POOL_DEPOT_H
#define HSL_POOL_DEPOT_H

#include <hugeslab/api.h>

#include "pool/pile.h"
#include "pool/shelf.h"

#define DEPOT_MAX_OBJECTS ((size_t)1 << 30)
/* The most objects that a thread moves off a shelf at a time. Others cannot see them then. */
#define DEPOT_MOVE_BATCH ((size_t)4 * WIDE_OBJECTS)

/*
 * A get is counted before it takes and a put after it has stored, so puts - gets over the depot and
 * its shelves is never more than there is, wherever a thread stops. Objects on their way from a
 * shelf to the pile stay counted.
 */
struct depot {
    _Atomic(struct shelf *) shelves; /* only ever added to */
    size_t shelf_slots;
    struct pile pile;
    alignas(CACHE_LINE) _Atomic int64_t puts;
    _Atomic int64_t gets;
};

#define FOR_EACH_SHELF(each, of_depot)                                                             \
    for (struct shelf * (each) = atomic_load(&(of_depot)->shelves); (each) != NULL;                \
         (each) = (each)->next)

/* Makes an empty depot for up to `capacity` objects. */
bool hsl_depot_format(struct depot *depot, size_t capacity, carver *carve, void *context);

/* Before the first shelf: makes shelves fit for that many objects, in place of the capacity. */
void hsl_depot_size_shelves(struct depot *depot, size_t objects);

static inline size_t depot_shelf_bytes(const struct depot *depot)
{
    return sizeof(struct shelf) + align_up(depot->shelf_slots * sizeof(uint64_t), CACHE_LINE);
}

/* Makes a shelf in depot_shelf_bytes() of memory. Any thread, beside any call. */
struct shelf *hsl_depot_add_shelf(struct depot *depot, void *memory);

/* Adds `count` objects that lie one stride apart. The lowest will come out first. */
void hsl_depot_stock(struct depot *depot, char *first, size_t stride, size_t count);

/* From any thread. Never too high, and exact while the depot is idle. */
size_t hsl_depot_count(const struct depot *depot);

/* The same by looking at what is stored, for the consistency check. */
size_t hsl_depot_stored(const struct depot *depot);

/* Takes from `least` to `most` objects, newest last, and returns how many; or takes none. */
size_t hsl_depot_get(struct depot *depot, struct shelf *shelf, void **objects, size_t least,
                     size_t most);

/* The newest object comes last. False only if the depot is given more than its capacity. */
bool hsl_depot_put(struct depot *depot, struct shelf *shelf, void *const *objects, size_t count);

/* Counts objects that the caller has stolen from a shelf, and that leave the depot. */
static inline void depot_count_leaving(struct depot *depot, size_t count)
{
    count_add(&depot->gets, (int64_t)count);
}

HSL_PRIVATE bool shelf_get(struct shelf *shelf, void **objects, size_t count)
{
    if (shelf_size(shelf) < count)
        return false;
    count_add_alone(&shelf->gets, (int64_t)count);

    size_t taken = shelf_pop(shelf, objects + count, count);

    if (__builtin_expect(taken == count, 1))
        return true;
    shelf_push(shelf, objects + count - taken, taken);
    count_add_alone(&shelf->gets, -(int64_t)count);
    return false;
}

/*
 * Release: the count of the get that took these objects, and the caller's last use of the depot,
 * which may be freed once it reads as full. Pairs with sum_puts().
 */
static inline void shelf_count_puts(struct shelf *shelf, size_t count)
{
    atomic_store_explicit(&shelf->puts, PEEK(shelf->puts) + (int64_t)count, memory_order_release);
}

HSL_PRIVATE bool shelf_put(struct shelf *shelf, void *const *objects, size_t count)
{
    if (shelf_room(shelf) < count)
        return false;
    shelf_push(shelf, objects, count);
    shelf_count_puts(shelf, count);
    return true;
}

/*
 * hsl_depot_get() of exactly `count`, if the caller's shelf has them all; and hsl_depot_put(), if
 * it has the room. Each is compiled apart for one object, where its loops would cost most of the
 * time.
 */
HSL_PRIVATE bool depot_get_shelved(struct shelf *shelf, void **objects, size_t count)
{
    return count == 1 ? shelf_get(shelf, objects, 1) : shelf_get(shelf, objects, count);
}

HSL_PRIVATE bool depot_put_shelved(struct shelf *shelf, void *const *objects, size_t count)
{
    return count == 1 ? shelf_put(shelf, objects, 1) : shelf_put(shelf, objects, count);
}

#endif
