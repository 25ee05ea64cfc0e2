/* SPDX-License-Identifier: BSD-3-Clause */
/* The drop-in's environment variables, which `hugeslab run` sets from its options. */
#ifndef HSL_MALLOC_SETTINGS_H
#define HSL_MALLOC_SETTINGS_H

#include <hugeslab/hugeslab.h>

#include "base/util.h"

#define DROP_IN_LIBRARY "libhugeslab-malloc.so"

#define RESERVE_VARIABLE "HUGESLAB_RESERVE"
#define PAGES_VARIABLE "HUGESLAB_PAGES"
#define NODE_VARIABLE "HUGESLAB_NODE"
#define PREFAULT_VARIABLE "HUGESLAB_PREFAULT"
/* These two are set for descendants, not by users. */
#define COMMAND_VARIABLE "HUGESLAB_COMMAND_PID"
#define REPORT_VARIABLE "HUGESLAB_REPORT_ID"

/* The exit status when a program cannot be started as asked, as with env(1). */
#define EXIT_REFUSED 125

struct settings {
    size_t reserve;
    enum hsl_pages pages;
    int node;
    bool insists;         /* one of those three was given, so a prefaulted heap is all or nothing */
    const char *prefault; /* names between commas; NULL: the command */
    int command;          /* its pid; 0: not known */
    int report;           /* a shared memory id, or -1 */
};

static inline size_t whole_pages(size_t bytes, enum hsl_pages pages)
{
    return align_up(bytes, pages == HSL_PAGES_1G ? GIB : 2 * MIB);
}

/* Reads one variable's value. Returns 0 or -errno. */
int hsl_setting_parse(struct settings *settings, const char *variable, const char *value,
                      struct hsl_error *error);

/* Reads them all; an empty one is unset. The message names the variable. Returns 0 or -errno. */
int hsl_settings_read(struct settings *settings, struct hsl_error *error);

/* Takes the next name off a list like `prefault`, without directories. False at its end. */
bool hsl_names_next(const char **list, char *name, size_t size);

#endif
