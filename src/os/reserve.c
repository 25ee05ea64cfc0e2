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

/* Headers may be older than the kernel. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

/* The kernel only says no. If the counts show why, says that instead. */
static int explain_refusal(const struct hsl_region *region, int code, const char *verb,
                           struct hsl_error *error)
{
    int result = 0;

    if (is_hugetlb(region->pages))
        result = hsl_os_check_hugetlb(region->node, region->page_size, region->bytes, error);
    if (result != 0)
        return result;
    return hsl_error_system(error, code == EFAULT ? ENOMEM : code, "%s %s of %s pages", verb,
                            SIZE_TEXT(region->bytes), hsl_pages_name(region->pages));
}

/*
 * Finds free addresses at a multiple of `align`. They have a gap on each side, so the kernel does
 * not merge the region with a neighbour, and its lines in /proc are its own.
 */
static bool find_hole(struct hsl_region *region, size_t align)
{
    size_t span = region->bytes + align + HUGE_PAGE;
    void *hole = mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (hole == MAP_FAILED)
        return false;
    munmap(hole, span);
    region->address = (void *)align_up((uintptr_t)hole + 1, align);
    return true;
}

/*
 * A multiple of 1 GiB lets io_uring take any large object as one buffer. The search for one takes
 * that much more address space for a moment, which a limit may refuse. Hugetlb pages then need no
 * search, and get NULL: the kernel aligns their mappings, and never merges them.
 */
static int find_addresses(struct hsl_region *region, struct hsl_error *error)
{
    if (find_hole(region, max_size(region->page_size, GIB)))
        return 0;
    if (find_hole(region, is_hugetlb(region->pages) ? 1 : max_size(region->page_size, HUGE_PAGE))) {
        if (is_hugetlb(region->pages))
            region->address = NULL;
        return 0;
    }
    return hsl_error_system(error, errno, "take %s of address space (see ulimit -%c)",
                            SIZE_TEXT(region->bytes), errno == EAGAIN ? 'l' : 'v');
}

/*
 * Maps by hint, which fails only if another thread came first. MAP_FIXED over a placeholder cannot
 * be undone: when it fails it may or may not have left a hole, which anyone may then have filled.
 */
static int map_inaccessible(struct hsl_region *region, struct hsl_error *error)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;

    if (is_hugetlb(region->pages))
        flags |=
            MAP_HUGETLB | (int)((unsigned)__builtin_ctzll(region->page_size) << MAP_HUGE_SHIFT);
    else
        flags |= MAP_NORESERVE;
    for (int attempt = 0; attempt < PLACEMENT_ATTEMPTS; attempt++) {
        int result = find_addresses(region, error);

        if (result != 0)
            return result;
        void *mapped = mmap(region->address, region->bytes, PROT_NONE, flags, -1, 0);

        if (mapped == MAP_FAILED)
            return explain_refusal(region, errno, "map", error);
        if (region->address == NULL)
            region->address = mapped;
        if (mapped == region->address)
            return 0;
        munmap(mapped, region->bytes);
    }
    return hsl_error_set(error, EAGAIN, "cannot place %s: other threads keep taking the addresses",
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
    if (!is_hugetlb(region->pages) && madvise(region->address, region->bytes, advice) != 0 &&
        errno != EINVAL)
        return hsl_error_system(error, errno, "ask for %s pages", hsl_pages_name(region->pages));
    int result = bind_to_node(region, error);

    if (result == 0 && mprotect(region->address, region->bytes, PROT_READ | PROT_WRITE) != 0)
        return hsl_error_system(error, errno, "make %s writable (see ulimit -d)",
                                SIZE_TEXT(region->bytes));
    return result;
}

int hsl_os_map(struct hsl_region *region, size_t bytes, struct page_kind kind, int node,
               struct hsl_error *error)
{
    *region = (struct hsl_region){.bytes = align_down(bytes, kind.size),
                                  .page_size = kind.size,
                                  .pages = kind.pages,
                                  .node = node};
    if (region->bytes == 0 || bytes > SIZE_MAX / 2)
        return hsl_error_set(error, EINVAL, "%s cannot be made of whole %s pages", SIZE_TEXT(bytes),
                             SIZE_TEXT(kind.size));
    if (node < HSL_NODE_ANY || node >= HSL_MAX_NODES)
        return hsl_error_set(error, EINVAL, "node %d is not from 0 to %d", node, HSL_MAX_NODES - 1);
    int result = map_inaccessible(region, error);

    if (result == 0 && (result = open_mapping(region, error)) != 0)
        hsl_os_unmap(region);
    return result;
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

/* Running out of ordinary memory is no error but the OOM killer, so this looks first. */
static int check_supply(const struct hsl_region *region, struct hsl_error *error)
{
    /* Hugepages that fill a memory cgroup would leave the rest of the process to that killer. */
    if (is_hugetlb(region->pages))
        return hsl_os_check_hugetlb_as_memory(region->bytes, error);
    if (region->pages == HSL_PAGES_THP && strcmp(hsl_os_thp_mode(), "never") == 0)
        return hsl_os_check_thp(error);
    return hsl_os_check_memory(region->node, region->bytes, error);
}

/* A fault settles for small pages sooner than this does, which succeeds only if all are huge. */
static bool collapse(const struct hsl_region *region)
{
    return madvise(region->address, region->bytes, MADV_COLLAPSE) == 0;
}

static int verify_pages(const struct hsl_region *region, struct hsl_error *error)
{
    struct backing found;
    struct hsl_error cause;
    int result = hsl_os_inspect(region->address, region->bytes, &found, &cause);
    bool thp = region->pages == HSL_PAGES_THP;

    if (result == 0 && found.pages == region->pages)
        return 0;
    /* Without /proc, the way in which the other kinds were mapped has to vouch for them. */
    if (thp ? collapse(region) : hsl_file_is_out_of_reach(-result))
        return 0;
    if (result != 0)
        return hsl_error_set(error, cause.code, "%s", cause.message);
    if (thp && (result = hsl_os_check_thp(error)) != 0)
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

static int verify(struct hsl_region *region, struct hsl_error *error)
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

int hsl_os_populate(struct hsl_region *region, struct hsl_error *error)
{
    int node = region->node, result = check_supply(region, error);
    int code = result == 0 ? -hsl_os_touch(region->address, region->bytes, region->page_size) : 0;

    if (result == 0 && code == 0 && (result = verify(region, error)) == 0)
        return 0;
    /* First, so that the counts show what the host really has. */
    hsl_os_unmap(region);
    if (code != 0)
        return explain_refusal(region, code, "populate", error);
    /* Unbound memory comes from another node when this one is short. The shortage is the cause. */
    int shortage = is_hugetlb(region->pages) && !region->bound
                       ? hsl_os_check_hugetlb(node, region->page_size, region->bytes, error)
                       : 0;

    return shortage != 0 ? shortage : result;
}

static int reserve_kind(struct hsl_region *region, size_t bytes, struct page_kind kind, int node,
                        struct hsl_error *error)
{
    int result = hsl_os_map(region, bytes, kind, node, error);

    if (result != 0)
        return result;
    /* fork() then neither copies nor write-protects it. */
    if (madvise(region->address, region->bytes, MADV_DONTFORK) == 0)
        return hsl_os_populate(region, error);
    result = hsl_error_system(error, errno, "keep the heap out of child processes");
    hsl_os_unmap(region);
    return result;
}

int hsl_os_reserve(struct hsl_region *region, size_t bytes, enum hsl_pages pages, int node,
                   struct hsl_error *error)
{
    struct page_kind kinds[MAX_PAGE_KINDS];
    size_t count = hsl_os_pages_allowed(pages, bytes, kinds);

    /* Only the last kind may write `error`, which stays untouched on success. */
    for (size_t i = 0; i + 1 < count; i++) {
        if (reserve_kind(region, bytes, kinds[i], node, NULL) == 0)
            return 0;
    }
    return reserve_kind(region, bytes, kinds[count - 1], node, error);
}
