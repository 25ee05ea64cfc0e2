/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a frame is odd, this sides with Wireshark, so that totals can be checked with tshark. */
#include "packet.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define ETHERTYPE_8021AD 0x88a8
#define ETHERTYPE_OLD_QINQ 0x9100
#define COOKED_NETLINK 824 /* a device type whose protocol field is no Ethernet type */
#define MAX_8021Q_TAGS 20
#define IPV4_HEADER 20
#define IPV6_HEADER 40

/* What is left of a frame. size <= claimed: the rest was snapped off. */
struct view {
    const uint8_t *data;
    size_t size;
    size_t claimed;
};

static inline unsigned load16(const uint8_t *bytes)
{
    return (unsigned)bytes[0] << 8 | bytes[1];
}

static inline bool skip(struct view *view, size_t bytes)
{
    if (bytes > view->size)
        return false;
    view->data += bytes;
    view->size -= bytes;
    view->claimed -= bytes;
    return true;
}

/* Leaves out the link's padding and trailer. */
static inline void limit(struct view *view, size_t bytes)
{
    view->size = bytes < view->size ? bytes : view->size;
    view->claimed = bytes < view->claimed ? bytes : view->claimed;
}

static inline enum verdict parse_transport(struct view view, unsigned protocol,
                                           struct packet *packet)
{
    if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
        return PACKET_OTHER;
    packet->key.protocol = protocol;
    packet->segment = view.data;
    packet->segment_size = view.size;
    if (view.size >= sizeof(packet->key.ports))
        memcpy(packet->key.ports, view.data, sizeof(packet->key.ports));
    else
        packet->key.ports_missing = 1;
    return PACKET_FLOW;
}

/* Until a source route is used up, the real destination is its last hop. */
static const uint8_t *final_destination(const uint8_t *header, size_t header_size)
{
    for (size_t at = IPV4_HEADER; at + 2 < header_size && header[at] != IPOPT_EOL;) {
        const uint8_t *option = header + at;
        size_t size = option[0] == IPOPT_NOP ? 1 : option[1];

        if (option[0] != IPOPT_NOP && (size < 2 || at + size > header_size))
            break;
        if (option[0] == IPOPT_LSRR || option[0] == IPOPT_SSRR) {
            if (option[2] >= IPOPT_MINOFF && option[2] % 4 == 0 && option[2] <= size)
                return option + size - 4;
            break;
        }
        at += size;
    }
    return header + offsetof(struct ip, ip_dst);
}

static inline enum verdict parse_ipv4(struct view view, struct packet *packet)
{
    const uint8_t *header = view.data;

    if (view.size < IPV4_HEADER || header[0] >> 4 != 4)
        return PACKET_MALFORMED;

    size_t header_size = (size_t)(header[0] & 15) * 4;
    size_t total = load16(header + offsetof(struct ip, ip_len));

    /* With segmentation offload, the NIC has yet to fill the length in. */
    if (total != 0)
        limit(&view, total);
    if (header_size < IPV4_HEADER || !skip(&view, header_size))
        return PACKET_MALFORMED;
    if ((load16(header + offsetof(struct ip, ip_off)) & (IP_MF | IP_OFFMASK)) != 0)
        return PACKET_OTHER;
    packet->key.ip_version = 4;
    memcpy(packet->key.source, header + offsetof(struct ip, ip_src), 4);
    memcpy(packet->key.destination, final_destination(header, header_size), 4);

    enum verdict verdict = parse_transport(view, header[offsetof(struct ip, ip_p)], packet);

    return verdict == PACKET_FLOW && view.claimed == 0 ? PACKET_MALFORMED : verdict;
}

/* The payload length in a hop-by-hop header's jumbo option, or 0. */
static size_t jumbo_length(struct view view)
{
    size_t end = view.size >= 2 ? ((size_t)view.data[1] + 1) * 8 : 0;

    for (size_t at = 2; at < end && at + 6 <= view.size;) {
        const uint8_t *option = view.data + at;

        if (option[0] == IP6OPT_JUMBO && option[1] == 4)
            return load16(option + 2) != 0 ? (size_t)load16(option + 2) << 16 | load16(option + 4)
                                           : 0;
        at += option[0] == IP6OPT_PAD1 ? 1 : 2 + option[1];
    }
    return 0;
}

static inline enum verdict parse_ipv6(struct view view, struct packet *packet)
{
    const uint8_t *header = view.data;

    if (!skip(&view, IPV6_HEADER) || header[0] >> 4 != 6)
        return PACKET_MALFORMED;

    size_t length = load16(header + offsetof(struct ip6_hdr, ip6_plen));
    unsigned next = header[offsetof(struct ip6_hdr, ip6_nxt)];

    limit(&view, length == 0 && next == IPPROTO_HOPOPTS ? jumbo_length(view) : length);
    while (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS) {
        const uint8_t *extension = view.data;

        if (view.size < 2 || !skip(&view, ((size_t)extension[1] + 1) * 8))
            return PACKET_MALFORMED;
        next = extension[0];
    }
    packet->key.ip_version = 6;
    memcpy(packet->key.source, header + offsetof(struct ip6_hdr, ip6_src), 16);
    memcpy(packet->key.destination, header + offsetof(struct ip6_hdr, ip6_dst), 16);
    return parse_transport(view, next, packet);
}

/* Steps over the link header, and gives the Ethernet type of what follows, or -1. */
static inline int parse_link(enum link link, struct view *view)
{
    const uint8_t *header = view->data;

    switch (link) {
    case LINK_ETHERNET:
        return skip(view, ETHER_HDR_LEN) ? (int)load16(header + 12) : -1;
    case LINK_COOKED:
        if (!skip(view, 16))
            return -1;
        return load16(header + 2) != COOKED_NETLINK ? (int)load16(header + 14) : 0;
    case LINK_COOKED_V2:
        if (!skip(view, 20))
            return -1;
        return load16(header + 8) != COOKED_NETLINK ? (int)load16(header) : 0;
    default:
        return view->size > 0 && header[0] >> 4 == 6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP;
    }
}

enum verdict packet_parse(enum link link, const struct frame *frame, struct packet *packet)
{
    struct view view = {frame->data, frame->readable,
                        frame->on_wire > frame->readable ? frame->on_wire : frame->readable};
    int type = parse_link(link, &view);

    packet->key = (struct flow_key){0};
    for (unsigned tags = 0;; type = (int)load16(view.data - 2)) {
        if (type == ETHERTYPE_IP)
            return parse_ipv4(view, packet);
        if (type == ETHERTYPE_IPV6)
            return parse_ipv6(view, packet);
        if (type != ETHERTYPE_VLAN && type != ETHERTYPE_8021AD && type != ETHERTYPE_OLD_QINQ)
            return type < 0 ? PACKET_MALFORMED : PACKET_OTHER;
        tags += type != ETHERTYPE_8021AD;
        if (tags > MAX_8021Q_TAGS || !skip(&view, 4))
            return PACKET_MALFORMED;
    }
}
