/* SPDX-License-Identifier: BSD-3-Clause */
/* Elastic pools on the stage. */
#ifndef TESTS_PROOFS_STAGE_POOLS_H
#define TESTS_PROOFS_STAGE_POOLS_H

#include "pool/pool.h"
#include "stage.h"

/* From now on the threads' objects are those of a new pool, which caches nothing. */
static inline void stage_elastic_pool(size_t count, size_t max_count, size_t object_size)
{
    struct hsl_pool_config config = {
        .count = count, .max_count = max_count, .object_size = object_size};
    struct hsl_error error;
    struct hsl_pool *pool = hsl_pool_create(stage, 0, &config, &error);

    verify(pool != NULL, "%s", error.message);
    for (unsigned thread = 0; thread < MAX_FIBERS; thread++)
        hands[thread].pool = pool;
}

/* What an allocation that is about to be refused does to the pools. */
static inline void act_shrink(unsigned thread, UNUSED size_t unused)
{
    hsl_pools_give_back(hands[thread].heap, lcore_of(hands[thread].lcore),
                        node_by_id(stage->shared, 0));
}

#endif
