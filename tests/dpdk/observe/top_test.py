# SPDX-License-Identifier: BSD-3-Clause
"""hugeslab top in all its forms, beside traffic. A sanitizer's report fails the program's exit."""

import os
import pty
import re
import shutil
import termios

import tap
from subjects import HUGESLAB, MIB, Observation

# Every character that a terminal, JSON, Prometheus, telemetry or printf could take for its own.
NAME = 'a"\\\n\x1b[2J%s%41,é\u202e\x9b'
NOT_UTF8 = os.fsdecode(b"b\xff\xc0\x80")


class Top(Observation):
    def test_a_screen_shows_the_fill_the_leak_and_its_site(self):
        program = self.leaky()
        self.assertIn("profiler off", self.top("--once", "--delay=0.01"))
        self.assertIn("is on in heap default", self.top("--profiler", "16K"))
        print(200 * MIB, file=program.stdin, flush=True)
        self.wait_until(lambda: self.heap()["nodes"][0]["in_use"] > 4 * MIB, program)
        self.wait_until(
            lambda: "track_session" in [site.get("function") for site in self.heap()["sites"]],
            program,
        )
        screen = self.top("--delay=0.3")
        self.assertIn(f"process {program.pid}: 2 lcores, profiler on, a sample in 16 KiB", screen)
        self.assertRegex(screen, r"\n[1-9]\d+ allocations/s")
        self.assertRegex(screen, r"\nnode +\d+ +\[#*\.+\] +\d+% .* MiB +\+[\d.]+ [KM]iB +0\n")
        self.assertRegex(screen, r"\nmempool rx +\[")
        self.assertRegex(screen, r"track_session handlers\.h:\d+, type session\n")
        self.assertRegex(screen, r"FASTEST-GROWING CLASSES.*\nup to \d+ bytes")
        self.assertLessEqual(max(map(len, screen.splitlines())), 80)
        self.top("--profiler", "off")
        self.assertEqual(self.heap()["profilers"][0]["interval"], 0)
        program.terminate()
        self.assertNotIn("Sanitizer", program.communicate()[1])

    def test_names_stay_text_in_every_form(self):
        self.need_programs("promtool")
        program = self.leaky(NAME, NOT_UTF8)
        names = {NAME, "b\ufffd\ufffd\ufffd"}
        heap = self.heap()
        self.assertEqual({pool["name"] for pool in heap["pools"]}, names)
        self.assertEqual({pool["name"] for pool in heap["mempools"]}, names | {"rx"})
        self.assertEqual({budget["name"] for budget in heap["budgets"]}, names)
        self.assertLessEqual(names, {site["budget"] for site in heap["sites"]})
        self.assertLessEqual(names, {site["type"] for site in heap["sites"]})
        self.assertEqual(sorted(lcore["dpdk_id"] for lcore in heap["lcores"]), [0, 1])

        screen = self.top("--once", "--delay=0.01", env=self.environment | {"LC_ALL": "C.UTF-8"})
        self.assertIn('type a"\\??[2J%s%41,é??\n', screen)
        self.assertRegex(screen, r'\npool +a"\\\?\?\[2J%s%41 \[#+\] 100% .* 1\n')
        self.assertRegex(screen, r"\nbudget +b\S+ +\[#+\] 100% 2.00 MiB 2.00 MiB +0 B +1\n")

        metrics = self.top("--prometheus")
        self.finish(self.start("promtool", "check", "metrics"), typed=metrics)
        self.assertIn('name="a\\"\\\\\\n?[2J%s%41,é\u202e\x9b"} 100\n', metrics)
        self.assertRegex(metrics, r'\nhugeslab_node_frees_total{heap="default",node="\d+"} \d+\n')

        profile = self.top("--profile", "-").partition("\nMAPPED_LIBRARIES:\n")[0]
        for line in profile.splitlines()[1:]:
            self.assertRegex(line, r"^(# [^\x00-\x1f\x9b]*|\d+: \d+ \[\d+: \d+\] @( 0x\w+)+)$")
        self.finish(program)

    def test_the_live_screen_takes_keys_and_restores_the_terminal(self):
        program = self.leaky()
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        modes = termios.tcgetattr(terminal)
        top = self.start(HUGESLAB, "top", "--delay=0.05", stdin=terminal, stdout=terminal)
        os.set_blocking(keyboard, False)
        with open(keyboard, "rb", buffering=0, closefd=False) as screen:
            for key, words in (b"", b"profiler off"), (b"p", b"CALL SITE"), (b"p", b"profiler off"):
                os.write(keyboard, key)
                self.wait_until(lambda words=words: words in (screen.read() or b""), top)
        os.write(keyboard, b"q")
        self.finish(top)
        self.assertEqual(termios.tcgetattr(terminal), modes)
        self.finish(program)

    def test_it_says_what_is_missing(self):
        self.assertIn("no running DPDK program", self.top(status=1))
        self.assertIn("no DPDK program listens", self.top(self.folder / "absent", status=1))
        empty = self.leaky("none", prefix="empty")
        self.assertIn(f"process {empty.pid}, at ", self.top(status=1))
        self.assertIn("has no hugeslab heap", self.top(status=1))
        self.leaky()
        listed = re.findall(r"/dpdk/(\w+)/", self.top(status=1))
        self.assertEqual(listed, ["empty", "leaky"])
        self.assertIn('no heap named "other"', self.top("leaky", "--heap=other", status=1))
        # Its socket stays behind.
        empty.kill()
        empty.wait()
        self.assertEqual(self.heap()["name"], "default")
        self.top("--profiler", "on")
        self.assertIn("No space left", self.top("--profile", "/dev/full", status=1))

    def test_it_says_when_it_has_no_permission(self):
        if os.getuid() != 0:
            self.skipTest("this needs root, to become another user")
        self.leaky("none")
        self.folder.chmod(0o755)
        copy = shutil.copy(HUGESLAB, self.folder)
        for arguments in [], ["leaky"], [self.folder / "dpdk/leaky/dpdk_telemetry.v2"]:
            top = self.start(copy, "top", *arguments, user=65534)
            self.assertIn("no permission", self.finish(top, status=1)[1])

    def test_wrong_arguments_are_named(self):
        for arguments, words in [
            (["--delay=nan"], "--delay"),
            (["--profiler=2G"], "--profiler"),
            (["--profiler=0"], "--profiler"),
            (["--json", "--prometheus"], "choose one"),
            (["one", "two"], '"two"'),
        ]:
            self.assertIn(words, self.top(*arguments, status=2))


if __name__ == "__main__":
    tap.main()
