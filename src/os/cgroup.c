/* SPDX-License-Identifier: BSD-3-Clause */
/* Limits of cgroups, version 1 or 2, mounted where systemd and container runtimes put them. */
#include <stdio.h>
#include <stdlib.h>

#include "os/supply.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
/* Version 1 writes "no limit" as a number near 2^63. */
#define NO_LIMIT ((size_t)1 << 62)

struct search {
    const char *controller;
    const char *prefix; /* of its files */
    struct cgroup_limit tightest;
};

static size_t room(size_t bytes, size_t used)
{
    return bytes - min_size(bytes, used);
}

static bool find_accounting(char *line, void *found)
{
    *(bool *)found = strstr(line, " cgroup2 ") && strstr(line, ",memory_hugetlb_accounting");
    return !*(bool *)found;
}

/* An option of the version 2 hierarchy, from Linux 6.7 on. */
static bool hugetlb_counts_as_memory(void)
{
    bool found = false;

    hsl_file_visit(OWN_PROC "/mounts", find_accounting, &found);
    return found;
}

struct memory_use {
    const char *prefix; /* version 1 marks the counts that include the groups below */
    size_t pinned, droppable;
};

static size_t count_among(const char *line, const char *const *keys)
{
    for (; *keys != NULL; keys++) {
        if (strncmp(line, *keys, strlen(*keys)) == 0)
            return strtoull(line + strlen(*keys), NULL, 10);
    }
    return 0;
}

static bool add_memory_use(char *line, void *context)
{
    static const char *const pinned[] = {"anon ", "rss ", "shmem ", "hugetlb ", NULL};
    static const char *const droppable[] = {"active_file ", "inactive_file ", "slab_reclaimable ",
                                            NULL};
    struct memory_use *use = context;

    if (strncmp(line, use->prefix, strlen(use->prefix)) == 0) {
        use->pinned += count_among(line + strlen(use->prefix), pinned);
        use->droppable += count_among(line + strlen(use->prefix), droppable);
    }
    return true;
}

/* A memory cgroup's own count includes cache that the kernel would drop. */
static size_t pinned_memory(const char *directory, bool version_1)
{
    struct memory_use use = {.prefix = version_1 ? "total_" : ""};
    char path[2 * PATH_BYTES];
    size_t charged = 0;

    snprintf(path, sizeof(path), "%s/memory.stat", directory);
    hsl_file_visit(path, add_memory_use, &use);
    /* The first kernels that charge hugetlb pages show them in this total alone. */
    if (hugetlb_counts_as_memory())
        hsl_file_number(directory, "memory.current", &charged);
    return max_size(use.pinned, room(charged, use.droppable));
}

static void read_limit(struct search *search, const char *directory, const char *limit_name,
                       const char *use_name)
{
    struct cgroup_limit *tightest = &search->tightest;
    size_t bytes, used = 0;
    char name[64], use[64];

    snprintf(name, sizeof(name), "%s.%s", search->prefix, limit_name);
    if (hsl_file_number(directory, name, &bytes) != 0 || bytes >= NO_LIMIT)
        return;
    snprintf(use, sizeof(use), "%s.%s", search->prefix, use_name);
    if (strcmp(search->controller, "memory") == 0)
        used = pinned_memory(directory, strcmp(limit_name, "max") != 0);
    else
        hsl_file_number(directory, use, &used);
    if (room(bytes, used) >= room(tightest->bytes, tightest->used))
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

static struct cgroup_limit find_limit(const char *controller, const char *prefix)
{
    struct search search = {controller, prefix, {.bytes = SIZE_MAX}};

    hsl_file_visit(OWN_PROC "/cgroup", read_membership, &search);
    return search.tightest;
}

struct cgroup_limit hsl_os_hugetlb_limit(size_t page_size)
{
    char prefix[48];

    snprintf(prefix, sizeof(prefix), "hugetlb.%sB", hsl_os_hugetlb_label(page_size).text);
    return find_limit("hugetlb", prefix);
}

struct cgroup_limit hsl_os_memory_limit(void)
{
    return find_limit("memory", "memory");
}

struct cgroup_limit hsl_os_memory_limit_on_hugetlb(void)
{
    struct cgroup_limit limit = hsl_os_memory_limit();

    /* A host may have that option and keep its memory controller in version 1. */
    if (strcmp(basename(limit.file), "memory.max") == 0 && hugetlb_counts_as_memory())
        return limit;
    return (struct cgroup_limit){.bytes = SIZE_MAX};
}
