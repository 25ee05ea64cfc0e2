# SPDX-License-Identifier: BSD-3-Clause
"""layout_test.py BUILD: what the headers build into a program is as layout-N.txt records it.

N is HSL_LAYOUT. A program has the old figures until it is rebuilt, so a recorded line may change
only together with N. A new struct, constant or field at the end of a struct that can grow adds
lines. With --record after BUILD, this adds those lines, or writes the file if there is none.
"""

import re
import shlex
import sys
import tempfile
import unittest
from pathlib import Path

import tap
from commands import CC, output
from manual import SOURCE

PACKAGES = Path(sys.argv[1], "meson-uninstalled")
HEADERS = {path.name: path.read_text() for path in sorted(SOURCE.glob("include/hugeslab/*.h"))}
LAYOUT = re.search(r"#define HSL_LAYOUT (\d+)", HEADERS["inline.h"])[1]
RECORD = Path(__file__).with_name(f"layout-{LAYOUT}.txt")
# Passed with their size, or only ever made by the library. The size of any other is recorded too.
CAN_GROW = re.compile(r"\w+_(config|stats)|hsl_(misuse|region|pool_range)")
OPTIONAL = {"dpdk.h": "hugeslab-dpdk", "uring.h": "hugeslab-uring"}


def facts(header):
    """For each constant, struct and field of a header: its name, and C for its figures."""
    text = re.sub(r"/\*.*?\*/", "", HEADERS[header], flags=re.DOTALL)
    enums = "".join(re.findall(r"^enum \w+ \{(.*?)^\};", text, re.MULTILINE | re.DOTALL))
    numbers = re.findall(r"^#define (HSL_\w+) +[(\d]", text, re.MULTILINE)
    for name in numbers + re.findall(r"HSL_\w+", enums):
        yield name, [name]
    for name, body in re.findall(r"^struct (\w+) \{(.*?)^\};", text, re.MULTILINE | re.DOTALL):
        if not CAN_GROW.fullmatch(name):
            yield name, [f"sizeof(struct {name})"]
        body = re.sub(r"\(\*(\w+)\)\(.*\)|\[.*\]", r"\1", body)
        for field in re.findall(r"(\w+)[,;]", body):
            size = f"sizeof(((struct {name} *)0)->{field})"
            yield f"{name}.{field}", [f"offsetof(struct {name}, {field})", size]


def built_headers():
    lacking = {h for h, p in OPTIONAL.items() if not (PACKAGES / f"{p}-uninstalled.pc").exists()}
    return [header for header in HEADERS if header not in {"version.h", *lacking}]


def measured():
    """A line for each fact: the header, the name, and a value, a size, or an offset and a size."""
    headers = built_headers()
    code = [f"#include <hugeslab/{header}>" for header in headers]
    code += ["#include <stdio.h>", "int main(void) {"]
    for header in headers:
        for name, figures in facts(header):
            values = "".join(f", (long long)({figure})" for figure in figures)
            code.append(f'printf("{header} {name}{" %lld" * len(figures)}\\n"{values});')
    packages = ["hugeslab", *(OPTIONAL[header] for header in headers if header in OPTIONAL)]
    flags = shlex.split(output("pkg-config", "--cflags", *packages, PKG_CONFIG_PATH=PACKAGES))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "facts.c").write_text("\n".join([*code, "}"]))
        output(*CC, "-D_GNU_SOURCE", "facts.c", *flags, cwd=folder)
        return output("./a.out", cwd=folder).splitlines()


class Layout(unittest.TestCase):
    maxDiff = None

    def test_headers_are_as_recorded(self):
        headers = built_headers()
        recorded = [line for line in RECORD.read_text().splitlines() if line.split()[0] in headers]
        self.assertEqual(recorded, measured(), __doc__)

    def test_the_slow_paths_carry_the_number(self):
        self.assertIn(f"#define HSL_FOR_LAYOUT(name) name##_layout{LAYOUT}\n", HEADERS["inline.h"])


def record():
    lines = measured()
    changed = set(RECORD.read_text().splitlines() if RECORD.exists() else []) - set(lines)
    if changed:
        sys.exit(f"raise HSL_LAYOUT, as these have changed or are not built: {sorted(changed)}")
    RECORD.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    if "--record" in sys.argv:
        record()
    else:
        tap.main()
