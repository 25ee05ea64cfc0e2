/* SPDX-License-Identifier: BSD-3-Clause */
/* The kinds of capture that are read, and what to tell the owner of another kind. */
#ifndef FLOWS_FORMATS_H
#define FLOWS_FORMATS_H

#include <pcap/pcap.h>

#include "packet.h"

#define MAGIC_BYTES 4

struct capture_file {
    const char *name; /* for messages */
    const char *path; /* NULL for standard input */
    uint8_t magic[MAGIC_BYTES];
    pcap_t *pcap;
};

/* Ends the program, with a message, if the parser does not know the capture's link type. */
enum link formats_link(const struct capture_file *file);

/* Each prints the cause and, where there is one, a command that makes the capture readable. */
void formats_explain_open(const struct capture_file *file, const char *pcap_error);
void formats_explain_read(const struct capture_file *file, uint64_t frames_read);

#endif
