/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/reserve.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/mman.h>
#include <numaif.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/inspect.h"
#include "os/supply.h"

#define PLACEMENT_ATTEMPTS 100

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

static bool is_hugetlb(const struct hsl_region *region)
{
    return region->pages == HSL_PAGES_2M || region->pages == HSL_PAGES_1G;
}

/* The kernel only says no. If the counts show why, says that instead. */
static int explain_refusal(const struct hsl_region *region, int code, const char *verb,
                           struct hsl_error *error)
{
    int result = 0;

    if (is_hugetlb(region))
        result = hsl_os_check_hugetlb(region->node, region->page_size, region->bytes, error);
    if (result != 0)
        return result;
    return hsl_error_system(error, code == EFAULT ? ENOMEM : code, "%s %s of %s pages", verb,
                            SIZE_TEXT(region->bytes), hsl_pages_name(region->pages));
}

/*
 * Finds free addresses at a multiple of 1 GiB. They have a gap on each side, so the kernel does not
 * merge the region with a neighbour, and its lines in /proc are its own.
 */
static int find_addresses(struct hsl_region *region, struct hsl_error *error)
{
    size_t span = region->bytes + GIB + HUGE_PAGE;
    void *hole = mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (hole == MAP_FAILED)
        return hsl_error_system(error, errno, "take %s of address space (see ulimit -%c)",
                                SIZE_TEXT(span), errno == EAGAIN ? 'l' : 'v');
    munmap(hole, span);
    region->address = (void *)align_up((uintptr_t)hole + 1, GIB);
    return 0;
}

/*
 * Maps by hint, which fails only if another thread came first. MAP_FIXED over a placeholder cannot
 * be undone: when it fails it may or may not have left a hole, which anyone may then have filled.
 */
static int map_inaccessible(struct hsl_region *region, struct hsl_error *error)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;

    if (is_hugetlb(region))
        flags |= MAP_HUGETLB | (region->pages == HSL_PAGES_1G ? MAP_HUGE_1GB : MAP_HUGE_2MB);
    else
        flags |= MAP_NORESERVE;
    for (int attempt = 0; attempt < PLACEMENT_ATTEMPTS; attempt++) {
        int result = find_addresses(region, error);

        if (result != 0)
            return result;
        void *mapped = mmap(region->address, region->bytes, PROT_NONE, flags, -1, 0);

        if (mapped == MAP_FAILED)
            return explain_refusal(region, errno, "map", error);
        if (mapped == region->address)
            return 0;
        munmap(mapped, region->bytes);
    }
    return hsl_error_set(error, EAGAIN, "cannot place %s at a multiple of 1 GiB of address space",
                         SIZE_TEXT(region->bytes));
}

static int bind_to_node(struct hsl_region *region, struct hsl_error *error)
{
    if (region->node == HSL_NODE_ANY)
        return 0;
    unsigned long mask = 1UL << region->node;

    /* The kernel reads one bit fewer than it is told. */
    region->bound =
        mbind(region->address, region->bytes, MPOL_BIND, &mask, HSL_MAX_NODES + 1, 0) == 0;
    if (region->bound || hsl_os_is_denial(errno))
        return 0;
    if (errno == EINVAL)
        return hsl_error_set(error, ENODEV,
                             "node %d has no memory that this process may use; see "
                             "Mems_allowed_list in /proc/self/status",
                             region->node);
    return hsl_error_system(error, errno, "bind memory to node %d", region->node);
}

/* Access comes last: under mlockall(MCL_FUTURE) it populates at once. */
static int open_mapping(struct hsl_region *region, struct hsl_error *error)
{
    int advice = region->pages == HSL_PAGES_THP ? MADV_HUGEPAGE : MADV_NOHUGEPAGE;

    /* EINVAL is a kernel without transparent hugepages, which verifying reports. */
    if (!is_hugetlb(region) && madvise(region->address, region->bytes, advice) != 0 &&
        errno != EINVAL)
        return hsl_error_system(error, errno, "ask for %s pages", hsl_pages_name(region->pages));
    int result = bind_to_node(region, error);

    if (result == 0 && mprotect(region->address, region->bytes, PROT_READ | PROT_WRITE) != 0)
        return hsl_error_system(error, errno, "make %s writable (see ulimit -d)",
                                SIZE_TEXT(region->bytes));
    return result;
}

int hsl_os_map(struct hsl_region *region, size_t bytes, enum hsl_pages kind, int node,
               struct hsl_error *error)
{
    size_t page_size = kind == HSL_PAGES_4K   ? (size_t)getpagesize()
                       : kind == HSL_PAGES_1G ? GIB
                                              : HUGE_PAGE;

    *region = (struct hsl_region){
        .bytes = align_down(bytes, page_size), .page_size = page_size, .pages = kind, .node = node};
    if (region->bytes == 0 || bytes > SIZE_MAX / 2)
        return hsl_error_set(error, EINVAL, "%s cannot be made of whole %s pages", SIZE_TEXT(bytes),
                             SIZE_TEXT(page_size));
    if (node < HSL_NODE_ANY || node >= HSL_MAX_NODES)
        return hsl_error_set(error, EINVAL, "node %d is not from 0 to %d", node, HSL_MAX_NODES - 1);
    int result = map_inaccessible(region, error);

    if (result == 0 && (result = open_mapping(region, error)) != 0)
        hsl_os_unmap(region);
    return result;
}

int hsl_os_hide_from_children(const struct hsl_region *region, struct hsl_error *error)
{
    if (madvise(region->address, region->bytes, MADV_DONTFORK) != 0)
        return hsl_error_system(error, errno, "keep the heap out of child processes");
    return 0;
}

int hsl_os_touch(void *address, size_t bytes, size_t page_size)
{
    uintptr_t start = align_down((uintptr_t)address, getpagesize());
    uintptr_t end = (uintptr_t)address + bytes;
    uint32_t nobody = 0;

    if (TEMP_FAILURE_RETRY(madvise((void *)start, end - start, MADV_POPULATE_WRITE)) == 0)
        return 0;
    if (errno != EINVAL)
        return -errno;
    /* Before Linux 5.14: have the kernel add 0 to a word of each page, atomically. */
    for (uintptr_t page = start; page < end; page = align_up(page + 1, page_size)) {
        if (syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, NULL, page,
                    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) < 0)
            return -errno;
    }
    return 0;
}

int hsl_os_populate(const struct hsl_region *region, struct hsl_error *error)
{
    int result = region->pages == HSL_PAGES_THP ? hsl_os_check_thp(error) : 0;

    /* Running out of ordinary memory is no error but the OOM killer, so look first. */
    if (result == 0 && !is_hugetlb(region))
        result = hsl_os_check_memory(region->node, region->bytes, error);
    int code = result == 0 ? -hsl_os_touch(region->address, region->bytes, region->page_size) : 0;

    if (result != 0 || code != 0)
        hsl_os_unmap(region);
    return code != 0 ? explain_refusal(region, code, "populate", error) : result;
}

static int verify_pages(const struct hsl_region *region, struct hsl_error *error)
{
    struct backing found;
    int result = hsl_os_inspect(region->address, region->bytes, &found, error);
    bool thp = region->pages == HSL_PAGES_THP;

    /* A fault settles for small pages sooner than a collapse does. */
    if (result == 0 && thp && found.pages != HSL_PAGES_THP &&
        madvise(region->address, region->bytes, MADV_COLLAPSE) == 0)
        result = hsl_os_inspect(region->address, region->bytes, &found, error);
    if (result != 0 || found.pages == region->pages)
        return result;
    if (thp)
        return hsl_error_set(error, ENOMEM,
                             "only %s of %s came as transparent hugepages: they are disabled for "
                             "this process, or memory is fragmented; compact it with:\n"
                             "  echo 1 > /proc/sys/vm/compact_memory",
                             SIZE_TEXT(found.transparent), SIZE_TEXT(region->bytes));
    return hsl_error_set(error, ENOMEM, "%s pages were asked for and the kernel gave %s pages",
                         hsl_pages_name(region->pages), hsl_pages_name(found.pages));
}

int hsl_os_verify(struct hsl_region *region, struct hsl_error *error)
{
    uint64_t nodes;
    int result = verify_pages(region, error);

    if (result != 0 || (result = hsl_os_locate(region, &nodes, error)) != 0)
        return result;
    if (region->node == HSL_NODE_ANY) {
        region->node = __builtin_ctzll(nodes);
        return 0;
    }
    uint64_t others = nodes & ~((uint64_t)1 << region->node);

    if (others != 0)
        return hsl_error_set(error, ENOMEM, "memory for node %d came from node %d; %s",
                             region->node, __builtin_ctzll(others),
                             region->bound ? "the process's cpuset changed" : NUMA_REMEDY);
    return 0;
}

void hsl_os_unmap(const struct hsl_region *region)
{
    munmap(region->address, region->bytes);
}

size_t hsl_os_page_kinds(enum hsl_pages pages, size_t bytes, enum hsl_pages kinds[MAX_PAGE_KINDS])
{
    size_t count = 0;

    if (pages != HSL_PAGES_HUGETLB && pages != HSL_PAGES_ANY) {
        kinds[0] = pages;
        return 1;
    }
    if (bytes % GIB == 0)
        kinds[count++] = HSL_PAGES_1G;
    kinds[count++] = HSL_PAGES_2M;
    if (pages == HSL_PAGES_ANY) {
        kinds[count++] = HSL_PAGES_THP;
        kinds[count++] = HSL_PAGES_4K;
    }
    return count;
}

static int reserve_kind(struct hsl_region *region, size_t bytes, enum hsl_pages kind, int node,
                        struct hsl_error *error)
{
    int result = hsl_os_map(region, bytes, kind, node, error);

    if (result != 0)
        return result;
    result = hsl_os_hide_from_children(region, error);
    if (result == 0) {
        result = hsl_os_populate(region, error);
        if (result != 0)
            return result;
        result = hsl_os_verify(region, error);
    }
    if (result == 0)
        return 0;
    hsl_os_unmap(region);
    /* Unbound memory comes from another node when this one is short. The shortage is the cause. */
    int shortage = is_hugetlb(region) && !region->bound
                       ? hsl_os_check_hugetlb(node, region->page_size, region->bytes, error)
                       : 0;

    return shortage != 0 ? shortage : result;
}

int hsl_os_reserve(struct hsl_region *region, size_t bytes, enum hsl_pages pages, int node,
                   struct hsl_error *error)
{
    enum hsl_pages kinds[MAX_PAGE_KINDS];
    size_t count = hsl_os_page_kinds(pages, bytes, kinds);

    /* Only the last kind may write `error`, which stays untouched on success. */
    for (size_t i = 0; i + 1 < count; i++) {
        if (reserve_kind(region, bytes, kinds[i], node, NULL) == 0)
            return 0;
    }
    return reserve_kind(region, bytes, kinds[count - 1], node, error);
}
