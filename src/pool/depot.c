/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/depot.h"

/* Takes two flushes of the largest cache that rte_mempool allows. */
#define SHELF_SLOTS_MAX 2048
/* A get gives up after this many searches for objects that the counts say are there. */
#define SEARCHES 16

void hsl_depot_size_shelves(struct depot *depot, size_t objects)
{
    for (depot->shelf_slots = 1; depot->shelf_slots < min_size(objects, SHELF_SLOTS_MAX);)
        depot->shelf_slots *= 2;
}

bool hsl_depot_format(struct depot *depot, size_t capacity, carver *carve, void *context)
{
    memset(depot, 0, sizeof(*depot));
    hsl_depot_size_shelves(depot, capacity);
    return hsl_pile_format(&depot->pile, capacity, carve, context);
}

struct shelf *hsl_depot_add_shelf(struct depot *depot, void *memory)
{
    struct shelf *shelf = memset(memory, 0, sizeof(*shelf));

    shelf->mask = (uint32_t)depot->shelf_slots - 1;
    POKE(shelf->limit, (uint32_t)depot->shelf_slots);
    while (!atomic_compare_exchange_weak(&depot->shelves, &shelf->next, shelf))
        continue;
    return shelf;
}

void hsl_depot_stock(struct depot *depot, char *first, size_t stride, size_t count)
{
    void *batch[DEPOT_MOVE_BATCH];

    while (count > 0) {
        size_t size = min_size(count, DEPOT_MOVE_BATCH);

        for (size_t i = 0; i < size; i++)
            batch[i] = first + --count * stride;
        hsl_depot_put(depot, NULL, batch, size);
    }
}

static int64_t sum_puts(const struct depot *depot)
{
    int64_t sum = atomic_load(&depot->puts);

    FOR_EACH_SHELF(shelf, depot)
    sum += atomic_load(&shelf->puts);
    return sum;
}

static int64_t sum_gets(const struct depot *depot)
{
    int64_t sum = atomic_load(&depot->gets);

    FOR_EACH_SHELF(shelf, depot)
    sum += atomic_load(&shelf->gets);
    return sum;
}

static size_t difference(int64_t puts, int64_t gets)
{
    return puts > gets ? (size_t)(puts - gets) : 0;
}

/* Calls that run between the two sums make the result lower. */
size_t hsl_depot_count(const struct depot *depot)
{
    int64_t puts = sum_puts(depot);

    return difference(puts, sum_gets(depot));
}

/* In this order they make it higher, so a get that it refuses really had too few. */
static size_t count_at_most(const struct depot *depot)
{
    int64_t gets = sum_gets(depot);

    return difference(sum_puts(depot), gets);
}

size_t hsl_depot_stored(const struct depot *depot)
{
    size_t stored = hsl_pile_size(&depot->pile);

    FOR_EACH_SHELF(shelf, depot)
    stored += shelf_size(shelf);
    return stored;
}

/* A full shelf moves its oldest objects to the pile, so the newest still come out first. */
static bool store(struct depot *depot, struct shelf *shelf, void *const *objects, size_t count)
{
    size_t shelved = min_size(count, depot->shelf_slots);
    bool fitted = true;

    if (shelf == NULL)
        return hsl_pile_push(&depot->pile, objects, count);
    while (shelf_room(shelf) < shelved) {
        void *batch[DEPOT_MOVE_BATCH];
        size_t moved = shelf_steal(shelf, batch + DEPOT_MOVE_BATCH, DEPOT_MOVE_BATCH);

        fitted &= hsl_pile_push(&depot->pile, batch + DEPOT_MOVE_BATCH - moved, moved);
    }
    fitted &= hsl_pile_push(&depot->pile, objects, count - shelved);
    shelf_push(shelf, objects + count - shelved, shelved);
    return fitted;
}

bool hsl_depot_put(struct depot *depot, struct shelf *shelf, void *const *objects, size_t count)
{
    if (!store(depot, shelf, objects, count))
        return false;
    if (shelf != NULL)
        shelf_count_puts(shelf, count);
    else
        atomic_fetch_add(&depot->puts, (int64_t)count);
    return true;
}

/* What an lcore that frees for others has; the rest will want their objects themselves. */
static size_t surplus(const struct shelf *shelf)
{
    return shelf != NULL && PEEK(shelf->puts) > PEEK(shelf->gets) ? shelf_size(shelf) : 0;
}

/* What the caller's source offers. If that is too little, tries one other shelf as the source. */
static size_t offered(const struct depot *depot, struct shelf *shelf, size_t wanted)
{
    size_t offer = surplus(shelf->source), other;

    if (offer >= wanted)
        return offer;
    shelf->probed = shelf->probed != NULL && shelf->probed->next != NULL
                        ? shelf->probed->next
                        : atomic_load(&depot->shelves);
    if (shelf->probed == shelf || (other = surplus(shelf->probed)) <= offer)
        return offer;
    shelf->source = shelf->probed;
    return other;
}

/* Orders nothing. The swap that then takes the objects publishes it, before their next put. */
static void count_gets(struct depot *depot, struct shelf *shelf, int64_t count)
{
    if (shelf != NULL)
        count_add_alone(&shelf->gets, count);
    else
        count_add(&depot->gets, count);
}

/* Most recently freed first: the caller's shelf, its source, the pile, then every shelf. */
static size_t gather(struct depot *depot, struct shelf *shelf, size_t own, size_t offer, void **end,
                     size_t wanted)
{
    size_t taken = own != 0 ? shelf_pop(shelf, end, min_size(own, wanted)) : 0;

    if (taken < wanted && offer != 0)
        taken += shelf_steal(shelf->source, end - taken, wanted - taken);
    if (taken < wanted)
        taken += hsl_pile_take(&depot->pile, end - taken, wanted - taken);
    for (struct shelf *other = atomic_load(&depot->shelves); other != NULL && taken < wanted;
         other = other->next)
        taken += shelf_steal(other, end - taken, wanted - taken);
    return taken;
}

size_t hsl_depot_get(struct depot *depot, struct shelf *shelf, void **objects, size_t least,
                     size_t most)
{
    for (unsigned search = 0; search < SEARCHES; search++) {
        size_t own = shelf != NULL ? shelf_size(shelf) : 0;
        size_t offer = shelf != NULL && own < most ? offered(depot, shelf, most - own) : 0;
        size_t wanted = own + offer;

        if (wanted < most)
            wanted += hsl_pile_size(&depot->pile);
        if (wanted < least && (wanted = count_at_most(depot)) < least)
            return 0;
        wanted = min_size(wanted, most);
        count_gets(depot, shelf, (int64_t)wanted);

        size_t taken = gather(depot, shelf, own, offer, objects + wanted, wanted);

        if (taken == wanted)
            return taken;
        memmove(objects, objects + wanted - taken, taken * sizeof(*objects));
        if (taken >= least) {
            count_gets(depot, shelf, -(int64_t)(wanted - taken));
            return taken;
        }
        store(depot, shelf, objects, taken);
        count_gets(depot, shelf, -(int64_t)wanted);
    }
    return 0;
}
