/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which joined processes are alive. Each holds a record lock on its slot's byte of a file in EAL's
 * runtime directory. The kernel drops the lock once the process's last thread is gone, reaped or
 * not, and a forked child never has it. A pid tells none of this: it is reused, a zombie keeps it,
 * and in another container it means another process.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_eal.h>

#include "dpdk/adapter.h"

/* One descriptor for good: closing any would drop all of this process's locks on the file. */
static int open_lock_file(struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    char path[PATH_MAX];

    if (dpdk->lock_file >= 0)
        return 0;
    snprintf(path, sizeof(path), "%s/hugeslab.%s.lock", rte_eal_get_runtime_dir(), dpdk->name);
    dpdk->lock_file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (dpdk->lock_file < 0)
        return hsl_error_set(error, errno, "cannot open %s: %s", path, strerror(errno));
    return 0;
}

static bool set_lock(const struct hsl_dpdk *dpdk, int slot, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};

    return fcntl(dpdk->lock_file, F_SETLK, &range) == 0;
}

static void clear(struct member *member)
{
    member->owner = 0;
    member->pid = 0;
}

/* The pid, unless another has it. Each stores its own before it looks, so one of two will see. */
static int unique_owner(const struct directory *directory, int slot)
{
    int pid = directory->members[slot].pid;
    bool taken = pid == directory->creator_pid;

    for (int other = 0; other < HSL_DPDK_MAX_SECONDARIES; other++)
        taken |= other != slot && directory->members[other].pid == pid;
    return taken ? pid | (slot + 1) << PID_BITS : pid;
}

int hsl_dpdk_members_enter(struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    int result = open_lock_file(dpdk, error);

    if (result != 0)
        return result;
    for (int slot = 0; slot < HSL_DPDK_MAX_SECONDARIES; slot++) {
        struct member *member = &dpdk->directory->members[slot];

        if (member->pid != 0 || !set_lock(dpdk, slot, F_WRLCK))
            continue;
        if (member->pid == 0) {
            member->pid = dpdk->pid;
            member->owner = unique_owner(dpdk->directory, slot);
            dpdk->member = slot;
            return 0;
        }
        set_lock(dpdk, slot, F_UNLCK);
    }
    return hsl_error_set(error, EMFILE,
                         "%d processes have joined heap %s; if some are dead, call "
                         "hsl_dpdk_recover() in the primary",
                         HSL_DPDK_MAX_SECONDARIES, dpdk->name);
}

void hsl_dpdk_members_leave(struct hsl_dpdk *dpdk)
{
    if (dpdk->member >= 0)
        clear(&dpdk->directory->members[dpdk->member]);
    if (dpdk->lock_file >= 0)
        close(dpdk->lock_file);
}

/* Returns how many had died, or -errno. `*alive` becomes the pid of one that has not. */
static int recover(struct hsl_dpdk *dpdk, struct hsl_recovery *total, int *alive,
                   struct hsl_error *error)
{
    struct directory *directory = dpdk->directory;
    int deaths = 0;

    for (int slot = 0; slot < HSL_DPDK_MAX_SECONDARIES; slot++) {
        struct member *member = &directory->members[slot];

        if (slot == dpdk->member || member->pid == 0)
            continue;

        int result = open_lock_file(dpdk, error);

        if (result != 0)
            return result;
        if (!set_lock(dpdk, slot, F_WRLCK)) {
            *alive = member->pid;
            continue;
        }
        if (member->owner != 0) {
            struct hsl_recovery found = hsl_heap_recover(dpdk->heap, member->owner);

            total->lcores += found.lcores;
            total->recovered += found.recovered;
            total->in_use += found.in_use;
            directory->deaths_in_use += found.in_use;
            directory->deaths++;
            deaths++;
        }
        clear(member);
        set_lock(dpdk, slot, F_UNLCK);
    }
    return deaths;
}

int hsl_dpdk_recover(struct hsl_dpdk *dpdk, struct hsl_recovery *total, struct hsl_error *error)
{
    struct hsl_recovery unwanted = {0};
    int alive;

    pthread_mutex_lock(&hsl_dpdk_lock);
    int result = recover(dpdk, total != NULL ? total : &unwanted, &alive, error);
    pthread_mutex_unlock(&hsl_dpdk_lock);
    return result;
}

int hsl_dpdk_members_check_gone(struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    struct hsl_recovery unwanted = {0};
    int alive = 0;
    int result = recover(dpdk, &unwanted, &alive, error);

    if (alive != 0)
        return hsl_error_set(error, EBUSY, "process %d still uses heap %s", alive, dpdk->name);
    return result < 0 ? result : 0;
}
