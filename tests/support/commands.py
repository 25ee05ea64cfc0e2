# SPDX-License-Identifier: BSD-3-Clause
"""Running other programs from tests."""

import os
import shlex
import subprocess

CC = shlex.split(os.environ.get("CC", "cc"))
CXX = shlex.split(os.environ.get("CXX", "c++"))


def attempt(*command, cwd=None, **variables):
    """Without the library path that meson gives its tests, unless `variables` has one."""
    inherited = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    return subprocess.run(
        command,
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def output(*command, **options):
    """Fails the test, with all that the command printed, unless it succeeds."""
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout
