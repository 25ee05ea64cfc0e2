/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/supplied.h"

#include <errno.h>

#include "os/reserve.h"

int hsl_os_make_present(void *address, size_t bytes, struct backing *backing,
                        struct hsl_error *error)
{
    int result = hsl_os_inspect(address, bytes, backing, error);

    if (result != 0)
        return result;
    result = hsl_os_touch(address, bytes, backing->page_size);
    if (result == -EFAULT)
        return hsl_error_set(error, ENOMEM,
                             "the kernel has no pages for the %s at %p: its file is too short, or "
                             "its file system, hugepage pool or cgroup is full",
                             SIZE_TEXT(bytes), address);
    if (result != 0)
        return hsl_error_system(error, -result, "populate the %s at %p", SIZE_TEXT(bytes), address);
    /* Only present pages show whether they are transparent hugepages. */
    return backing->pages == HSL_PAGES_4K ? hsl_os_inspect(address, bytes, backing, error) : 0;
}

int hsl_os_describe(const struct hsl_memory *memory, struct hsl_region *region, bool *shared,
                    struct hsl_error *error)
{
    struct backing backing;
    uint64_t nodes;
    int result = hsl_os_make_present(memory->address, memory->bytes, &backing, error);

    if (result != 0)
        return result;
    *shared = backing.shared;
    *region = (struct hsl_region){.address = memory->address,
                                  .bytes = memory->bytes,
                                  .page_size = backing.page_size,
                                  .pages = backing.pages,
                                  .bound = hsl_os_is_bound(memory->address),
                                  .supplied = true,
                                  .user = memory->user};
    result = hsl_os_locate(region, &nodes, error);
    if (result != 0)
        return result;
    region->node = __builtin_ctzll(nodes);
    if (!is_power_of_two(nodes))
        return hsl_error_set(error, EINVAL,
                             "the %s at %p lie on node %d and on others; bind them to one node "
                             "with mbind(), or supply a range for each node",
                             SIZE_TEXT(memory->bytes), memory->address, region->node);
    return 0;
}
