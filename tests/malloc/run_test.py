# SPDX-License-Identifier: BSD-3-Clause
"""`hugeslab run`, and the drop-in's settings."""

import ctypes
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import hugepages
import tap
from launch import HUGESLAB, MIB, plain, programs, report_in, run

LIBRARY, SUBJECT, STATIC, PLUGIN = map(os.path.abspath, sys.argv[1:])
PR_SET_THP_DISABLE = 41
IDLE = "while :; do sleep .01; done"
RUN = [HUGESLAB, "run", "--json", "--reserve", "4M", "--"]


def preloaded(*command, **variables):
    return plain(*command, env={"LD_PRELOAD": LIBRARY} | variables)


class PassingThrough(unittest.TestCase):
    def start(self, script):
        process = subprocess.Popen([*RUN, "sh", "-c", script], text=True, stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   preexec_fn=os.setpgrp)  # noqa: PLW1509 (no threads here)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def assert_ends(self, stream):
        self.assertTrue(select.select([stream], [], [], 30)[0])
        self.assertEqual(stream.read(), "")

    def test_arguments_streams_and_status(self):
        done = run("sh", "-c", 'cat; printf "[%s]" "$@"; echo oops >&2; exit 7', "sh", "a b", "",
                   "--json", "$HOME", input="in\n")
        self.assertEqual(done.stdout, "in\n[a b][][--json][$HOME]")
        self.assertTrue(done.stderr.startswith("oops\n"))
        self.assertEqual((done.returncode, done.report["exit_status"]), (7, 7))

    def test_options_end_at_the_command(self):
        self.assertEqual(plain(HUGESLAB, "run", "--reserve=4m", "echo", "--json").stdout, "--json\n")

    def test_descriptors_and_signal_state_are_the_callers(self):
        def odd_state():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

        for command in ["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]:
            self.assertEqual(run(*command, preexec_fn=odd_state).stdout,
                             plain(*command, preexec_fn=odd_state).stdout)

    def test_death_by_signal(self):
        done = run(SUBJECT, "hold", 1, MIB, "raise", int(signal.SIGKILL))
        self.assertEqual((done.returncode, done.report["exit_status"]), (-signal.SIGKILL, 137))
        self.assertGreaterEqual(done.report["peak_bytes"], MIB)

    def test_a_forked_child_of_a_profiled_command_allocates_and_frees(self):
        with tempfile.TemporaryDirectory() as folder:
            done = run(SUBJECT, "hold", 100, 100, "fork", "drop", "hold", 1000, 100,
                       options=["--profile", Path(folder, "heap.prof")])
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_signals_reach_the_command(self):
        for name in "TERM", "INT", "HUP", "USR1":
            process = self.start(f"trap 'exit 9' {name}; echo ready; {IDLE}")
            process.send_signal(signal.Signals["SIG" + name])
            self.assertEqual(process.wait(30), 9)
            self.assertEqual(report_in(process.stderr.read())["exit_status"], 9)

    def test_it_stops_and_continues_with_the_command(self):
        for script, ask in [("echo ready; kill -TSTP $$", False),
                            (f"trap 'kill -STOP $$; exit' TSTP; echo ready; {IDLE}", True)]:
            process = self.start(script)
            if ask:
                process.send_signal(signal.SIGTSTP)
            self.assertEqual(os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]), signal.SIGTSTP)
            process.send_signal(signal.SIGCONT)
            self.assertIn("exit_status", process.communicate(timeout=30)[1])

    def test_it_runs_on_while_the_command_does(self):
        process = self.start("trap '' TSTP; echo ready; read line; exit 4")
        process.send_signal(signal.SIGTSTP)
        process.communicate(timeout=30)
        self.assertEqual(process.returncode, 4)

    def test_sigkill_takes_the_command_along(self):
        process = self.start("echo ready; read line")
        process.kill()
        self.assert_ends(process.stdout)

    def test_closing_stdout_reaches_the_reader(self):
        self.assert_ends(self.start("echo ready; exec >&-; read line").stdout)

    def test_closing_another_descriptor_reaches_the_reader(self):
        reader, writer = os.pipe()
        script = f"import os; os.close({writer}); os.read(0, 1)"
        with (open(reader) as stream,
              subprocess.Popen([*RUN, sys.executable, "-c", script], pass_fds=[writer],
                               stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)):
            os.close(writer)
            self.assert_ends(stream)

    def test_control_c_arrives_once(self):
        script = ("import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [2]); print('ready');"
                  "s.sigwait([2]); exit(5 if s.sigtimedwait([2], .2) is None else 6)")
        pid, terminal = pty.fork()
        if pid == 0:
            os.execv(HUGESLAB, [*RUN, sys.executable, "-c", script])
        with open(terminal, "r+b", buffering=0) as stream:
            self.assertIn(b"ready", stream.readline())
            stream.write(b"\x03")
            self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), 5)

    def test_commands_that_cannot_start(self):
        for command, status in ("/no/such/program", 127), ("/dev/null", 126):
            done = plain(*RUN, command)
            self.assertEqual(done.returncode, status)
            self.assertRegex(done.stderr, f"^hugeslab: cannot run {command}: .*\n$")

    def test_the_callers_preload_stays(self):
        done = run("printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
        self.assertEqual(done.stdout, f"{os.path.realpath(LIBRARY)}:libm.so.6\n")

    def test_a_build_tree_with_a_space_in_its_path(self):
        with tempfile.TemporaryDirectory(prefix="a b") as tree:
            for file, folder in (HUGESLAB, "apps/hugeslab"), (LIBRARY, "src/malloc"):
                Path(tree, folder).mkdir(parents=True)
                shutil.copy(file, Path(tree, folder))
            done = plain(Path(tree, "apps/hugeslab/hugeslab"), *RUN[1:], SUBJECT)
            self.assertTrue(report_in(done.stderr)["preloaded"])


class Report(unittest.TestCase):
    def test_figures_survive_a_quick_exit(self):
        report = run(SUBJECT, "hold", 20000, 1000, "quit", 0, reserve="32 MiB").report
        self.assertEqual(report["heap"]["bytes"], 32 * MIB)
        self.assertIn(report["heap"]["pages"], ["thp", "4K"])
        self.assertTrue(20e6 <= report["peak_bytes"] < 24e6, report)
        self.assertLess(report["faults_after_setup"], 50)
        self.assertGreater(min(report["setup_seconds"], report["run_seconds"]), 0)
        self.assertEqual((report["overflow_allocations"], report["warnings"]), (0, []))

    def test_set_up_faults_are_left_out(self):
        for command, options in ([], []), (["sh", "-c", '"$0"; :'], ["--prefault", SUBJECT]):
            report = run(*command, SUBJECT, options=["--pages", "4k", *options]).report
            self.assertEqual(report["heap"]["pages"], "4K")
            self.assertLess(report["faults_after_setup"], 1000)

    def test_text(self):
        done = plain(HUGESLAB, "run", "--reserve", "4M", "--pages", "4K", SUBJECT, "hold", 2, 8 * MIB)
        for line in [r"pages +\d+ x \d+ KiB \(4K\), 4 MiB on node \d", r"set-up +\d\.\d+ s",
                     r"run +\d\.\d+ s", r"faults +\d+ after set-up", r"peak use +16\S* MiB",
                     "overflow +2 allocations, 16 MiB in all", r"enough +--reserve \d+M"]:
            self.assertRegex(done.stderr, line)

    def test_the_suggested_reserve_suffices(self):
        for steps in (["hold", 400000, 24], ["hold", 3000, 5000], ["hold", 12, MIB + 1],
                      ["hold", 1, 20 * MIB], ["grow", 4096, 8 * MIB]):
            with self.subTest(steps):
                first = run(SUBJECT, *steps, reserve="4M").report
                self.assertGreater(first["overflow_allocations"], 0)
                self.assertGreater(first["faults_after_setup"], 50)
                second = run(SUBJECT, *steps, reserve=first["sufficient_reserve_bytes"]).report
                third = run(SUBJECT, *steps, reserve=second["sufficient_reserve_bytes"]).report
                self.assertEqual(second["overflow_allocations"] + third["overflow_allocations"], 0)
                self.assertLess(first["sufficient_reserve_bytes"],
                                2 * second["sufficient_reserve_bytes"])
                if os.environ.get("TEST_CHECKED") == "true":
                    continue  # it leaves growing blocks no spare room, and so more holes than estimated
                unpopulated = run(SUBJECT, *steps, reserve="64M", options=["--prefault=none"]).report
                fourth = run(SUBJECT, *steps, reserve=unpopulated["sufficient_reserve_bytes"]).report
                self.assertEqual(fourth["overflow_allocations"], 0)

    def test_a_static_program(self):
        report = run(STATIC, "hold", 1, 1).report
        self.assertEqual((report["preloaded"], report["heap"]), (False, None))
        self.assertIn("the preload did not apply", report["warnings"][0])
        self.assertIn("ended as static_subject", run("env", STATIC).report["warnings"][0])

    def test_a_setgid_program(self):
        with tempfile.TemporaryDirectory(dir=Path(SUBJECT).parent) as folder:
            if os.geteuid() != 0 or os.statvfs(folder).f_flag & os.ST_NOSUID:
                self.skipTest("making one needs root, and a file system that allows it")
            copy = shutil.copy(SUBJECT, folder)
            os.chown(copy, -1, 65534)
            os.chmod(copy, 0o2710)
            self.assertIn("the preload did not apply", run(copy).report["warnings"][0])

    def test_any_name_stays_text(self):
        with tempfile.TemporaryDirectory() as folder:
            link = Path(folder, os.fsdecode(b'"%s\x1b\n\xff'))
            link.symlink_to(SUBJECT)
            self.assertEqual(list(programs(run(link).report)), ['"%s???'])


class Prefaulting(unittest.TestCase):
    def residents(self, done):
        if os.environ.get("TEST_CHECKED") == "true":
            self.skipTest("the checked build writes to all of every heap")
        return [int(line) >= 48 * MIB for line in done.stdout.split()]

    def test_only_the_command_by_default(self):
        script = ["bash", "-c", f'"$0" zeros {56 * MIB} resident; exec "$0" resident', SUBJECT]
        done = run(*script, reserve="64M")
        subject = programs(done.report)["subject"]
        self.assertEqual((subject["processes"], subject["prefaulted"]), (2, 1))
        self.assertEqual(done.report["overflow_allocations"], 0)
        self.assertEqual(self.residents(done), [False, True])

    def test_only_the_command_without_hugeslab_run(self):
        for shell in "sh", "bash":
            done = preloaded(shell, "-c", '"$0" resident; exec "$0" resident', SUBJECT,
                             HUGESLAB_RESERVE="64M")
            self.assertEqual(self.residents(done), [False, True])

    def test_by_name(self):
        report = run("sh", "-c", '"$0"; cat /dev/null; ls; :', SUBJECT,
                     options=["--prefault", "subject", "--prefault", "/bin/ls, absent"]).report
        self.assertEqual({name: each["prefaulted"] for name, each in programs(report).items()},
                         {"sh": 0, "subject": 1, "cat": 0, "ls": 1})
        self.assertEqual(report["warnings"], ["no program named absent ran on hugeslab"])

    def test_hugetlb_by_name(self):
        if not hugepages.can_take(4):
            self.skipTest("this needs 4 free hugepages of 2 MiB")
        done = plain(*RUN[:-1], "--pages", "2MiB", "sh", "-c", '("$0" hold 10 10); exit $?', SUBJECT)
        self.assertEqual((done.returncode, report_in(done.stderr)["heap"]["pages"]), (0, "2M"))

    def test_base_pages_come_with_a_reason_and_only_if_allowed(self):
        def forbid_thp():
            ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, [1, 0, 0, 0]))

        done = run(SUBJECT, preexec_fn=forbid_thp)
        self.assertEqual(done.report["heap"]["pages"], "4K")
        self.assertRegex(done.stderr, "using base pages: .*transparent")
        self.assertEqual(plain(*RUN[:-1], "--pages=thp", SUBJECT, preexec_fn=forbid_thp).returncode, 125)


class Settings(unittest.TestCase):
    BAD = (("reserve", "lots"), ("reserve", "1M"), ("reserve", "-4G"), ("pages", "3M"),
           ("node", "-1"), ("node", "64"), ("node", "0x"), ("prefault", ","))

    def test_bad_options(self):
        for name, value in self.BAD:
            done = plain(HUGESLAB, "run", f"--{name}={value}", "echo", "ran")
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn(f"--{name}: ", done.stderr)
        self.assertEqual(plain(HUGESLAB, "run").returncode, 2)
        done = plain(HUGESLAB, "run", "--unknown", "true")
        self.assertEqual((done.returncode, done.stderr.split(":")[0]), (2, "hugeslab run"))

    def test_the_reserve_is_rounded_up_to_whole_pages(self):
        for reserve in "2049k", "3M":
            self.assertEqual(run(SUBJECT, reserve=reserve).report["heap"]["bytes"], 4 * MIB)
        done = plain(HUGESLAB, "run", "--reserve", "9000.5G", "--pages", "1G", SUBJECT)
        self.assertRegex(done.stderr, "9001 are needed|shows no 1 GiB hugepages")

    def test_bad_variables(self):
        for name, value in self.BAD:
            variable = "HUGESLAB_" + name.upper()
            done = preloaded("echo", "ran", **{variable: value})
            self.assertEqual((done.returncode, done.stdout), (125, ""))
            self.assertIn(f"hugeslab: echo: {variable}: ", done.stderr)

    def test_what_the_host_cannot_give_stops_the_command(self):
        for options, cause in [(["--reserve", "8T", "--pages", "2M"], "nr_hugepages"),
                               (["--reserve", "8T"], "ask for less|ulimit"),
                               (["--node", "63"], "node 63|node 0")]:
            done = plain(HUGESLAB, "run", "--reserve", "4M", *options, "echo", "ran")
            self.assertEqual((done.returncode, done.stdout), (125, ""))
            self.assertRegex(done.stderr, cause)

    def test_overflow_is_reported_once_without_hugeslab_run(self):
        done = preloaded(SUBJECT, "hold", 9, MIB, HUGESLAB_RESERVE="4M", HUGESLAB_PAGES="4K")
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stderr, "^hugeslab: subject: the heap of 4 MiB has overflowed.*\n$")

    def test_no_warning_lands_in_a_file_that_took_stderrs_place(self):
        script = "import os; os.dup2(1, 2); bytearray(99 << 20); print('data')"
        self.assertEqual(preloaded(sys.executable, "-c", script, HUGESLAB_RESERVE="32M").stdout,
                         "data\n")


class Doctor(unittest.TestCase):
    def test_a_need_beyond_the_hosts_memory_is_called_so(self):
        done = plain(HUGESLAB, "doctor", "--need", "32T")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout, "problem: this host has only .* ask for less")


class Library(unittest.TestCase):
    def test_needs_libc_alone_and_exports_only_the_allocator(self):
        needed = [line for line in plain("readelf", "-d", LIBRARY).stdout.splitlines()
                  if "NEEDED" in line and "ld-linux" not in line]
        self.assertEqual([line.split()[-1] for line in needed], ["[libc.so.6]"])
        names = sorted(plain("nm", "-D", "--defined-only", "-j", LIBRARY).stdout.split())
        self.assertEqual(len([name for name in names if name.startswith("_Z")]), 20)
        self.assertEqual([name[:-6] for name in names if name.endswith("allocx")],
                         ["d", "m", "n", "r", "s", "sd", "x"])
        self.assertEqual([name for name in names if name[:2] != "_Z" and name[-1] != "x"],
                         ["__libc_calloc", "__libc_free", "__libc_malloc", "__libc_memalign",
                          "__libc_pvalloc", "__libc_realloc", "__libc_valloc", "aligned_alloc",
                          "calloc", "cfree", "free", "free_aligned_sized", "free_sized", "malloc",
                          "malloc_usable_size", "memalign", "posix_memalign", "pvalloc",
                          "realloc", "reallocarray", "valloc"])

    def test_operators_in_a_c_programs_plug_in(self):
        script = f"import ctypes; print(ctypes.CDLL({PLUGIN!r}).main())"
        self.assertEqual(run(sys.executable, "-c", script, reserve="32M").stdout, "0\n")


if __name__ == "__main__":
    tap.main()
