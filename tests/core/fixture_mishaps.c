/* SPDX-License-Identifier: BSD-3-Clause */
/* The fixture's stray writes, deaths and interruptions. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "core/fixture.h"

#define INTERRUPTIONS 3000
#define TURNS_PER_INTERRUPTION 16

__attribute__((no_sanitize_address, noinline)) void flip_bits(void *byte, unsigned char bits)
{
    *(volatile unsigned char *)byte ^= bits;
}

void announce(const void *pointer)
{
    fprintf(stderr, "hugeslab: %p\n", pointer);
}

void assert_dies(void (*commit)(void *kind), enum hsl_misuse_kind kind, const char *words)
{
    char text[1024] = "";
    int status = child_capture(commit, &kind, text, sizeof(text));
    size_t announced = strcspn(text, "\n");

    fail_unless(status == 128 + SIGABRT, "the child ended with %d: %s", status, text);
    assert_contains(text + announced, words);
    assert_memory_equal(text + announced + 1, text, announced);
}

static void (*interrupting_step)(struct hsl_lcore *lcore, size_t turn);
static atomic_uint interruptions;

static void interrupt(__attribute__((unused)) int signal)
{
    size_t first = interruptions++ * TURNS_PER_INTERRUPTION;

    for (size_t turn = first; turn < first + TURNS_PER_INTERRUPTION; turn++)
        interrupting_step(turn % 3 == 0 ? NULL : the.other, turn);
    hsl_lcore_flush(the.other);
}

void interrupt_often(void (*step)(struct hsl_lcore *lcore, size_t turn))
{
    struct itimerval soon = {.it_value.tv_usec = 20};

    interrupting_step = step;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    /* Ends a child that spins. */
    setrlimit(RLIMIT_CPU, &(struct rlimit){30, 30});
    for (size_t turn = 0; interruptions < INTERRUPTIONS;) {
        unsigned seen = interruptions;

        setitimer(ITIMER_REAL, &soon, NULL);
        while (interruptions == seen) {
            step(turn % 3 == 0 ? NULL : the.lcore, turn);
            if (++turn % 50 == 0)
                hsl_lcore_flush(the.lcore);
        }
    }
}
