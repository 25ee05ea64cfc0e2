/* SPDX-License-Identifier: BSD-3-Clause */
/* The doctor's report is one JSON object, described in man/hugeslab.1. The text comes from it.
 */
#ifndef HUGESLAB_DOCTOR_H
#define HUGESLAB_DOCTOR_H

#include <jansson.h>

#include "os/topology.h"

/* Adds the host's nodes, settings and limits. */
void doctor_survey(json_t *report, const struct topology *topology, size_t need);

/* Makes a heap of `need` bytes on each wanted node, and adds what came of it. */
void doctor_try_heaps(json_t *report, const struct topology *topology, size_t need);

/* `message` reads like an hsl_error's: the cause, then perhaps a line with the command. */
void doctor_add_problem(json_t *report, bool blocking, const char *message);

#endif
