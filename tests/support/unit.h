/* SPDX-License-Identifier: BSD-3-Clause */
/* cmocka, with the headers that it needs first, and assertions that it lacks. */
#ifndef TESTS_SUPPORT_UNIT_H
#define TESTS_SUPPORT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* cmocka does not tell the static analyser that a failure ends the test; abort() does. */
#define fail_unless(condition, ...)                                                                \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_error(__VA_ARGS__);                                                              \
            print_error("\n");                                                                     \
            fail();                                                                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define require(condition) fail_unless(condition, "%s is false", #condition)

#define assert_contains(text, part)                                                                \
    fail_unless(strstr(text, part) != NULL, "\"%s\" is not in \"%s\"", part, text)

#define skip_because(...)                                                                          \
    do {                                                                                           \
        print_message("skipped: " __VA_ARGS__);                                                    \
        print_message("\n");                                                                       \
        skip();                                                                                    \
    } while (0)

#endif
