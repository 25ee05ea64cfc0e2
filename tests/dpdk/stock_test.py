# SPDX-License-Identifier: BSD-3-Clause
"""stock_test.py DRIVER: DPDK's own programs, unmodified, on the mempool driver."""

import re
import socket
import sys
from pathlib import Path

import captures
import hugepages
import tap
import veth
from programs import PATIENCE, TWO_LCORES, Case

DRIVER = ["-d", Path(sys.argv[1]).resolve(), "--mbuf-pool-ops-name=hugeslab"]
MEMORY = ["--in-memory"] if hugepages.can_take(256) else ["--no-huge", "--no-shconf", "-m512"]
EAL = [TWO_LCORES, "--no-pci", "--iova-mode=va", "--file-prefix=stock", *MEMORY]
CACHES = [["--mbcache=0"], []]
EXPERIMENTAL_ETHERTYPE = 0x88B5


class Testpmd(Case):
    def launch(self, devices, mbufs, *options):
        self.need_programs("dpdk-testpmd")
        self.testpmd = self.start(
            "stdbuf", "-oL", "dpdk-testpmd", *EAL, *DRIVER, *(f"--vdev={d}" for d in devices), "--",
            "-i", "--no-flush-rx", "--no-mlockall", f"--total-num-mbufs={mbufs}", *options,
        )  # fmt: skip

    def tell(self, *commands):
        """What it has printed once they are done."""
        self.testpmd.stdin.write("\n".join([*commands, "dump_struct_sizes", ""]))
        self.testpmd.stdin.flush()
        text = ""
        while "sizeof(struct rte_ring)" not in (line := self.testpmd.stdout.readline()):
            self.assertTrue(line, line or text + self.testpmd.stderr.read())
            text += line
        return text

    def forwarded(self, port):
        stats = dict(re.findall(r"([RT]X-\w+): +(\d+)", self.tell(f"show port stats {port}")))
        self.assertEqual((stats["RX-nombuf"], stats["TX-errors"]), ("0", "0"))
        return int(stats["TX-packets"])

    def free_mbufs_at_the_end(self):
        dump = self.tell("stop", "dump_mempool")
        self.finish(self.testpmd, typed="quit\n")
        self.assertIn("ops_name: <hugeslab>", dump)
        return sum(map(int, re.findall(r"(?:common_pool|total_cache)_count=(\d+)", dump)))

    def test_net_null(self):
        for cache in CACHES:
            self.launch(["net_null0", "net_null1"], 8191, *cache)
            self.tell("start")
            self.wait_until(lambda: min(map(self.forwarded, [0, 1])) > 10**6, self.testpmd)
            self.assertEqual(self.free_mbufs_at_the_end(), 8191)

    def test_net_pcap_writes_what_it_read(self):
        frames = [frame for _, frame in captures.traffic(count=5000)]
        # This one takes a chain of mbufs.
        frames.append(captures.numbered_flow(0).frame(9000))
        self.file("in.pcap", captures.pcap(frames))
        for cache in CACHES:
            self.launch(["net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap"], 2047, *cache)
            self.tell("start")
            self.wait_until(lambda: self.forwarded(0) == len(frames), self.testpmd)
            self.assertEqual(self.free_mbufs_at_the_end(), 2047)
            self.assertTrue(captures.frames_of((self.folder / "out.pcap").read_bytes()) == frames)

    def test_net_af_xdp_forwards_more_frames_than_its_pool_holds(self):
        self.need_hugepages(256)
        veth.enter(self)
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.addCleanup(wire.close)
        wire.bind(("peer", EXPERIMENTAL_ETHERTYPE))
        wire.settimeout(PATIENCE)
        mark = captures.framed(captures.ETHERNET, EXPERIMENTAL_ETHERTYPE, b"hugeslab" * 8)
        for cache in CACHES:
            self.launch(["net_af_xdp0,iface=port"], 4095, *cache)
            self.tell()
            for batch in range(80):
                frames = [mark + b"%d %d" % (batch, number) for number in range(64)]
                for frame in frames:
                    wire.send(frame)
                if batch == 0:
                    self.tell("start")
                self.assertEqual([wire.recv(2048) for _ in frames], frames)
            # The port keeps 2048 in its fill ring, and frees a burst only when it sends the next.
            self.assertIn(4095 - 2048 - self.free_mbufs_at_the_end(), range(33))


class Suites(Case):
    def test_the_mbuf_and_mempool_suites_pass_with_the_driver_as_without(self):
        self.need_programs("dpdk-test")
        self.need_hugepages(256)
        for suite in "mbuf_autotest", "mempool_autotest":
            self.environment["DPDK_TEST"] = suite
            for driver in [], DRIVER:
                text = "".join(self.finish(self.start("dpdk-test", *EAL, *driver)))
                self.assertIn("Test OK", text)
                self.assertEqual("ops_name: <hugeslab>" in text, bool(driver))


if __name__ == "__main__":
    tap.main()
