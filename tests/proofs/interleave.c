/* SPDX-License-Identifier: BSD-3-Clause */
/* interleave quick|thorough|PREEMPTIONS [PREFIX]: explores the scenarios whose names begin so. */
#include "scenarios.h"

int main(int argc, char **argv)
{
    const struct scenario *const lists[] = {
        hint_scenarios,  fit_scenarios,     ring_scenarios,   heap_scenarios,
        mixed_scenarios, reclaim_scenarios, budget_scenarios, pool_scenarios,
    };
    size_t explored = 0;

    verify(argc == 2 || argc == 3, "usage: %s quick|thorough|PREEMPTIONS [PREFIX]", argv[0]);

    const char *prefix = argc == 3 ? argv[2] : "";

    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (const struct scenario *scenario = lists[list]; scenario->name != NULL; scenario++) {
            if (strncmp(scenario->name, prefix, strlen(prefix)) != 0)
                continue;
            explore(scenario, strcmp(argv[1], "quick") == 0      ? scenario->quick
                              : strcmp(argv[1], "thorough") == 0 ? scenario->thorough
                                                                 : (unsigned)argument(argv[1]));
            explored++;
        }
    }
    verify(explored > 0, "no scenario begins with \"%s\"", prefix);
    return 0;
}
