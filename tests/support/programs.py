# SPDX-License-Identifier: BSD-3-Clause
"""For tests that run DPDK programs."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import hugepages

PATIENCE = 90  # seconds; only a hang takes so long
CPUS = sorted(os.sched_getaffinity(0))
TWO_LCORES = f"--lcores=0@{CPUS[0]},1@{CPUS[-1]}"


class Case(unittest.TestCase):
    """Has a folder of its own, which is EAL's runtime directory too."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hugeslab-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = os.environ | {"RUNTIME_DIRECTORY": str(self.folder)}

    def need_hugepages(self, count):
        if not hugepages.can_take(count):
            self.skipTest(f"this needs {count} free hugepages of 2 MiB")

    def need_programs(self, *names):
        for name in names:
            if not shutil.which(name):
                self.skipTest(f"{name} is not installed")

    def file(self, name, contents):
        (self.folder / name).write_bytes(contents)
        return self.folder / name

    def start(self, *command, **settings):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        defaults = {"env": self.environment, "cwd": self.folder, "text": True, "errors": "replace"}
        process = subprocess.Popen(list(map(str, command)), **pipes | defaults | settings)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, typed=None):
        """Its output and its messages."""
        output, messages = process.communicate(typed, timeout=PATIENCE)
        self.assertEqual(process.returncode, status, f"{output}\n{messages}"[-4000:])
        return output, messages

    def wait_until(self, condition, process):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if process.poll() is not None:
                self.fail(f"it ended early: {process.communicate()}")
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)
        return result

    def telemetry(self, prefix, *commands):
        """The replies, or none if nothing listens yet."""
        client = self.start("dpdk-telemetry.py", "-f", prefix)
        lines = self.finish(client, typed="\n".join(commands))[0].splitlines()
        return [json.loads(line).popitem()[1] for line in lines if line.startswith("{")]
