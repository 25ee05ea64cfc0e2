/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of `hugeslab run`. */
#ifndef HUGESLAB_RUN_H
#define HUGESLAB_RUN_H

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

/* Ends this process as the command ended, or returns its exit status. */
int run_pass_status(int status);

/* To stderr. */
void run_print_report(const struct report *report, const struct outcome *outcome,
                      const struct settings *settings, const char *command, bool as_json);

#endif
