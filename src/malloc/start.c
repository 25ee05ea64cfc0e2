/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/start.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "heap/format.h"
#include "lcore/lcore.h"
#include "malloc/glibc.h"
#include "malloc/identity.h"
#include "malloc/profiling.h"
#include "malloc/record.h"
#include "malloc/settings.h"
#include "malloc/warn.h"
#include "os/process.h"
#include "os/reserve.h"
#include "os/supply.h"
#include "thread/handle.h"

/* The fractions of a limit on its memory that a process's heap may take unasked. */
#define PREFAULTED_SHARE 4
#define UNPOPULATED_SHARE 16

struct process hsl_process;

static struct settings settings;

static size_t resource_limit(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

/* These two count pages that were never touched. */
static size_t mapping_limit(void)
{
    return min_size(resource_limit(RLIMIT_AS), resource_limit(RLIMIT_DATA));
}

static size_t share_of(size_t limit, size_t share)
{
    return min_size(settings.reserve, max_size(align_down(limit / share, HUGE_PAGE), HUGE_PAGE));
}

static size_t prefaulted_bytes(void)
{
    if (settings.insists)
        return settings.reserve;
    struct cgroup_limit memory = hsl_os_memory_limit();
    size_t unused = memory.bytes - min_size(memory.bytes, memory.used);

    return share_of(min_size(mapping_limit(), unused), PREFAULTED_SHARE);
}

/* Not hsl_os_reserve(), which hides the memory from children, and hugetlb pages for good. */
static int reserve(struct hsl_region *region, struct hsl_error *error)
{
    struct page_kind kinds[MAX_PAGE_KINDS];
    size_t bytes = prefaulted_bytes(), count = hsl_os_pages_allowed(settings.pages, bytes, kinds);
    bool any = settings.pages == HSL_PAGES_ANY;
    int result = 0;

    for (size_t i = 0; i < count; i++) {
        /* "any" leaves hugetlb out: a child that needs a copy of such a page may find none. */
        if (any && is_hugetlb(kinds[i].pages))
            continue;
        bool is_fallback = any && result != 0;

        result = hsl_os_map(region, bytes, kinds[i], settings.node, error);
        if (result == 0)
            result = hsl_os_populate(region, error);
        if (result == 0 && is_fallback)
            hsl_warn("using base pages: %s", error->message);
        if (result == 0)
            break;
    }
    return result;
}

/* Base pages, as a transparent hugepage would make 2 MiB resident for one byte that is used. */
static int map_unpopulated(struct hsl_region *region, struct hsl_error *error)
{
    int result = hsl_os_map(region, share_of(mapping_limit(), UNPOPULATED_SHARE),
                            hsl_os_base_pages(), settings.node, error);

    /* To a heap of one region the node is only a label. */
    if (region->node == HSL_NODE_ANY)
        region->node = 0;
    return result;
}

/*
 * In the child of a fork, to which the other threads died at some instruction. `pid` counts
 * generations, since a child in a new namespace can have its parent's process id.
 */
static void inherit_heap(void)
{
    struct hsl_lcore *own = thread_attached();
    int parent = hsl_process.heap.pid++;

    hsl_profiling_leave();
    if (own != NULL)
        atomic_store(&lcore_of(own)->owner, hsl_process.heap.pid);
    hsl_heap_recover(&hsl_process.heap, parent);
}

static int make_heap(struct hsl_error *error)
{
    struct hsl_region region;
    uint64_t seed;
    int result = hsl_os_random(&seed, error);

    if (result == 0)
        result = hsl_process.prefaulted ? reserve(&region, error) : map_unpopulated(&region, error);
    if (result != 0)
        return result;
    hsl_process.heap.pid = FIRST_GENERATION;
    hsl_heap_format(&hsl_process.heap, &region, seed, false);
    result = hsl_thread_choose(&hsl_process.heap, inherit_heap, error);
    if (result != 0) {
        hsl_os_unmap(&region);
        return result;
    }
    hsl_process.region = region;
    if (hsl_process.prefaulted)
        hsl_os_warm_code();
    return 0;
}

/* Only a heap that the user described is worth ending the program for. */
static void make_heap_or_do_without(void)
{
    struct hsl_error error;

    if (make_heap(&error) == 0)
        return;
    if (hsl_process.prefaulted && settings.insists)
        hsl_refuse("%s", error.message);
    if (hsl_process.prefaulted || settings.report < 0)
        hsl_warn("using glibc's memory: %s", error.message);
    hsl_process.prefaulted = false;
    hsl_record_no_heap();
}

static void learn_command(void)
{
    char pid[16];

    settings.command = hsl_program_find_command();
    snprintf(pid, sizeof(pid), "%d", settings.command);
    hsl_glibc()->setenv(COMMAND_VARIABLE, pid, 1);
}

__attribute__((constructor)) static void start(void)
{
    struct hsl_error error;
    int saved_errno = errno;

    hsl_glibc();
    hsl_warn_remember_stderr();
    if (hsl_settings_read(&settings, &error) != 0)
        hsl_refuse("%s", error.message);
    if (settings.command == 0)
        learn_command();
    const char *named = hsl_program_name_in(settings.prefault);
    bool is_command = settings.command == getpid();
    /* Its free() would get the heap's objects from operator new, or pass them on to glibc's. */
    bool serves = !hsl_program_has_allocator();

    hsl_record_open(settings.report, named != NULL ? named : hsl_program_file_name(), is_command);
    hsl_process.prefaulted = serves && (settings.prefault != NULL ? named != NULL : is_command);
    if (serves)
        make_heap_or_do_without();
    hsl_record_ready();
    hsl_process.started = serves;
    errno = saved_errno;
}
