/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a frame is odd, this sides with Wireshark, so that totals can be checked with tshark. */
#include "packet.h"

#include <linux/mpls.h>
#include <linux/ppp_defs.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define COOKED_NETLINK 824 /* a device type whose protocol field is no Ethernet type */
#define MAX_8021Q_TAGS 20
#define IPV4_HEADER 20
#define IPV6_HEADER 40
#define IPV6_MINIMUM_MTU 1280
#define MPLS_BOTTOM_OF_STACK 1
#define PPPOE_HEADER 6

/* The parser of a header below IP steps over it, and gives the next Ethernet type or one of these.
 */
#define NOT_IP 0
#define CUT_SHORT (-1)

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

/* Whether the options of the header at `view` end before the packet does. */
static bool options_fit(struct view view, size_t header_size)
{
    size_t at = 2;

    while (at < header_size && at + 1 < view.size)
        at += view.data[at] == IP6OPT_PAD1 ? 1 : 2 + view.data[at + 1];
    return at >= header_size && at <= view.size;
}

static inline enum verdict parse_ipv6(struct view view, struct packet *packet)
{
    const uint8_t *header = view.data;

    if (!skip(&view, IPV6_HEADER) || header[0] >> 4 != 6)
        return PACKET_MALFORMED;

    size_t length = load16(header + offsetof(struct ip6_hdr, ip6_plen));
    unsigned next = header[offsetof(struct ip6_hdr, ip6_nxt)];

    if (length == 0 && next == IPPROTO_HOPOPTS)
        length = jumbo_length(view);
    /*
     * A segment that the NIC has yet to cut up, or that is above 64 KiB (BIG TCP), may have no
     * length. Such a one is larger than a packet that any link could take whole.
     */
    if (length != 0 || IPV6_HEADER + view.claimed <= IPV6_MINIMUM_MTU)
        limit(&view, length);
    while (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS) {
        if (view.size < 2)
            return PACKET_MALFORMED;

        size_t size = ((size_t)view.data[1] + 1) * 8;

        if (next != IPPROTO_ROUTING && !options_fit(view, size))
            return PACKET_MALFORMED;
        next = view.data[0];
        if (!skip(&view, size))
            return PACKET_MALFORMED;
    }
    packet->key.ip_version = 6;
    memcpy(packet->key.source, header + offsetof(struct ip6_hdr, ip6_src), 16);
    memcpy(packet->key.destination, header + offsetof(struct ip6_hdr, ip6_dst), 16);
    return parse_transport(view, next, packet);
}

/* The families are those of the host that made the capture, and each BSD has its own for IPv6. */
static int parse_loopback(struct view *view)
{
    const uint8_t *header = view->data;
    uint32_t family;

    if (!skip(view, sizeof(family)))
        return CUT_SHORT;
    memcpy(&family, header, sizeof(family));
    switch (family > UINT16_MAX ? __builtin_bswap32(family) : family) {
    case 2:
        return ETHERTYPE_IP;
    case 24: /* NetBSD and OpenBSD */
    case 28: /* FreeBSD */
    case 30: /* macOS */
        return ETHERTYPE_IPV6;
    default:
        return NOT_IP;
    }
}

static inline int parse_link(enum link link, struct view *view)
{
    const uint8_t *header = view->data;

    switch (link) {
    case LINK_ETHERNET:
        return skip(view, ETHER_HDR_LEN) ? (int)load16(header + 12) : CUT_SHORT;
    case LINK_COOKED:
        if (!skip(view, 16))
            return CUT_SHORT;
        return load16(header + 2) != COOKED_NETLINK ? (int)load16(header + 14) : NOT_IP;
    case LINK_COOKED_V2:
        if (!skip(view, 20))
            return CUT_SHORT;
        return load16(header + 8) != COOKED_NETLINK ? (int)load16(header) : NOT_IP;
    case LINK_LOOPBACK:
        return parse_loopback(view);
    default:
        return view->size > 0 && header[0] >> 4 == 6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP;
    }
}

/* Nothing says what a label stack carries, so routers go by the next four bits (RFC 4928). */
static int parse_mpls(struct view *view)
{
    const uint8_t *entry;

    do {
        entry = view->data;
        if (!skip(view, 4))
            return CUT_SHORT;
    } while ((entry[2] & MPLS_BOTTOM_OF_STACK) == 0);
    if (view->size == 0)
        return CUT_SHORT;

    unsigned label = load16(entry) << 4 | entry[2] >> 4;
    unsigned version = view->data[0] >> 4;

    if (label == MPLS_LABEL_GAL || label == MPLS_LABEL_OAMALERT)
        return NOT_IP;
    return version == 4 ? ETHERTYPE_IP : version == 6 ? ETHERTYPE_IPV6 : NOT_IP;
}

static int parse_pppoe(struct view *view)
{
    const uint8_t *header = view->data;

    if (!skip(view, PPPOE_HEADER) || view->size == 0)
        return CUT_SHORT;
    limit(view, load16(header + 4));

    /* An odd first byte is the whole of a compressed protocol field (RFC 1661). */
    const uint8_t *field = view->data;
    bool compressed = (field[0] & 1) != 0;

    if (!skip(view, compressed ? 1 : 2))
        return CUT_SHORT;

    unsigned protocol = compressed ? field[0] : load16(field);

    return protocol == PPP_IP ? ETHERTYPE_IP : protocol == PPP_IPV6 ? ETHERTYPE_IPV6 : NOT_IP;
}

enum verdict packet_parse(enum link link, const struct frame *frame, struct packet *packet)
{
    struct view view = {frame->data, frame->readable,
                        frame->on_wire > frame->readable ? frame->on_wire : frame->readable};
    int type = parse_link(link, &view);

    packet->key = (struct flow_key){0};
    for (unsigned tags = 0;;) {
        if (type == ETHERTYPE_IP)
            return parse_ipv4(view, packet);
        if (type == ETHERTYPE_IPV6)
            return parse_ipv6(view, packet);
        if (type == ETHERTYPE_VLAN || type == ETH_P_8021AD || type == ETH_P_QINQ1) {
            tags += type != ETH_P_8021AD;
            if (tags > MAX_8021Q_TAGS || !skip(&view, 4))
                return PACKET_MALFORMED;
            type = (int)load16(view.data - 2);
        } else if (type == ETH_P_MPLS_UC || type == ETH_P_MPLS_MC) {
            type = parse_mpls(&view);
        } else if (type == ETH_P_PPP_SES) {
            type = parse_pppoe(&view);
        } else {
            return type == CUT_SHORT ? PACKET_MALFORMED : PACKET_OTHER;
        }
    }
}
