/* SPDX-License-Identifier: BSD-3-Clause */
/* The memzones under a heap, and their IOVAs. */
#include <errno.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_malloc.h>
#include <rte_memory.h>

#include "dpdk/adapter.h"

/* A zone must fit in one memseg list, and a larger one fails only after mapping what does. */
#define ZONE_MAX_BYTES (8 * GIB)
#define WHOLE_ADDRESS_SPACE_SHIFT 63

static int explain_shortage(enum hsl_pages pages, int node, size_t wanted, size_t found,
                            struct hsl_error *error)
{
    /* Legacy mode leaves a hole between such pages, and EAL's header fills a part of each. */
    const char *scattered = "\nWith --legacy-mem and IOVA as PA, a 2 MiB page that has no physical "
                            "neighbour is of no use; reserve the pages at boot";
    bool gigantic = pages == HSL_PAGES_1G;

    if (!rte_eal_has_hugepages())
        return hsl_error_set(error, ENOMEM,
                             "EAL has %zu MiB to spare and %zu are needed; with --no-huge, raise "
                             "its -m option by %zu",
                             found / MIB, wanted / MIB, (wanted - found + ZONE_UNIT) / MIB);
    return hsl_error_set(error, ENOMEM,
                         "EAL found %zu MiB on node %d and %zu are needed; raise --socket-mem or "
                         "--socket-limit if they are set, or add %zu to the count in\n"
                         "  /sys/devices/system/node/node%d/hugepages/hugepages-%s/nr_hugepages%s",
                         found / MIB, node, wanted / MIB,
                         divide_up(wanted - found, gigantic ? GIB : 2 * MIB) + 1, node,
                         gigantic ? "1048576kB" : "2048kB",
                         rte_eal_iova_mode() == RTE_IOVA_PA ? scattered : "");
}

/* The largest of `bytes`, half of it, and so on: EAL's free memory may be in pieces. */
static const struct rte_memzone *reserve_piece(struct hsl_dpdk *dpdk, int node, size_t bytes)
{
    enum hsl_pages pages = dpdk->directory->pages;
    unsigned flags = pages == HSL_PAGES_2M   ? RTE_MEMZONE_2MB
                     : pages == HSL_PAGES_1G ? RTE_MEMZONE_1GB
                                             : 0;
    char name[RTE_MEMZONE_NAMESIZE];

    snprintf(name, sizeof(name), ZONE_PREFIX "%s.%x", dpdk->name,
             dpdk->directory->zone_serial++ & 0xffffff);
    for (bytes = min_size(bytes, ZONE_MAX_BYTES); bytes != 0;
         bytes = align_down(bytes / 2, ZONE_UNIT)) {
        const struct rte_memzone *memzone =
            rte_memzone_reserve_aligned(name, bytes, node, flags, ZONE_UNIT);

        if (memzone != NULL || rte_errno != ENOMEM)
            return memzone;
    }
    return NULL;
}

static struct zone *describe(const struct rte_memzone *memzone)
{
    bool physical = rte_eal_iova_mode() == RTE_IOVA_PA;
    size_t page_size = memzone->hugepage_sz;
    uintptr_t base = physical ? align_down(memzone->addr_64, page_size) : 0;
    size_t pages = physical ? divide_up(memzone->addr_64 + memzone->len - base, page_size) : 1;
    struct zone *zone = rte_zmalloc_socket(NULL, sizeof(*zone) + pages * sizeof(zone->iova[0]), 0,
                                           memzone->socket_id);

    if (zone == NULL) {
        rte_memzone_free(memzone);
        return fail_with(ENOMEM);
    }
    zone->memzone = memzone;
    zone->base = base;
    zone->page_shift = physical ? __builtin_ctzll(page_size) : WHOLE_ADDRESS_SPACE_SHIFT;
    for (size_t page = 0; physical && page < pages; page++)
        zone->iova[page] = rte_mem_virt2memseg((void *)(base + page * page_size), NULL)->iova;
    return zone;
}

static void free_list(struct zone *zone)
{
    while (zone != NULL) {
        struct zone *older = zone->older;

        rte_memzone_free(zone->memzone);
        rte_free(zone);
        zone = older;
    }
}

/* All of `bytes`, as a list with the largest zone first, or nothing. */
static int reserve(struct hsl_dpdk *dpdk, int node, size_t bytes, struct zone **list,
                   struct hsl_error *error)
{
    struct zone **end = list;
    size_t piece = bytes;

    for (size_t found = 0; found < bytes; found += piece, end = &(*end)->older) {
        const struct rte_memzone *memzone =
            reserve_piece(dpdk, node, min_size(piece, bytes - found));

        *end = memzone != NULL ? describe(memzone) : NULL;
        if (*end == NULL) {
            int code = rte_errno;

            free_list(*list);
            *list = NULL;
            if (code == ENOMEM)
                return explain_shortage(dpdk->directory->pages, node, bytes, found, error);
            return hsl_error_set(error, code, "EAL cannot reserve a memzone on node %d: %s", node,
                                 rte_strerror(code));
        }
        piece = memzone->len;
    }
    return 0;
}

/* The first zone makes the heap, with `config`; `error` is then not NULL. */
static int give_to_heap(struct hsl_dpdk *dpdk, struct zone *zone, const struct hsl_config *config,
                        struct hsl_error *error)
{
    const struct hsl_memory memory = {zone->memzone->addr, zone->memzone->len, zone};

    if (dpdk->heap != NULL)
        return hsl_heap_add_memory(dpdk->heap, &memory, error);

    struct hsl_config first = *config;

    first.memory = &memory;
    first.memory_count = 1;
    dpdk->directory->address = memory.address;
    dpdk->heap = hsl_heap_create(&first, error);
    return dpdk->heap != NULL ? 0 : -error->code;
}

int hsl_dpdk_zones_add(struct hsl_dpdk *dpdk, int node, size_t bytes,
                       const struct hsl_config *config, struct hsl_error *error)
{
    struct directory *directory = dpdk->directory;
    enum hsl_pages pages = directory->pages;
    struct zone *list = NULL;

    if (bytes < ZONE_UNIT)
        return hsl_error_set(error, EINVAL, "%zu bytes are too few: the least is 2 MiB", bytes);
    if (pages != HSL_PAGES_HUGETLB && pages != HSL_PAGES_ANY &&
        (!rte_eal_has_hugepages() || (pages != HSL_PAGES_2M && pages != HSL_PAGES_1G)))
        return hsl_error_set(error, EINVAL, "EAL cannot promise %s pages%s", hsl_pages_name(pages),
                             rte_eal_has_hugepages() ? "" : " with --no-huge");

    int result = reserve(dpdk, node, align_down(bytes, ZONE_UNIT), &list, error);

    while (list != NULL && (result = give_to_heap(dpdk, list, config, error)) == 0) {
        struct zone *zone = list;

        list = zone->older;
        /* Linked before it is listed, so that a kill here cuts no older zone off. */
        while (!atomic_compare_exchange_weak(&directory->newest_zone, &zone->older, zone))
            continue;
        directory->nodes |= (uint64_t)1
                            << hsl_heap_region_of(dpdk->heap, zone->memzone->addr)->node;
    }
    free_list(list);
    return result;
}

void hsl_dpdk_zones_free(struct directory *directory)
{
    free_list(directory->newest_zone);
}

static void forget_if_inside(const struct rte_memzone *memzone, void *context)
{
    const void **address = context;

    if ((uintptr_t)*address - memzone->addr_64 < memzone->len &&
        strncmp(memzone->name, ZONE_PREFIX, strlen(ZONE_PREFIX)) == 0)
        *address = NULL;
}

bool hsl_dpdk_zones_hold(const void *address)
{
    rte_memzone_walk(forget_if_inside, (void *)&address);
    return address == NULL;
}

static rte_iova_t iova_in(const struct zone *zone, uintptr_t address)
{
    size_t offset = address - zone->base;

    return zone->iova[offset >> zone->page_shift] +
           (offset & (((size_t)1 << zone->page_shift) - 1));
}

rte_iova_t hsl_dpdk_iova(const struct hsl_dpdk *dpdk, const void *address)
{
    const struct hsl_region *region = hsl_heap_region_of(dpdk->heap, address);

    if (region == NULL || region->user == NULL)
        return RTE_BAD_IOVA;
    return iova_in(region->user, (uintptr_t)address);
}

size_t hsl_dpdk_iova_run(const struct hsl_dpdk *dpdk, const void *address, size_t size)
{
    const struct hsl_region *region = hsl_heap_region_of(dpdk->heap, address);

    if (region == NULL || region->user == NULL)
        return 0;

    const struct zone *zone = region->user;
    uintptr_t start = (uintptr_t)address;
    size_t page_size = (size_t)1 << zone->page_shift;
    size_t run = page_size - (start & (page_size - 1));

    size = min_size(size, (uintptr_t)region->address + region->bytes - start);
    while (run < size && iova_in(zone, start + run) == iova_in(zone, start) + run)
        run += page_size;
    return min_size(run, size);
}
