# SPDX-License-Identifier: BSD-3-Clause
"""budget_test.py HOT_PATHS: what each hot path executes per allocation and free, by callgrind."""

import functools
import re
import subprocess
import sys
import tempfile
import unittest
from collections import Counter, defaultdict
from pathlib import Path

import tap

PAIRS = 16384
# Instructions and branches per pair, with gcc -O3 on x86-64.
BUDGETS = {
    "tiny": (41, 7),
    "mid": (42, 7),
    "thread": (47, 8),
    "aligned": (58, 9),
    "thread-aligned": (65, 10),
    "bulk": (17, 3),
    "aligned-bulk": (23, 3),
    "big": (130, 20),
    "budget": (77, 13),
    "budget-aligned": (165, 24),
    "pool": (26, 6),
    "pool-0": (165, 31),
    "remote": (49, 8),
    "surge": (131, 21),
    "large": (1400, 155),
    "no-lcore": (1700, 200),
}


class Profile:
    """One dump: its totals, and the addresses executed in each binary."""

    def __init__(self, text):
        events = re.search(r"^events: (.*)", text, re.MULTILINE)[1].split()
        totals = re.search(r"^totals: (.*)", text, re.MULTILINE)[1].split()
        self.totals = Counter(dict(zip(events, map(int, totals))))
        self.executed = defaultdict(set)
        binary = None
        for line in text.splitlines():
            if line.startswith("ob="):
                binary = line[3:]
            elif line.startswith("0x"):
                self.executed[binary].add(int(line.split()[0], 16))

    def instructions(self):
        """The text of each instruction that ran."""
        found = []
        for binary, addresses in self.executed.items():
            span = [f"--start-address={min(addresses)}", f"--stop-address={max(addresses) + 16}"]
            listing = subprocess.check_output(
                ["objdump", "-d", "--no-show-raw-insn", *span, binary], text=True
            )
            lines = re.findall(r"^ *([0-9a-f]+):\t(.*)", listing, re.MULTILINE)
            found += [text for address, text in lines if int(address, 16) in addresses]
        return found

    def tls_accesses(self):
        """%fs:0x28 is the stack protector's canary, which some distributions' compilers add."""
        return [text for text in self.instructions() if re.search(r"%fs:(?!0x28\b)", text)]


@functools.cache
def profiles():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["valgrind", "-q", "--tool=callgrind", "--collect-atstart=no", "--branch-sim=yes"]
            + ["--collect-bus=yes", "--dump-instr=yes", "--dump-line=no", "--compress-pos=no"]
            + ["--compress-strings=no", f"--callgrind-out-file={folder}/dump", sys.argv[1]],
            check=True,
        )
        dumps = [path.read_text() for path in Path(folder).glob("dump.*")]
    return {re.search(r"Client Request: (.*)", text)[1]: Profile(text) for text in dumps}


def per_pair(path, *events):
    """The loop around a bulk call is too short to be worth subtracting."""
    harness = Counter() if "bulk" in path else profiles()["harness"].totals
    return sum(profiles()[path].totals[event] - harness[event] for event in events) / PAIRS


class HotPaths(unittest.TestCase):
    def test_each_path_is_within_its_budget(self):
        for path, (most_instructions, most_branches) in BUDGETS.items():
            with self.subTest(path):
                instructions, branches = per_pair(path, "Ir"), per_pair(path, "Bc", "Bi")
                print(
                    f"# {path}: {instructions:.1f} instructions, {branches:.1f} branches,"
                    f" {per_pair(path, 'Ge'):.3f} atomics"
                )
                self.assertGreater(instructions, 0)
                self.assertLessEqual(instructions, most_instructions)
                self.assertLessEqual(branches, most_branches)

    def test_tiny_pair_has_no_atomic(self):
        self.assertEqual(profiles()["tiny"].totals["Ge"], 0)
        self.assertGreaterEqual(per_pair("no-lcore", "Ge"), 1, "atomics go unseen")

    def test_tiny_pair_has_no_tls_access(self):
        self.assertEqual(profiles()["tiny"].tls_accesses(), [])
        self.assertNotEqual(profiles()["thread"].tls_accesses(), [], "TLS goes unseen")


if __name__ == "__main__":
    tap.main()
