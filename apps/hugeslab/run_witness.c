/* SPDX-License-Identifier: BSD-3-Clause */
/* A signal does not tell whether it was sent to one process or to many. A bystander can. */
#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

/* The default follows ulimit -s, and may not fit under ulimit -v. */
#define STACK_BYTES (256 * KIB)

/* Signals stay blocked and pending here until `hugeslab run` asks about one. */
static void *answer(void *context)
{
    int socket = (int)(intptr_t)context;
    siginfo_t asked, got;

    while (TEMP_FAILURE_RETRY(recv(socket, &asked, sizeof(asked), 0)) == sizeof(asked)) {
        bool same = false;

        while (!same && run_take_signal(asked.si_signo, &got))
            same = got.si_code == asked.si_code && got.si_pid == asked.si_pid;
        send(socket, &same, sizeof(same), 0);
    }
    _exit(0);
}

/*
 * A signal for everything called "hugeslab", as from pkill or pidof, must not pass for one that the
 * command got too. A process whose first thread has ended shows no command line and no executable.
 */
static _Noreturn void become_witness(int socket)
{
    pthread_attr_t attributes;
    pthread_t thread;

    prctl(PR_SET_NAME, "signal-witness");
    run_close_all_but(socket, -1);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, answer, (void *)(intptr_t)socket) != 0)
        answer((void *)(intptr_t)socket);
    /* pthread_exit() would need a library for unwinding. */
    syscall(SYS_exit, 0);
    __builtin_unreachable();
}

struct witness run_witness_start(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return (struct witness){-1, -1};
    pid_t pid = fork();

    if (pid == 0)
        become_witness(ends[1]);
    close(ends[1]);
    return (struct witness){pid, ends[0]};
}

bool run_witness_saw(const struct witness *witness, const siginfo_t *signal)
{
    siginfo_t state = {0};
    bool same = false;

    /* SIGSTOP may have gone to the group, and SIGCONT to this process alone. */
    if (witness->pid > 0 && waitid(P_PID, witness->pid, &state, WSTOPPED | WNOHANG) == 0 &&
        state.si_pid != 0)
        kill(witness->pid, SIGCONT);
    if (send(witness->socket, signal, sizeof(*signal), MSG_NOSIGNAL) > 0)
        TEMP_FAILURE_RETRY(recv(witness->socket, &same, sizeof(same), 0));
    return same;
}

void run_witness_end(const struct witness *witness)
{
    if (witness->pid > 0 && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
}
