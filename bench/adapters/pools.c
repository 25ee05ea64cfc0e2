/* SPDX-License-Identifier: BSD-3-Clause */
#include "pools.h"

#include <math.h>

/* The most of `live` objects with sizes from `min` to `max` that pool `index` will hold. */
static size_t peak(double live, size_t min, size_t max, unsigned index, double deviations)
{
    size_t low = max_size(min, index == pool_index(1) ? 0 : ((size_t)1 << index) + 1);
    size_t high = min_size(max, (size_t)2 << index);

    if (low > high)
        return 0;
    double mean = live * (double)(high - low + 1) / (double)(max - min + 1);

    return (size_t)ceil(fmin(live, mean + deviations * (sqrt(mean) + 1)));
}

void pools_create(const struct plan *plan,
                  void (*create)(unsigned index, size_t size, size_t count, unsigned cache))
{
    const struct workload *work = &plan->workload;
    unsigned cache = plan->allocator.kind == KIND_POOL ? POOL_CACHE : 0;
    size_t cached =
        cache * 3 / 2 + BURST; /* a mempool's cache is flushed above 1.5 times its size */
    size_t largest = work->min_size == work->max_size && work->loop != LOOP_SHIFT
                         ? align_up(work->max_size, CACHE_LINE)
                         : SIZE_MAX;
    double live = (double)work->live * plan->threads;

    for (unsigned index = pool_index(1); index < POOLS; index++) {
        size_t count = peak(live, work->min_size, work->max_size, index, 8);

        if (work->loop == LOOP_SHIFT) { /* its figure is the pools' size, so nothing is spare */
            double jumbos =
                live * (double)(work->min_size + work->max_size) / (JUMBO_MIN + JUMBO_MAX);

            count = peak(live, work->min_size, work->max_size, index, 5) +
                    peak(jumbos, JUMBO_MIN, JUMBO_MAX, index, 5);
            count = count > 0 ? max_size(count, cached) : 0;
        } else if (count > 0) {
            count += cached * plan->threads;
        }
        if (count > 0)
            create(index, min_size((size_t)2 << index, largest), count, cache);
    }
}
