/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "commands.h"

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"doctor", doctor_main, "show whether this host can give hugepages, and how to fix it"},
    {"run", run_main, "run a command with hugeslab as its malloc, and report on it"},
    {"top", top_main, "show who holds the memory of a running DPDK program"},
};

static void print_usage(FILE *stream)
{
    fputs("usage: hugeslab COMMAND [ARGUMENT...]\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach command takes --help. hugeslab --version prints the version.\n", stream);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) != 0)
            continue;
        char title[32];

        snprintf(title, sizeof(title), "hugeslab %s", commands[i].name);
        argv[1] = title;
        return commands[i].main(argc - 1, argv + 1);
    }
    if (strcmp(name, "--version") == 0) {
        puts("hugeslab " HUGESLAB_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 1)
        fprintf(stderr, "hugeslab: \"%s\" is not a command\n", name);
    print_usage(stderr);
    return EXIT_USAGE;
}
