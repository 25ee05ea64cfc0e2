/* SPDX-License-Identifier: BSD-3-Clause */
/* The mempool driver "hugeslab": a depot behind rte_mempool's operations. It needs no heap. */
#include "mempool/driver.h"

#include <stdlib.h>

#include <rte_eal.h>
#include <rte_lcore.h>
#include <rte_malloc.h>

#include "mempool/ledger.h"
#include "pool/depot.h"

/* See register.c: the plugin must load in a program that has no mempool library. */
#pragma weak rte_mempool_get_page_size

/* Shelves for threads that register after the pool is made. Any more work without one. */
#define SPARE_SHELVES 16

/* One of a driver's allocations. */
struct piece {
    alignas(CACHE_LINE) struct piece *next;
};

struct driver {
    struct shelf *shelves[RTE_MAX_LCORE]; /* by the primary's lcore ids, from their first call */
    struct ledger *ledger;                /* only if puts are checked */
    struct piece *pieces;
    int socket;
    char *shelf_memory;
    int64_t shelf_count;
    _Atomic int64_t shelves_taken;
    atomic_bool used; /* somebody has asked for an object */
    struct depot depot;
};

/* Lcore ids below this have shelves. A secondary may use the primary's ids, so it has none. */
static _Atomic unsigned shelved_ids;

static void *carve(void *context, size_t bytes)
{
    struct driver *driver = context;
    struct piece *piece =
        rte_malloc_socket("hugeslab", sizeof(*piece) + bytes, CACHE_LINE, driver->socket);

    if (piece == NULL)
        return NULL;
    piece->next = driver->pieces;
    driver->pieces = piece;
    return piece + 1;
}

static void driver_free(struct rte_mempool *pool)
{
    struct driver *driver = pool->pool_data;

    for (struct piece *next = driver != NULL ? driver->pieces : NULL; next != NULL;) {
        struct piece *piece = next;

        next = piece->next;
        rte_free(piece);
    }
    rte_free(driver);
    pool->pool_data = NULL;
}

static int driver_alloc(struct rte_mempool *pool)
{
    const struct driver_checks *checks = pool->pool_config;

    if (pool->size > DEPOT_MAX_OBJECTS ||
        (checks != NULL && checks->format != DRIVER_CHECKS_FORMAT))
        return -EINVAL;
    struct driver *driver =
        rte_zmalloc_socket("hugeslab", sizeof(*driver), CACHE_LINE, pool->socket_id);

    if (driver == NULL)
        return -ENOMEM;
    pool->pool_data = driver;
    driver->socket = pool->socket_id;
    driver->shelf_count = SPARE_SHELVES;
    for (unsigned id = 0; id < RTE_MAX_LCORE; id++)
        driver->shelf_count += rte_eal_lcore_role(id) != ROLE_OFF;
    /* With no shelves every call takes the slow path, so the fast one need not ask. */
    if (checks != NULL) {
        driver->shelf_count = 0;
        driver->ledger = hsl_ledger_create(pool->size, checks, carve, driver);
    }
    if ((checks == NULL || driver->ledger != NULL) &&
        hsl_depot_format(&driver->depot, pool->size, carve, driver))
        driver->shelf_memory =
            carve(driver, (size_t)driver->shelf_count * depot_shelf_bytes(&driver->depot));
    if (driver->shelf_memory == NULL) {
        driver_free(pool);
        return -ENOMEM;
    }
    if (rte_eal_process_type() == RTE_PROC_PRIMARY)
        POKE(shelved_ids, RTE_MAX_LCORE);
    return 0;
}

static struct shelf *known_shelf(const struct driver *driver)
{
    unsigned id = rte_lcore_id();

    return id < PEEK(shelved_ids) ? driver->shelves[id] : NULL;
}

static struct shelf *find_shelf(struct driver *driver)
{
    unsigned id = rte_lcore_id();

    if (id >= PEEK(shelved_ids))
        return NULL;
    if (driver->shelves[id] == NULL && PEEK(driver->shelves_taken) < driver->shelf_count) {
        int64_t index = count_add(&driver->shelves_taken, 1) - 1;

        if (index < driver->shelf_count)
            driver->shelves[id] = hsl_depot_add_shelf(
                &driver->depot,
                driver->shelf_memory + (size_t)index * depot_shelf_bytes(&driver->depot));
    }
    return driver->shelves[id];
}

/* Keeps the objects that pass, and leaves the others alone. */
static int put_checked(const struct rte_mempool *pool, void *const *objects, unsigned count)
{
    struct driver *driver = pool->pool_data;

    for (unsigned i = 0; i < count; i++)
        if (hsl_ledger_put(driver->ledger, objects[i], pool->elt_size))
            hsl_depot_put(&driver->depot, NULL, &objects[i], 1);
    return 0;
}

__attribute__((noinline)) static int put(const struct rte_mempool *pool, void *const *objects,
                                         unsigned count)
{
    struct driver *driver = pool->pool_data;

    if (driver->ledger != NULL)
        return put_checked(pool, objects, count);
    return hsl_depot_put(&driver->depot, find_shelf(driver), objects, count) ? 0 : -ENOBUFS;
}

__attribute__((noinline)) static int get(struct driver *driver, void **objects, unsigned count)
{
    if (!PEEK(driver->used))
        POKE(driver->used, true);
    if (hsl_depot_get(&driver->depot, find_shelf(driver), objects, count, count) != count)
        return -ENOBUFS;
    for (unsigned i = 0; driver->ledger != NULL && i < count; i++)
        hsl_ledger_get(driver->ledger, objects[i]);
    return 0;
}

static int driver_enqueue(struct rte_mempool *pool, void *const *objects, unsigned count)
{
    struct shelf *shelf = known_shelf(pool->pool_data);

    return shelf != NULL && depot_put_shelved(shelf, objects, count) ? 0
                                                                     : put(pool, objects, count);
}

static int driver_dequeue(struct rte_mempool *pool, void **objects, unsigned count)
{
    struct shelf *shelf = known_shelf(pool->pool_data);

    return shelf != NULL && depot_get_shelved(shelf, objects, count)
               ? 0
               : get(pool->pool_data, objects, count);
}

static unsigned driver_get_count(const struct rte_mempool *pool)
{
    const struct driver *driver = pool->pool_data;

    return driver != NULL ? (unsigned)min_size(hsl_depot_count(&driver->depot), pool->size) : 0;
}

static int compare_descending(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t) * (void *const *)left, b = (uintptr_t) * (void *const *)right;

    return (a < b) - (a > b);
}

/*
 * Makes a pool that nobody has used hand out its lowest addresses first, whatever its chunks.
 * Before 24.07 the AF_XDP driver registers count * stride bytes, which leaves out a pool's last
 * objects.
 */
static void sort_unused(struct driver *driver, size_t count)
{
    void **objects = malloc(count * sizeof(*objects));

    if (objects != NULL && hsl_depot_get(&driver->depot, NULL, objects, count, count) == count) {
        qsort(objects, count, sizeof(*objects), compare_descending);
        hsl_depot_put(&driver->depot, NULL, objects, count);
    }
    free(objects);
}

/*
 * The layout of rte_mempool_op_populate_default(): an object that fits in a page lies in one, since
 * pages that are adjacent for DPDK need not be so for the kernel. That call would put the objects
 * one by one, all on the caller's shelf and the highest on top.
 */
static int driver_populate(struct rte_mempool *pool, unsigned most, void *address, rte_iova_t iova,
                           size_t bytes, rte_mempool_populate_obj_cb_t *add, void *context)
{
    struct driver *driver = pool->pool_data;
    size_t stride = (size_t)pool->header_size + pool->elt_size + pool->trailer_size;
    uintptr_t first = (uintptr_t)address, end = first;
    size_t page_size;
    unsigned count = 0;

    if (rte_mempool_get_page_size(pool, &page_size) != 0)
        return 0; /* DPDK would keep the chunk after a negative result */
    if (page_size < stride)
        page_size = (size_t)1 << 63;
    for (; count < most; count++) {
        uintptr_t start = max_size(end, align_down(end + stride - 1, page_size));
        size_t offset = start - first + pool->header_size;

        if (start + stride > first + bytes)
            break;
        add(pool, context, (char *)address + offset, iova == RTE_BAD_IOVA ? iova : iova + offset);
        if (driver->ledger != NULL)
            hsl_ledger_add(driver->ledger, (char *)address + offset);
        end = start + stride;
    }
    /* Page by page from the last, so that the lowest object ends up on top. */
    for (uintptr_t start; end > first; end = start) {
        start = max_size(first, align_down(end - 1, page_size));
        hsl_depot_stock(&driver->depot, (char *)start + pool->header_size, stride,
                        (end - start) / stride);
    }
    if (pool->populated_size == pool->size && count != pool->size && !PEEK(driver->used))
        sort_unused(driver, pool->size);
    return (int)count;
}

const struct rte_mempool_ops hsl_mempool_ops = {
    .name = DRIVER_NAME,
    .alloc = driver_alloc,
    .free = driver_free,
    .enqueue = driver_enqueue,
    .dequeue = driver_dequeue,
    .get_count = driver_get_count,
    .populate = driver_populate,
};
