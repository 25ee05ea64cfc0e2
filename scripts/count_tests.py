# SPDX-License-Identifier: BSD-3-Clause
"""Totals a meson test log. Where a program reports cases (cmocka or TAP), each case counts."""

import json
import re
import sys
from collections import Counter

CASES = {
    "passed": r"^\[       OK \] |^ok \d+(?!.*# SKIP)",
    "failed": r"^\[  FAILED  \] |^not ok \d+(?!.*# SKIP)",
    "skipped": r"^\[  SKIPPED \] |^(not )?ok \d+.*# SKIP",
}
# It names the failed and skipped cases a second time.
CMOCKA_SUMMARY = r"\[ +(FAILED|SKIPPED) +\].* listed below:\n(\[ +\1 +\].*\n)*"
VERDICTS = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def count(result: str, output: str) -> Counter[str]:
    """One program's cases. It counts itself if it has none, or if it failed outside them."""
    verdict = VERDICTS.get(result, "failed")
    lines = re.sub(CMOCKA_SUMMARY, "", output).splitlines()
    cases = Counter(kind for kind in CASES for line in lines if re.match(CASES[kind], line))
    cases["failed"] = max(cases["failed"], 1) if verdict == "failed" else 0
    return cases if cases.total() > 0 else Counter([verdict])


def main() -> None:
    totals: Counter[str] = Counter()
    with open(sys.argv[1], encoding="utf-8") as log:
        for line in log:
            test = json.loads(line)
            totals += count(test["result"], test.get("stdout", ""))
    print(", ".join(f"{totals[kind]} {kind}" for kind in CASES))


if __name__ == "__main__":
    main()
