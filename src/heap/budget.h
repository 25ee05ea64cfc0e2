/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef HSL_HEAP_BUDGET_H
#define HSL_HEAP_BUDGET_H

#include "lcore/budget.h"

/* hsl_budget_destroy(), for process `pid`. */
void hsl_budget_close(struct hsl_budget *budget, int pid);

/* Gives up the names and ids that a dead process was in the middle of taking or freeing. */
void hsl_budgets_recover(const struct hsl_heap *heap, int dead_pid);

#endif
