# SPDX-License-Identifier: BSD-3-Clause
"""examples_test.py BUILD ORDINARY: each C and C++ block of the manual compiles and exits 0."""

import shlex
import sys
import tempfile
import unittest
from pathlib import Path

import tap
from commands import CC, CXX, attempt, output
from manual import arguments_of, examples, packages_of

PKG_CONFIG_PATH = Path(sys.argv[1], "meson-uninstalled")
ORDINARY = Path(sys.argv[2]).resolve()
COMPILERS = {"c": [*CC, "-std=gnu11"], "cpp": [*CXX, "-std=c++17"]}


class Examples(unittest.TestCase):
    def check(self, language, code):
        packages = packages_of(code)
        found = attempt(
            "pkg-config", "--cflags", "--libs", *packages, PKG_CONFIG_PATH=PKG_CONFIG_PATH
        )
        if not all((PKG_CONFIG_PATH / f"{name}-uninstalled.pc").exists() for name in packages):
            self.skipTest(f"this build lacks {packages[-1]}")
        flags = shlex.split(found.stdout)
        flags += [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, f"example.{language}")
            source.write_text(code)
            strict = ["-Wall", "-Wextra", "-Werror", "-pthread"]
            output(*COMPILERS[language], *strict, source, *flags, cwd=folder)
            output("timeout", "60", ORDINARY, "./a.out", *arguments_of(code), cwd=folder)

    def test_examples_get_no_hugepages(self):
        with self.assertRaisesRegex(AssertionError, "gave 7"):
            self.check(
                "c",
                "#include <hugeslab/hugeslab.h>\n"
                "int main(void) { return hsl_heap_create(NULL, NULL) ? 0 : 7; }\n",
            )


def add_case(name, language, code):
    setattr(Examples, f"test_{name}", lambda self: self.check(language, code))


if __name__ == "__main__":
    for example in examples():
        add_case(*example)
    tap.main()
