/* SPDX-License-Identifier: BSD-3-Clause */
/* Where frames come from. Opening a source ends the program, with a message, if it cannot work. */
#ifndef FLOWS_SOURCE_H
#define FLOWS_SOURCE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "allocator.h"
#include "options.h"
#include "packet.h"

#define BURST 64

struct burst {
    enum link link;
    unsigned count; /* 0 on quiet ports */
    uint32_t time;  /* of the last frame, or later */
    struct frame frames[BURST];
};

struct source {
    const char *name;
    int file; /* the descriptor being read, or -1 */
    /* The frames are valid until the next call. False at the end, or soon after `stopping`. */
    bool (*read)(struct burst *burst);
    /* False, after a message, if the input ended in an error. */
    bool (*close)(void);
};

/* Set by Ctrl-C or a write error. */
extern atomic_bool stopping;

struct source capture_open(const struct options *options);
struct source generator_open(const struct options *options, const struct allocator *allocator);
struct source ports_open(const struct options *options, const struct allocator *allocator);

#endif
