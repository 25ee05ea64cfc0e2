# SPDX-License-Identifier: BSD-3-Clause
"""af_xdp_test.py DRIVER XDP_SEND: AF_XDP, in copy mode on veth, sends every mbuf of a pool."""

import re
import sys
from pathlib import Path

import tap
import veth
from commands import attempt
from programs import CPUS, Case

DRIVER, XDP_SEND = (Path(path).resolve() for path in sys.argv[1:3])
EAL = [f"--lcores=0@{CPUS[0]}", "--no-pci", "--iova-mode=va", "--no-telemetry", "-d", DRIVER]
# An older AF_XDP driver registers too little of any pool, so that the last mbufs are lost.
REGISTERS_ALL = attempt("pkg-config", "--atleast-version=24.07", "libdpdk").returncode == 0


class Sending(Case):
    def lost(self, memory, driver, place):
        process = self.start(
            XDP_SEND, *EAL, *memory, f"--mbuf-pool-ops-name={driver}",
            "--vdev=net_af_xdp0,iface=port", "--", "peer", place,
        )  # fmt: skip
        text, _ = self.finish(process)
        return int(re.search(rf"^copy, {driver}: lost (\d+) of 16383$", text, re.MULTILINE)[1])

    def check(self, *memory):
        veth.enter(self)
        for place in "eal", "heap":
            # Where in a page EAL happens to start a pool moves that limit by one mbuf.
            luck = place == "eal"
            allowed = 0 if REGISTERS_ALL else self.lost(memory, "ring_mp_mc", place) + luck
            lost = self.lost(memory, "hugeslab", place)
            print(f"# {place}: lost {lost}, and {allowed} are allowed")
            self.assertLessEqual(lost, allowed)

    def test_on_hugepages(self):
        self.need_hugepages(64)
        self.check("--in-memory")

    def test_without_hugepages(self):
        self.check("--no-huge", "--no-shconf", "-m128")


if __name__ == "__main__":
    tap.main()
