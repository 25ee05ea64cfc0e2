/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the report's JSON as text, so that the two cannot disagree. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include <stdbool.h>

#include <jansson.h>

void table_print_machine(const json_t *machine);
void table_print_workload(const json_t *workload);
/* One line of the table of capacities. The first has the headings above it. */
void table_print_history(const json_t *history, bool first);
void table_print_summary(const json_t *report);

#endif
