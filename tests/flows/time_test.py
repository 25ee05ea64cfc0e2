# SPDX-License-Identifier: BSD-3-Clause
"""time_test.py HUGESLAB_FLOWS: when flows end, and when their rows are written."""

import random

import captures
import tap
from captures import pcap, summed, totals
from flows_case import FLOWS, NAMES, SMALL, WEB, FlowsCase, each

TODAY = 1_700_000_000
CROWD = [(flow, flow.frame(0)) for flow in map(captures.numbered_flow, range(60000))]


def packets_in_rows(csv, flow):
    return [int(row.split(",")[5]) for row in csv.split() if row.startswith(flow.key())]


class Timeouts(FlowsCase):
    def test_an_idle_flow_ends_and_the_next_packet_starts_another(self):
        capture = pcap([WEB.frame()] * 4, seconds=[0, 30, 60.01, 61])
        for timeout, packets in ("30", [2, 2]), ("2m", [4]), ("500ms", [1, 1, 1, 1]):
            csv, _ = self.read(capture, "--timeout", timeout)
            self.assertEqual(packets_in_rows(csv, WEB), packets)

    def test_flows_that_never_return_expire(self):
        capture = pcap([frame for _, frame in CROWD], seconds=range(len(CROWD)))
        csv, summary = self.read(capture, "--heap=8M")
        self.assertEqual(summed(csv), totals(CROWD))
        self.assertLess(summary["peak_flows"], len(CROWD) / 3)

    def test_idle_flows_take_no_room_from_new_ones(self):
        # The heap holds either half but not both, and the table's slots are visited in no order.
        pairs = [(flow, flow.frame(230)) for flow, _ in CROWD[:24000]]
        capture = pcap([frame for _, frame in pairs], seconds=[0] * 12000 + [31] * 12000)
        csv, summary = self.read(capture, "--heap=8M")
        self.assertEqual((summed(csv), summary["peak_flows"]), (totals(pairs), 12000))

    def test_other_clocks_neither_split_a_flow_nor_stop_time(self):
        """Of 200 s, WEB is busy all the time, and NAMES pauses from 80 to 130."""
        jitter = random.Random(1)
        errors = {
            "an hour ahead": lambda i: i % 2 * 3600,
            "an hour behind": lambda i: i % 2 * -3600,
            "45 s ahead": lambda i: i % 2 * 45,
            "three clocks": lambda i: (0, 7200, 100)[i % 3],
            "in batches": lambda i: i // 100 % 2 * 3600,
            "in batches longer than the lookahead": lambda i: i // 5000 % 2 * -3600,
            "seldom ahead": lambda i: (i % 7000 == 9) * 3600,
            "seldom behind": lambda i: (i % 7000 == 9) * -3600,
            "set back": lambda i: i // 3000 * -3600,
            "damaged": lambda i: {500: -TODAY, 900: TODAY, 1500: 10**6}.get(i % 6000, 0),
            "scattered": lambda _: jitter.uniform(0, 5),
        }
        flows = [NAMES if i % 7 == 0 and not 8000 <= i < 13000 else WEB for i in range(20000)]
        frames = {flow: flow.frame(0) for flow in (WEB, NAMES)}

        def check(name):
            seconds = [TODAY + i / 100 + errors[name](i) for i in range(len(flows))]
            path = self.file(name, pcap([frames[flow] for flow in flows], seconds=seconds))
            csv, _ = self.meter("--pcap", path, SMALL)
            self.assertEqual(packets_in_rows(csv, WEB), [flows.count(WEB)], name)
            halves = [flows[:8000].count(NAMES), flows[8000:].count(NAMES)]
            self.assertEqual(packets_in_rows(csv, NAMES), halves, name)

        each(check, errors)

    def test_a_silence_on_two_clocks_ends_a_flow(self):
        for ahead in 3600, -3600:
            seconds = [TODAY + start + i + i % 2 * ahead for start in (0, 100) for i in range(6)]
            csv, _ = self.read(pcap([WEB.frame()] * 12, seconds=seconds))
            self.assertEqual(packets_in_rows(csv, WEB), [6, 6])


class Pipes(FlowsCase):
    def rows_while_open(self, written, count, *options):
        """The CSV once it has `count` rows, and at the end."""
        out = self.file(f"{hash(options)}.csv", b"")
        process = self.start(FLOWS, "--pcap=-", "--csv", out, *options)
        process.stdin.buffer.write(written)
        process.stdin.flush()
        self.wait_until(lambda: out.read_text().count("\n") > count, process)
        early = out.read_text()
        process.terminate()
        self.finish(process)
        return summed(early), summed(out.read_text())

    def test_every_idle_flow_is_written_when_a_later_frame_comes(self):
        # Only the timestamps can end these flows within the test's patience.
        pairs = [*CROWD, (WEB, WEB.frame())]
        capture = pcap([frame for _, frame in pairs], seconds=[0] * len(CROWD) + [3601])

        def check(lcores):
            rows = self.rows_while_open(capture, len(CROWD), "--heap=32M", "--timeout=1h", lcores)
            self.assertEqual(rows, (totals(CROWD), totals(pairs)))

        each(check, ["--lcores=1", "--lcores=2"])

    def test_a_flow_ends_while_the_pipe_is_silent_even_within_a_frame(self):
        capture = pcap([WEB.frame(), NAMES.frame()])[:-9]
        rows = self.rows_while_open(capture, 1, SMALL, "--timeout=1")
        self.assertEqual(rows, (totals([(WEB, WEB.frame())]),) * 2)


if __name__ == "__main__":
    tap.main()
