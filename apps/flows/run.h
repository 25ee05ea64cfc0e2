/* SPDX-License-Identifier: BSD-3-Clause */
/* The lcores' loops. */
#ifndef FLOWS_RUN_H
#define FLOWS_RUN_H

#include "summary.h"

/* The table, exporters and rings, in EAL's heap whatever the allocator. NULL without memory. */
struct meter *meter_create(const struct options *options);
void meter_destroy(struct meter *meter);

/* Meters the source to its end on this lcore, with an exporter on each other one. */
struct measures run(const struct engine *engine, struct meter *meter, const struct source *source);

#endif
