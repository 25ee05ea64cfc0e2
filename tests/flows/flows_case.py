# SPDX-License-Identifier: BSD-3-Clause
"""What the flow meter's tests share. Each takes the program as its argument."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from captures import Flow, traffic
from programs import Case

FLOWS = Path(sys.argv[1]).resolve()
PAIRS = list(traffic())
FRAMES = [frame for _, frame in PAIRS]
WEB = Flow("tcp", "10.0.0.1", 40000, "10.0.0.2", 80)
NAMES = Flow("udp", "2001:db8::1", 5353, "2001:db8::2", 53)
SMALL = "--heap=16M"


def each(function, items):
    """Side by side, since EAL sleeps for much of a short run."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


class FlowsCase(Case):
    def meter(self, *options, status=0):
        """The CSV and the summary."""
        process = self.start(FLOWS, *options, "--csv=-", "--json")
        csv, messages = self.finish(process, status)
        summary = json.loads(messages[messages.index("{\n") : messages.rindex("}") + 1])
        parts = ["flow_packets", "other", "malformed", "dropped"]
        self.assertLessEqual(summary["packets"], sum(summary[part] for part in parts))
        return csv, summary | {"messages": messages}

    def read(self, capture, *options, status=0):
        path = self.file(f"{id(capture)}-{hash(options)}.pcap", capture)
        return self.meter("--pcap", path, SMALL, *options, status=status)
