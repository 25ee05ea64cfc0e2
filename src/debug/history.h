/* SPDX-License-Identifier: BSD-3-Clause */
/* The checked build remembers where this process allocated and freed its latest objects. */
#ifndef HSL_DEBUG_HISTORY_H
#define HSL_DEBUG_HISTORY_H

#include "base/util.h"

struct life {
    const void *object;
    size_t size;
    const void *allocated_at, *freed_at; /* return addresses */
};

/* Takes the table's page faults, which the data path must not. */
void hsl_history_prepare(void);

/* Lock-free. May push an earlier life out. */
void hsl_history_add(const struct life *life);

/* The latest that held `address`; all zero if none is remembered. Reads the whole table. */
struct life hsl_history_find(const void *address);

#define LIFE_TEXT_SIZE 1280

/* A clause to end a report with, which gives each site as addr2line takes it. */
void hsl_history_describe(const struct life *life, char text[LIFE_TEXT_SIZE]);

#endif
