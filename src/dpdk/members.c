/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which joined processes are alive. Each holds a record lock on its slot's byte of a file in EAL's
 * runtime directory. The kernel drops the lock once the process's last thread is gone, reaped or
 * not, and a forked child never has it. A pid tells none of this: it is reused, a zombie keeps it,
 * and in another container it means another process.
 *
 * The byte after the slots is the gate. A joining process shares it from before it looks for the
 * heap until it has a slot, and the creator has it alone while it makes or frees the directory. So
 * nobody reads a directory that is going, or enters after the creator has found the slots empty.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_eal.h>

#include "dpdk/adapter.h"

#define GATE HSL_DPDK_MAX_SECONDARIES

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

static bool lock_byte(const struct hsl_dpdk *dpdk, int command, int byte, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    int result;

    while ((result = fcntl(dpdk->lock_file, command, &range)) != 0 && errno == EINTR)
        continue;
    return result == 0;
}

static bool set_lock(const struct hsl_dpdk *dpdk, int slot, short type)
{
    return lock_byte(dpdk, F_SETLK, slot, type);
}

static int ignore_message(const struct rte_mp_msg *message __rte_unused,
                          const void *peer __rte_unused)
{
    return 0;
}

/*
 * With --in-memory or --no-shconf there are no secondaries, and the runtime directory may be absent
 * or be another program's too. EAL shows that only by refusing its calls between processes.
 */
static bool eal_is_shared(void)
{
    const char *probe = "hugeslab_probe";

    if (rte_mp_action_register(probe, ignore_message) != 0)
        return rte_errno != ENOTSUP;
    rte_mp_action_unregister(probe);
    return true;
}

int hsl_dpdk_gate_take(struct hsl_dpdk *dpdk, enum gate_use use, struct hsl_error *error)
{
    if (dpdk->lock_file < 0 && !eal_is_shared())
        return 0;

    int result = open_lock_file(dpdk, error);

    if (result != 0 || lock_byte(dpdk, use == GATE_TO_DESTROY ? F_SETLK : F_SETLKW, GATE,
                                 use == GATE_TO_JOIN ? F_RDLCK : F_WRLCK))
        return result;
    if (errno == EAGAIN || errno == EACCES)
        return hsl_error_set(error, EBUSY, "another process is joining heap %s", dpdk->name);
    return hsl_error_set(error, errno, "cannot lock heap %s: %s", dpdk->name, strerror(errno));
}

void hsl_dpdk_gate_release(const struct hsl_dpdk *dpdk)
{
    if (dpdk->lock_file >= 0)
        set_lock(dpdk, GATE, F_UNLCK);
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

/* Returns how many had died. `*alive` becomes the pid of one that has not. */
static int recover(struct hsl_dpdk *dpdk, struct hsl_recovery *total, int *alive)
{
    struct directory *directory = dpdk->directory;
    int deaths = 0;

    for (int slot = 0; slot < HSL_DPDK_MAX_SECONDARIES; slot++) {
        struct member *member = &directory->members[slot];

        if (slot == dpdk->member || member->pid == 0)
            continue;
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
    int result = hsl_dpdk_lock_heap(dpdk, error);

    if (result != 0)
        return result;
    result = recover(dpdk, total != NULL ? total : &unwanted, &alive);
    pthread_mutex_unlock(&hsl_dpdk_lock);
    return result;
}

/* On success the gate stays shut. */
int hsl_dpdk_members_check_gone(struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    struct hsl_recovery unwanted = {0};
    int alive = 0;
    int result = hsl_dpdk_gate_take(dpdk, GATE_TO_DESTROY, error);

    if (result != 0)
        return result;
    recover(dpdk, &unwanted, &alive);
    if (alive == 0)
        return 0;
    hsl_dpdk_gate_release(dpdk);
    return hsl_error_set(error, EBUSY, "process %d still uses heap %s", alive, dpdk->name);
}
