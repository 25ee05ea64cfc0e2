/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef ECHO_OPTIONS_H
#define ECHO_OPTIONS_H

#include <netdb.h>

#include <hugeslab/hugeslab.h>

#define MAX_WORKERS 256

struct options {
    struct addrinfo *address; /* with the port; the caller frees it */
    size_t workers;
    size_t buffers; /* in each worker's pool */
    struct hsl_config heap;
};

/* Exits on --help or a bad argument. */
struct options options_parse(int argc, char **argv);

#endif
