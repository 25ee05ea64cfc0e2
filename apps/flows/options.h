/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FLOWS_OPTIONS_H
#define FLOWS_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_TIMEOUT_SECONDS 86400

struct options {
    char **arguments; /* all of the program's, untouched */
    int eal_count;    /* how many after the program's name are EAL's; -1 without a "--" */
    const struct engine *engine;
    const char *pcap;
    const char *csv;
    uint64_t flows;   /* to generate */
    uint64_t packets; /* to stop after, in each loop; 0 if not given */
    uint64_t loops;
    size_t heap;
    size_t table_slots;
    unsigned lcores;
    uint32_t timeout; /* milliseconds */
    bool json;
    bool no_huge;
    bool telemetry;
};

/* Ends the program after --help, or with status 2 and a message after a mistake. */
struct options options_parse(int argc, char **argv);

#endif
