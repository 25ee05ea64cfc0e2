/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered buffers: cutting memory into entries, and finding the entry of an address. */
#include <stdlib.h>

#include "uring/kernel.h"

/* The kernel's limits. */
#define MAX_ENTRIES 16384
#define ENTRY_BYTES GIB

#define GRANULE_SHIFT 21

/*
 * An entry has a bucket for each 2 MiB granule that it touches. Few entries share a granule and at
 * most a quarter of the buckets are used, so a search is short whatever the size of the table.
 */
struct hsl_uring_table {
    struct io_uring *ring;
    struct iovec *entries;
    size_t count; /* may exceed MAX_ENTRIES, which is all that `entries` holds */
    unsigned bucket_bits;
    uint16_t *buckets; /* index + 1; open addressing */
};

static uintptr_t start_of(const struct iovec *entry)
{
    return (uintptr_t)entry->iov_base;
}

static uintptr_t end_of(const struct iovec *entry)
{
    return start_of(entry) + entry->iov_len;
}

static size_t first_bucket(const struct hsl_uring_table *table, uintptr_t granule)
{
    return granule * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bucket_bits);
}

static size_t next_bucket(const struct hsl_uring_table *table, size_t bucket)
{
    return (bucket + 1) & (((size_t)1 << table->bucket_bits) - 1);
}

int hsl_uring_index(const struct hsl_uring_table *table, const void *address, size_t bytes)
{
    int result = -EFAULT;

    for (size_t bucket = first_bucket(table, (uintptr_t)address >> GRANULE_SHIFT);
         table->buckets[bucket] != 0; bucket = next_bucket(table, bucket)) {
        int index = table->buckets[bucket] - 1;
        const struct iovec *entry = &table->entries[index];
        size_t offset = (uintptr_t)address - start_of(entry);

        if (offset >= entry->iov_len)
            continue;
        if (bytes <= entry->iov_len - offset)
            return index;
        result = -E2BIG;
    }
    return result;
}

static struct hsl_uring_table *table_create(struct io_uring *ring)
{
    struct hsl_uring_table *table = malloc(sizeof(*table) + MAX_ENTRIES * sizeof(struct iovec));

    if (table != NULL)
        *table = (struct hsl_uring_table){.ring = ring, .entries = (struct iovec *)(table + 1)};
    return table;
}

static void table_free(struct hsl_uring_table *table)
{
    if (table != NULL)
        free(table->buckets);
    free(table);
}

/*
 * Every other entry is an aligned GiB, within which the heap keeps a large object when it can. The
 * ones between hold what lies across the boundaries.
 */
static void table_cover(struct hsl_uring_table *table, const void *address, size_t bytes)
{
    uintptr_t start = (uintptr_t)address, end = start + bytes, reached = start;

    for (uintptr_t from = bytes <= ENTRY_BYTES ? start : align_down(start, HSL_URING_OVERLAP);
         reached < end; from += ENTRY_BYTES - HSL_URING_OVERLAP) {
        uintptr_t first = max_size(from, start);

        reached = min_size(from + ENTRY_BYTES, end);
        if (table->count < MAX_ENTRIES)
            table->entries[table->count] = (struct iovec){(void *)first, reached - first};
        table->count++;
    }
}

static bool table_hash(struct hsl_uring_table *table)
{
    size_t granules = 0;

    for (size_t i = 0; i < table->count; i++)
        granules += (table->entries[i].iov_len >> GRANULE_SHIFT) + 2;
    for (table->bucket_bits = 1; (size_t)1 << table->bucket_bits < 4 * granules;)
        table->bucket_bits++;
    size_t bytes = sizeof(*table->buckets) << table->bucket_bits;

    if ((table->buckets = malloc(bytes)) == NULL)
        return false;
    /* Unlike calloc(), this leaves no page to be faulted in by a search. */
    explicit_bzero(table->buckets, bytes);
    for (size_t i = 0; i < table->count; i++) {
        for (uintptr_t granule = start_of(&table->entries[i]) >> GRANULE_SHIFT;
             granule <= (end_of(&table->entries[i]) - 1) >> GRANULE_SHIFT; granule++) {
            size_t bucket = first_bucket(table, granule);

            while (table->buckets[bucket] != 0)
                bucket = next_bucket(table, bucket);
            table->buckets[bucket] = (uint16_t)(i + 1);
        }
    }
    return true;
}

static int compare_entries(const void *a, const void *b)
{
    return (start_of(a) > start_of(b)) - (start_of(a) < start_of(b));
}

/* The kernel charges a hugepage in full, once for a ring; a base page once for each entry. */
static size_t locked_bytes(struct hsl_uring_table *table, const struct hsl_heap *heap)
{
    size_t bytes = 0;
    uintptr_t charged = 0;

    qsort(table->entries, table->count, sizeof(*table->entries), compare_entries);
    for (size_t i = 0; i < table->count; i++) {
        const struct iovec *entry = &table->entries[i];
        const struct hsl_region *region = hsl_heap_region_of(heap, entry->iov_base);
        uintptr_t from = align_down(start_of(entry), region->page_size);
        uintptr_t to = align_up(end_of(entry), region->page_size);

        if (region->pages != HSL_PAGES_4K)
            from = clamp_size(charged, from, to);
        bytes += to - from;
        charged = max_size(charged, to);
    }
    return bytes;
}

static int table_submit(struct hsl_uring_table *table, const struct hsl_heap *heap,
                        struct hsl_error *error)
{
    if (table != NULL && table->count > MAX_ENTRIES)
        return hsl_error_set(error, E2BIG,
                             "this memory takes %zu registered buffers, and a ring holds %d",
                             table->count, MAX_ENTRIES);
    if (table == NULL || !table_hash(table))
        return hsl_error_set(error, ENOMEM, "malloc() has no memory for a table of buffers");
    int result = io_uring_register_buffers(table->ring, table->entries, (unsigned)table->count);

    if (result == -EBUSY)
        return hsl_error_set(error, EBUSY,
                             "this ring has registered buffers already; unregister them first");
    if (result == -EOPNOTSUPP || result == -EINVAL)
        return hsl_error_set(error, -result,
                             "the kernel cannot register this memory; some kernels take only "
                             "anonymous memory, or one hugetlbfs or memfd file for each region");
    if (result < 0)
        return hsl_uring_refused(error, -result, "register buffers", locked_bytes(table, heap));
    return 0;
}

/* `table` is NULL if there was no memory for it. */
static struct hsl_uring_table *table_register(struct hsl_uring_table *table,
                                              const struct hsl_heap *heap, struct hsl_error *error)
{
    if (table_submit(table, heap, error) == 0)
        return table;
    table_free(table);
    return NULL;
}

struct hsl_uring_table *hsl_uring_register_heap(struct io_uring *ring, const struct hsl_heap *heap,
                                                struct hsl_error *error)
{
    struct hsl_uring_table *table = table_create(ring);
    const struct hsl_region *region;

    for (unsigned i = 0; table != NULL && (region = hsl_heap_region(heap, i)) != NULL; i++)
        table_cover(table, region->address, region->bytes);
    return table_register(table, heap, error);
}

struct hsl_uring_table *hsl_uring_register_pool(struct io_uring *ring, const struct hsl_heap *heap,
                                                const struct hsl_pool *pool,
                                                struct hsl_error *error)
{
    const struct hsl_pool_range *range;
    struct hsl_pool_stats stats;

    if (!hsl_heap_owns(heap, pool)) {
        hsl_error_set(error, EINVAL, "the pool belongs to another heap");
        return NULL;
    }
    hsl_pool_read_stats(pool, &stats);
    if (stats.max_count > stats.min_count)
        return hsl_uring_register_heap(ring, heap, error);
    struct hsl_uring_table *table = table_create(ring);

    for (size_t i = 0; table != NULL && (range = hsl_pool_range(pool, i)) != NULL; i++)
        table_cover(table, range->address, (range->count - 1) * stats.stride + stats.object_size);
    return table_register(table, heap, error);
}

int hsl_uring_unregister(struct hsl_uring_table *table)
{
    int result = table != NULL ? io_uring_unregister_buffers(table->ring) : 0;

    table_free(table);
    return result;
}
