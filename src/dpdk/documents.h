/* SPDX-License-Identifier: BSD-3-Clause */
/* Dumps and profiles for telemetry's clients. They stay in memory: no client can name a file. */
#ifndef HSL_DPDK_DOCUMENTS_H
#define HSL_DPDK_DOCUMENTS_H

#include <stdio.h>

#include "dpdk/adapter.h"

/* Returns 0 or -errno. */
typedef int document_writer(const struct hsl_dpdk *dpdk, FILE *stream);
document_writer hsl_dpdk_write_dump, hsl_dpdk_write_profile;

/* Replaces the calling thread's document. Returns its size, or -errno. */
ssize_t hsl_dpdk_document_make(const struct hsl_dpdk *dpdk, document_writer *write);

/* Its next piece, percent-encoded; an empty one at the end. Returns 0 or -ENOENT. */
int hsl_dpdk_document_read(char *piece, size_t room);

/*
 * Writes a string with %XX for the `reserved` bytes and all but printable ASCII, which DPDK drops
 * or, where char is signed, takes for an index. Returns how many bytes of `from` had room.
 */
size_t hsl_dpdk_percent_encode(char *to, size_t room, const char *from, size_t size,
                               const char *reserved);

#endif
