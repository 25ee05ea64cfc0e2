/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands between a command and its caller, so that neither notices. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/text.h"
#include "run.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

/* Writes a byte to `failure` if the command does not start. */
static _Noreturn void execute(char **command, pid_t parent, int failure)
{
    char pid[16];

    /* SIGKILL is the one signal that the parent cannot pass on. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    snprintf(pid, sizeof(pid), "%d", getpid());
    if (getppid() == parent && setenv(COMMAND_VARIABLE, pid, 1) == 0)
        execvp(command[0], command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;

    warn("cannot run %s", command[0]);
    (void)!write(failure, "", 1);
    _exit(status);
}

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A terminal signals the whole process group, but for a hang-up, which goes to a session's leader.
 */
static bool reached_command(const siginfo_t *signal, pid_t command)
{
    int number = signal->si_signo;

    if (signal->si_code != SI_KERNEL)
        return signal->si_pid == command;
    return number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_stop(number) ||
           (number == SIGHUP && getsid(0) != getpid());
}

/* Takes a blocked signal's own action. */
static void suffer(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

/*
 * Stops when job control has stopped the command, so that the shell sees it. Some programs answer
 * SIGTSTP with SIGSTOP; whoever sends that one unasked will continue only the command.
 */
static void follow_stop(pid_t command, int cause, int asked)
{
    int number = is_stop(cause) ? cause : asked;

    if (number == 0)
        return;
    waitid(P_PID, command, &(siginfo_t){0}, WSTOPPED | WNOHANG);
    suffer(number);
}

/* Leaves the command unreaped. */
static void relay_signals(pid_t command, const sigset_t *all)
{
    for (int asked_stop = 0;;) {
        siginfo_t signal, state = {0};

        if (sigwaitinfo(all, &signal) < 0)
            continue;
        if (signal.si_signo != SIGCHLD && !reached_command(&signal, command))
            kill(command, signal.si_signo);
        if (is_stop(signal.si_signo))
            asked_stop = signal.si_signo;
        else if (signal.si_signo == SIGCONT)
            asked_stop = 0;
        if (waitid(P_PID, command, &state, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) != 0)
            return;
        if (state.si_code == CLD_STOPPED)
            follow_stop(command, state.si_status, asked_stop);
        else if (state.si_pid != 0)
            return;
    }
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
    struct sigaction on_child;
    sigset_t all, blocked;
    int failure[2];
    char path[32], byte;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &blocked);
    /* While SIGCHLD is ignored, there is no exit status to wait for. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);

    int64_t start = monotonic_ns();
    pid_t self = getpid(), child = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;

    if (child < 0)
        err(EXIT_REFUSED, "cannot start a process");
    if (child == 0) {
        sigaction(SIGCHLD, &on_child, NULL);
        sigprocmask(SIG_SETMASK, &blocked, NULL);
        execute(command, self, failure[1]);
    }
    close(failure[1]);
    outcome.executed = read(failure[0], &byte, 1) == 0;
    /* Or the other end of a pipe would not see the command close it. */
    run_close_all_but(STDERR_FILENO, -1);

    relay_signals(child, &all);
    outcome.wall_ns = monotonic_ns() - start;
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
    suffer(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
