/* SPDX-License-Identifier: BSD-3-Clause */
/* Limits of cgroups, version 1 or 2, mounted where systemd and container runtimes put them. */
#include <stdio.h>

#include "os/supply.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
/* Version 1 writes "no limit" as a number near 2^63. */
#define NO_LIMIT ((size_t)1 << 62)

struct search {
    const char *controller;
    const char *prefix; /* of its files */
    bool count_use;
    struct cgroup_limit tightest;
};

static size_t room(size_t bytes, size_t used)
{
    return bytes - min_size(bytes, used);
}

static void read_limit(struct search *search, const char *directory, const char *limit_name,
                       const char *use_name)
{
    struct cgroup_limit *tightest = &search->tightest;
    size_t bytes, used = 0;
    char name[64];

    snprintf(name, sizeof(name), "%s.%s", search->prefix, use_name);
    if (search->count_use)
        hsl_file_number(directory, name, &used);
    snprintf(name, sizeof(name), "%s.%s", search->prefix, limit_name);
    if (hsl_file_number(directory, name, &bytes) != 0 || bytes >= NO_LIMIT ||
        room(bytes, used) >= room(tightest->bytes, tightest->used))
        return;
    tightest->bytes = bytes;
    tightest->used = used;
    snprintf(tightest->file, sizeof(tightest->file), "%s/%s", directory, name);
}

/* In a container the mount may be the group itself; the walk up to the mount covers that. */
static void read_groups(struct search *search, const char *mount, const char *group)
{
    char directory[PATH_BYTES];

    snprintf(directory, sizeof(directory), CGROUP_ROOT "%s%s%s", *mount ? "/" : "", mount,
             strcmp(group, "/") == 0 ? "" : group);
    for (; strlen(directory) >= strlen(CGROUP_ROOT); *strrchr(directory, '/') = '\0') {
        read_limit(search, directory, "max", "current");
        read_limit(search, directory, "rsvd.max", "rsvd.current");
        read_limit(search, directory, "limit_in_bytes", "usage_in_bytes");
        read_limit(search, directory, "rsvd.limit_in_bytes", "rsvd.usage_in_bytes");
    }
}

/* A line is "ID:CONTROLLERS:GROUP", with no controllers for version 2. */
static bool read_membership(char *line, void *context)
{
    struct search *search = context;

    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");

    if (line == NULL)
        return true;
    if (*controllers == '\0') {
        read_groups(search, "", line);
        read_groups(search, "unified", line);
    } else if (strstr(controllers, search->controller) != NULL) {
        read_groups(search, controllers, line);
    }
    return true;
}

static struct cgroup_limit find_limit(const char *controller, const char *prefix, bool count_use)
{
    struct search search = {controller, prefix, count_use, {.bytes = SIZE_MAX}};

    hsl_file_visit("/proc/self/cgroup", read_membership, &search);
    return search.tightest;
}

struct cgroup_limit hsl_os_hugetlb_limit(size_t page_size)
{
    return find_limit("hugetlb", page_size == GIB ? "hugetlb.1GB" : "hugetlb.2MB", true);
}

struct cgroup_limit hsl_os_memory_limit(void)
{
    return find_limit("memory", "memory", false);
}
