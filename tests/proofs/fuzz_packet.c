/* SPDX-License-Identifier: BSD-3-Clause */
/* The input is a link type, how many bytes were snapped off, and a frame. */
#include <assert.h>
#include <netinet/in.h>
#include <string.h>

#include "../../apps/flows/packet.h"
#include "fuzz.h"

#define PREFIX 2

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < PREFIX)
        return 0;
    /* The frame ends where the input does, so AddressSanitizer sees any read past it. */
    uint32_t readable = (uint32_t)(size - PREFIX);
    struct frame frame = {data + PREFIX, readable, readable + data[1] * data[1], 0};
    enum link link = data[0] % (LINK_RAW + 1);
    struct packet packet, again;

    memset(&packet, 0, sizeof(packet));
    memset(&again, 0xff, sizeof(again));

    enum verdict verdict = packet_parse(link, &frame, &packet);
    enum verdict repeated = packet_parse(link, &frame, &again);

    assert(verdict == repeated);
    if (verdict != PACKET_FLOW)
        return 0;
    const struct flow_key *key = &packet.key;

    /* Keys compare as memory, so no byte of one may be left as it was. */
    assert(memcmp(key, &again.key, sizeof(*key)) == 0);
    assert(key->protocol == IPPROTO_TCP || key->protocol == IPPROTO_UDP);
    assert(key->ip_version == 4 || key->ip_version == 6);
    assert(packet.segment > frame.data && packet.segment + packet.segment_size <= data + size);
    assert(key->ports_missing == (packet.segment_size < sizeof(key->ports)));
    assert(key->ports_missing || memcmp(key->ports, packet.segment, sizeof(key->ports)) == 0);
    return 0;
}
