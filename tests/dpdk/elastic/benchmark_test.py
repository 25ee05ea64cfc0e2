# SPDX-License-Identifier: BSD-3-Clause
"""benchmark_test.py PROGRAM: hugeslab-elastic's report. Nothing in it is a timing."""

import json
import sys
import unittest

import hugepages
import tap
from commands import attempt, output

PROGRAM = sys.argv[1]
EAL = ["--no-pci", "--iova-mode=va", "--no-telemetry", "--log-level=*:error"]


class Report(unittest.TestCase):
    def test_fixed_mempools_need_more_hugepages_or_drop_packets(self):
        if not hugepages.can_take(256):
            self.skipTest("this needs 256 free hugepages of 2 MiB")
        elastic, enough, equal = json.loads(output(PROGRAM, *EAL, "--in-memory", "--", "--json"))
        self.assertEqual(elastic["dropped"], 0)
        self.assertEqual(enough["dropped"], 0)
        self.assertLessEqual(elastic["hugepages"], 0.45 * enough["hugepages"])
        self.assertGreaterEqual(equal["hugepages"], elastic["hugepages"])
        self.assertGreater(equal["dropped"], equal["packets"] / 10)

    def test_bad_options_are_named(self):
        for option, words in [("--heap=1M", "--heap takes"), ("--heap=x", "--heap:"), ("x", "usage")]:
            result = attempt(PROGRAM, *EAL, "--no-huge", "--no-shconf", "--", option)
            self.assertEqual(result.returncode, 2)
            self.assertIn(words, result.stderr)


tap.main()
