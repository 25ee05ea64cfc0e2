/* SPDX-License-Identifier: BSD-3-Clause */
/* As aligned.c, with every object charged to a budget. */
#define ADAPTER_NAME "budget-aligned"
#define BUDGET_ALIGN OBJECT_ALIGN
#include "budget.h"
