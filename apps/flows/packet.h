/* SPDX-License-Identifier: BSD-3-Clause */
/* Which flow a frame belongs to. A pure function of the frame's bytes. */
#ifndef FLOWS_PACKET_H
#define FLOWS_PACKET_H

#include <stdint.h>

enum link {
    LINK_ETHERNET,
    LINK_COOKED,
    LINK_COOKED_V2,
    LINK_LOOPBACK, /* BSD's: an address family in either byte order */
    LINK_RAW
};

struct frame {
    const uint8_t *data;
    uint32_t readable; /* at `data`: the rest was snapped off, or is in chained mbufs */
    uint32_t on_wire;  /* what a flow's bytes count */
    uint32_t time;     /* milliseconds; wraps, and never runs backwards */
};

/* One direction of a 5-tuple. No padding and no stray bytes, so keys compare as memory. */
struct flow_key {
    uint8_t source[16]; /* IPv4 takes the first four */
    uint8_t destination[16];
    uint16_t ports[2]; /* source and destination, in network order */
    uint8_t protocol;
    uint8_t ip_version;
    uint16_t ports_missing; /* the frame ends before them */
};

struct packet {
    struct flow_key key;
    const uint8_t *segment; /* the TCP or UDP header and what follows, as far as it is readable */
    uint32_t segment_size;
};

enum verdict {
    PACKET_FLOW,
    PACKET_OTHER, /* not TCP or UDP in plain IP, or a fragment */
    PACKET_MALFORMED,
};

/* `*packet` means something only for PACKET_FLOW. Reads no byte past frame->readable. */
enum verdict packet_parse(enum link link, const struct frame *frame, struct packet *packet);

#endif
