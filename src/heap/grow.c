/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving regions to a heap, new or live. */
#include <errno.h>
#include <unistd.h>

#include "heap/roster.h"
#include "heap/setup.h"
#include "lcore/lcore.h"
#include "os/process.h"
#include "os/reserve.h"
#include "os/supplied.h"
#include "os/topology.h"

#define TURN_SECONDS 60

int hsl_setup_check_size(const char *what, size_t bytes, struct hsl_error *error)
{
    if (bytes < REGION_MIN_BYTES || bytes > REGION_MAX_BYTES)
        return hsl_error_set(error, EINVAL, "%s is %s and must be from %s to %s", what,
                             SIZE_TEXT(bytes), SIZE_TEXT(REGION_MIN_BYTES),
                             SIZE_TEXT(REGION_MAX_BYTES));
    return 0;
}

int hsl_setup_check_apart(const struct hsl_memory *memory, const void *other, size_t other_bytes,
                          struct hsl_error *error)
{
    uintptr_t start = (uintptr_t)memory->address, other_start = (uintptr_t)other;

    if (start - other_start < other_bytes || other_start - start < memory->bytes)
        return hsl_error_set(error, EEXIST, "the %s at %p overlap the heap's %s at %p",
                             SIZE_TEXT(memory->bytes), memory->address, SIZE_TEXT(other_bytes),
                             other);
    return 0;
}

int hsl_setup_take_region(struct heap_setup *setup, const struct hsl_region *region, bool spill,
                          struct hsl_error *error)
{
    uint64_t seed;
    int result;

    if (setup->heap.shared != NULL)
        result = hsl_heap_add_region(&setup->heap, region, error);
    else if ((result = hsl_os_random(&seed, error)) == 0)
        hsl_heap_format(&setup->heap, region, seed, spill);
    if (region->supplied)
        return result;
    if (result == 0)
        setup->owned[setup->owned_count++] = *region;
    else
        hsl_os_unmap(region);
    return result;
}

static int check_fits(const struct hsl_heap *heap, const struct hsl_memory *memory,
                      struct hsl_error *error)
{
    int result = hsl_setup_check_size("supplied memory", memory->bytes, error);

    for (unsigned i = 0; result == 0 && heap->shared != NULL; i++) {
        const struct hsl_region *region = hsl_heap_region(heap, i);

        if (region == NULL)
            break;
        if (i == HSL_MAX_REGIONS - 1)
            return hsl_error_set(error, EMFILE,
                                 "a heap has at most %d regions; supply fewer, larger ranges",
                                 HSL_MAX_REGIONS);
        result = hsl_setup_check_apart(memory, region->address, region->bytes, error);
    }
    return result;
}

int hsl_setup_take_memory(struct heap_setup *setup, const struct hsl_memory *memory, bool spill,
                          struct hsl_error *error)
{
    struct hsl_region region;
    bool shared;
    int result = check_fits(&setup->heap, memory, error);

    if (result != 0 || (result = hsl_os_describe(memory, &region, &shared, error)) != 0)
        return result;
    if (setup->heap.shared == NULL)
        setup->joinable = shared;
    if (setup->joinable && !shared)
        return hsl_error_set(error, EINVAL,
                             "the %s at %p are private, and processes that join this heap could "
                             "not reach them; map them with MAP_SHARED, like its first range",
                             SIZE_TEXT(memory->bytes), memory->address);
    memset(memory->address, 0, memory->bytes);
    return hsl_setup_take_region(setup, &region, spill, error);
}

/* Keeps hsl_heap_destroy() waiting until `*pin` is given up. On failure nothing is pinned. */
static int begin_growth(struct hsl_heap *heap, struct roster_entry **pin, struct hsl_error *error)
{
    *pin = hsl_roster_pin(heap);
    if (*pin == NULL)
        return hsl_error_set(error, ENOENT, "this heap has been destroyed");

    int process = setup_of(heap)->process;

    if (process == hsl_os_pid())
        return 0;
    hsl_roster_unpin(*pin);
    return hsl_error_set(
        error, EPERM, "this heap belongs to process %d; a forked child must create or join its own",
        process);
}

/*
 * Threads and processes add regions in turn, or one could clear the range that another has just
 * added. The turn of a process that has died passes on.
 */
static int take_turn(struct shared_heap *shared, struct hsl_error *error)
{
    int grower = 0;

    for (int waited = 0; !atomic_compare_exchange_strong(&shared->grower, &grower, hsl_os_pid());) {
        if (grower == 0 || !hsl_os_process_exists(grower))
            continue;
        if (++waited > TURN_SECONDS * 1000)
            return hsl_error_set(error, EBUSY,
                                 "process %d has been adding memory to this heap for %d s; if it "
                                 "is stopped, continue it, and if it has died, reap it",
                                 grower, TURN_SECONDS);
        usleep(1000);
        grower = 0;
    }
    return 0;
}

int hsl_heap_add_memory(struct hsl_heap *heap, const struct hsl_memory *memory,
                        struct hsl_error *error)
{
    struct heap_setup *setup = setup_of(heap);
    struct roster_entry *pin;
    int result = begin_growth(heap, &pin, error);

    if (result != 0)
        return result;
    if ((result = take_turn(heap->shared, error)) == 0) {
        result = hsl_setup_take_memory(setup, memory, false, error);
        atomic_store(&heap->shared->grower, 0);
    }
    hsl_roster_unpin(pin);
    return result;
}

static int grow(struct heap_setup *setup, int node, size_t bytes, struct hsl_error *error)
{
    struct topology topology;
    struct hsl_region region;

    if (setup->joinable)
        return hsl_error_set(error, ENOTSUP,
                             "this heap is in shared memory, and processes that join it could not "
                             "reach a private reservation; map more in each of them and call "
                             "hsl_heap_add_memory()");
    if (node == HSL_NODE_ANY)
        node = hsl_node_choose(setup->heap.shared, NULL, node)->id;

    int result = hsl_setup_check_size("the size to grow by", bytes, error);

    if (result == 0)
        result = hsl_topology_load(&topology, error);
    if (result == 0)
        result = hsl_topology_reserve(&topology, &region, bytes, setup->pages, node, error);
    if (result != 0)
        return result;
    if ((result = take_turn(setup->heap.shared, error)) != 0) {
        hsl_os_unmap(&region);
        return result;
    }
    result = hsl_setup_take_region(setup, &region, false, error);
    atomic_store(&setup->heap.shared->grower, 0);
    return result;
}

int hsl_heap_grow(struct hsl_heap *heap, int node, size_t bytes, struct hsl_error *error)
{
    struct roster_entry *pin;
    int result = begin_growth(heap, &pin, error);

    if (result == 0) {
        result = grow(setup_of(heap), node, bytes, error);
        hsl_roster_unpin(pin);
    }
    return result;
}
