# SPDX-License-Identifier: BSD-3-Clause
"""examples_test.py BUILD ORDINARY: each C and C++ block of the manual compiles and exits 0."""

import re
import shlex
import sys
import tempfile
import unittest
from pathlib import Path

import tap
from commands import CC, CXX, attempt, output
from manual import FENCE, PAGES

PKG_CONFIG_PATH = Path(sys.argv[1], "meson-uninstalled")
ORDINARY = Path(sys.argv[2]).resolve()
COMPILERS = {"c": [*CC, "-std=gnu11"], "cpp": [*CXX, "-std=c++17"]}
PACKAGES = {
    "hugeslab": r"",
    "hugeslab-dpdk": r"hugeslab/dpdk\.h|rte_",
    "hugeslab-thread": r"hugeslab/thread\.h",
    "hugeslab-uring": r"hugeslab/uring\.h|liburing\.h",
}
EAL = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "--iova-mode=va", "-m", "512"]


class Examples(unittest.TestCase):
    def check(self, language, code):
        packages = [name for name, sign in PACKAGES.items() if re.search(f"<({sign})", code)]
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
            arguments = EAL if "hugeslab-dpdk" in packages else []
            output("timeout", "60", ORDINARY, "./a.out", *arguments, cwd=folder)

    def test_examples_get_no_hugepages(self):
        with self.assertRaisesRegex(AssertionError, "gave 7"):
            self.check(
                "c",
                "#include <hugeslab/hugeslab.h>\n"
                "int main(void) { return hsl_heap_create(NULL, NULL) ? 0 : 7; }\n",
            )


def add_examples(page):
    """A case for each, named after its page and line, which the compiler's messages also give."""
    text = page.read_text()
    for block in FENCE.finditer(text):
        language = {"c++": "cpp"}.get(block[2].lower(), block[2].lower())
        if language in COMPILERS:
            line = text.count("\n", 0, block.start(3)) + 1
            code = f'#line {line} "{page.name}"\n{block[3]}'
            setattr(
                Examples,
                f"test_{page.stem}_line_{line}",
                lambda self, language=language, code=code: self.check(language, code),
            )


if __name__ == "__main__":
    for path in PAGES:
        add_examples(path)
    tap.main()
