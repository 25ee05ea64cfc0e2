/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts EAL with the user's options or, if there are none, so that it works for anybody. */
#ifndef FLOWS_EAL_H
#define FLOWS_EAL_H

#include "options.h"

/* EAL is cleaned up at exit. */
void eal_start(const struct options *options);

/*
 * Ends the program with `message`. But if it chose hugepages itself, another process has taken them
 * meanwhile, and it starts over without.
 */
_Noreturn void eal_out_of_memory(const struct options *options, const char *message);

#endif
