/* SPDX-License-Identifier: BSD-3-Clause */
/* As inline.c, with every object charged to a budget. */
#define ADAPTER_NAME "budget"
#define BUDGET_ALIGN 16
#include "budget.h"
