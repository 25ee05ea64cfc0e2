/* SPDX-License-Identifier: BSD-3-Clause */
#include "process.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "footprint.h"
#include "worker.h"

/*
 * Puts a hugetlbfs that only this process sees at HUGETLBFS, inside an empty /dev in case the host
 * has no such directory. Without the privilege the host's own mount serves, if there is one; the
 * row shows the pages obtained either way.
 */
static void hugetlbfs_mount(void)
{
    if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
        mount("none", "/dev", "tmpfs", 0, NULL) == 0 && mkdir(HUGETLBFS, 0700) == 0)
        mount("none", HUGETLBFS, "hugetlbfs", 0, "pagesize=2M");
}

/* A cgroup lets a malloc map such pages, and then kills it with SIGBUS at the first touch. */
static bool hugepages_are_withheld(void)
{
    void *page = pages_map(2 * MIB, HSL_PAGES_2M);

    if (page == NULL)
        return errno == EFAULT;
    munmap(page, 2 * MIB);
    return false;
}

/* A variable that the user has set stays as it is, so that peers can be tried with other settings.
 */
static void environment_set(const struct plan *plan)
{
    struct allocator allocator = plan->allocator;

    if (allocator.settings[0] != '\0' && allocator.pages == HSL_PAGES_2M &&
        hugepages_are_withheld())
        allocator.settings[0] = '\0';
    if (strstr(allocator.settings, HUGETLBFS) != NULL)
        hugetlbfs_mount();
    for (char *rest = allocator.settings; rest != NULL && *rest != '\0';) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");

        setenv(name, value, false);
    }
    if (strcmp(allocator.adapter, "malloc") != 0)
        return;
    setenv("LD_PRELOAD", allocator.variant, true);
    if (allocator.ours) {
        char bytes[NAME_BYTES];

        snprintf(bytes, sizeof(bytes), "%zu", plan->reservation);
        setenv("HUGESLAB_RESERVE", bytes, true);
        setenv("HUGESLAB_PAGES", hsl_pages_name(allocator.pages), true);
    }
}

struct process process_start(const char *program, const struct plan *plan)
{
    int sockets[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        err(EXIT_FAILURE, "socketpair");
    pid_t pid = fork();

    if (pid < 0)
        err(EXIT_FAILURE, "fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(sockets[1], STDIN_FILENO);
        if (plan->probing)
            dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        environment_set(plan);
        execl(program, "hugeslab-bench", worker_argument(), NULL);
        warn("%s", program);
        _exit(EXIT_FAILURE);
    }
    close(sockets[1]);
    send(sockets[0], plan, sizeof(*plan), MSG_NOSIGNAL); /* a failure shows in process_receive() */
    return (struct process){.pid = pid, .socket = sockets[0]};
}

static int process_end(struct process *process)
{
    int status = 0;

    close(process->socket);
    waitpid(process->pid, &status, 0);
    process->pid = 0;
    return status;
}

bool process_receive(struct process *process, struct sample *sample)
{
    bool answered = recv(process->socket, sample, sizeof(*sample), MSG_WAITALL) == sizeof(*sample);

    if (answered && sample->error[0] == '\0')
        return true;
    int status = process_end(process);

    if (answered)
        return false;
    *sample = (struct sample){0};
    if (WIFSIGNALED(status))
        snprintf(sample->error, sizeof(sample->error), "died: %s", strsignal(WTERMSIG(status)));
    else
        snprintf(sample->error, sizeof(sample->error), "exited with %d", WEXITSTATUS(status));
    return false;
}

bool process_sample(struct process *process, struct sample *sample)
{
    send(process->socket, "", 1, MSG_NOSIGNAL);
    return process_receive(process, sample);
}

void process_stop(struct process *process)
{
    if (process->pid != 0)
        process_end(process);
}
