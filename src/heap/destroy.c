/* SPDX-License-Identifier: BSD-3-Clause */
/* The call on a budget that is given no heap, and must ask which process makes it. */
#include <unistd.h>

#include "heap/budget.h"
#include "heap/roster.h"

/* A child of fork() that has not joined has no heap of its own. */
static int pid_for(const void *address)
{
    const struct hsl_heap *heap = HSL_FOR_LAYOUT(hsl_heap_of)(address, NULL);

    return heap != NULL ? heap->pid : getpid();
}

void hsl_budget_destroy(struct hsl_budget *budget)
{
    if (budget != NULL)
        hsl_budget_close(budget, pid_for(budget));
}
