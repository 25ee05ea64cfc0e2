# SPDX-License-Identifier: BSD-3-Clause
"""One function among busier ones leaks 1% of its objects, and google-pprof finds it."""

import signal

import tap
from subjects import HUGESLAB, LEAKY, LEAKY_MALLOC, MIB, Observation

# At full speed this is some 250 samples, so 25% is four standard deviations.
LEAK = 128


class Leak(Observation):
    def setUp(self):
        super().setUp()
        self.need_programs("google-pprof")

    def assert_found(self, rows, size):
        self.assertEqual(rows[0][0], "track_session", rows)
        self.assertAlmostEqual(rows[0][1], size, delta=size / 4)
        callers = {name.split()[0]: total for name, _, total in rows}
        self.assertGreaterEqual(callers["handle_packet"], rows[0][1])
        self.assertGreaterEqual(callers["forward"], rows[0][1])

    def test_in_a_dpdk_program_with_the_profiler_switched_on_from_outside(self):
        program = self.leaky()
        self.assertIn("has not been started", self.top("--profile", "heap.prof", status=1))
        self.assertFalse((self.folder / "heap.prof").exists())
        self.top("--profiler", "on")
        self.leak(program, LEAK * MIB)
        self.top("--profile", "heap.prof")
        site = self.heap()["sites"][0]
        self.finish(program)
        self.assert_found(self.pprof(LEAKY, "heap.prof"), LEAK)
        self.assertEqual((site["function"], site["type"]), ("track_session", "session"))
        self.assertAlmostEqual(site["objects"], LEAK * MIB / 192, delta=LEAK * MIB / 192 / 4)

    def test_through_hugeslab_run_past_the_heap_and_through_a_signal(self):
        """Half of the leak overflows into glibc's memory."""
        options = ["--profile", "heap.prof", "--reserve", f"{LEAK // 2}M"]
        program = self.await_ready(self.start(HUGESLAB, "run", *options, "env", LEAKY_MALLOC))
        self.leak(program, LEAK * MIB)
        self.wait_until(lambda: (self.folder / "heap.prof").stat().st_size > 0, program)
        program.send_signal(signal.SIGTERM)
        program.wait()
        self.assertEqual(program.returncode, -signal.SIGTERM)
        self.assert_found(self.pprof(LEAKY_MALLOC, "heap.prof"), LEAK)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["heap.prof"])

    def test_run_refuses_a_file_that_it_cannot_write_before_the_command_starts(self):
        run = self.start(HUGESLAB, "run", "--profile", "absent/heap.prof", "echo", "started")
        output, messages = self.finish(run, status=125)
        self.assertEqual(output, "")
        self.assertIn("cannot write absent/heap.prof", messages)


if __name__ == "__main__":
    tap.main()
