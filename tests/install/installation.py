# SPDX-License-Identifier: BSD-3-Clause
"""A build installed in a temporary folder, and a user's programs built on it."""

import json
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from commands import CC, CXX, output
from manual import SOURCE

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
COMPILERS = {"c": [*CC, "-std=c11", *STRICT], "cpp": [*CXX, "-std=c++17", *STRICT]}
_scratch = tempfile.TemporaryDirectory()


def new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch.name))


def consumer():
    """A copy of the user's project, outside the checkout."""
    return shutil.copytree(SOURCE / "tests/install/consumer", new_folder() / "consumer")


def assert_runs(program, **variables):
    assert output(program, **variables).endswith("finished\n")


def needed(binary):
    return re.findall(r"NEEDED +(\S+)", output("objdump", "-p", binary))


def described(build, topic):
    return json.loads(Path(build, f"meson-info/intro-{topic}.json").read_text())


class Installation:
    def __init__(self, build):
        staging = new_folder()
        options = {option["name"]: option["value"] for option in described(build, "buildoptions")}
        # Left to itself, meson would build every test as well.
        files = [t["filename"][0] for t in described(build, "targets") if t["installed"]]
        output("ninja", "-C", build, *(os.path.relpath(file, build) for file in files))
        output("meson", "install", "--no-rebuild", "-C", build, "--destdir", staging)
        self.prefix = staging / options["prefix"].lstrip("/")
        self.lib = self.prefix / options["libdir"]
        self.include = self.prefix / options["includedir"]
        self.pkgconfig = self.lib / "pkgconfig"
        for path in self.pkgconfig.iterdir():
            path.write_text(re.sub(r"\Aprefix=.*", f"prefix={self.prefix}", path.read_text()))
        self.packages = sorted(path.stem for path in self.pkgconfig.iterdir())

    def flags(self, *arguments):
        return shlex.split(output("pkg-config", *arguments, PKG_CONFIG_PATH=self.pkgconfig))

    def compile(self, language, flags):
        folder = consumer()
        output(*COMPILERS[language], f"use.{language}", "-o", "use", "-pthread", *flags, cwd=folder)
        return folder / "use"
