/* SPDX-License-Identifier: BSD-3-Clause */
/* The CSV file. Each exporter gathers whole rows in a buffer of its own. */
#ifndef FLOWS_CSV_H
#define FLOWS_CSV_H

#include <stdbool.h>

#include "table.h"

struct csv_buffer {
    size_t size;
    uint64_t due; /* the TSC at which its first row has waited long enough */
    char text[64 << 10];
};

/*
 * Replaces the file's contents with the header, or ends the program if it cannot or if that is the
 * file being read from `input`. Returns whether it is standard output.
 */
bool csv_open(const char *path, int input);

/* These do nothing unless the file is open. A write error sets `stopping`. */
void csv_add(struct csv_buffer *buffer, const struct flow *flow);
void csv_flush(struct csv_buffer *buffer);
void csv_flush_if_due(struct csv_buffer *buffer);

/* False, after a message, if anything was not written. */
bool csv_close(void);

#endif
