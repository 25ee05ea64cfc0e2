/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/inspect.h"

#include <errno.h>
#include <numaif.h>
#include <stdlib.h>

#include "os/pages.h"

/* The mappings seen so far hold every byte below `covered`. */
struct smaps_walk {
    uintptr_t covered, end;
    bool inside; /* the lines being read are about one of them */
    size_t mapped;
    struct backing *backing;
};

/* "START-END rw-p ..." opens a mapping, and "Key: N kB" lines follow. */
static bool read_smaps(char *line, void *context)
{
    struct smaps_walk *walk = context;
    struct backing *backing = walk->backing;
    char *rest;
    uintptr_t start = strtoull(line, &rest, 16);

    if (*rest == '-') {
        uintptr_t end = strtoull(rest + 1, &rest, 16);

        walk->inside = end > walk->covered;
        if (!walk->inside)
            return true;
        if (walk->covered >= walk->end || start > walk->covered || strncmp(rest, " rw", 3) != 0)
            return false;
        walk->covered = end;
        walk->mapped += end - start;
        backing->shared &= rest[4] == 's';
    } else if (walk->inside) {
        size_t page_size = hsl_line_bytes(line, "KernelPageSize:");

        if (page_size != 0)
            backing->page_size = min_size(backing->page_size, page_size);
        backing->transparent +=
            hsl_line_bytes(line, "AnonHugePages:") + hsl_line_bytes(line, "ShmemPmdMapped:");
    }
    return true;
}

int hsl_os_inspect(const void *address, size_t bytes, struct backing *backing,
                   struct hsl_error *error)
{
    struct smaps_walk walk = {.covered = (uintptr_t)address, .backing = backing};

    *backing = (struct backing){.page_size = SIZE_MAX, .shared = true};
    if (__builtin_add_overflow(walk.covered, bytes, &walk.end))
        walk.end = UINTPTR_MAX;
    int result = hsl_file_visit(OWN_PROC "/smaps", read_smaps, &walk);

    if (result != 0)
        return hsl_error_system(error, -result, "read " OWN_PROC "/smaps to check the page size");
    if (walk.covered < walk.end)
        return hsl_error_set(error, EFAULT,
                             "the %s at %p must be mapped and writable in this process, and %p is "
                             "not",
                             SIZE_TEXT(bytes), address, (void *)walk.covered);
    struct page_kind kind = backing->page_size >= HUGE_PAGE
                                ? hsl_os_hugetlb_pages(backing->page_size)
                            : backing->transparent == walk.mapped
                                ? hsl_os_transparent_pages()
                                : (struct page_kind){HSL_PAGES_4K, backing->page_size};

    backing->pages = kind.pages;
    backing->page_size = kind.size;
    return 0;
}

static uint64_t node_bit(unsigned long node)
{
    /* All bits: a node that a heap cannot name never passes for one that it can. */
    return node < HSL_MAX_NODES ? (uint64_t)1 << node : UINT64_MAX;
}

struct numa_maps_walk {
    uintptr_t start, end;
    uint64_t nodes;
};

/* A line is "START policy ... N0=pages N1=pages ...", in order of address. */
static bool read_numa_maps(char *line, void *context)
{
    struct numa_maps_walk *walk = context;
    uintptr_t start = strtoull(line, NULL, 16);

    if (start >= walk->end)
        return false;
    /* Of the mappings that start at or below the range, only the last reaches it. */
    if (start <= walk->start)
        walk->nodes = 0;
    while ((line = strstr(line, " N")) != NULL) {
        unsigned long node = strtoul(line + 2, &line, 10);

        if (*line == '=')
            walk->nodes |= node_bit(node);
    }
    return true;
}

/* Needs no NUMA call, but speaks of whole mappings, which may be more than the region. */
static int locate_mappings(const struct hsl_region *region, uint64_t *nodes,
                           struct hsl_error *error)
{
    uintptr_t start = (uintptr_t)region->address;
    struct numa_maps_walk walk = {start, start + region->bytes, 0};
    int result = hsl_file_visit(OWN_PROC "/numa_maps", read_numa_maps, &walk);

    /* A kernel without NUMA has no such file, and calls all its memory node 0. */
    if (result != 0 && result != -ENOENT)
        return hsl_error_system(error, -result, "read " OWN_PROC "/numa_maps to check the node");
    *nodes = walk.nodes != 0 ? walk.nodes : node_bit(0);
    return 0;
}

int hsl_os_locate(const struct hsl_region *region, uint64_t *nodes, struct hsl_error *error)
{
    uintptr_t start = (uintptr_t)region->address;

    *nodes = 0;
    /* Not move_pages(), which Docker denies even to a container that may bind. */
    for (uintptr_t page = start; page < start + region->bytes;
         page = align_up(page + 1, region->page_size)) {
        int node;

        if (get_mempolicy(&node, NULL, 0, (void *)page, MPOL_F_NODE | MPOL_F_ADDR) != 0)
            return hsl_os_is_denial(errno)
                       ? locate_mappings(region, nodes, error)
                       : hsl_error_system(error, errno, "find the node of %p", (void *)page);
        *nodes |= node_bit(node);
    }
    return 0;
}

bool hsl_os_is_bound(void *address)
{
    int mode;

    return get_mempolicy(&mode, NULL, 0, address, MPOL_F_ADDR) == 0 && mode == MPOL_BIND;
}

bool hsl_os_is_denial(int code)
{
    return code == EPERM || code == EACCES || code == ENOSYS;
}

bool hsl_os_numa_allowed(void)
{
    /* Binding no bytes changes nothing. */
    return mbind(NULL, 0, MPOL_DEFAULT, NULL, 0, 0) == 0 || !hsl_os_is_denial(errno);
}
