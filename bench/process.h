/* SPDX-License-Identifier: BSD-3-Clause */
/* The scheduler's end of a worker process. */
#ifndef BENCH_PROCESS_H
#define BENCH_PROCESS_H

#include <sys/types.h>

#include "plan.h"

struct process {
    pid_t pid; /* 0 once it has ended */
    int socket;
};

/* Returns at once, so that several can set up together. process_receive() waits for that. */
struct process process_start(const char *program, const struct plan *plan);

/* On false, the process has ended and sample->error says why. */
bool process_receive(struct process *process, struct sample *sample);
bool process_sample(struct process *process, struct sample *sample);

/* Waits until its memory is given back. */
void process_stop(struct process *process);

#endif
