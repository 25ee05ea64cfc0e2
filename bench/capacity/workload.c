/* SPDX-License-Identifier: BSD-3-Clause */
/* A history as a workload of hugeslab-bench. */
#include "application.h"
#include "history.h"

static struct setting setting;

static const struct subject *subject_of(const struct allocator *allocator)
{
    switch (allocator->kind) {
    case KIND_MALLOC:
        return &on_glibc;
    case KIND_RTE_MALLOC:
        return &on_rte_malloc;
    case KIND_POOL:
        return &on_mempools;
    default:
        return &on_hugeslab;
    }
}

static void capacity_open(const struct plan *plan)
{
    setting = (struct setting){.workload = &plan->workload,
                               .subject = subject_of(&plan->allocator),
                               .bytes = plan->reservation,
                               .lcores = plan->lcores,
                               .align = plan->allocator.kind & KINDS_ALIGNED ? OBJECT_ALIGN : 16,
                               .seed = plan->seed};
    if (setting.subject == NULL)
        worker_fail("not in this build, which lacks DPDK");
    if (setting.subject != &on_glibc)
        setting.memory = harness_alloc(setting.bytes);
}

static void capacity_measure(const struct plan *plan, struct sample *sample)
{
    struct capacity capacity = history_measure(&setting);

    (void)plan;
    sample->percent = capacity.percent;
    sample->worst_size = capacity.worst_size;
    sample->pairs = capacity.allocations;
}

__attribute__((constructor)) static void capacity_register(void)
{
    static struct application capacity = {"capacity", capacity_open, capacity_measure, NULL};

    application_register(&capacity);
}
