/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/start.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "heap/format.h"
#include "lcore/lcore.h"
#include "malloc/glibc.h"
#include "malloc/record.h"
#include "malloc/settings.h"
#include "os/process.h"
#include "os/reserve.h"
#include "thread/handle.h"

/* A heap that is not prefaulted begins with base pages: most programs end before they leave them.
 */
#define SMALL_START_BYTES (8 * MIB)

struct process hsl_process;

static struct settings settings;
static struct stat first_stderr;

void hsl_warn(const char *format, ...)
{
    char message[640], line[sizeof(message) + 128];
    struct stat now;
    va_list arguments;

    if (hsl_process.started &&
        (fstat(STDERR_FILENO, &now) != 0 || now.st_dev != first_stderr.st_dev ||
         now.st_ino != first_stderr.st_ino))
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    (void)!write(STDERR_FILENO, line,
                 snprintf(line, sizeof(line), "hugeslab: %.64s: %s\n",
                          program_invocation_short_name, message));
}

void hsl_process_refuse(void)
{
    hsl_record_refusal();
    _exit(EXIT_REFUSED);
}

/* The file that was executed: for a script, the script. */
static const char *file_name(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);

    return path != NULL ? basename(path) : program_invocation_short_name;
}

/* The name by which `list` names this program, or NULL. */
static const char *name_in(const char *list)
{
    char name[NAME_MAX + 1];

    while (list != NULL && hsl_names_next(&list, name, sizeof(name))) {
        if (strcmp(name, file_name()) == 0)
            return file_name();
        if (strcmp(name, program_invocation_short_name) == 0)
            return program_invocation_short_name;
    }
    return NULL;
}

/* Not hsl_os_reserve(), which hides the memory from children, and hugetlb pages for good. */
static int reserve_kind(struct hsl_region *region, enum hsl_pages kind, struct hsl_error *error)
{
    int result = hsl_os_map(region, settings.reserve, kind, settings.node, error);

    if (result == 0)
        result = hsl_os_populate(region, error);
    if (result == 0 && (result = hsl_os_verify(region, error)) != 0)
        hsl_os_unmap(region);
    return result;
}

static int reserve(struct hsl_region *region, struct hsl_error *error)
{
    /* "any" leaves hugetlb out: a child that needs a copy of such a page dies if none is free. */
    enum hsl_pages kinds[MAX_PAGE_KINDS] = {HSL_PAGES_THP, HSL_PAGES_4K};
    bool any = settings.pages == HSL_PAGES_ANY;
    size_t count = any ? 2 : hsl_os_page_kinds(settings.pages, settings.reserve, kinds);
    int result = reserve_kind(region, kinds[0], error);

    for (size_t i = 1; result != 0 && i < count; i++) {
        result = reserve_kind(region, kinds[i], error);
        if (result == 0 && any)
            hsl_warn("using base pages: %s", error->message);
    }
    return result;
}

static int map_unpopulated(struct hsl_region *region, struct hsl_error *error)
{
    int result = hsl_os_map(region, settings.reserve,
                            settings.pages == HSL_PAGES_4K ? HSL_PAGES_4K : HSL_PAGES_THP,
                            settings.node, error);

    if (result == 0)
        madvise(region->address, min_size(region->bytes, SMALL_START_BYTES), MADV_NOHUGEPAGE);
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
    hsl_process.heap.pid = 1;
    hsl_heap_format(&hsl_process.heap, &region, seed, false);
    result = hsl_thread_choose(&hsl_process.heap, inherit_heap, error);
    if (result == 0)
        hsl_process.region = region;
    if (hsl_process.prefaulted)
        hsl_os_warm_code();
    return result;
}

void hsl_process_start(void)
{
    static bool tried;
    struct hsl_error error;
    int saved_errno = errno;

    if (tried || environ == NULL)
        return;
    tried = true;
    if (hsl_settings_read(&settings, &error) != 0)
        hsl_refuse("%s", error.message);
    const char *named = name_in(settings.prefault);
    bool is_command = settings.command == 0 || settings.command == getpid();

    hsl_record_open(settings.report, named != NULL ? named : file_name(), is_command);
    hsl_process.prefaulted = settings.prefault != NULL ? named != NULL : is_command;
    hsl_glibc();
    if (make_heap(&error) != 0) {
        if (hsl_process.prefaulted)
            hsl_refuse("%s", error.message);
        if (settings.report < 0)
            hsl_warn("using glibc's memory: %s", error.message);
    }
    hsl_record_ready();
    fstat(STDERR_FILENO, &first_stderr);
    hsl_process.started = true;
    errno = saved_errno;
}

/* setenv() allocates, and may be what called malloc, so it cannot be part of the start. */
__attribute__((constructor)) static void on_load(void)
{
    char pid[16];

    hsl_process_start();
    if (hsl_process.started && settings.command == 0) {
        snprintf(pid, sizeof(pid), "%d", getpid());
        hsl_glibc()->setenv(COMMAND_VARIABLE, pid, 1);
    }
}
