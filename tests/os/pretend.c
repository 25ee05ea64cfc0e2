/* SPDX-License-Identifier: BSD-3-Clause */
#include "pretend.h"

#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "heaps.h"

static bool write_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    return file != NULL && fputs(text, file) >= 0 && fclose(file) == 0;
}

static bool become_root_of_user_namespace(void)
{
    char user[32], group[32];

    snprintf(user, sizeof(user), "0 %u 1", geteuid());
    snprintf(group, sizeof(group), "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_text("/proc/self/uid_map", user) &&
           write_text("/proc/self/setgroups", "deny") && write_text("/proc/self/gid_map", group);
}

static bool cover(const char *directory)
{
    return (unshare(CLONE_NEWNS) == 0 || become_root_of_user_namespace()) &&
           mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("none", directory, "tmpfs", 0, NULL) == 0;
}

static void try_covering(void *unused)
{
    (void)unused;
    _exit(!cover("/proc"));
}

void need_mount_namespace(void)
{
    if (child_wait(child_start(try_covering, NULL)) != 0)
        skip_because("this user may not make a mount namespace");
}

void pretend_empty(const char *directory)
{
    require(cover(directory));
}

void pretend_file(const char *path, const char *format, ...)
{
    char directory[256], text[512];
    va_list arguments;

    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        snprintf(directory, sizeof(directory), "%.*s", (int)(slash - path), path);
        mkdir(directory, 0755);
    }
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    require(write_text(path, text));
}

void pretend_pod(bool hugetlb_accounting)
{
    pretend_empty("/sys/fs/cgroup");
    pretend_empty("/proc");
    pretend_file("/proc/thread-self/cgroup", "0::/pod/server\n");
    pretend_file("/proc/thread-self/mounts",
                 "cgroup2 /sys/fs/cgroup cgroup2 rw,nosuid,nsdelegate,memory_recursiveprot%s 0 0\n",
                 hugetlb_accounting ? ",memory_hugetlb_accounting" : "");
    pretend_file("/sys/fs/cgroup/pod/server/memory.max", "max\n");
    pretend_file("/sys/fs/cgroup/pod/memory.max", "%zu\n", 64 * MIB);
    /* 6 MiB are hugepages, which memory.stat does not show in the first kernels that charge them.
     */
    pretend_file("/sys/fs/cgroup/pod/memory.current", "%zu\n", 48 * MIB);
    pretend_file("/sys/fs/cgroup/pod/memory.stat", "anon %zu\ninactive_file %zu\n", 2 * MIB,
                 40 * MIB);
}

void pretend_arm_pools(void)
{
    static const size_t sizes[] = {2 * MIB, 512 * MIB, 16 * GIB};
    glob_t node_pools = {0};
    char path[128];

    pretend_empty("/sys/kernel/mm");
    glob("/sys/devices/system/node/node*/hugepages", 0, NULL, &node_pools);
    for (size_t i = 0; i < node_pools.gl_pathc; i++)
        pretend_empty(node_pools.gl_pathv[i]);
    globfree(&node_pools);
    pretend_file("/sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never\n");
    pretend_file("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "%zu\n", 512 * MIB);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%zukB/%s_hugepages",
                 sizes[i / 2] / KIB, i % 2 == 0 ? "nr" : "free");
        pretend_file(path, "%d\n", sizes[i / 2] == 512 * MIB ? 2 : 0);
    }
}
