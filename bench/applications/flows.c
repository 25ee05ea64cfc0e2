/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab-flows from end to end. It inherits the worker's CPU, preloaded malloc and settings. */
#include <err.h>
#include <errno.h>
#include <jansson.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "application.h"

/* Flows begin to end after three packets each; the rest is the steady state. */
#define PACKETS_PER_FLOW 6
#define SLOWEST_RATE 500000 /* packets a second */
/* Enough for mempools, which are each sized for the worst case. */
#define HEAP_PER_FLOW 1024

static char program[PATH_MAX + NAME_BYTES];

/* Beside this program once installed, or at its place in the build tree. */
static void flows_open(const struct plan *plan)
{
    static const char *const places[] = {"", "/../apps/flows"};
    char self[PATH_MAX] = "";

    (void)plan;
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        worker_fail("/proc/self/exe: %s", strerror(errno));
    const char *folder = dirname(self);

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        snprintf(program, sizeof(program), "%s%s/hugeslab-flows", folder, places[i]);
        if (access(program, X_OK) == 0)
            return;
    }
    worker_fail("hugeslab-flows is not installed beside hugeslab-bench");
}

static const char *allocator_of(const struct allocator *allocator)
{
    switch (allocator->kind) {
    case KIND_HEAP:
        return "hugeslab";
    case KIND_POOL:
        return "mempool";
    case KIND_RTE_MALLOC:
        return "rte_malloc";
    default:
        return "libc";
    }
}

/* Its messages go to this program's standard error. */
static json_t *summary_of(const char *const *arguments, rlim_t seconds)
{
    int output = memfd_create("summary", MFD_CLOEXEC);
    int status = 0;
    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds});
        dup2(output, STDOUT_FILENO);
        execv(program, (char *const *)arguments);
        warn("%s", program);
        _exit(EXIT_FAILURE);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        worker_fail("cannot run hugeslab-flows: %s", strerror(errno));
    if (WIFSIGNALED(status))
        worker_fail("hugeslab-flows died (%s); it is allowed %ju s of CPU time",
                    strsignal(WTERMSIG(status)), (uintmax_t)seconds);
    if (status != 0)
        worker_fail("hugeslab-flows failed, for the reason above");
    lseek(output, 0, SEEK_SET);
    json_t *summary = json_loadfd(output, 0, NULL);

    close(output);
    return summary;
}

static void flows_measure(const struct plan *plan, struct sample *sample)
{
    size_t live = plan->workload.live;
    size_t count = live * PACKETS_PER_FLOW;
    char flows[NAME_BYTES], packets[NAME_BYTES], heap[NAME_BYTES];
    json_int_t counted, dropped, dropped_segments, faults, used, page_size;
    double seconds;

    snprintf(flows, sizeof(flows), "--flows=%zu", live);
    snprintf(packets, sizeof(packets), "--packets=%zu", count);
    snprintf(heap, sizeof(heap), "--heap=%zu", max_size(plan->reservation, live * HEAP_PER_FLOW));
    const char *arguments[] = {
        program,       "--json",
        "--allocator", allocator_of(&plan->allocator),
        flows,         packets,
        heap,          plan->allocator.pages == HSL_PAGES_4K ? "--no-huge" : NULL,
        NULL};
    json_t *summary = summary_of(arguments, 10 + count / SLOWEST_RATE);

    if (json_unpack(summary, "{sF sI sI sI sI sI sI}", "seconds", &seconds, "packets", &counted,
                    "dropped", &dropped, "dropped_segments", &dropped_segments, "page_faults",
                    &faults, "peak_memory", &used, "page_size", &page_size) != 0)
        worker_fail("hugeslab-flows printed no summary");
    json_decref(summary);
    /* What it drops is work that the other rows do. */
    if (dropped != 0 || dropped_segments != 0)
        worker_out_of_memory();
    sample->ns_per_pair = seconds * 1e9 / (double)counted;
    sample->pairs = counted;
    sample->faults = faults;
    sample->used = used;
    /* The summary looks under one early object, and does not tell THP from base pages. */
    if (plan->allocator.kind != KIND_MALLOC || plan->allocator.variant[0] == '\0')
        snprintf(sample->pages, sizeof(sample->pages), "%s",
                 hsl_pages_name(pages_of_size(page_size)));
}

__attribute__((constructor)) static void flows_register(void)
{
    static struct application flows = {"flows", flows_open, flows_measure, NULL};

    application_register(&flows);
}
