# SPDX-License-Identifier: BSD-3-Clause
"""sizing_test.py FILL: the fill table of docs/sizing.md is what this build gives."""

import re
import sys
import unittest

import tap
from commands import output
from manual import SOURCE


def rows(text):
    found = re.findall(r"^\| (\d+) \| (\d+) \| (\d+) \| (\d+)% \|$", text, re.MULTILINE)
    return {(size, align): (int(usable), int(fill)) for size, align, usable, fill in found}


class Sizing(unittest.TestCase):
    def test_fill_table_is_current(self):
        written = rows((SOURCE / "docs/sizing.md").read_text())
        measured = rows(output(sys.argv[1], *(word for request in written for word in request)))
        for request, (usable, fill) in written.items():
            with self.subTest(request):
                self.assertEqual(usable, measured[request][0])
                # Where a span starts depends on its address, which can tip the rounding.
                self.assertAlmostEqual(fill, measured[request][1], delta=1)


if __name__ == "__main__":
    tap.main()
