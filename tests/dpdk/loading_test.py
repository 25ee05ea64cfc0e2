# SPDX-License-Identifier: BSD-3-Clause
"""loading_test.py DRIVER FORWARD EAL_ONLY OTHER_PLUGIN: loading the driver harms nobody."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import tap
import veth
from commands import CC, attempt, output
from programs import CPUS, Case

DRIVER, FORWARD, EAL_ONLY, OTHER = (Path(path).resolve() for path in sys.argv[1:5])
ONE_LCORE = f"--lcores=0@{CPUS[0]}"
EAL = [ONE_LCORE, "--no-pci", "--no-huge", "--no-shconf", "--no-telemetry", "-m16"]
CHOSEN = "--mbuf-pool-ops-name=hugeslab"
SLOTS = 16


class Loading(Case):
    def mount(self, *arguments):
        """Until the test ends, in this process's own namespace."""
        done = attempt("mount", *arguments)
        if done.returncode != 0:
            self.skipTest(done.stderr)
        self.addCleanup(output, "umount", "--lazy", arguments[-1])

    def install_as_plugin(self):
        flags = output("pkg-config", "--cflags", "libdpdk").split()
        macros = output(*CC, *flags, "-dM", "-E", "-xc", "/dev/null")
        plugins = re.search(r'RTE_EAL_PMD_PATH "(.*)"', macros)[1]
        ours = self.folder / "plugins"
        ours.mkdir(mode=0o755)
        shutil.copy(DRIVER, ours)
        self.mount("-t", "overlay", "-o", f"lowerdir={ours}:{plugins}", "overlay", plugins)


class Table(Loading):
    def table(self, *options, later=(), **variables):
        process = self.start(
            FORWARD, *EAL, *options, "--", 0, *later, env=self.environment | variables
        )
        text, self.messages = self.finish(process)
        return re.search("^drivers:(.*)", text, re.MULTILINE)[1].split()

    def copy_of_driver(self):
        """In the build, since EAL loads nothing from below /tmp."""
        folder = tempfile.mkdtemp(dir=FORWARD.parent)
        self.addCleanup(shutil.rmtree, folder)
        return shutil.copy(DRIVER, folder)

    def test_it_comes_last_and_once_however_it_is_loaded(self):
        wanted = [*self.table(), "hugeslab"]
        self.assertIn("ring_mp_mc", wanted)
        self.assertEqual(self.table("-d", DRIVER), wanted)
        self.assertEqual(self.table("-d", DRIVER, "-d", self.copy_of_driver()), wanted)
        self.assertEqual(self.table(LD_PRELOAD=DRIVER), wanted)
        self.assertEqual(self.table(later=[DRIVER]), wanted)
        self.assertEqual(self.table("-d", DRIVER, later=[self.copy_of_driver()]), wanted)

    def test_it_comes_last_from_the_plugin_folder(self):
        stock = self.table()
        veth.isolate(self)
        self.install_as_plugin()
        # The order of the others is that of the folder, which the overlay keeps.
        self.assertEqual(self.table(), [*stock, "hugeslab"])
        self.assertEqual(self.table("-d", DRIVER), [*stock, "hugeslab"])
        self.assertNotIn("hugeslab", "".join(self.finish(self.start(EAL_ONLY, *EAL))))

    def test_it_neither_shifts_a_later_plugin_nor_takes_its_slot(self):
        spare = SLOTS - len(self.table())
        for others, added in (spare - 1, ["hugeslab"]), (spare, []):
            without = self.table("-d", OTHER, OTHER_DRIVERS=str(others))
            self.assertEqual(len(without + added), SLOTS)
            with_ours = self.table("-d", DRIVER, "-d", OTHER, OTHER_DRIVERS=str(others))
            self.assertEqual(with_ours, without + added)
            self.assertEqual("table of 16 mempool drivers is full" in self.messages, not added)

    def test_it_stays_out_of_a_dpdk_of_another_abi(self):
        self.assertNotIn("hugeslab", self.table("-d", DRIVER, LD_PRELOAD=OTHER))
        self.assertIn("this is DPDK 19.11.0, so it is left out", self.messages)

    def test_it_does_nothing_in_a_program_without_mempools(self):
        self.assertNotIn("rte_mempool", output("ldd", EAL_ONLY))
        self.assertEqual(
            self.finish(self.start(EAL_ONLY, *EAL, "-d", DRIVER)),
            self.finish(self.start(EAL_ONLY, *EAL)),
        )


class Tools(Loading):
    """DPDK's own secondaries, beside a primary whose mbufs are on the driver."""

    def setUp(self):
        super().setUp()
        self.need_programs("dpdk-dumpcap", "dpdk-proc-info")
        self.need_hugepages(64)
        veth.isolate(self)
        (self.folder / "pages").mkdir()
        self.mount("-t", "hugetlbfs", "-o", "pagesize=2M", "none", self.folder / "pages")
        # dpdk-dumpcap takes no --no-pci.
        if Path("/sys/bus/pci/devices").exists():
            self.mount("-t", "tmpfs", "none", "/sys/bus/pci/devices")

    def check_tools(self, *load):
        primary = self.start(
            FORWARD, ONE_LCORE, "--no-pci", "--no-telemetry", f"--huge-dir={self.folder}/pages",
            "--file-prefix=tools", "--vdev=net_null0", CHOSEN, *load, "--", 0,
        )  # fmt: skip
        if "pool: hugeslab\n" not in iter(primary.stdout.readline, ""):
            self.fail(primary.stderr.read())

        dumpcap = ["dpdk-dumpcap", "--file-prefix=tools", "-inet_null0", "-c100", "-wout.pcapng"]
        self.finish(self.start(*dumpcap))
        self.assertGreaterEqual(packets_in((self.folder / "out.pcapng").read_bytes()), 100)

        eal = ["--no-pci", "--file-prefix=tools", *load]
        shown, _ = self.finish(self.start("dpdk-proc-info", *eal, "--", "--show-mempool=mbufs"))
        self.assertRegex(shown, r"ops_name\W+hugeslab")
        # The primary has at most one burst out.
        self.assertIn(int(re.search(r"avail\w*\W+(\d+)", shown)[1]), range(2047 - 32, 2048))
        self.finish(primary)

    def test_with_the_driver_named_by_option(self):
        self.check_tools("-d", DRIVER)

    def test_with_the_driver_in_the_plugin_folder(self):
        self.install_as_plugin()
        self.check_tools()


def packets_in(pcapng):
    """Counts the enhanced packet blocks, whose type is 6."""
    words = memoryview(pcapng).cast("I")
    count = at = 0
    while at < len(words):
        count += words[at] == 6
        at += words[at + 1] // 4
    return count


if __name__ == "__main__":
    tap.main()
