/* SPDX-License-Identifier: BSD-3-Clause */
#include "rig.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <hugeslab/debug.h>

#include "debug/object.h"
#include "heap/format.h"

#define STAMP_SPACING 4096

void (*on_refute)(void);

void refute(const char *file, int line, const char *condition, const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "%s:%d: %s is false: ", file, line, condition);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    if (on_refute != NULL)
        on_refute();
    abort();
}

size_t argument(const char *text)
{
    struct hsl_error error;
    size_t value;

    verify(hsl_size_parse(text, &value, &error) == 0, "%s", error.message);
    return value;
}

char *rig_map(size_t bytes)
{
    void *memory = mmap(NULL, bytes + SUPERSLAB_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    verify(memory != MAP_FAILED, "cannot map %zu bytes", bytes);
    return (char *)align_up((uintptr_t)memory, SUPERSLAB_BYTES);
}

static struct hsl_region region_in(void *memory, size_t bytes, int node)
{
    return (struct hsl_region){.address = memory,
                               .bytes = bytes,
                               .page_size = 4 * KIB,
                               .pages = HSL_PAGES_4K,
                               .node = node};
}

static struct hsl_heap *new_view(struct shared_heap *shared, int pid)
{
    struct hsl_heap *heap = malloc(sizeof(*heap));

    verify(heap != NULL, "malloc failed");
    *heap = (struct hsl_heap){.shared = shared, .pid = pid};
    return heap;
}

struct hsl_heap *rig_heap(void *memory, size_t bytes, bool spill)
{
    struct hsl_heap *heap = new_view(NULL, 1);
    struct hsl_region region = region_in(memory, bytes, 0);

    hsl_heap_format(heap, &region, 1, spill);
    for (int node = 0; node < HSL_MAX_NODES; node++)
        hsl_heap_map_cpu(heap, (unsigned)node, node);
    return heap;
}

void rig_grow(struct hsl_heap *heap, int node, void *memory, size_t bytes)
{
    struct hsl_region region = region_in(memory, bytes, node);
    struct hsl_error error;

    verify(hsl_heap_add_region(heap, &region, &error) == 0, "%s", error.message);
}

struct hsl_heap *rig_join(struct hsl_heap *heap, int pid)
{
    return new_view(heap->shared, pid);
}

void rig_close(struct hsl_heap *heap)
{
    hsl_heap_close(heap, true);
    free(heap);
}

struct hsl_lcore *rig_attach(struct hsl_heap *heap, int cpu)
{
    struct hsl_error error;
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, cpu, &error);

    verify(lcore != NULL, "%s", error.message);
    return lcore;
}

struct hsl_budget *rig_budget(struct hsl_heap *heap, size_t limit)
{
    struct hsl_error error;
    struct hsl_budget *budget = hsl_budget_create(heap, NULL, limit, &error);

    verify(budget != NULL, "%s", error.message);
    return budget;
}

size_t rig_charge(const struct hsl_heap *heap, const void *object)
{
    struct object found;

    verify(object_locate(heap->shared, object, &found) == NO_MISUSE, "%p is no object", object);
    return object_granules(&found) * GRANULE;
}

struct hsl_node_stats rig_stats(const struct hsl_heap *heap, int node)
{
    struct hsl_node_stats stats;

    verify(hsl_stats_node(heap, node, &stats) == 0, "node %d is missing", node);
    verify(stats.reserved == stats.metadata + stats.in_use + stats.cached + stats.free,
           "the figures of node %d do not add up", node);
    return stats;
}

/* By the masks themselves, and not by any counter. */
size_t rig_footprint(const struct hsl_heap *heap)
{
    size_t slabs = 0;

    for (unsigned index = 0; hsl_heap_region(heap, index) != NULL; index++) {
        const struct region *region = atomic_load(&heap->shared->regions.regions[index]);

        slabs += region->end_slab - region->first_slab;
        for (size_t superslab = 0; superslab < region->superslab_count; superslab++)
            slabs -= (size_t)__builtin_popcount(superslab_mask(region, superslab));
    }
    return slabs * SLAB_BYTES;
}

void verify_consistent(const struct hsl_heap *heap)
{
    struct hsl_error error;

    verify(hsl_heap_check(heap, &error) == 0, "%s", error.message);
}

void verify_empty(const struct hsl_heap *heap)
{
    struct hsl_node_stats stats = rig_stats(heap, HSL_NODE_ANY);
    size_t metadata = 0;

    for (int id = 0; id < HSL_MAX_NODES; id++) {
        const struct node *node = node_by_id(heap->shared, id);

        metadata += node != NULL ? (size_t)PEEK(node->metadata_slabs) * SLAB_BYTES : 0;
        verify(node == NULL || PEEK(node->stack_blocks) == 0, "a detached lcore has its stacks");
    }
    verify(stats.in_use == 0 && stats.cached == 0, "%zu bytes are in use and %zu cached",
           (size_t)stats.in_use, (size_t)stats.cached);
    verify(rig_footprint(heap) == metadata, "%zd bytes of slabs are stranded",
           rig_footprint(heap) - metadata);
    verify_consistent(heap);
}

/* Where the stamp after the one at `offset` lies; `size` if there is none. */
static size_t next_stamp(size_t offset, size_t size)
{
    size_t word = sizeof(uint64_t);

    if (offset + STAMP_SPACING + 2 * word <= size)
        return offset + STAMP_SPACING;
    return offset + 2 * word <= size ? size - word : size;
}

struct item item_stamp(void *object, size_t size, uint64_t serial)
{
    struct item item = item_of(object, size, serial);

    for (size_t offset = 0; offset < size; offset = next_stamp(offset, size))
        memcpy(item.at + offset, &item.stamp, min_size(size, sizeof(item.stamp)));
    return item;
}

void item_verify(struct item item, size_t bytes)
{
    for (size_t offset = 0; offset < min_size(bytes, item.size);
         offset = next_stamp(offset, item.size)) {
        size_t length = min_size(min_size(bytes, item.size) - offset, sizeof(item.stamp));

        verify(memcmp(item.at + offset, &item.stamp, length) == 0,
               "the %zu bytes at %p changed at offset %zu while they were live", item.size,
               (void *)item.at, offset);
    }
}
