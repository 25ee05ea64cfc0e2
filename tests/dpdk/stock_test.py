# SPDX-License-Identifier: BSD-3-Clause
"""stock_test.py DRIVER: DPDK's own programs, unmodified, on the mempool driver."""

import ctypes
import re
import socket
import sys
from pathlib import Path

import captures
import hugepages
import tap
from commands import output
from programs import PATIENCE, TWO_LCORES, Case

DRIVER = ["-d", Path(sys.argv[1]).resolve(), "--mbuf-pool-ops-name=hugeslab"]
MEMORY = ["--in-memory"] if hugepages.can_take(256) else ["--no-huge", "--no-shconf", "-m512"]
EAL = [TWO_LCORES, "--no-pci", "--iova-mode=va", "--file-prefix=stock", *MEMORY]
CACHES = [["--mbcache=0"], []]
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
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

    def wire(self):
        """Moves this process to a network of its own. Gives a socket on the peer of `port`."""
        if ctypes.CDLL(None).unshare(CLONE_NEWNET | CLONE_NEWNS) != 0:
            self.skipTest("this needs root, for a network namespace")
        output("mount", "--make-rprivate", "/")
        output("mount", "-t", "bpf", "none", "/sys/fs/bpf")
        for setting in Path("/proc/sys/net").glob("ipv6/conf/default/disable_ipv6"):
            setting.write_text("1")
        output("ip", "link", "add", "port", "type", "veth", "peer", "name", "peer")
        for name in "port", "peer":
            output("ip", "link", "set", name, "up")
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.addCleanup(wire.close)
        wire.bind(("peer", EXPERIMENTAL_ETHERTYPE))
        wire.settimeout(PATIENCE)
        return wire

    def mbuf_contents(self, count):
        dump = self.tell("dump_memzone", "dump_mempool")
        start = int(re.search(r"<MP_mb_pool_0_0>.*virt:(\w+)", dump)[1], 16)
        stride = int(re.search(r"total_obj_size=(\d+)", dump)[1])
        self.assertGreater(count * stride, 4 << 20)
        with open(f"/proc/{self.testpmd.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(start)
            return [memory.read(stride) for _ in range(count)]

    def test_net_af_xdp_uses_every_mbuf_of_a_pool_over_several_hugepages(self):
        self.need_hugepages(256)
        self.need_programs("ip")
        try:
            socket.socket(44, socket.SOCK_RAW).close()
        except OSError as error:
            self.skipTest(f"this needs AF_XDP sockets: {error}")
        wire = self.wire()
        # The port keeps 2048 in its fill ring, and two bursts are on their way.
        spare = 2 * 32
        mbufs = 2048 + spare
        mark = captures.framed(captures.ETHERNET, EXPERIMENTAL_ETHERTYPE, b"hugeslab" * 8)
        for cache in CACHES:
            self.launch(["net_af_xdp0,iface=port"], mbufs, *cache)
            self.tell()
            for batch, size in enumerate([spare] * 80 + [1]):
                frames = [mark + b"%d %d" % (batch, number) for number in range(size)]
                for frame in frames:
                    wire.send(frame)
                if batch == 0:
                    self.tell("start")
                self.assertEqual([wire.recv(2048) for _ in frames], frames)
            self.assertEqual(sum(mark in mbuf for mbuf in self.mbuf_contents(mbufs)), mbufs)
            # The port frees a sent mbuf only when it sends the next.
            self.assertIn(self.free_mbufs_at_the_end(), [spare - 1, spare])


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
