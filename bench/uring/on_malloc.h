/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Included ahead of a source file, puts malloc behind the hugeslab calls that it makes. A pool is
 * then just its configuration, and never runs dry.
 */
#ifndef BENCH_URING_ON_MALLOC_H
#define BENCH_URING_ON_MALLOC_H

#include <malloc.h>
#include <stdlib.h>

#include <hugeslab/pool.h>
#include <hugeslab/stats.h>

/* Both copies are in one program. */
#define echo_program echo_program_on_malloc
#define read_program read_program_on_malloc
#define worker_open worker_open_on_malloc
#define worker_step worker_step_on_malloc
#define worker_close worker_close_on_malloc
#define hsl_uring_buffers_create_sized buffers_create_on_malloc
#define hsl_uring_buffers_take buffers_take_on_malloc
#define hsl_uring_buffers_refill buffers_refill_on_malloc
#define hsl_uring_buffers_destroy buffers_destroy_on_malloc

#include "program.h"

static inline const struct hsl_pool_config *config_of(const struct hsl_pool *pool)
{
    return (const struct hsl_pool_config *)pool;
}

/* glibc would otherwise give freed buffers back to the kernel, and fault them in again. */
static inline struct hsl_pool *malloc_pool(const struct hsl_pool_config *config)
{
    mallopt(M_TRIM_THRESHOLD, GIB);
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    return (struct hsl_pool *)config;
}

static inline int malloc_get_bulk(const struct hsl_pool *pool, void **objects, size_t count)
{
    const struct hsl_pool_config *config = config_of(pool);

    for (size_t i = 0; i < count; i++) {
        objects[i] = config->align != 0 ? memalign(config->align, config->object_size)
                                        : malloc(config->object_size);
        if (objects[i] == NULL)
            worker_out_of_memory();
    }
    return 0;
}

#define program_pool(plan, config, lcore) ((void)(plan), (void)(lcore), malloc_pool(config))
#define hsl_alloc(lcore, size) ((void)(lcore), malloc(size))
#define hsl_alloc_aligned(lcore, size, align) ((void)(lcore), memalign(align, size))
#define hsl_free(lcore, object) ((void)(lcore), free(object))
#define hsl_lcore_fill(lcore) ((struct hsl_fill){.capacity = SIZE_MAX})
#define hsl_pool_get_bulk(lcore, pool, objects, count) malloc_get_bulk(pool, objects, count)
#define hsl_pool_put(lcore, pool, object) free(object)
#define hsl_pool_read_stats(pool, stats) ((stats)->object_size = config_of(pool)->object_size)

/* malloc has no range of memory to register. */
#define hsl_uring_register_pool(ring, heap, pool, error) NULL

#endif
