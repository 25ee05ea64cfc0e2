/* SPDX-License-Identifier: BSD-3-Clause */
/* model RUNS [FIRST SEED]: feeds a fuzz target random inputs, one for each seed. */
#include <stdio.h>

#include "fuzz.h"
#include "rig.h"

static uint64_t seed;

static void print_seed(void)
{
    fprintf(stderr, "with seed %zu\n", (size_t)seed);
}

int main(int argc, char **argv)
{
    static uint8_t input[16 * KIB];

    verify(argc == 2 || argc == 3, "usage: %s RUNS [FIRST SEED]", argv[0]);
    seed = argc == 3 ? argument(argv[2]) : 1;

    uint64_t end = seed + argument(argv[1]);

    on_refute = print_seed;
    for (; seed < end; seed++) {
        uint64_t random = seed;

        for (size_t i = 0; i < sizeof(input); i++)
            input[i] = (uint8_t)random_below(&random, 256);
        LLVMFuzzerTestOneInput(input, sizeof(input));
    }
    return 0;
}
