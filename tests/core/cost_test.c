/* SPDX-License-Identifier: BSD-3-Clause */
/* Cost does not grow with a heap's history. Counted in instructions, so no clock is involved. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/fixture.h"

#define UNTRACEABLE 3

/* Through a new cache and through none, so that every call has to search. */
static void search_often(__attribute__((unused)) void *unused)
{
    static const size_t sizes[] = {64, 1500, 9000, 70000, 400000, 3 * MIB};
    struct hsl_lcore *lcore = attach(the.cpu);
    void *objects[4 * COUNT_OF(sizes)];

    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        _exit(UNTRACEABLE);
    raise(SIGSTOP);
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        objects[i] = allocate(i % 2 ? lcore : NULL, sizes[i / 4], 16);
        require(objects[i] != NULL);
    }
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        release(i % 2 ? lcore : NULL, objects[i]);
}

static size_t count_instructions(void)
{
    pid_t child = child_start(search_often, NULL);
    size_t count = 0;
    int status;

    for (;; count++) {
        require(waitpid(child, &status, 0) == child);
        if (!WIFSTOPPED(status))
            break;
        require(WSTOPSIG(status) == SIGSTOP || WSTOPSIG(status) == SIGTRAP);
        require(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) == 0);
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == UNTRACEABLE)
        skip_because("this needs ptrace");
    assert_int_equal(status, 0);
    return count;
}

TEST(an_old_fragmented_heap_costs_what_a_new_small_one_does)
{
    struct objects objects = {0};

    need_real_kernel();
    need_no_sanitizer();
    need_unwatched_heap();
    fixture_open_fake(1, 32 * MIB, false);
    size_t when_new = count_instructions();

    assert_int_equal(fixture_close(NULL), 0);
    fixture_open_fake(1, GIB, false);
    for (int round = 0; round < 4; round++) {
        while (hsl_lcore_fill(the.lcore).used < 700 * MIB)
            objects_add(&objects, hsl_alloc(the.lcore,
                                            random_between(1, (size_t)1 << random_between(6, 20))));
        shuffle(&objects);
        for (size_t left = objects.count / 2; objects.count > left;)
            hsl_free(the.other, objects.at[--objects.count]);
    }
    size_t when_old = count_instructions();

    print_message("%zu instructions when new, %zu when old\n", when_new, when_old);
    assert_in_range(when_old, when_new / 3, 3 * when_new / 2);
    free_all(the.lcore, &objects);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(an_old_fragmented_heap_costs_what_a_new_small_one_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
