/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A workload that is a program in its own right, and no loop around an adapter. It runs in a worker
 * that is pinned to plan->cpus[0], and uses hugeslab if plan->allocator.ours, or else the peer.
 */
#ifndef BENCH_APPLICATION_H
#define BENCH_APPLICATION_H

#include "adapter.h"

#ifdef __cplusplus
extern "C" {
#endif

struct application {
    const char *name;
    void (*open)(const struct plan *plan);
    /* Works for about plan->run_ns, and sets ns_per_pair, pairs and faults. */
    void (*measure)(const struct plan *plan, struct sample *sample);
    struct application *next;
};

/* From a constructor. */
void application_register(struct application *application);

/* The page faults so far of RUSAGE_THREAD or RUSAGE_SELF. */
uint64_t faults_of(int who);

/* Sets the sample's pages, from those under the objects, and its resident memory. Slow. */
void sample_note_memory(struct sample *sample, void *const *objects, size_t count);

#ifdef __cplusplus
}
#endif

#endif
