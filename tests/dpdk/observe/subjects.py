# SPDX-License-Identifier: BSD-3-Clause
"""Starts the leaky programs, and looks at them. Arguments: hugeslab, leaky, leaky_malloc."""

import json
import re
import sys
from pathlib import Path

from programs import TWO_LCORES, Case

HUGESLAB, LEAKY, LEAKY_MALLOC = (str(Path(path).resolve()) for path in sys.argv[1:4])
MIB = 1 << 20


class Observation(Case):
    def await_ready(self, process):
        if process.stdout.readline() != "ready\n":
            self.fail(f"it ended early: {process.communicate()}")
        return process

    def leaky(self, *names, prefix="leaky"):
        memory = ["--no-huge", "--no-shconf", "-m384", "--iova-mode=va", f"--file-prefix={prefix}"]
        port = ["--no-pci", "--vdev=net_null0", "--log-level=*:warning"]
        return self.await_ready(self.start(LEAKY, TWO_LCORES, *memory, *port, "--", *names))

    def leak(self, process, size):
        print(size, file=process.stdin, flush=True)
        self.await_ready(process)

    def top(self, *arguments, status=0, **settings):
        """Its output, or its messages if it is to fail."""
        return self.finish(self.start(HUGESLAB, "top", *arguments, **settings), status)[status != 0]

    def heap(self):
        return json.loads(self.top("--json"))["heaps"][0]

    def pprof(self, program, *arguments):
        """(function, own MiB, MiB with its callees), biggest first."""
        table = self.finish(self.start("google-pprof", "--text", program, *arguments))[0]
        rows = re.findall(r"^ *(\S+) +\S+% +\S+% +(\S+) +\S+% (.*)$", table, re.MULTILINE)
        return [(name, float(own), float(total)) for own, total, name in rows]
