/* SPDX-License-Identifier: BSD-3-Clause */
/* What the host says about itself. Only reads. */
#include <errno.h>
#include <hwloc.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "doctor.h"
#include "os/inspect.h"
#include "os/supply.h"

static json_t *cpu_list(const struct topology *topology, int node)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    char *text = NULL;

    for (unsigned cpu = 0; cpu < HSL_MAX_CPUS; cpu++) {
        if (topology->node_of_cpu[cpu] == node)
            hwloc_bitmap_set(cpus, cpu);
    }
    hwloc_bitmap_list_asprintf(&text, cpus);
    json_t *list = json_string(text);

    free(text);
    hwloc_bitmap_free(cpus);
    return list;
}

static json_t *limit_or_null(size_t bytes)
{
    return bytes > INT64_MAX ? json_null() : json_integer((json_int_t)bytes);
}

static json_t *pool_counts(int node, size_t page_size)
{
    struct hugepage_pool pool;

    if (hsl_os_hugepages(node, page_size, &pool) != 0)
        return json_null();
    return json_pack("{s:I, s:I}", "total", (json_int_t)pool.total, "free", (json_int_t)pool.free);
}

static json_t *hugetlb_limit(int node, size_t page_size)
{
    (void)node;
    return limit_or_null(hsl_os_hugetlb_limit(page_size).bytes);
}

/* A member for 2M and 1G, and for each other size that the kernel has, smallest first. */
static json_t *by_page_size(json_t *(*describe)(int node, size_t page_size), int node)
{
    json_t *members = json_object();
    struct hugepage_pool pool;

    for (size_t i = HUGETLB_SIZES; i-- > 0;) {
        size_t size = hsl_hugetlb_sizes[i];

        if (size == HUGE_PAGE || size == GIB || hsl_os_hugepages(HSL_NODE_ANY, size, &pool) == 0)
            json_object_set_new(members, hsl_os_hugetlb_label(size).text, describe(node, size));
    }
    return members;
}

static json_t *survey_nodes(const struct topology *topology)
{
    json_t *nodes = json_array();

    for (int node = 0; node < HSL_MAX_NODES; node++) {
        if (has_node(topology->nodes, node))
            json_array_append_new(nodes, json_pack("{s:i, s:o, s:i, s:o}", "node", node, "cpus",
                                                   cpu_list(topology, node), "served_by",
                                                   topology->served_by[node], "hugepages",
                                                   by_page_size(pool_counts, node)));
    }
    return nodes;
}

static bool may_lock_any_amount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

static void survey_memlock(json_t *report, size_t total)
{
    struct rlimit limit = {0};
    struct hsl_error note;

    getrlimit(RLIMIT_MEMLOCK, &limit);
    json_object_set_new(report, "memlock_limit", limit_or_null(limit.rlim_cur));
    if (limit.rlim_cur >= total || may_lock_any_amount())
        return;
    hsl_error_set(&note, ENOMEM,
                  "the memlock limit is %s; a heap does not need it, but registering %s with "
                  "io_uring or VFIO does; raise it in the calling shell with:\n"
                  "  sudo prlimit --pid $$ --memlock=%zu",
                  SIZE_TEXT(limit.rlim_cur), SIZE_TEXT(total), total);
    doctor_add_problem(report, false, note.message);
}

static void survey_io_uring(json_t *report)
{
    int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}), code = errno;
    struct hsl_error note;
    size_t disabled = 0;

    json_object_set_new(report, "io_uring", json_boolean(ring >= 0));
    if (ring >= 0) {
        close(ring);
        return;
    }
    hsl_file_number("/proc/sys/kernel", "io_uring_disabled", &disabled);
    hsl_error_set(&note, code, "io_uring, which only hugeslab-uring needs, is refused (%s); %s",
                  strerror(code),
                  disabled != 0
                      ? "switch it on with:\n  sysctl kernel.io_uring_disabled=0"
                      : "if a container's seccomp profile is the cause, use one that allows "
                        "io_uring_setup, _enter and _register:\n"
                        "  docker run --security-opt seccomp=PROFILE.json ...");
    doctor_add_problem(report, false, note.message);
}

void doctor_survey(json_t *report, const struct topology *topology, size_t need)
{
    bool numa_allowed = hsl_os_numa_allowed();
    struct hsl_error note;

    json_object_update_new(
        report,
        json_pack("{s:o, s:s, s:o, s:o, s:b, s:b}", "nodes", survey_nodes(topology), "thp",
                  hsl_os_thp_mode(), "hugetlb_cgroup_limit",
                  by_page_size(hugetlb_limit, HSL_NODE_ANY), "memory_cgroup_limit",
                  limit_or_null(hsl_os_memory_limit().bytes), "memory_cgroup_limits_hugetlb",
                  hsl_os_memory_limit_on_hugetlb().bytes != SIZE_MAX, "numa_calls", numa_allowed));
    if (hsl_os_check_thp(&note) != 0)
        doctor_add_problem(report, false, note.message);
    if (!numa_allowed)
        doctor_add_problem(report, false,
                           "the NUMA calls are denied, so memory cannot be bound to a node, which "
                           "matters if there are several; in a container, allow them with:\n"
                           "  docker run --cap-add SYS_NICE ...");
    survey_memlock(report, need * __builtin_popcountll(topology->wanted));
    survey_io_uring(report);
}
