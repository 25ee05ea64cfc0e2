/* SPDX-License-Identifier: BSD-3-Clause */
/* Each list ends with a scenario that has no name. */
#ifndef TESTS_PROOFS_SCENARIOS_H
#define TESTS_PROOFS_SCENARIOS_H

#include "explore.h"

extern const struct scenario hint_scenarios[], fit_scenarios[], ring_scenarios[], heap_scenarios[],
    mixed_scenarios[], reclaim_scenarios[], budget_scenarios[], pool_scenarios[];

#endif
