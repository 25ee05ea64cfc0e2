/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A command for `hugeslab run`. Its arguments are steps:
 *   hold COUNT SIZE   allocate and write
 *   grow STEP SIZE    realloc two buffers in turn, up to SIZE
 *   sparse COUNT SIZE allocate, and write one byte of each
 *   drop              free the last of those
 *   zeros SIZE        calloc, and touch nothing
 *   resident          print the resident set, in bytes
 *   fork              a child takes the remaining steps, and this fails if that does
 *   raise SIGNAL, quit STATUS (by _exit)
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept[2];

static size_t number(char ***argument)
{
    return strtoull(*++*argument, NULL, 10);
}

static void print_resident_set(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char line[128];

    if (file == NULL || fgets(line, sizeof(line), file) == NULL)
        abort();
    printf("%ld\n", strtol(line + strcspn(line, " "), NULL, 10) * getpagesize());
    fclose(file);
}

static void go_on_in_a_child(void)
{
    pid_t child = fork();
    int status;

    if (child != 0)
        _exit(child < 0 || waitpid(child, &status, 0) != child || status != 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    for (char **step = argv + 1; *step != NULL; step++) {
        if (strcmp(*step, "hold") == 0) {
            for (size_t count = number(&step), size = number(&step); count > 0; count--)
                kept[0] = memset(malloc(size), 1, size);
        } else if (strcmp(*step, "sparse") == 0) {
            for (size_t count = number(&step), size = number(&step); count > 0; count--)
                kept[0] = memset(malloc(size), 1, 1);
        } else if (strcmp(*step, "drop") == 0) {
            free(kept[0]);
            kept[0] = NULL;
        } else if (strcmp(*step, "grow") == 0) {
            for (size_t by = number(&step), end = number(&step), i = 2; i / 2 * by <= end; i++)
                kept[i % 2] = realloc(kept[i % 2], i / 2 * by);
        } else if (strcmp(*step, "zeros") == 0) {
            if ((kept[0] = calloc(1, number(&step))) == NULL)
                abort();
        } else if (strcmp(*step, "resident") == 0) {
            print_resident_set();
        } else if (strcmp(*step, "fork") == 0) {
            go_on_in_a_child();
        } else if (strcmp(*step, "raise") == 0) {
            raise((int)number(&step));
        } else {
            _exit((int)number(&step));
        }
    }
    return 0;
}
