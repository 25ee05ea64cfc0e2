/* SPDX-License-Identifier: BSD-3-Clause */
/* Times the one long path, for docs/promises.md: meson test -C build --benchmark -v reclaim */
#include <stdio.h>
#include <time.h>

#include "core/fixture.h"

#define ROUNDS 5
#define REPEATS 1000
/* Enough for a freer to fill the ring of the lcore that allocated them, with half left over. */
#define OBJECTS_PER_LCORE 20000

/* Of calls that fail after searching everything, in microseconds each. */
static double time_null(int calls)
{
    struct timespec start, end;

    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < calls; i++)
        require(hsl_alloc(the.lcore, 4 * MIB) == NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((double)(end.tv_sec - start.tv_sec) * 1e6 +
            (double)(end.tv_nsec - start.tv_nsec) / 1e3) /
           calls;
}

/* Every ring is full of objects from scattered slabs, and free slabs are many but apart. */
static void prepare_the_worst(size_t lcores)
{
    struct objects small = {0};

    for (size_t n = 1; n < lcores; n++) {
        struct hsl_lcore *lcore = n == 1 ? the.other : attach(the.cpu);

        for (size_t i = 0; i < OBJECTS_PER_LCORE; i++)
            objects_add(&small, hsl_alloc(lcore, 16));
    }
    struct objects large = fill_heap(the.lcore, MIB);

    for (size_t i = 0; i < large.count; i += 2)
        hsl_free(the.lcore, large.at[i]);
    free(large.at);
    shuffle(&small);
    small.count /= 2;
    free_all(the.lcore, &small);
}

int main(void)
{
    static const struct {
        size_t bytes, lcores;
    } cases[] = {{256 * MIB, 2}, {256 * MIB, 8}, {GIB, 32}, {2 * GIB, 256}};

    puts("heap MiB  lcores  first NULL, worst (us)  later NULLs, mean (us)");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double first = 0, later = 0;

        for (int round = 0; round < ROUNDS; round++) {
            fixture_open(cases[i].bytes);
            prepare_the_worst(cases[i].lcores);

            double taken = time_null(1);

            first = taken > first ? taken : first;
            later += time_null(REPEATS) / ROUNDS;
            the.unchecked = true;
            fixture_close(NULL);
        }
        printf("%8zu  %6zu  %22.0f  %22.1f\n", cases[i].bytes / MIB, cases[i].lcores, first, later);
    }
    return 0;
}
