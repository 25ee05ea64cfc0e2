# SPDX-License-Identifier: BSD-3-Clause
"""frames_test.py HUGESLAB_FLOWS: which files and frames the meter reads, and what it counts.

CAPTURES may name a folder of real captures, with a program `expected-flows` that prints their CSV.
"""

import gzip
import os
import struct
from pathlib import Path

import captures
import tap
from captures import ETHERNET, MPLS, PPPOE, RAW, framed, pcap, pcapng, summed, totals
from flows_case import FLOWS, FRAMES, NAMES, PAIRS, SMALL, WEB, FlowsCase, each


class Captures(FlowsCase):
    def test_real_captures_equal_tshark_on_one_lcore_and_two(self):
        if "CAPTURES" not in os.environ:
            self.skipTest("CAPTURES names no folder of real captures")
        folder = Path(os.environ["CAPTURES"]).resolve()
        self.need_programs("tshark")

        def compare(path):
            reference = summed(self.finish(self.start(folder / "expected-flows", path))[0])
            self.assertTrue(reference, path)
            for lcores in 1, 2:
                csv, _ = self.meter("--pcap", path, SMALL, f"--lcores={lcores}")
                self.assertEqual(summed(csv), reference, (path, lcores))

        paths = [path for path in folder.glob("*.pcap*") if path.stem != "netlink"]
        self.assertTrue(each(compare, paths))

    def test_each_link_type(self):
        def check(link):
            pairs = list(captures.traffic(link))
            csv, _ = self.read(pcap([frame for _, frame in pairs], link))
            self.assertEqual(summed(csv), totals(pairs), link)

        cooked = captures.COOKED, captures.COOKED_V2
        each(check, [ETHERNET, *cooked, RAW, captures.NULL, captures.LOOP])

    def test_each_file_format(self):
        files = [pcapng(FRAMES), pcap(FRAMES, order=">"), pcap(FRAMES, ticks=10**9)]
        for csv, _ in each(self.read, files):
            self.assertEqual(summed(csv), totals(PAIRS))

    def test_bytes_are_those_on_the_wire(self):
        csv, summary = self.read(pcap(FRAMES, snap=96))
        self.assertEqual((summed(csv), summary["malformed"]), (totals(PAIRS), 0))

    def test_ip_behind_mpls_and_pppoe(self):
        pairs = []
        for flow, protocol in (WEB, b"\x21"), (NAMES, b"\x57"):
            packet = flow.packet(200)
            for tags in (), (0x8100,), (0x88A8, 0x8100):
                for ethertype, body in [
                    (MPLS, captures.labelled(packet, [1000])),
                    (MPLS, captures.labelled(packet, [16, 7, 99999, 2])),
                    (MPLS + 1, captures.labelled(packet, [1000])),
                    (PPPOE, captures.in_pppoe(b"\0" + protocol, packet)),
                    (PPPOE, captures.in_pppoe(protocol, packet)),
                ]:
                    pairs.append((flow, framed(ETHERNET, ethertype, body, tags)))
        for snap in 96, 262144:
            csv, _ = self.read(pcap([frame for _, frame in pairs], snap=snap))
            self.assertEqual(summed(csv), totals(pairs))

    def test_loopback_from_each_bsd_in_either_byte_order(self):
        families = (WEB, 2), (NAMES, 24), (NAMES, 28), (NAMES, 30)
        pairs = [
            (flow, struct.pack(order + "I", family) + flow.packet())
            for flow, family in families
            for order in "<>"
        ]
        odd = [struct.pack("<I", 7) + WEB.packet(), b"\2\0"]
        csv, summary = self.read(pcap([frame for _, frame in pairs] + odd, captures.NULL))
        self.assertEqual(summed(csv), totals(pairs))
        self.assertEqual((summary["other"], summary["malformed"]), (1, 1))

    def test_offloaded_segments_that_have_no_length(self):
        stream = NAMES._replace(proto="tcp")
        jumbo = struct.pack("!BBBBI", 6, 0, 0xC2, 4, 100028)

        def version_6(next_header, body):
            header = stream.packet()[:40]
            header = header[:4] + bytes([0, 0, next_header]) + header[7:]
            return framed(ETHERNET, captures.IPV6, header + body)

        pairs = [
            (WEB, WEB.frame()[:16] + bytes(2) + WEB.frame()[18:] + bytes(100000)),
            (stream, version_6(6, stream.segment(100000))),
            (stream, version_6(6, stream.segment(3000))),
            (stream, version_6(0, jumbo + stream.segment(100000))),
            (stream, version_6(0, b"\6" + bytes(7) + stream.segment(100000))),
        ]
        for snap in 96, 262144:
            csv, summary = self.read(pcap([frame for _, frame in pairs], snap=snap))
            self.assertEqual((summed(csv), summary["malformed"]), (totals(pairs), 0))

    def test_a_capture_without_frames(self):
        csv, summary = self.read(pcap([]))
        self.assertEqual((summed(csv), summary["packets"]), ({}, 0))

    def test_other_and_malformed_frames_are_counted(self):
        web, names, hop_by_hop = WEB.frame(), NAMES.frame(), NAMES.frame(extensions=[0])
        other = [
            framed(ETHERNET, captures.ARP, bytes(28)),
            WEB.frame(protocol=1),
            WEB.frame(protocol=4),
            WEB.frame(fragment=0x2000),
            WEB.frame(fragment=5),
            NAMES.frame(extensions=[44]),
            framed(ETHERNET, MPLS, captures.labelled(bytes(4) + web, [1000])),  # a pseudowire
            framed(ETHERNET, MPLS, captures.labelled(WEB.packet(), [13])),  # a control channel
            framed(ETHERNET, PPPOE, captures.in_pppoe(b"\xc0\x21", bytes(8))),
        ]
        malformed = [
            b"",
            web[:13],
            web[:33],
            web[:14] + b"\x44" + web[15:],
            web[:14] + b"\x55" + web[15:],
            names[:53],
            hop_by_hop[:58],
            framed(ETHERNET, 0x8100, b"\0"),
            hop_by_hop[:56] + b"\x1e\xff" + hop_by_hop[58:],  # an option longer than the packet
            framed(ETHERNET, MPLS, bytes(40)),
            framed(ETHERNET, MPLS, captures.labelled(b"", [1000])),
            framed(ETHERNET, PPPOE, captures.in_pppoe(b"\0", b"")),
        ]
        csv, summary = self.read(pcap([web, *other, *malformed, names]))
        self.assertEqual(summed(csv), totals([(WEB, web), (NAMES, names)]))
        self.assertEqual((summary["other"], summary["malformed"]), (len(other), len(malformed)))


class Refusals(FlowsCase):
    NAME = "-a 'b' \"c\" $(touch spoilt) `touch spoilt`; *\\"

    def follow_advice(self, contents, cause):
        """What the commands in the message count together."""
        self.file(self.NAME, contents)
        _, message = self.finish(self.start(FLOWS, "--pcap", self.NAME, SMALL), 1)
        first, *commands = message.splitlines()
        self.assertIn(cause, first)
        self.environment["PATH"] = f"{FLOWS.parent}:{os.environ['PATH']}"
        shells = [self.start("sh", "-c", f"{command} --csv=- {SMALL}") for command in commands]
        sums = sum((summed(self.finish(shell)[0]) for shell in shells), totals([]))
        self.assertFalse((self.folder / "spoilt").exists())
        return sums

    def test_a_compressed_file(self):
        programs = "gzip", "bzip2", "xz", "zstd", "lz4"
        self.need_programs(*programs)
        plain = pcap(FRAMES[:100])
        for program in programs:
            contents, _ = self.finish(self.start(program, text=False, errors=None), typed=plain)
            sums = self.follow_advice(contents, f"compressed with {program}")
            self.assertEqual(sums, totals(PAIRS[:100]))

    def test_interfaces_that_libpcap_cannot_read_together(self):
        self.need_programs("editcap", "tshark")
        for cause, interfaces in {
            "differ in snapshot length": [(ETHERNET, 65535), (ETHERNET, 262144)],
            "several raw IP interfaces": [(RAW, 262144), (RAW, 262144)],
            "differ in link type (Ethernet, Raw IP": [(ETHERNET, 262144), (RAW, 262144)],
        }.items():
            pairs = [
                (flow, framed(link, flow.ethertype, flow.packet()))
                for flow in (WEB, NAMES)
                for link, _ in interfaces
            ]
            contents = pcapng([frame for _, frame in pairs], interfaces)
            self.assertEqual(self.follow_advice(contents, cause), totals(pairs))

    def test_an_interface_that_comes_later(self):
        self.need_programs("editcap")
        contents = pcapng(FRAMES[:9]) + pcapng(FRAMES[9:], [(ETHERNET, 65535)])
        sums = self.follow_advice(contents, "after 9 frames: its interfaces differ in snapshot")
        self.assertEqual(sums, totals(PAIRS))

    def test_the_advice_for_standard_input_is_a_filter(self):
        with self.file("in", gzip.compress(pcap([]))).open() as compressed:
            _, message = self.finish(self.start(FLOWS, "--pcap=-", SMALL, stdin=compressed), 1)
        self.assertIn("\n  ... | gzip -dc | hugeslab-flows --pcap -\n", message)


if __name__ == "__main__":
    tap.main()
