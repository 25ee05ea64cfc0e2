/* SPDX-License-Identifier: BSD-3-Clause */
/* Each signal reaches the command once, whether it was sent to this process or to both. */
#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

/* systemd signals the main process and then the rest of its cgroup; timeout(1) does the like. */
#define OTHER_TARGETS_WAIT_US 25000

static const struct timespec profile_period = {.tv_sec = 2};

static sigset_t set_of(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    return one;
}

bool run_take_signal(int number, siginfo_t *info)
{
    sigset_t one = set_of(number);

    return sigtimedwait(&one, info, &(struct timespec){0}) == number;
}

void run_suffer(int number)
{
    sigset_t one = set_of(number);

    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_pending(int number)
{
    sigset_t pending;

    sigpending(&pending);
    return sigismember(&pending, number);
}

/* SIGCONT and the stop signals discard each other while pending, in the witness too. */
static bool is_overtaken(int number)
{
    if (number == SIGCONT)
        return is_pending(SIGTSTP) || is_pending(SIGTTIN) || is_pending(SIGTTOU);
    return is_stop(number) && is_pending(SIGCONT);
}

static bool was_sent_to_all(const siginfo_t *signal, const struct witness *witness)
{
    int number = signal->si_signo;
    bool queues = number >= SIGRTMIN, seen = run_witness_saw(witness, signal);
    siginfo_t repeat;

    /* In a queued burst only the last one waits. */
    if (!seen && !(queues && is_pending(number))) {
        usleep(OTHER_TARGETS_WAIT_US);
        seen = run_witness_saw(witness, signal);
    }
    /* Signals that do not queue may be two here and one in the witness. */
    while (seen && !queues && run_take_signal(number, &repeat))
        run_witness_saw(witness, &repeat);
    return seen;
}

static void pass_on(const siginfo_t *signal, pid_t command, const struct witness *witness)
{
    int number = signal->si_signo;
    bool to_all = was_sent_to_all(signal, witness);

    if (is_overtaken(number) || (signal->si_code <= SI_USER && signal->si_pid == command))
        return;
    /* A command that made a process group of its own would have been the leader of this one. */
    if (to_all && getpgid(command) == command)
        kill(-command, number);
    else if (!to_all && signal->si_code == SI_QUEUE)
        sigqueue(command, number, signal->si_value);
    else if (!to_all)
        kill(command, number);
}

/*
 * Stops when job control has stopped the command, so that the shell sees it. Some programs answer
 * SIGTSTP with SIGSTOP; whoever sends that one unasked will continue only the command.
 */
static void follow_stop(pid_t command, int cause, int asked)
{
    int number = is_stop(cause) ? cause : asked;

    if (number == 0 || is_overtaken(number))
        return;
    waitid(P_PID, command, &(siginfo_t){0}, WSTOPPED | WNOHANG);
    run_suffer(number);
}

void run_relay_signals(pid_t command, const struct witness *witness)
{
    sigset_t all;

    sigfillset(&all);
    for (int asked_stop = 0;;) {
        siginfo_t signal, state = {0};

        if (sigtimedwait(&all, &signal, run_profile_is_open() ? &profile_period : NULL) < 0) {
            if (errno == EAGAIN)
                run_profile_refresh();
            continue;
        }
        if (signal.si_signo != SIGCHLD)
            pass_on(&signal, command, witness);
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
