/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A capture's frames between libpcap and the meter. They gather off the clock, since reading a file
 * is not the data path, and some must wait until later timestamps have shown what theirs mean.
 */
#ifndef FLOWS_BACKLOG_H
#define FLOWS_BACKLOG_H

#include <pcap/pcap.h>

#include "source.h"

void backlog_open(const struct options *options, enum link link);
void backlog_close(void);

/* Returns whether enough has gathered for backlog_count(). Ends the program if memory runs out. */
bool backlog_add(const struct pcap_pkthdr *header, const uint8_t *data);

/*
 * Has the meter count the frames whose time is known. The first `overdue` frames of the capture
 * wait for no more timestamps. Returns the meter's time.
 */
uint32_t backlog_count(uint64_t overdue);

/* Counts all the frames once more. Only for --loops, which keeps them. */
void backlog_replay(void);

#endif
