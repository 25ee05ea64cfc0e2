/* SPDX-License-Identifier: BSD-3-Clause */
/* The large objects that an lcore keeps for reuse. Any thread may take them away at any time. */
#ifndef HSL_LCORE_LARGE_H
#define HSL_LCORE_LARGE_H

#include "arena/run.h"
#include "lcore/lcore.h"

/* A large object cut from a kept run, or none. `align` is in slabs. */
struct run hsl_large_get(struct lcore *lcore, size_t slabs, size_t align);

/* Keeps a large object of the lcore's node, or releases it. */
void hsl_large_put(struct lcore *lcore, struct run run);

/* Releases all that `keeper` keeps. `account` is the caller's. */
void hsl_large_flush(struct lcore *keeper, struct account *account);

/* From any thread. */
size_t hsl_large_kept_slabs(const struct lcore *lcore);

#endif
