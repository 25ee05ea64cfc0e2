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
    /* Gives each burst to run_count(). Returns at the end, or soon after `stopping`. */
    void (*feed)(void);
    /* False, after a message, if the input ended in an error. */
    bool (*close)(void);
};

/* Set by Ctrl-C or a write error. */
extern atomic_bool stopping;

/* In run.c. The burst's frames are not needed afterwards. It also ends a few idle flows. */
void run_count(const struct burst *burst);

/*
 * For a source whose frames can wait. Both end every flow that is idle at `time`, which is no
 * earlier than any frame counted: the first only if the table is crowded, and the second always,
 * and it writes their rows.
 */
void run_make_room(uint32_t time);
void run_export_idle(uint32_t time);

struct source capture_open(const struct options *options);
struct source generator_open(const struct options *options, const struct allocator *allocator);
struct source ports_open(const struct options *options, const struct allocator *allocator);

#endif
