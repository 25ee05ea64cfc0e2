/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of `hugeslab run`. */
#ifndef HUGESLAB_RUN_H
#define HUGESLAB_RUN_H

#include <signal.h>

#include "malloc/report.h"
#include "malloc/settings.h"

struct outcome {
    int status;    /* as from waitpid() */
    bool executed; /* otherwise the reason is on stderr */
    int64_t wall_ns;
    struct rusage usage;            /* with the descendants that it waited for */
    char last_task[TASK_NAME_SIZE]; /* the kernel's name for it at the end; may be empty */
};

/* Runs the command to its end, passing signals on. Closes every descriptor but stderr. */
struct outcome run_command(char **command);

/* Says that there will be no report, as it could not do `action`, and becomes the command. */
_Noreturn void run_without_report(char **command, const char *action);

/*
 * The witness is an idle process beside the command, which nobody has a reason to signal alone. A
 * signal that it gets too was sent to the whole process group or cgroup.
 */
struct witness {
    pid_t pid; /* -1 if it could not be started */
    int socket;
};

/* The caller has blocked all signals. */
struct witness run_witness_start(void);

/* Whether it got that signal from the same sender. It then forgets it. */
bool run_witness_saw(const struct witness *witness, const siginfo_t *signal);

void run_witness_end(const struct witness *witness);

/* Passes signals on until the command ends, and leaves it unreaped. All are blocked. */
void run_relay_signals(pid_t command, const struct witness *witness);

/* Takes a pending signal of that number without waiting. `info` may be NULL. */
bool run_take_signal(int number, siginfo_t *info);

/* Takes a blocked signal's own action. */
void run_suffer(int number);

/* Closes every descriptor of this process but the two, which may be -1. */
void run_close_all_but(int one, int other);

/* Ends this process as the command ended, or returns its exit status. */
int run_pass_status(int status);

/* System V memory that ends with its last user. NULL, and errno, where it is refused. */
void *run_share(size_t bytes, int *id);

/* Asks the command for a profile, which goes to `file`. `report` may be NULL. Exits on failure. */
void run_profile_open(const char *file, struct report *report);
bool run_profile_is_open(void);

/* Brings a regular file up to date while the command runs. */
void run_profile_refresh(void);

/* Writes it for the last time, if it is open, and says what went wrong. */
void run_profile_finish(void);

/* To stderr. */
void run_print_report(const struct report *report, const struct outcome *outcome,
                      const struct settings *settings, const char *command, bool as_json);

#endif
