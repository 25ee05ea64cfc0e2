/* SPDX-License-Identifier: BSD-3-Clause */
/* The two system calls that src/os takes from libnuma, which reads files and allocates as it loads.
 */
#include <numaif.h>
#include <sys/syscall.h>
#include <unistd.h>

long mbind(void *start, unsigned long bytes, int mode, const unsigned long *nodes,
           unsigned long node_bits, unsigned flags)
{
    return syscall(SYS_mbind, start, bytes, (long)mode, nodes, node_bits, (long)flags);
}

long get_mempolicy(int *mode, unsigned long *nodes, unsigned long node_bits, void *address,
                   unsigned flags)
{
    return syscall(SYS_get_mempolicy, mode, nodes, node_bits, address, (long)flags);
}
