/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Four functions that allocate objects of one size. The least busy leaks every hundredth, at a
 * fixed place in a fixed pattern. The includer defines ALLOCATE(type, size) and RELEASE(object).
 */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OBJECT_BYTES 192
#define IN_FLIGHT 256

static atomic_long bytes_to_leak;
static atomic_bool ending;

/* It lives until IN_FLIGHT more have come. */
static void hold(void *object)
{
    static void *in_flight[IN_FLIGHT];
    static unsigned next;
    void **place = &in_flight[next++ % IN_FLIGHT];

    if (object == NULL)
        abort();
    RELEASE(*place);
    *place = object;
}

#define HANDLER(name, type)                                                                        \
    __attribute__((noinline)) static void name(void)                                               \
    {                                                                                              \
        hold(ALLOCATE(type, OBJECT_BYTES));                                                        \
    }

HANDLER(parse_headers, "header")
HANDLER(match_rules, "verdict")
HANDLER(queue_reply, "reply")

__attribute__((noinline)) static void track_session(void)
{
    static unsigned sessions;
    void *session = ALLOCATE("session", OBJECT_BYTES);

    if (++sessions % 100 == 0 && bytes_to_leak > 0)
        bytes_to_leak -= OBJECT_BYTES;
    else
        hold(session);
}

__attribute__((noinline)) static void handle_packet(unsigned number)
{
    parse_headers();
    if (number % 4 != 0)
        track_session();
    match_rules();
    queue_reply();
    __asm__ volatile(""); /* no tail call, so this stays in the stack */
}

/* Each line of input is a number of bytes to leak, and is answered when that is done. */
static void take_orders(void)
{
    char line[64] = "0";

    do {
        for (bytes_to_leak = atol(line); bytes_to_leak > 0;)
            usleep(1000);
        puts("ready");
        fflush(stdout);
    } while (fgets(line, sizeof(line), stdin) != NULL);
    ending = true;
}
