/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/supply.h"

#include <errno.h>
#include <stdio.h>

#define NODE_DIRECTORY "/sys/devices/system/node/node%d"
#define THP_SWITCH "/sys/kernel/mm/transparent_hugepage/enabled"

struct place {
    char name[24];
};

static struct place place_of(int node)
{
    struct place place = {"this host"};

    if (node != HSL_NODE_ANY)
        snprintf(place.name, sizeof(place.name), "node %d", node);
    return place;
}

static int read_pool(struct hugepage_pool *pool)
{
    int result = hsl_file_number(pool->directory, "nr_hugepages", &pool->total);

    return result != 0 ? result : hsl_file_number(pool->directory, "free_hugepages", &pool->free);
}

int hsl_os_hugepages(int node, size_t page_size, struct hugepage_pool *pool)
{
    struct hugepage_pool local = {0};
    size_t promised = 0;

    *pool = local;
    snprintf(pool->directory, sizeof(pool->directory), "/sys/kernel/mm/hugepages/hugepages-%zukB",
             page_size / KIB);
    int result = read_pool(pool);

    /* Promises are counted for the host alone, so they only bound what a node has. */
    hsl_file_number(pool->directory, "resv_hugepages", &promised);
    pool->free -= min_size(pool->free, promised);
    snprintf(local.directory, sizeof(local.directory), NODE_DIRECTORY "/hugepages/hugepages-%zukB",
             node, page_size / KIB);
    /* A kernel without NUMA has the host's pool only. */
    if (result == 0 && read_pool(&local) == 0) {
        local.free = min_size(local.free, pool->free);
        *pool = local;
    }
    return result;
}

/* The advice is whole MiB, as the kernel rounds down, and `spare` more for a use that drifts. */
static int check_limit(const struct cgroup_limit *limit, const char *what, size_t bytes,
                       size_t spare, struct hsl_error *error)
{
    if (limit->used + bytes <= limit->bytes)
        return 0;
    return hsl_error_set(error, ENOMEM,
                         "this process's cgroup allows %s of %s and %s are needed; raise the "
                         "container's limit, or:\n  echo %zu > %s",
                         SIZE_TEXT(limit->bytes), what, SIZE_TEXT(limit->used + bytes),
                         align_up(limit->used + bytes + spare, MIB), limit->file);
}

/* A memory cgroup also pays for page tables, and for what the process does next. */
static size_t with_overhead(size_t bytes)
{
    return bytes + bytes / 256 + MIB;
}

int hsl_os_check_hugetlb_limit(size_t page_size, size_t bytes, struct hsl_error *error)
{
    struct cgroup_limit limit = hsl_os_hugetlb_limit(page_size);
    char what[48];

    snprintf(what, sizeof(what), "%s hugepages", SIZE_TEXT(page_size));
    return check_limit(&limit, what, bytes, 0, error);
}

int hsl_os_check_hugetlb_as_memory(size_t bytes, struct hsl_error *error)
{
    struct cgroup_limit limit = hsl_os_memory_limit_on_hugetlb();

    return check_limit(&limit,
                       "memory (memory.max, which counts hugepages too under this host's "
                       "memory_hugetlb_accounting)",
                       with_overhead(bytes), MIB, error);
}

/* Tells of free pages that were passed over for their size. Empty if there are none. */
static void describe_larger_pages(int node, size_t bytes, char *text, size_t size)
{
    text[0] = '\0';
    for (size_t i = 0; hsl_hugetlb_sizes[i] > HUGE_PAGE; i++) {
        size_t page_size = hsl_hugetlb_sizes[i];
        struct hugepage_pool pool;

        if (bytes % page_size != 0 && hsl_os_hugepages(node, page_size, &pool) == 0 &&
            pool.free > 0)
            snprintf(text, size, " (its %s pages serve only multiples of %s)", SIZE_TEXT(page_size),
                     SIZE_TEXT(page_size));
    }
}

int hsl_os_check_hugetlb(int node, size_t page_size, size_t bytes, struct hsl_error *error)
{
    struct hugepage_pool pool;
    size_t needed = divide_up(bytes, page_size);
    char larger[128];

    if (hsl_os_hugepages(node, page_size, &pool) != 0)
        return hsl_error_set(error, ENOMEM,
                             "/sys/kernel/mm/hugepages shows no %s hugepages on this host; choose "
                             "another kind of page, or \"any\"",
                             SIZE_TEXT(page_size));
    if (pool.free >= needed) {
        int result = hsl_os_check_hugetlb_limit(page_size, bytes, error);

        return result != 0 ? result : hsl_os_check_hugetlb_as_memory(bytes, error);
    }
    describe_larger_pages(node, bytes, larger, sizeof(larger));
    return hsl_error_set(error, ENOMEM,
                         "%s has %zu free %s hugepages and %zu %s needed%s; reserve more with:\n"
                         "  echo %zu > %s/nr_hugepages",
                         place_of(node).name, pool.free, SIZE_TEXT(page_size), needed,
                         needed == 1 ? "is" : "are", larger, pool.total + needed - pool.free,
                         pool.directory);
}

/* Sums what is free and what the kernel can drop. A node's lines start with "Node N ". */
static bool add_available(char *line, void *context)
{
    static const char *const keys[] = {
        "MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"};

    if (strncmp(line, "Node ", 5) == 0)
        line += 5 + strspn(line + 5, "0123456789 ");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        *(size_t *)context += hsl_line_bytes(line, keys[i]);
    return true;
}

int hsl_os_check_memory(int node, size_t bytes, struct hsl_error *error)
{
    struct cgroup_limit limit = hsl_os_memory_limit();
    char path[PATH_BYTES];
    size_t available = 0;

    snprintf(path, sizeof(path), NODE_DIRECTORY "/meminfo", node);
    if ((hsl_file_visit(path, add_available, &available) == 0 ||
         hsl_file_visit("/proc/meminfo", add_available, &available) == 0) &&
        available < bytes)
        return hsl_error_set(error, ENOMEM,
                             "%s has %s of memory available and %s are needed; ask for less",
                             place_of(node).name, SIZE_TEXT(available), SIZE_TEXT(bytes));
    return check_limit(&limit, "memory", with_overhead(bytes), MIB, error);
}

const char *hsl_os_thp_mode(void)
{
    char modes[64];

    if (hsl_file_line(THP_SWITCH, modes, sizeof(modes)) != 0)
        return "absent";
    return strstr(modes, "[always]") ? "always" : strstr(modes, "[never]") ? "never" : "madvise";
}

int hsl_os_check_thp(struct hsl_error *error)
{
    const char *mode = hsl_os_thp_mode();

    if (strcmp(mode, "absent") == 0)
        return hsl_error_set(error, ENOMEM,
                             "cannot read " THP_SWITCH ", so this host seems to lack transparent "
                             "hugepages; choose another kind of page");
    if (strcmp(mode, "never") == 0)
        return hsl_error_set(error, ENOMEM,
                             "transparent hugepages are switched off; allow them with:\n"
                             "  echo madvise > " THP_SWITCH);
    return 0;
}
