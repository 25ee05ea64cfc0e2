# SPDX-License-Identifier: BSD-3-Clause
"""Runs a script's unittest cases and reports each in TAP, which meson counts."""

import sys
import unittest


def main():
    result = unittest.TestResult()
    suite = unittest.defaultTestLoader.loadTestsFromModule(sys.modules["__main__"])
    names = [case.id() for group in suite for case in group]
    suite.run(result)
    problems = result.errors + result.failures
    skipped = {case.id(): f" # SKIP {reason}" for case, reason in result.skipped}
    print(f"1..{len(names)}")
    for number, name in enumerate(names, 1):
        failed = any(case.id().split()[0] == name for case, _ in problems)
        print("not ok" if failed else "ok", number, name.split(".")[-1] + skipped.get(name, ""))
    for case, trace in problems:
        print(case, trace, sep="\n", file=sys.stderr)
    sys.exit(1 if problems else 0)
