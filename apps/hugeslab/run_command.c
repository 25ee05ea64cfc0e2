/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands between a command and its caller, so that neither notices. */
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/text.h"
#include "run.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

#ifndef SYS_close_range
#define SYS_close_range 436 /* on every architecture */
#endif

/* Returns only if the command does not start, with the exit status for that. */
static int execute(char **command)
{
    char pid[16];

    snprintf(pid, sizeof(pid), "%d", getpid());
    if (setenv(COMMAND_VARIABLE, pid, 1) == 0)
        execvp(command[0], command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;

    warn("cannot run %s", command[0]);
    return status;
}

void run_without_report(char **command, const char *action)
{
    warn("there will be no report: cannot %s", action);
    unsetenv(REPORT_VARIABLE);
    exit(execute(command));
}

/* What the caller set up, which the command inherits. */
struct signal_state {
    sigset_t blocked;
    struct sigaction on_child;
};

static void restore(const struct signal_state *state)
{
    sigaction(SIGCHLD, &state->on_child, NULL);
    sigprocmask(SIG_SETMASK, &state->blocked, NULL);
}

/* Waits for a byte from `parent`, and answers with one if the command does not start. */
static _Noreturn void become_command(char **command, const struct signal_state *state, int parent)
{
    char byte;

    /* SIGKILL is the one signal that the parent cannot pass on. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(parent, &byte, 1) != 1)
        _exit(EXIT_REFUSED);
    restore(state);
    int status = execute(command);

    (void)!write(parent, "", 1);
    _exit(status);
}

/* Before Linux 5.9 there is no call for it, and only the limit says how high descriptors go. */
static void close_between(int first, int last)
{
    if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
        return;
    for (long file = first, end = sysconf(_SC_OPEN_MAX); file <= last && file < end; file++)
        close((int)file);
}

void run_close_all_but(int one, int other)
{
    int low = one < other ? one : other, high = one < other ? other : one;

    close_between(0, low - 1);
    close_between(low + 1, high - 1);
    close_between(high + 1, INT_MAX);
}

struct outcome run_command(char **command)
{
    struct outcome outcome = {0};
    struct signal_state state;
    sigset_t all;
    int ends[2];
    char path[32], byte;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &state.blocked);
    /* While SIGCHLD is ignored, there is no exit status to wait for. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &state.on_child);
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;

    if (child < 0) {
        restore(&state);
        run_without_report(command, "start a process (see ulimit -u and -n)");
    }
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0)
        become_command(command, &state, ends[1]);
    /* After the fork, so that the command has whatever the witness has; and before it runs. */
    struct witness witness = run_witness_start();
    int64_t start = monotonic_ns();

    outcome.executed = write(ends[0], "", 1) == 1 && read(ends[0], &byte, 1) == 0;
    /* Or the other end of a pipe would not see the command close it. */
    run_close_all_but(STDERR_FILENO, witness.socket);

    run_relay_signals(child, &witness);
    outcome.wall_ns = monotonic_ns() - start;
    run_witness_end(&witness);
    snprintf(path, sizeof(path), "/proc/%d/comm", child);
    hsl_file_line(path, outcome.last_task, sizeof(outcome.last_task));
    if (wait4(child, &outcome.status, 0, &outcome.usage) != child)
        err(EXIT_REFUSED, "cannot wait for %s", command[0]);
    return outcome;
}

int run_pass_status(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    /* A core of this process would overwrite the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    run_suffer(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
