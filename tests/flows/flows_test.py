# SPDX-License-Identifier: BSD-3-Clause
"""flows_test.py HUGESLAB_FLOWS: the flow meter, as its users run it."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import captures
import tap
from captures import pcap, pcapng, summed, totals
from flows_case import FLOWS, FRAMES, NAMES, PAIRS, SMALL, WEB, FlowsCase, each
from programs import CPUS, PATIENCE, TWO_LCORES

ALLOCATORS = ["hugeslab", "mempool", "rte_malloc", "libc"]
NOBODY = 65534


class Running(FlowsCase):
    def test_an_ordinary_user_needs_only_the_two_files(self):
        self.file("in.pcap", pcap(FRAMES))
        user, program = {}, FLOWS
        if os.geteuid() == 0:
            # The build may lie where that user cannot go.
            for library in FLOWS.parents[2].glob("src/**/libhugeslab*.so.[0-9]"):
                shutil.copy(library, self.folder)
            program = shutil.copy(FLOWS, self.folder)
            for path in self.folder, *self.folder.iterdir():
                os.chown(path, NOBODY, NOBODY)
            self.environment["LD_LIBRARY_PATH"] = str(self.folder)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        for pages in [], ["--no-huge"]:
            process = self.start(program, "--pcap", "in.pcap", "--csv", "out.csv", *pages, **user)
            text, messages = self.finish(process)
            self.assertEqual(summed((self.folder / "out.csv").read_text()), totals(PAIRS))
            self.assertEqual(messages, "")
            for part in "Mpps", "p50", "p99.9", "page faults", "peak memory", "iB pages":
                self.assertIn(part, text)

    def test_every_allocator_does_the_same_work_on_any_lcores(self):
        def run(setting):
            allocator, lcores = setting
            options = f"--allocator={allocator}", f"--lcores={lcores}"
            csv, summary = self.meter("--flows=2k", "--packets=100k", SMALL, *options)
            self.assertEqual((summary["allocator"], summary["lcores"]), setting)
            self.assertEqual((summary["segments"], summary["dropped"]), (100000, 0))
            self.assertGreater(summary["flows"], 2 * summary["peak_flows"])
            return sorted(csv.split()), summary["digest"]

        settings = [(name, lcores) for name in ALLOCATORS for lcores in (1, 2)]
        first, *rest = each(run, [*settings, ("hugeslab", 3)])
        self.assertTrue(all(result == first for result in rest))

    def test_the_default_heap_holds_the_generated_flows_with_every_allocator(self):
        def run(allocator):
            options = "--flows=260k", "--packets=1M", f"--allocator={allocator}", "--json"
            return json.loads(self.finish(self.start(FLOWS, *options))[0])

        for summary in each(run, ALLOCATORS):
            self.assertEqual((summary["dropped"], summary["dropped_segments"]), (0, 0), summary)

    def test_with_no_input_it_generates_traffic(self):
        text, _ = self.finish(self.start(FLOWS, "--packets=1000"))
        self.assertIn("1000 (generated): 1000 in flows", text)

    def test_loops_replay_the_capture(self):
        csv, _ = self.read(pcap(FRAMES), "--loops=3")
        self.assertEqual(summed(csv), totals(PAIRS * 3))

    def test_the_summary_on_hugepages_shows_no_faults(self):
        self.need_hugepages(128)
        for lcores in 1, 2:
            _, summary = self.meter("--flows=20k", "--packets=200k", SMALL, f"--lcores={lcores}")
            self.assertEqual((summary["page_faults"], summary["page_size"]), (0, 2 << 20))
            self.assertGreaterEqual(summary["node"], 0)
            self.assertAlmostEqual(summary["mpps"] * summary["seconds"], 0.2, 3)
            latencies = [summary[f"burst_{name}_ns"] for name in ("p50", "p99", "p999", "max")]
            self.assertEqual([0, *latencies], sorted([0, *latencies]))
            self.assertGreater(latencies[0], 0)
            self.assertTrue(150 < summary["peak_memory"] / summary["peak_flows"] < 400, summary)

    def test_mempools_get_the_same_pages_as_the_heap(self):
        self.need_hugepages(128)
        _, summary = self.meter("--packets=1k", SMALL, "--allocator=mempool")
        self.assertEqual(summary["page_size"], 2 << 20)

    def test_the_summary_on_ordinary_pages_shows_the_faults_of_malloc(self):
        options = "--flows=20k", "--packets=50k", SMALL, "--no-huge", "--allocator=libc"
        _, summary = self.meter(*options)
        self.assertEqual(summary["page_size"], os.sysconf("SC_PAGESIZE"))
        self.assertGreater(summary["page_faults"], 0)

    def test_a_full_heap_drops_new_flows_and_goes_on(self):
        crowd = [captures.numbered_flow(number).frame(230) for number in range(50000)]
        frames = [WEB.frame(), *crowd, WEB.frame()]
        # Long afterwards the crowd is idle, and there is room again.
        later = [WEB.frame()] * 20000 + [NAMES.frame()]
        capture = pcap(frames + later, seconds=[0] * len(frames) + [100] * len(later))
        for csv, summary in each(
            lambda options: self.read(capture, "--heap=8M", options),
            ["--lcores=1", "--lcores=2", "--allocator=mempool"],
        ):
            sums = summed(csv)
            self.assertGreater(summary["dropped"], 0)
            self.assertIn(f"heap was full, and {summary['dropped']} packets", summary["messages"])
            self.assertEqual(summary["flow_packets"] + summary["dropped"], len(frames + later))
            self.assertIn(f"{WEB.key()},2,", csv)
            self.assertEqual(sums[NAMES.key(), "packets"], 1)

    def test_under_a_flood_of_new_flows_the_known_ones_keep_all_their_segments(self):
        flows = [captures.numbered_flow(number) for number in range(60000)]
        known = flows[:1000]
        # The flood's flows are cheap at first, and then each wants the largest segment too.
        pairs = [(flow, flow.frame(0)) for flow in flows]
        for number, flow in enumerate(flows[len(known) :]):
            pairs += [(flow, flow.frame(300))]
            if number % 10 == 0:
                flow = known[number // 10 % len(known)]
                pairs += [(flow, flow.frame(number % 400))]
        capture = pcap([frame for _, frame in pairs])
        keys = {flow.key() for flow in known}
        for csv, summary in each(
            lambda lcores: self.read(capture, "--heap=8M", lcores), ["--lcores=1", "--lcores=2"]
        ):
            self.assertGreater(summary["dropped"], len(flows))
            self.assertGreater(summary["peak_flows"], 10000)
            self.assertEqual(summary["dropped_segments"], 0)
            self.assertEqual(summary["segments"], summary["flow_packets"])
            self.assertEqual(
                {key: count for key, count in summed(csv).items() if key[0] in keys},
                totals(pair for pair in pairs if pair[0].key() in keys),
            )

    def test_ctrl_c_writes_out_what_was_seen(self):
        for lcores, stop in (1, signal.SIGINT), (2, signal.SIGTERM):
            out = self.folder / f"{lcores}.csv"
            options = "--flows=1k", "--packets=1e12", SMALL, f"--lcores={lcores}", "--json"
            process = self.start(FLOWS, *options, "--csv", out)
            self.wait_until(lambda out=out: out.exists() and out.stat().st_size > 1000, process)
            process.send_signal(stop)
            summary = json.loads(self.finish(process)[0])
            sums = summed(out.read_text())
            self.assertTrue(summary["interrupted"])
            self.assertEqual(sum(sums[k] for k in sums if k[1] == "packets"), summary["packets"])

    def test_another_ctrl_c_ends_a_run_whose_output_is_stuck(self):
        process = self.start(FLOWS, "--flows=1k", "--packets=1e12", SMALL, "--csv=-")
        call = Path(f"/proc/{process.pid}/wchan")
        self.wait_until(lambda: "pipe" in call.read_text(), process)
        for _ in range(PATIENCE * 10):
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        self.assertEqual(process.returncode, -signal.SIGINT)

    def test_ctrl_c_ends_a_read_from_a_quiet_pipe(self):
        reader, writer = os.pipe()
        process = self.start(FLOWS, "--pcap=-", "--csv=-", SMALL, stdin=reader)
        os.close(reader)
        with open(writer, "wb") as pipe:
            pipe.write(pcap(FRAMES))
            pipe.flush()
            self.wait_until(lambda: not any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))), process)
            call = Path(f"/proc/{process.pid}/wchan")
            self.wait_until(lambda: "poll" in call.read_text(), process)
            process.send_signal(signal.SIGINT)
            self.assertEqual(summed(self.finish(process)[0]), totals(PAIRS))


class Ports(FlowsCase):
    EAL = ("--no-huge", "--no-shconf", "-m128", "--no-pci", TWO_LCORES, "--file-prefix=test")

    def test_eal_options_select_ports(self):
        self.file("a.pcap", pcap(FRAMES[:500]))
        self.file("b.pcap", pcap(FRAMES[500:]))
        ports = "--vdev=net_pcap0,rx_pcap=a.pcap", "--vdev=net_pcap1,rx_pcap=b.pcap"
        csv, summary = self.meter(*self.EAL, *ports, "--", "--heap=64M", f"--packets={len(FRAMES)}")
        self.assertEqual((summary["source"], summary["lcores"]), ("ports", 2))
        self.assertEqual(summed(csv), totals(PAIRS))

    def test_rows_are_written_while_a_port_is_quiet(self):
        self.file("a.pcap", pcap([WEB.frame()]))
        out = self.file("out.csv", b"")
        eal = [option for option in self.EAL if option != TWO_LCORES]
        port = f"--lcores=0@{CPUS[0]}", "--vdev=net_pcap0,rx_pcap=a.pcap"
        process = self.start(FLOWS, *eal, *port, "--", "--heap=64M", "--timeout=50ms", "--csv", out)
        self.wait_until(lambda: out.read_text().count("\n") == 2, process)
        process.terminate()
        self.finish(process)
        self.assertEqual(summed(out.read_text()), totals([(WEB, WEB.frame())]))

    def test_a_port_that_fails_is_not_replaced_by_generated_traffic(self):
        process = self.start(FLOWS, *self.EAL, "--vdev=net_pcap0,rx_pcap=none", "--", SMALL)
        self.assertIn("none of the devices in the EAL options", self.finish(process, 1)[1])

    def test_telemetry_shows_the_heap_live_with_the_mbufs_in_it(self):
        self.need_programs("dpdk-telemetry.py")
        process = self.start(FLOWS, "--telemetry", "--lcores=2", "--packets=1e12", "--heap=64M")

        def ask(*commands):
            return self.telemetry("hugeslab-flows", *commands)

        self.wait_until(lambda: ask("/hugeslab/mempools") == [["mbufs"]], process)
        heaps, before = ask("/hugeslab/heaps", "/hugeslab/heap,flows")
        self.assertEqual((heaps, before["reserved"], before["lcores"]), (["flows"], 64 << 20, 2))
        self.wait_until(
            lambda: ask("/hugeslab/heap")[0]["remote_frees"] > before["remote_frees"], process
        )
        process.send_signal(signal.SIGINT)
        self.finish(process)


class Mistakes(FlowsCase):
    def test_a_bad_file_is_named_with_its_cause_and_the_old_csv_is_kept(self):
        out = self.file("out.csv", b"old")
        (self.folder / "folder").mkdir()
        causes = {
            "missing": "No such file",
            "folder": "Is a directory",
            self.file("empty", b"").name: "not a pcap",
            self.file("text", b"no capture at all, only some text\n").name: "not a pcap",
            self.file("header", pcap([])[:10]).name: "truncated",
            self.file("frame", pcap(FRAMES)[:50]).name: "truncated",
            self.file("netlink", pcap([bytes(32)], captures.NETLINK)).name: "NETLINK",
        }

        def check(name):
            _, messages = self.finish(self.start(FLOWS, "--pcap", name, "--csv", out, SMALL), 1)
            self.assertRegex(messages, f"^hugeslab-flows: {name}: .*{causes[name]}")

        each(check, causes)
        self.assertEqual(out.read_text(), "old")

    def test_a_truncated_file_gives_what_it_holds_and_fails(self):
        for capture in pcap(FRAMES), pcapng(FRAMES):
            csv, summary = self.read(capture[:-9], status=1)
            self.assertEqual(summed(csv), totals(PAIRS[:-1]))
            self.assertIn(f"after {len(FRAMES) - 1} frames: truncated", summary["messages"])

    def test_a_csv_that_cannot_be_written(self):
        capture = self.file("in.pcap", pcap(FRAMES))
        causes = {"no/out.csv": "No such file", "/dev/full": "No space", capture: "capture itself"}

        def check(out):
            process = self.start(FLOWS, "--pcap", capture, "--csv", out, SMALL)
            self.assertIn(causes[out], self.finish(process, 1)[1])

        each(check, causes)
        self.assertEqual(capture.read_bytes(), pcap(FRAMES))

    def test_a_closed_standard_stream(self):
        for option, closing in ("--pcap=-", "<&-"), ("--csv=-", ">&-"):
            process = self.start("sh", "-c", f'exec "$@" {closing}', "-", FLOWS, option, SMALL)
            self.assertRegex(self.finish(process, 1)[1], "standard .*put: .*Bad file descriptor")

    def test_a_heap_larger_than_memory_is_refused(self):
        if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") > 256 << 30:
            self.skipTest("this host has room for the largest heap")
        # Should the refusal fail, the kernel kills this process and no other.
        victim = "sh", "-c", 'echo 1000 >/proc/self/oom_score_adj; exec "$@"', "-"
        process = self.start(*victim, FLOWS, "--heap=256G", "--no-huge")
        self.assertIn("--heap or --flows is too large", self.finish(process, 1)[1])

    def test_a_bad_option_is_named(self):
        for option in [
            "--allocator=other", "--loops=0", "--loops=1.5", "--lcores=-1", "--flows=many",
            "--heap=1", "--heap=2X", "--timeout=2d", "--pcap", "--unknown", "stray",
        ]:  # fmt: skip
            result = subprocess.run([FLOWS, option], capture_output=True, text=True, check=False)
            self.assertEqual(result.returncode, 2, option)
            self.assertIn(option.split("=")[0], result.stderr)


if __name__ == "__main__":
    tap.main()
