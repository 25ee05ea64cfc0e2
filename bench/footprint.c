/* SPDX-License-Identifier: BSD-3-Clause */
#include "footprint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "adapter.h"

#define SAMPLED_OBJECTS 64
#define SMAPS_BYTES (4 * MIB)

static size_t harness_bytes;

void *harness_alloc(size_t bytes)
{
    const size_t huge = 2 * MIB;

    bytes = align_up(bytes, huge);
    /* The inaccessible margins keep the kernel from merging this with an allocator's mapping. */
    char *range = mmap(NULL, bytes + 2 * huge, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = (char *)align_up((uintptr_t)range + 1, huge);

    if (range == MAP_FAILED || mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0)
        worker_fail("no memory for the harness's %zu MiB: %s", bytes / MIB, strerror(errno));
    madvise(start, bytes, MADV_HUGEPAGE);
    __atomic_fetch_add(&harness_bytes, bytes, __ATOMIC_RELAXED);
    return memset(start, 0, bytes);
}

void *pages_map(size_t bytes, enum hsl_pages pages)
{
    int huge = pages == HSL_PAGES_2M ? MAP_HUGETLB | 21 << MAP_HUGE_SHIFT : 0;
    size_t slack = huge != 0 ? 0 : 2 * MIB;
    void *range = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | huge, -1, 0);
    void *start = (void *)align_up((uintptr_t)range, 2 * MIB);

    if (range == MAP_FAILED)
        return NULL;
    /* A cgroup may withhold pages that could be mapped. Linux before 5.14 says EINVAL. */
    if (madvise(start, bytes, MADV_POPULATE_WRITE) == 0)
        return start;
    if (errno == EINVAL)
        return memset(start, 0, bytes);
    munmap(range, bytes + slack);
    return NULL;
}

/* Not through stdio, whose buffers would come from the allocator under test. */
static char *smaps_read(void)
{
    static char *text;
    size_t length = 0;
    ssize_t got;
    int file = open("/proc/self/smaps", O_RDONLY | O_CLOEXEC);

    if (file < 0)
        worker_fail("/proc/self/smaps: %s", strerror(errno));
    if (text == NULL)
        text = harness_alloc(SMAPS_BYTES);
    while ((got = read(file, text + length, SMAPS_BYTES - 1 - length)) > 0)
        length += got;
    close(file);
    text[length] = '\0';
    return text;
}

static size_t field(const char *mapping, const char *name)
{
    const char *line = strstr(mapping, name);

    return line == NULL ? 0 : strtoull(line + strlen(name), NULL, 10) * KIB;
}

static enum hsl_pages pages_of(const char *mapping)
{
    if (2 * field(mapping, "\nAnonHugePages:") > field(mapping, "\nRss:"))
        return HSL_PAGES_THP;
    return pages_of_size(field(mapping, "\nKernelPageSize:"));
}

struct footprint footprint_read(void *const *objects, size_t count)
{
    struct footprint footprint = {0};
    size_t found[HSL_PAGES_ANY] = {0};
    char *mapping = smaps_read();

    /* VmFlags is the last line of each mapping. */
    for (char *last; (last = strstr(mapping, "\nVmFlags:")) != NULL;
         mapping = strchrnul(last + 1, '\n')) {
        char *dash;
        uintptr_t start = strtoull(mapping, &dash, 16);
        uintptr_t end = strtoull(dash + 1, NULL, 16);

        *last = '\0';
        footprint.resident +=
            field(mapping, strstr(mapping, "/memfd:") ? "\nRss:" : "\nAnonymous:") +
            field(mapping, "\nShared_Hugetlb:") + field(mapping, "\nPrivate_Hugetlb:");
        for (size_t i = 0; i < count; i += divide_up(count, SAMPLED_OBJECTS)) {
            if ((uintptr_t)objects[i] >= start && (uintptr_t)objects[i] < end)
                found[pages_of(mapping)]++;
        }
    }
    for (size_t kind = 0; kind < COUNT_OF(found); kind++)
        footprint.pages |= (found[kind] * 8 >= min_size(count, SAMPLED_OBJECTS)) << kind;
    footprint.resident -= min_size(harness_bytes, footprint.resident);
    return footprint;
}

void footprint_name_pages(unsigned pages, char *name, size_t size)
{
    size_t length = 0;

    name[0] = '\0';
    for (enum hsl_pages kind = HSL_PAGES_2M; kind <= HSL_PAGES_4K; kind++) {
        if (pages & 1u << kind)
            length += snprintf(name + length, size - length, "%s%s", length > 0 ? "+" : "",
                               hsl_pages_name(kind));
    }
}
