/* SPDX-License-Identifier: BSD-3-Clause */
/* What a heap keeps for pools that grow and shrink: in shared memory, and in each process. */
#ifndef HSL_NODE_POOLS_H
#define HSL_NODE_POOLS_H

#include <stdatomic.h>

#include <hugeslab/pool.h>

struct pool_directory {
    _Atomic uint64_t elastic[HSL_MAX_POOLS / 64];       /* by id; has at least every elastic pool */
    _Atomic uint64_t budgets[HSL_MAX_BUDGETS / 64 + 1]; /* by number: those that one has had */
    _Atomic uint64_t serials;                           /* given out so far */
};

/* Addresses in one process, so they are kept where no other can come by them. */
struct pool_callbacks {
    hsl_pool_visitor *construct, *destruct;
    void *context;
    /* For an embedded pool: puts back what the calling thread caches in front of it. */
    void (*flush)(void *embedder);
};

/* A process's callbacks for the pool with one id. */
struct pool_adoption {
    _Atomic uint64_t serial; /* of the pool that they are for */
    struct pool_callbacks callbacks;
};

#endif
