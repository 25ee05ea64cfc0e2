/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Puts the driver in DPDK's table of mempool drivers, after all the others.
 *
 * A pool names its driver by index, and each process fills its own table. A driver that registered
 * from its constructor would shift those that EAL loads later, so that a secondary without it would
 * misread every pool; and from a full table it would push the last one out. EAL has no hook for
 * "the plugins are loaded", but its scan of the vdev bus comes next, and that takes a callback.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include <rte_bus_vdev.h>
#include <rte_eal.h>
#include <rte_version.h>

#include "mempool/driver.h"

/* The plugin links no library of DPDK's, and uses those that the program has. */
#pragma weak rte_mempool_ops_table
#pragma weak rte_mempool_register_ops
#pragma weak rte_vdev_add_custom_scan

#define EAL_LIBRARY "librte_eal"

typedef int scan_hook_adder(rte_vdev_scan_callback callback, void *context);

/* Runs again whenever a device is plugged in. RTE_MEMPOOL_REGISTER_OPS would drop the result. */
static void register_once(void *context __rte_unused)
{
    static bool tried;

    if (!tried && !driver_is_registered() && rte_mempool_register_ops(&hsl_mempool_ops) < 0)
        fprintf(stderr,
                "hugeslab: DPDK's table of %d mempool drivers is full, so \"" DRIVER_NAME
                "\" is not among them; load fewer drivers\n",
                RTE_MEMPOOL_MAX_OPS_IDX);
    tried = true;
}

/* NULL in a program without the vdev bus. A shared DPDK has it beside EAL, perhaps not loaded yet.
 */
static scan_hook_adder *find_scan_hook_adder(void)
{
    char path[PATH_MAX];
    Dl_info eal;

    if (rte_vdev_add_custom_scan != NULL)
        return rte_vdev_add_custom_scan;
    /* The text lies in whichever file holds EAL, which a function's address need not. */
    if (dladdr(rte_version(), &eal) == 0)
        return NULL;

    const char *name = basename(eal.dli_fname);

    if (strncmp(name, EAL_LIBRARY ".so", strlen(EAL_LIBRARY ".so")) != 0)
        return NULL;
    snprintf(path, sizeof(path), "%.*slibrte_bus_vdev%s", (int)(name - eal.dli_fname),
             eal.dli_fname, name + strlen(EAL_LIBRARY));

    void *bus = dlopen(path, RTLD_NOW);

    return bus != NULL ? (scan_hook_adder *)dlsym(bus, "rte_vdev_add_custom_scan") : NULL;
}

/* DPDK's ABI changes with each November release. */
static int abi_of(int year, int month)
{
    return year + (month >= 11);
}

/* With no library named, the dynamic linker cannot check this. */
static bool abi_matches(void)
{
    char *end;
    int year = (int)strtol(strrchr(rte_version(), ' ') + 1, &end, 10);

    return abi_of(year, (int)strtol(end + 1, NULL, 10)) == abi_of(RTE_VER_YEAR, RTE_VER_MONTH);
}

RTE_INIT(register_last)
{
    if (rte_mempool_register_ops == NULL)
        return;
    if (!abi_matches()) {
        fprintf(stderr,
                "hugeslab: the mempool driver was built for DPDK %d.%02d and this is %s, so it is "
                "left out; build it again\n",
                RTE_VER_YEAR, RTE_VER_MONTH, rte_version());
        return;
    }

    /* EAL settles the IOVA mode just after its scan, so with one there is nothing to wait for. */
    scan_hook_adder *add_hook = rte_eal_iova_mode() == RTE_IOVA_DC ? find_scan_hook_adder() : NULL;

    if (add_hook == NULL || add_hook(register_once, NULL) != 0)
        register_once(NULL);
}
