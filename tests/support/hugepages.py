# SPDX-License-Identifier: BSD-3-Clause
"""hugepages.py COUNT PAGE_KIB: exits with 0 if this process can have so many hugepages."""

import errno
import mmap
import sys

MAP_HUGETLB, MAP_HUGE_SHIFT, MADV_POPULATE_WRITE = 0x40000, 26, 23


def can_take(count, page_size=2 << 20):
    """Takes them to find out: a cgroup can withhold pages that the host has free."""
    flags = mmap.MAP_PRIVATE | MAP_HUGETLB | (page_size.bit_length() - 1) << MAP_HUGE_SHIFT
    try:
        pages = mmap.mmap(-1, count * page_size, flags)
    except OSError:
        return False
    with pages:
        try:
            pages.madvise(MADV_POPULATE_WRITE)
        except OSError as error:
            return error.errno == errno.EINVAL  # the kernel is too old to tell
    return True


if __name__ == "__main__":
    sys.exit(not can_take(int(sys.argv[1]), int(sys.argv[2]) << 10))
