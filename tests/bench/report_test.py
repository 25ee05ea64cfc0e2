# SPDX-License-Identifier: BSD-3-Clause
"""report_test.py BENCH CHART PASSING_MALLOC BROKEN_MALLOC: what the benchmark reports.

Nothing here depends on how fast anything is.
"""

import functools
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from statistics import geometric_mean, median

import tap

BENCH, CHART, PASSING_MALLOC, BROKEN_MALLOC = sys.argv[1:]
QUICK = ["--duration", "1", "--repeats", "1", "--live", "2000", "--reserve", "64M"]
TWO_CPUS = len(os.sched_getaffinity(0)) > 1
# What a host or a build may lack.
ABSENT = "needs two CPUs|is not installed|not in this build"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


@functools.cache
def bench(*arguments, prefix=()):
    with tempfile.NamedTemporaryFile() as file:
        done = run(*prefix, BENCH, *QUICK, "--json", file.name, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.load(file) | {"text": done.stdout}


def rows(report, name):
    (workload,) = (w for w in report["workloads"] if w["name"] == name)
    return {row["allocator"]: row for row in workload["rows"]}


def tables(report):
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(report, file)
        file.flush()
        return run(sys.executable, CHART, file.name)


def main_eight():
    return bench("--no-huge", "-w", "mean", "-a", "hugeslab,glibc,mimalloc", "-r", "3")


class Report(unittest.TestCase):
    def assert_all_ran(self, report):
        for workload in report["workloads"]:
            self.assertNotEqual(workload["rows"], [], workload["name"])
            for row in workload["rows"]:
                with self.subTest(workload=workload["name"], allocator=row["allocator"]):
                    if "error" in row:
                        self.assertRegex(row["error"], ABSENT)
                    else:
                        self.assertGreater(row["cost"]["median"], 0)
                        self.assertGreater(row["pairs"], 0)

    def test_every_workload_runs(self):
        report = bench("--no-huge", "-a", "hugeslab,glibc,nothing", "--sizes", "24-2K")
        self.assert_all_ran(report)
        self.assertGreaterEqual(len(report["workloads"]), 32)

    def test_every_allocator_runs(self):
        report = bench("--no-huge", "-w", "burst,pipeline")
        self.assert_all_ran(report)
        self.assertGreaterEqual(len(rows(report, "burst")), 15)

    def test_ratios_follow_from_the_samples(self):
        report = main_eight()
        for entry in report["fastest"]:
            found = rows(report, entry["workload"])
            ours = found.pop("hugeslab")["samples"]
            ratios = {
                name: median(theirs / our for theirs, our in zip(row["samples"], ours, strict=True))
                for name, row in found.items()
                if "error" not in row
            }
            self.assertEqual(len(ours), 3)
            for expected in min(ratios.values()), ratios[entry["peer"]]:
                self.assertTrue(math.isclose(entry["ratio"]["median"], expected, rel_tol=1e-3))
        self.assertEqual(len(report["fastest"]), 8 if TWO_CPUS else 6)

    @unittest.skipUnless(TWO_CPUS, "needs two CPUs")
    def test_mean_is_geometric_and_never_partial(self):
        report = main_eight()
        (mean,) = (
            entry["ratio"]["median"] for entry in report["means"] if entry["peer"] == "glibc"
        )
        ratios = [rows(report, w["name"])["glibc"]["ratio"]["median"] for w in report["workloads"]]
        self.assertTrue(math.isclose(mean, geometric_mean(ratios), rel_tol=1e-3))
        self.assertEqual(bench("--no-huge", "-w", "mid", "-a", "hugeslab,glibc")["means"], [])

    @unittest.skipUnless(TWO_CPUS, "needs two CPUs")
    def test_targets_take_the_best_mempool_and_name_the_alignment(self):
        names = "hugeslab,hugeslab-aligned,mempool-ring,mempool-stack"
        report = bench("--no-huge", "-w", "mean", "-a", names, "--sizes", "24-1K")
        self.assert_all_ran(report)
        if "error" in rows(report, "burst")["mempool-ring"]:
            self.skipTest("needs DPDK")
        for name, less_aligned in ("hugeslab", True), ("hugeslab-aligned", False):
            means = [e["ratio"]["median"] for e in report["means"] if e["allocator"] == name]
            (target,) = (
                e for e in report["targets"] if (e["workload"], e["allocator"]) == ("mean", name)
            )
            self.assertEqual(len(means), 2)
            self.assertEqual(target["ratio"]["median"], min(means))
            self.assertEqual(target.get("less_aligned", False), less_aligned)
        self.assertEqual({entry["allocator"] for entry in report["fastest"]}, {"hugeslab-aligned"})
        self.assertIn("* 16-byte aligned", report["text"])
        self.assertIn("| mean | hugeslab (16-byte) | mempool-", tables(report).stdout)

    def test_a_budget_is_held_against_the_plain_row_of_its_alignment(self):
        names = "hugeslab,hugeslab-aligned,hugeslab-budget*"
        report = bench("--no-huge", "-w", "mixed-400,burst", "-a", names)
        self.assert_all_ran(report)
        self.assertEqual(len(report["targets"]), 4)
        for entry in report["targets"]:
            found = rows(report, entry["workload"])
            plain, charged = (found[entry[key]]["cost"]["median"] for key in ("peer", "allocator"))
            self.assertEqual(entry["peer"], entry["allocator"].replace("-budget", ""))
            self.assertTrue(math.isclose(entry["ratio"]["median"], plain / charged, rel_tol=1e-3))

    def test_parking_is_held_against_a_time(self):
        report = bench("--no-huge", "-w", "park", "-a", "hugeslab,glibc")
        (row,) = rows(report, "park").values()
        verdict = "met" if row["cost"]["median"] < 50 else "MISSED"
        self.assertIn(f"under 50 ns; {verdict}", report["text"])

    def test_baseline_runs_in_the_other_program(self):
        choice = ("--no-huge", "-w", "mid", "-a", "hugeslab,glibc")
        report = bench(*choice, "--baseline", BENCH)
        (entry,) = report["baseline"]
        base = rows(report, "mid")["hugeslab@base"]
        self.assertEqual((entry["allocator"], entry["peer"]), ("hugeslab", "hugeslab@base"))
        self.assertEqual(entry["ratio"], base["ratio"])
        found = rows(bench(*choice, "--baseline", "/bin/false"), "mid")
        errors = [row.get("error") for row in found.values()]
        self.assertEqual(errors, [None, "exited with 1", None])

    def test_lost_rows_are_listed(self):
        report = bench("--no-huge", "-w", "burst,pipeline")
        lost = re.search(r"Rows lost\n.*\n((  .*\n)*)|$", report["text"])[1] or ""
        for entry in report["fastest"]:
            listed = re.search(f"  {entry['workload']} +{entry['allocator']} ", lost) is not None
            if entry["ratio"]["median"] != 1:
                self.assertEqual(listed, entry["ratio"]["median"] < 1)

    def test_surge_shows_faults_memory_and_latency(self):
        report = bench("--no-huge", "-w", "surge", "-a", "glibc", "-l", "100000", "-s", "1000")
        glibc = rows(report, "surge")["glibc"]
        self.assertAlmostEqual(glibc["resident_bytes"] / 1e8, 1, delta=0.1)
        self.assertGreater(glibc["faults"], 1e8 / 2**21)
        self.assertEqual(list(glibc["burst_ns"].values()), sorted(glibc["burst_ns"].values()))

    def test_shift_finds_the_smallest_heap(self):
        shift = ("--no-huge", "-w", "shift", "-a", "hugeslab,glibc", "-l", "50000")
        mib = round(rows(bench(*shift), "shift")["hugeslab"]["cost"]["median"])
        self.assertGreater(mib * 2**20, 50000 * (64 + 512) / 2)
        smaller = rows(bench(*shift, "--reserve", f"{mib - 2}M"), "shift")["hugeslab"]
        self.assertEqual(smaller["error"], "ran out of memory")

    def test_capacity_is_what_the_layout_allows(self):
        report = bench("-w", "packets-2176", "--sizes", "192", "--reserve", "16M", "--lcores", "3")
        (history,) = report["capacity"]
        self.assertEqual((history["lcores"], history["heap_bytes"]), (3, 16 << 20))
        found = {r["allocator"]: r["percent"]["median"] for r in history["rows"] if "percent" in r}
        # A chunk of glibc's has a header of 8 B and a size that 16 divides.
        self.assertAlmostEqual(found["glibc"], 100 * 192 / 208, delta=0.1)
        self.assertTrue(all(50 < percent < 100 for percent in found.values()), found)
        line = re.search(r"^\| packets-2176 \| 88 \| ([^ ]+)", tables(report).stdout, re.MULTILINE)
        self.assertAlmostEqual(float(line[1]), found["hugeslab"], delta=0.1)

    def test_survivors_leave_no_room_for_what_is_larger_than_their_gaps(self):
        choice = ("-w", "survivors-3k", "-a", "glibc", "--reserve", "8M", "--fill")
        for size, low, high in ("1K", 85, 95), ("1M", 0, 0):
            (history,) = bench(*choice, size)["capacity"]
            self.assertTrue(low <= history["rows"][0]["percent"]["median"] <= high, history)

    def test_false_mallocs_get_no_result(self):
        reasons = {
            "libm.so.6": "does not replace malloc",
            "/missing/lib|\udcff.so": "is not installed",
            PASSING_MALLOC: "passed allocations on to glibc",
            BROKEN_MALLOC: "was overwritten",
        }
        options = [f"--malloc={path}" for path in reasons]
        found = rows(bench("-w", "mixed-400", "-a", "glibc", *options), "mixed-400")
        for row, reason in zip(list(found.values())[1:], reasons.values(), strict=True):
            self.assertIn(reason, row["error"])

    def test_missing_hugepages_are_reported(self):
        report = bench("-w", "burst", "-a", "hugeslab-1g,glibc", "--reserve", "1024G")
        self.assertIn("hugepages", rows(report, "burst")["hugeslab-1g"]["error"])
        report = bench("-w", "mid", "-a", "glibc", prefix=("env", "GLIBC_TUNABLES="))
        self.assertEqual(rows(report, "mid")["glibc"]["pages_wanted"], "2M")
        self.assertIn("(wanted 2M)", report["text"])

    def test_bad_arguments_are_named(self):
        for option, value in [
            ("--workloads", "mixed"),
            ("--allocators", "hugeslab,"),
            ("--sizes", "4"),
            ("--sizes", "2K-1K"),
            ("--live", "-1"),
            ("--threads", "100000"),
            ("--repeats", "0"),
            ("--lcores", "129"),
            ("--fill", "4"),
            ("--reserve", "lots"),
            ("--malloc", "a b.so"),
            ("--baseline", "/missing/bench"),
        ]:
            with self.subTest(option):
                done = run(BENCH, option, value)
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(option[2:-1], done.stderr)
        self.assertIn("/missing/out", run(BENCH, "--json", "/missing/out").stderr)

    def test_script_prints_the_tables(self):
        report = main_eight()
        line = re.search(r"^\| glibc \| ([^ ]+)", tables(report).stdout, re.MULTILINE)
        cost = rows(report, "mixed-400")["glibc"]["cost"]["median"]
        self.assertTrue(math.isclose(float(line[1].replace(",", "")), cost, rel_tol=0.01))
        self.assertIn("not a report", tables([]).stderr)

    def test_script_draws_the_charts(self):
        if run("/usr/bin/python3", "-c", "import matplotlib").returncode:
            self.skipTest("needs python3-matplotlib")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "run.json").write_text(json.dumps(main_eight()))
            done = run(CHART, f"{folder}/run.json", "--charts", folder)
            self.assertIn("nothing for the pages chart", done.stderr)
            self.assertIn(">flows-1m<", Path(folder, "workloads.svg").read_text())
            self.assertIn(">p99.9<", Path(folder, "latency.svg").read_text())


if __name__ == "__main__":
    tap.main()
