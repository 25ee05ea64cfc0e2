# SPDX-License-Identifier: BSD-3-Clause
"""However a signal is addressed, the command of `hugeslab run` gets it once."""

import os
import signal
import subprocess
import sys
import unittest
from pathlib import Path

import tap
from launch import HUGESLAB, plain

# Prints each signal's number. The last real-time signal is delivered after all others, and ends it.
LISTENER = """
import os, signal, sys
if sys.argv[1:]: os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid(), flush=True)
while (number := signal.sigwait(signal.valid_signals())) != signal.SIGRTMAX:
    print(int(number), flush=True)
"""
NUMBERS = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1,
           signal.SIGWINCH, signal.SIGCONT, signal.SIGRTMIN]


class Signals(unittest.TestCase):
    def start(self, *arguments):
        self.wrapper = subprocess.Popen(
            [HUGESLAB, "run", "--reserve", "8M", sys.executable, "-Sc", LISTENER, *arguments],
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True)
        self.addCleanup(self.wrapper.__exit__, None, None, None)
        self.addCleanup(self.wrapper.kill)
        self.pid = self.wrapper.pid
        self.command = int(self.wrapper.stdout.readline())

    def children(self):
        return [int(pid) for pid in plain("pgrep", "-P", self.pid).stdout.split()]

    def assert_arrives(self, number):
        self.assertEqual(int(self.wrapper.stdout.readline()), number)

    def assert_no_more_arrives(self):
        self.wrapper.send_signal(signal.SIGRTMAX)
        self.assertEqual(self.wrapper.communicate(timeout=30)[0], "")

    def test_to_the_group(self):
        self.start()
        for number in NUMBERS:
            # Held back, so that a copy could not merge with the signal itself.
            os.kill(self.pid, signal.SIGSTOP)
            os.waitpid(self.pid, os.WUNTRACED)
            os.killpg(self.pid, number)
            self.assert_arrives(number)
            if number != signal.SIGCONT:
                os.kill(self.pid, signal.SIGCONT)
                self.assert_arrives(signal.SIGCONT)
            os.kill(self.pid, signal.SIGRTMIN + 1)
            self.assert_arrives(signal.SIGRTMIN + 1)
        self.assert_no_more_arrives()

    def test_to_each_process_as_systemd_does_and_then_to_one(self):
        self.start()
        everyone = [self.pid, *self.children()]
        os.kill(self.pid, signal.SIGSTOP)
        for pid in everyone:
            os.kill(pid, signal.SIGTERM)
        self.assert_arrives(signal.SIGTERM)
        for number in signal.SIGCONT, signal.SIGTERM:
            os.kill(self.pid, number)
            self.assert_arrives(number)
        self.assert_no_more_arrives()

    def test_to_the_group_of_a_command_that_made_its_own(self):
        self.start("own group")
        os.killpg(self.pid, signal.SIGTERM)
        self.assert_arrives(signal.SIGTERM)
        self.assert_no_more_arrives()

    def test_each_of_a_queued_burst(self):
        self.start()
        for send in os.kill, os.killpg:
            for _ in range(20):
                send(self.pid, signal.SIGRTMIN)
            for _ in range(20):
                self.assert_arrives(signal.SIGRTMIN)
        self.assert_no_more_arrives()

    def test_a_search_for_hugeslab_finds_the_wrapper_alone(self):
        self.start()
        os.kill(self.pid, signal.SIGUSR1)
        self.assert_arrives(signal.SIGUSR1)
        for options in [], ["-f"]:
            self.assertEqual(plain("pgrep", "-g", self.pid, *options, "hugeslab").stdout,
                             f"{self.pid}\n")
        self.assertEqual([pid for pid in self.children() if Path(f"/proc/{pid}/exe").exists()],
                         [self.command])

    def test_without_the_witness_signals_still_arrive(self):
        self.start()
        for pid in set(self.children()) - {self.command}:
            os.kill(pid, signal.SIGKILL)
        os.kill(self.pid, signal.SIGTERM)
        self.assert_arrives(signal.SIGTERM)


if __name__ == "__main__":
    tap.main()
