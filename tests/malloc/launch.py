# SPDX-License-Identifier: BSD-3-Clause
"""Starts commands under `hugeslab run`. meson names the built files in the environment."""

import json
import os
import subprocess

HUGESLAB = os.path.abspath(os.environ["TEST_HUGESLAB"])
MIB = 1 << 20


def plain(*command, env=None, **options):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          errors="replace", timeout=300, check=False,
                          env=os.environ | (env or {}), **options)


def report_in(stderr):
    return json.loads(stderr.splitlines()[-1])


def run(*command, reserve="16M", options=(), **more):
    """The finished process, with the JSON report as .report."""
    done = plain(HUGESLAB, "run", "--json", "--reserve", reserve, *options, "--", *command, **more)
    done.report = report_in(done.stderr)
    return done


def programs(report):
    return {program["name"]: program for program in report["programs"]}
