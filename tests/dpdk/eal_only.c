/* SPDX-License-Identifier: BSD-3-Clause */
/* A DPDK program that links no mempool library. */
#include <rte_eal.h>

int main(int argc, char **argv)
{
    return rte_eal_init(argc, argv) < 0 || rte_eal_cleanup() != 0;
}
