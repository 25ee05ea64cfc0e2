/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * States that both the interleavings and the stopped threads begin from. Each works until the
 * engine is in that state, so a change of policy cannot leave its tests on another path unnoticed.
 */
#ifndef TESTS_PROOFS_SETUPS_H
#define TESTS_PROOFS_SETUPS_H

#include "stage.h"

/* Room for one lcore to have spans and a superslab to itself. */
#define ROOMY (36 * MIB)

/* The node goes by the rules for few free slabs, until a slab is next claimed or released. */
void set_up_tight(void);

/* Takes an object that can only be a guest, and verifies that it is one. */
void set_up_guest(unsigned thread, size_t size);

/* The thread's lcore takes objects of that size until it has a span, or a superslab, to itself. */
void set_up_private_span(unsigned thread, size_t size);
void set_up_private_superslab(unsigned thread, size_t size);

/* The thread's lcore comes to keep one run of that size. */
void set_up_kept_run(unsigned thread, size_t size);

/* The thread frees its objects in no order, until its lcore drains. */
void set_up_draining(unsigned thread);

/* The thread takes a long run that begins one slab before a hugepage; no other slab is free. */
void set_up_astride(unsigned thread, size_t size);

#endif
