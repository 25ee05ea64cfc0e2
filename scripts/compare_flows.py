# SPDX-License-Identifier: BSD-3-Clause
"""compare_flows.py HUGESLAB SUMMARY...: prints hugeslab-flows' JSON summaries side by side."""

import json
import sys
from typing import Any

ROW = "{:<12}{:>6}{:>8}{:>11}{:>11}{:>13}{:>10}{:>9}  {}"
PAGES = {1 << 30: "1 GiB", 2 << 20: "2 MiB"}


def row(run: dict[str, Any]) -> str:
    size = run["page_size"]
    return ROW.format(
        run["allocator"],
        run["lcores"],
        f"{run['mpps']:.2f}",
        f"{run['burst_p50_ns'] / 1000:.1f}",
        f"{run['burst_p99_ns'] / 1000:.1f}",
        run["page_faults"],
        f"{run['peak_memory'] / (1 << 20):.1f}",
        PAGES.get(size, f"{size >> 10} KiB") if size else "-",
        f"stopped after {run['packets']:,} packets" if run["interrupted"] else "",
    ).rstrip()


def main() -> None:
    runs = [json.loads(text) for text in sys.argv[2:]]
    print()
    head = ("allocator", "lcores", "Mpps", "p50 us", "p99 us", "page faults", "peak MiB", "pages")
    print(ROW.format(*head, "").rstrip(), *map(row, runs), sep="\n")
    print("\nOne run each; the percentiles are of a burst's time. hugeslab-bench repeats its runs.")

    finished = [run for run in runs if not run["interrupted"]]
    results = {(run["packets"], run["flows"], run["digest"]) for run in finished}
    if len(results) == 1:
        packets, flows, _ = results.pop()
        print(f"Each finished run found the same {flows:,} flows in {packets:,} packets.")
    for run in runs:
        if run["dropped"] or run["dropped_segments"]:
            print(f"{run['allocator']} ran out of memory and did less work; raise --heap.")
    if all(run["page_size"] not in PAGES for run in runs):
        print(f"These runs had no hugepages. To see how to get some: {sys.argv[1]} doctor")


if __name__ == "__main__":
    main()
