/* SPDX-License-Identifier: BSD-3-Clause */
/* The start and end of a heap in one process. */
#include <errno.h>
#include <stdlib.h>

#include "base/config.h"
#include "heap/roster.h"
#include "heap/setup.h"
#include "os/process.h"
#include "os/reserve.h"
#include "os/supplied.h"
#include "os/topology.h"

static int read_config(struct hsl_config *config, const struct hsl_config *given, size_t size,
                       struct hsl_error *error)
{
    int result = config_read(config, sizeof(*config), given, size, error);

    if (config->bytes_per_node == 0)
        config->bytes_per_node = DEFAULT_BYTES_PER_NODE;
    return result;
}

static int check_config(const struct hsl_config *config, struct hsl_error *error)
{
    if ((unsigned)config->pages > HSL_PAGES_ANY)
        return hsl_error_set(error, EINVAL, "pages is %d, which is no HSL_PAGES_ value",
                             (int)config->pages);
    if ((config->node_count > 0 && config->nodes == NULL) ||
        (config->memory_count > 0 && config->memory == NULL))
        return hsl_error_set(error, EINVAL, "node_count or memory_count is set without its array");
    if (config->memory_count == 0 && config->memory != NULL)
        return hsl_error_set(error, EINVAL, "memory is set and memory_count is 0");
    if (config->node_count > 0 && config->memory_count > 0)
        return hsl_error_set(error, EINVAL,
                             "set nodes or memory, not both: supplied memory has its own node");
    if (config->node_count > HSL_MAX_NODES || config->memory_count > HSL_MAX_REGIONS)
        return hsl_error_set(error, EINVAL, "a heap has at most %d nodes and %d regions",
                             HSL_MAX_NODES, HSL_MAX_REGIONS);
    return hsl_setup_check_size("bytes_per_node", config->bytes_per_node, error);
}

static struct heap_setup *new_setup(const struct hsl_config *config, struct hsl_error *error)
{
    struct heap_setup *setup = aligned_alloc(alignof(struct heap_setup), sizeof(*setup));

    if (setup == NULL) {
        hsl_error_system(error, ENOMEM, "allocate %s for a heap", SIZE_TEXT(sizeof(*setup)));
        return NULL;
    }
    memset(setup, 0, offsetof(struct heap_setup, owned));
    setup->process = hsl_os_pid();
    setup->heap.pid = config->pid != 0 ? config->pid : setup->process;
    setup->heap.on_misuse = config->on_misuse;
    setup->heap.context = config->context;
    setup->heap.skipped = setup->skipped;
    setup->pages = config->pages;
    setup->on_destroy = config->on_destroy;
    return setup;
}

static void free_setup(struct heap_setup *setup)
{
    for (size_t i = 0; i < setup->owned_count; i++)
        hsl_os_unmap(&setup->owned[i]);
    free(setup);
}

static int take_supplied(struct heap_setup *setup, const struct hsl_config *config,
                         struct hsl_error *error)
{
    const struct hsl_memory *memory = config->memory;
    int result = 0;

    /* A mistake in the list shows before any range is overwritten. */
    for (size_t i = 0; result == 0 && i < config->memory_count; i++) {
        result = hsl_setup_check_size("supplied memory", memory[i].bytes, error);
        for (size_t j = 0; result == 0 && j < i; j++)
            result = hsl_setup_check_apart(&memory[i], memory[j].address, memory[j].bytes, error);
    }
    for (size_t i = 0; result == 0 && i < config->memory_count; i++)
        result = hsl_setup_take_memory(setup, &memory[i], config->spill, error);
    return result;
}

static int reserve_node(struct heap_setup *setup, const struct hsl_config *config,
                        const struct topology *topology, int node, struct hsl_error *error)
{
    struct hsl_region region;
    int result =
        hsl_topology_reserve(topology, &region, config->bytes_per_node, config->pages, node, error);

    return result != 0 ? result : hsl_setup_take_region(setup, &region, config->spill, error);
}

static int reserve_named(struct heap_setup *setup, const struct hsl_config *config,
                         const struct topology *topology, struct hsl_error *error)
{
    uint64_t done = 0;

    for (size_t i = 0; i < config->node_count; i++) {
        int node = config->nodes[i];
        int result = has_node(done, node) ? 0 : reserve_node(setup, config, topology, node, error);

        if (result != 0)
            return result;
        done |= (uint64_t)1 << node;
    }
    return 0;
}

static int reserve_default(struct heap_setup *setup, const struct hsl_config *config,
                           const struct topology *topology, struct hsl_error *error)
{
    for (int node = 0; node < HSL_MAX_NODES; node++) {
        if (has_node(topology->wanted, node))
            reserve_node(setup, config, topology, node, &setup->skipped[node]);
    }
    if (setup->heap.shared != NULL)
        return 0;
    const struct hsl_error *first = &setup->skipped[__builtin_ctzll(topology->wanted)];

    return hsl_error_set(error, first->code, "%s", first->message);
}

static int build(struct heap_setup *setup, const struct hsl_config *config, struct hsl_error *error)
{
    struct topology topology;
    int result = hsl_topology_load(&topology, error);

    if (result == 0)
        result = config->memory_count > 0 ? take_supplied(setup, config, error)
                 : config->node_count > 0 ? reserve_named(setup, config, &topology, error)
                                          : reserve_default(setup, config, &topology, error);
    for (unsigned cpu = 0; result == 0 && cpu < HSL_MAX_CPUS; cpu++) {
        int node = (int)topology.node_of_cpu[cpu];

        hsl_heap_map_cpu(&setup->heap, cpu, node < 0 ? -1 : topology.served_by[node]);
    }
    return result;
}

/* The last step of a create or join that can fail. */
static int enrol(struct heap_setup *setup, struct hsl_error *error)
{
    if (!hsl_roster_add(&setup->heap))
        return hsl_error_system(error, ENOMEM, "add a heap to this process's list");
    hsl_os_warm_code();
    return 0;
}

struct hsl_heap *hsl_heap_create_sized(const struct hsl_config *given, size_t size,
                                       struct hsl_error *error)
{
    struct hsl_config config;

    if (read_config(&config, given, size, error) != 0 || check_config(&config, error) != 0)
        return NULL;
    struct heap_setup *setup = new_setup(&config, error);

    if (setup == NULL)
        return NULL;
    setup->creator = true;
    if (build(setup, &config, error) != 0 || enrol(setup, error) != 0) {
        /* Nobody may join what is left in supplied memory. */
        if (setup->heap.shared != NULL)
            hsl_heap_close(&setup->heap, true);
        free_setup(setup);
        return NULL;
    }
    return &setup->heap;
}

/* Page tables are a process's own: pages that the creator populated would still fault here. */
static int reach(void *address, size_t bytes, struct hsl_error *error)
{
    struct backing backing;
    int result = hsl_os_make_present(address, bytes, &backing, error);

    if (result == 0 && !backing.shared)
        return hsl_error_set(error, EINVAL,
                             "the %s at %p are private to this process; only a heap in MAP_SHARED "
                             "memory can be joined",
                             SIZE_TEXT(bytes), address);
    return result;
}

struct hsl_heap *hsl_heap_join_sized(void *address, const struct hsl_config *given, size_t size,
                                     struct hsl_error *error)
{
    struct hsl_config config;
    const struct hsl_region *region;

    if (read_config(&config, given, size, error) != 0 ||
        reach(address, REGION_MIN_BYTES, error) != 0)
        return NULL;
    struct heap_setup *setup = new_setup(&config, error);

    if (setup == NULL)
        return NULL;
    setup->joinable = true;
    int result = hsl_heap_open(&setup->heap, address, error);

    for (unsigned i = 0; result == 0 && (region = hsl_heap_region(&setup->heap, i)) != NULL; i++)
        result = reach(region->address, region->bytes, error);
    if (result != 0 || enrol(setup, error) != 0) {
        free_setup(setup);
        return NULL;
    }
    return &setup->heap;
}

void hsl_heap_destroy(struct hsl_heap *heap)
{
    if (heap == NULL)
        return;
    struct heap_setup *setup = setup_of(heap);
    void (*on_destroy)(void *context) = setup->on_destroy;
    void *context = heap->context;

    hsl_roster_remove(heap);
    /* In a forked child, shared memory is still the parent's, and our mappings are not there. */
    if (setup->process != hsl_os_pid()) {
        free(setup);
        return;
    }
    hsl_heap_close(heap, setup->creator);
    free_setup(setup);
    if (on_destroy != NULL)
        on_destroy(context);
}
