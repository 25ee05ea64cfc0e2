/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the processes of a command tell `hugeslab run`, in System V shared memory. They write as
 * they go, so it holds after _exit(), exec or a fatal signal. Unlike a descriptor, such memory is
 * nothing that a program could notice or close.
 */
#ifndef HSL_MALLOC_REPORT_H
#define HSL_MALLOC_REPORT_H

#include <sys/resource.h>
#include <time.h>

#include <hugeslab/hugeslab.h>

#include "base/atomic.h"

#define REPORT_MAGIC 0x3174726f7065726c
#define REPORT_PROGRAMS 1024
#define PROGRAM_NAME_SIZE 256
#define TASK_NAME_SIZE 16

/* All processes that ran under one name, with their forks. */
struct program {
    _Atomic uint64_t name_hash; /* 0: unused. Whoever sets it writes the name. */
    _Atomic int64_t processes;
    _Atomic int64_t prefaulted;
    _Atomic int64_t heapless; /* could not map a heap, and ran on glibc */
    _Atomic int64_t setup_ns;
    _Atomic int64_t overflows;
    _Atomic int64_t overflow_bytes;
    /* The most in any one process. */
    _Atomic int64_t peak_bytes;
    _Atomic int64_t needed_bytes;
    char name[PROGRAM_NAME_SIZE];
};

struct report {
    uint64_t magic;
    bool wants_profile;
    int profile_id;         /* of the shared memory for that */
    _Atomic bool refused;   /* set-up failed in the command, which has said why */
    _Atomic bool has_heap;  /* whoever sets it writes `heap` */
    struct hsl_region heap; /* of a prefaulted process */
    _Atomic int64_t prefault_ns;
    /* The command's faults until its set-up ended, and those of its descendants' set-ups. */
    _Atomic int64_t setup_faults;
    /* The kernel's name for the command at its last set-up; empty if it had none. */
    char command_task[TASK_NAME_SIZE];
    /* In order of first start. The last takes all that find no room. */
    struct program programs[REPORT_PROGRAMS];
};

static inline int64_t monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t faults_of(int who)
{
    struct rusage usage;

    getrusage(who, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

#endif
