# SPDX-License-Identifier: BSD-3-Clause
"""Frames and capture files for tests, with the flows that they hold by construction."""

import random
import socket
import struct
from collections import Counter
from typing import NamedTuple

NULL, ETHERNET, RAW, LOOP, COOKED, COOKED_V2, NETLINK = 0, 1, 101, 108, 113, 276, 253
IPV4, IPV6, ARP, MPLS, PPPOE = 0x0800, 0x86DD, 0x0806, 0x8847, 0x8864
PROTOCOLS = {"tcp": 6, "udp": 17}


class Flow(NamedTuple):
    proto: str
    src: str
    src_port: int
    dst: str
    dst_port: int

    @property
    def ethertype(self):
        return IPV6 if ":" in self.src else IPV4

    def key(self):
        return ",".join(map(str, self))

    def segment(self, payload):
        ports = struct.pack("!HH", self.src_port, self.dst_port)
        if self.proto == "udp":
            return ports + struct.pack("!HH", 8 + payload, 0) + bytes(payload)
        return ports + struct.pack("!IIBBHHH", 1, 1, 5 << 4, 0x10, 512, 0, 0) + bytes(payload)

    def packet(self, payload=20, *, options=0, fragment=0, extensions=(), protocol=None):
        """`options` counts words in IPv4. `extensions` are the types of IPv6 headers."""
        body = self.segment(payload)
        protocol = protocol or PROTOCOLS[self.proto]
        family = socket.AF_INET6 if self.ethertype == IPV6 else socket.AF_INET
        addresses = socket.inet_pton(family, self.src) + socket.inet_pton(family, self.dst)
        if self.ethertype == IPV4:
            length = 20 + 4 * options + len(body)
            header = struct.pack("!BxHHHBBH", 0x45 + options, length, 1, fragment, 64, protocol, 0)
            return header + addresses + b"\1" * (4 * options) + body
        for extension in reversed(extensions):
            body, protocol = bytes([protocol]) + bytes(7) + body, extension
        return struct.pack("!IHBB", 6 << 28, len(body), protocol, 64) + addresses + body

    def frame(self, payload=20, **details):
        return framed(ETHERNET, self.ethertype, self.packet(payload, **details))


def framed(link, ethertype, packet, tags=()):
    for tag in reversed(tags):
        packet, ethertype = struct.pack("!HH", 7, ethertype) + packet, tag
    return {
        ETHERNET: struct.pack("!6s6sH", b"\2\0\0\0\0\1", b"\2\0\0\0\0\2", ethertype),
        COOKED: struct.pack("!HHH8xH", 0, 1, 6, ethertype),
        COOKED_V2: struct.pack("!H2xIHBB8x", ethertype, 1, 1, 0, 6),
        NULL: struct.pack("<I", 2 if ethertype == IPV4 else 30),
        LOOP: struct.pack("!I", 2 if ethertype == IPV4 else 24),
        RAW: b"",
    }[link] + packet


def labelled(packet, labels):
    """Behind an MPLS label stack."""
    entries = [label << 12 | 64 for label in labels]
    entries[-1] |= 1 << 8
    return struct.pack(f"!{len(entries)}I", *entries) + packet


def in_pppoe(protocol, packet):
    """`protocol` is PPP's field, of one byte or two."""
    return struct.pack("!BBHH", 0x11, 0, 1, len(protocol + packet)) + protocol + packet


def numbered_flow(number):
    """Distinct for each number, and of all four kinds."""
    proto = "tcp" if number & 1 else "udp"
    if number & 2:
        return Flow(proto, f"2001:db8::{number // 999 + 1:x}", number % 999, "2001:db8:1::1", 9)
    source = socket.inet_ntoa(struct.pack("!I", (10 << 24) + number))
    return Flow(proto, source, 65535, "192.0.2.1", 9)


def traffic(link=ETHERNET, count=1500, flows=100):
    """(flow, frame) pairs, the same in every run."""
    choose = random.Random(link)
    for _ in range(count):
        flow = numbered_flow(choose.randrange(flows))
        packet = flow.packet(
            choose.choice([0, 1, 40, 235, 236, 237, 1400]),
            options=choose.choice([0, 0, 1, 10]),
            extensions=choose.choice([(), (), (0,), (0, 60)]),
        )
        tags = choose.choice([(), (0x8100,), (0x88A8, 0x8100)]) if link == ETHERNET else ()
        yield flow, framed(link, flow.ethertype, packet, tags)


def totals(pairs):
    """As summed() gives them."""
    sums = Counter()
    for flow, frame in pairs:
        sums.update({(flow.key(), "packets"): 1, (flow.key(), "bytes"): len(frame)})
    return sums


def summed(csv):
    header, *rows = csv.splitlines()
    assert header == "proto,src,src_port,dst,dst_port,packets,bytes", header
    sums = Counter()
    for row in rows:
        key, packets, size = row.rsplit(",", 2)
        sums.update({(key, "packets"): int(packets), (key, "bytes"): int(size)})
    return sums


def pcap(frames, link=ETHERNET, *, seconds=None, order="<", ticks=10**6, snap=262144):
    magic = 0xA1B2C3D4 if ticks == 10**6 else 0xA1B23C4D
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap, link)]
    for index, frame in enumerate(frames):
        time = divmod(round(seconds[index] * ticks) if seconds else index, ticks)
        parts += [struct.pack(order + "4I", *time, len(frame[:snap]), len(frame)), frame[:snap]]
    return b"".join(parts)


def pcapng(frames, interfaces=((ETHERNET, 262144),)):
    """An interface is a link type and a snapshot length. The frames come from each in turn."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack("<I", len(body) + 12)
        return struct.pack("<I", kind) + size + body + size

    return (
        block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        + b"".join(block(1, struct.pack("<HxxI", *interface)) for interface in interfaces)
        + b"".join(
            block(6, struct.pack("<5I", index % len(interfaces), 0, 0, len(f), len(f)) + f)
            for index, f in enumerate(frames)
        )
    )


def frames_of(capture):
    """The frames of a pcap file in this host's byte order."""
    at, frames = 24, []
    while at < len(capture):
        (size,) = struct.unpack_from("=I", capture, at + 8)
        frames.append(capture[at + 16 : at + 16 + size])
        at += 16 + size
    return frames
