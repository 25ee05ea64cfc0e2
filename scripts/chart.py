#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Prints Markdown tables, and draws SVG charts, from the JSON of hugeslab-bench.

Given several runs, each figure is the median of theirs, and a ratio's range is that of the runs.
"""

import argparse
import importlib
import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isnan, nan
from pathlib import Path
from statistics import median, mode
from typing import Any

Json = dict[str, Any]
OURS = "hugeslab"
ALIGNED = "hugeslab-aligned"
PEERS = ["mempool-ring", "mempool-stack", "tcmalloc", "mimalloc", "jemalloc", "glibc", "rte_malloc"]
SHOWN = [ALIGNED, OURS, *PEERS]
PAGES = {"hugeslab-4k": "4 KiB", "hugeslab-thp": "THP", OURS: "2 MiB", "hugeslab-1g": "1 GiB"}
PERCENTILES = ["p50", "p99", "p99.9", "p99.99"]
BLUE, GREY, RED = "#0b62a4", "#a3abb3", "#c2452d"
STYLES: dict[str, Json] = {
    ALIGNED: {"color": BLUE, "linewidth": 2.5},
    OURS: {"color": BLUE, "linewidth": 1.5, "linestyle": "--"},
}


@dataclass
class Ratio:
    """A peer's cost over ours."""

    workload: str
    allocator: str
    peer: str
    median: float
    low: float
    high: float
    required: float
    note: str  # says so if ours is less aligned than the peer


class Runs:
    """One or more reports, merged."""

    def __init__(self, reports: list[Json]) -> None:
        self.reports = reports
        self.rows: dict[tuple[str, str], list[Json]] = defaultdict(list)
        self.workloads = {w["name"]: w for report in reports for w in report["workloads"]}
        for report in reports:
            for workload in report["workloads"]:
                for row in workload["rows"]:
                    if "error" not in row:
                        self.rows[workload["name"], row["allocator"]].append(row)
        self.histories = [history for report in reports for history in report["capacity"]]
        self.main = [name for name, workload in self.workloads.items() if workload["in_mean"]]

    def having(self, workloads: Iterable[str], allocators: Iterable[str] = ()) -> list[str]:
        """Those of the allocators, or of all, that have a result on one of the workloads."""
        found = dict.fromkeys(a for w, a in self.rows if w in workloads)
        return [a for a in allocators or found if a in found]

    def value(self, workload: str, allocator: str, *keys: str) -> float:
        """NaN if there is none."""
        values: list[Any] = self.rows.get((workload, allocator), [])
        for key in keys or ("cost", "median"):
            values = [value[key] for value in values]
        return float(median(values)) if values else nan

    def ratios(self, section: str) -> list[Ratio]:
        """The fastest peer may differ between runs; the most frequent is named."""
        groups: dict[tuple[Any, ...], list[Json]] = defaultdict(list)
        for report in self.reports:
            for entry in report[section]:
                metric = "" if entry["metric"] == "cost" else " " + entry["metric"]
                peer = entry["peer"] if section == "means" else ""
                key = (
                    entry["workload"] + metric,
                    entry["allocator"],
                    entry.get("less_aligned", False),
                    entry.get("required", 0),
                    peer,
                )
                groups[key].append(entry)
        merged = []
        for (workload, allocator, less_aligned, required, _), entries in groups.items():
            medians = [entry["ratio"]["median"] for entry in entries]
            ends = medians if len(entries) > 1 else list(entries[0]["ratio"].values())
            peer = mode(entry["peer"] for entry in entries)
            note = " (16-byte)" if less_aligned else ""
            figures = median(medians), min(ends), max(ends), required
            merged.append(Ratio(workload, allocator, peer, *figures, note))
        return merged


def digits(value: float) -> str:
    if isnan(value):
        return "-"
    return f"{value:,.{2 if 0 < value < 10 else 1 if 0 < value < 100 else 0}f}"


def print_table(title: str, header: list[str], rows: Iterable[list[str]], labels: int = 1) -> None:
    """The first `labels` columns are text, and the rest figures."""
    lines = [
        [re.sub(r"[\\`*<>\[\]|&]", r"\\\g<0>", cell) for cell in row] for row in [header, *rows]
    ]
    if len(lines) > 1:
        lines.insert(1, ["---"] * labels + ["--:"] * (len(header) - labels))
        print(f"### {title}\n", *("| " + " | ".join(line) + " |" for line in lines), "", sep="\n")


def print_matrix(title: str, ratios: list[Ratio], label: Callable[[Ratio], str]) -> None:
    cells = {(label(ratio), ratio.allocator): digits(ratio.median) + ratio.note for ratio in ratios}
    columns = list(dict.fromkeys(column for _, column in cells))
    print_table(
        title,
        ["", *(column.removeprefix("hugeslab-") for column in columns)],
        (
            [line, *(cells.get((line, column), "-") for column in columns)]
            for line in dict.fromkeys(line for line, _ in cells)
        ),
    )


def print_ratios(title: str, ratios: Iterable[Ratio]) -> None:
    print_table(
        title,
        ["workload", "interface", "peer", "ratio", "range", "required"],
        (
            [r.workload, r.allocator + r.note, r.peer]
            + [digits(r.median), f"{digits(r.low)}-{digits(r.high)}"]
            + [f"{r.required:.3g}" + (", missed" if r.median < r.required else "")]
            for r in ratios
        ),
        labels=3,
    )


def print_capacities(runs: Runs) -> None:
    percents: dict[tuple[str, str], list[float]] = defaultdict(list)
    for history in runs.histories:
        for row in history["rows"]:
            percents[history["name"], row["allocator"]] += row.get("samples", [])
    columns = list(dict.fromkeys(allocator for _, allocator in percents))
    print_table(
        "Requested bytes at the first NULL, as a percentage of the heap",
        ["", "required", *columns],
        (
            [name, str(required), *(digits(median(percents[name, a] or [nan])) for a in columns)]
            for name, required in {h["name"]: h["required"] for h in runs.histories}.items()
        ),
    )


def print_tables(runs: Runs) -> None:
    others = [name for name in runs.workloads if name not in runs.main]
    columns = runs.having(others, SHOWN)
    print_table(
        "Nanoseconds per allocation and free",
        ["", *runs.main],
        ([a, *(digits(runs.value(w, a)) for w in runs.main)] for a in runs.having(runs.main)),
    )
    print_table(
        "Other workloads",
        ["", "unit", *columns],
        (
            [w, runs.workloads[w]["unit"], *(digits(runs.value(w, a)) for a in columns)]
            for w in others
        ),
        labels=2,
    )
    print_table(
        "Surge: nanoseconds per burst",
        ["", *PERCENTILES, "faults per million objects", "MiB held"],
        (
            [a, *(digits(runs.value("surge", a, "burst_ns", p)) for p in PERCENTILES)]
            + [digits(1e6 * runs.value("surge", a, "faults") / runs.value("surge", a, "pairs"))]
            + [digits(runs.value("surge", a, "resident_bytes") / 2**20)]
            for a in runs.having(["surge"], SHOWN)
        ),
    )
    fastest = runs.ratios("fastest")
    print_matrix("Geometric means against each peer", runs.ratios("means"), lambda r: r.peer)
    print_matrix("Against the fastest like-for-like peer", fastest, lambda r: r.workload)
    print_ratios("Rows lost", (ratio for ratio in fastest if ratio.median < 1))
    print_ratios("Targets", runs.ratios("targets"))
    print_ratios("Against the baseline", runs.ratios("baseline"))
    print_capacities(runs)


def draw_workloads(runs: Runs, figure: Any) -> None:
    """A bar that would dwarf the rest is cut off, and its label gives the figure."""
    names = runs.having(runs.main, SHOWN)
    panels = list(figure.subplots(2, 4, sharey=True).flat)
    for axes in panels[len(runs.main) :]:
        axes.set_visible(False)
    for axes, workload in zip(panels, runs.main):
        values = [runs.value(workload, name) for name in names]
        limit = 7 * min((value for value in values if value > 0), default=1)
        bars = axes.barh(
            names,
            [min(value, limit) for value in values],
            color=[BLUE if name in (OURS, ALIGNED) else GREY for name in names],
        )
        axes.bar_label(bars, [("» " if v > limit else "") + digits(v) for v in values], padding=2)
        axes.set(title=workload, xticks=[], xlim=(0, limit * 1.45), ylim=(len(names) - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(left=False)
    figure.supxlabel("ns per allocation and free; less is better (» bar cut off)", size="medium")


def draw_latency(runs: Runs, figure: Any) -> None:
    axes = figure.subplots()
    for name in runs.having(["surge"], SHOWN):
        values = [runs.value("surge", name, "burst_ns", p) / 1000 for p in PERCENTILES]
        style = STYLES.get(name, {"linewidth": 1})
        axes.plot(PERCENTILES, values, label=name, marker="o", markersize=3, **style)
    axes.set(yscale="log", ylabel="µs per burst of 32", title="A million objects from a new heap")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw_pages(runs: Runs, figure: Any) -> None:
    axes = figure.subplots()
    names = runs.having(runs.main, PAGES)
    width = 0.8 / len(names)
    for i, (name, color) in enumerate(zip(names, [RED, GREY, BLUE, "#7db8e0"])):
        places = [x + (i + 0.5) * width - 0.4 for x in range(len(runs.main))]
        times = [runs.value(w, name) / runs.value(w, OURS) for w in runs.main]
        axes.bar(places, times, width, label=PAGES[name], color=color)
    axes.set_xticks(range(len(runs.main)), runs.main)
    axes.set(ylabel="time over that on 2 MiB pages", title="hugeslab by page size")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw_charts(runs: Runs, folder: Path, suffix: str) -> None:
    try:  # here, so that the tables and the type check do without it
        pyplot = importlib.import_module("matplotlib.pyplot")
    except ImportError:
        sys.exit("chart.py: --charts needs matplotlib (Debian and Ubuntu: python3-matplotlib)")
    pyplot.rcParams.update(
        {
            "font.size": 8,
            "svg.fonttype": "none",
            "svg.hashsalt": OURS,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": pyplot.cycler(color=pyplot.colormaps["Dark2"].colors),
        }
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name, draw, height, has_data in [
        ("workloads", draw_workloads, 3.9, runs.having(runs.main, SHOWN)),
        ("latency", draw_latency, 2.8, runs.having(["surge"], SHOWN)),
        ("pages", draw_pages, 2.4, len(runs.having(runs.main, PAGES)) > 1),
    ]:
        if not has_data:
            print(f"chart.py: these runs have nothing for the {name} chart", file=sys.stderr)
            continue
        figure = pyplot.figure(figsize=(7.5, height), layout="constrained")
        draw(runs, figure)
        figure.savefig(folder / f"{name}.{suffix}", dpi=130, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="draw the charts there")
    parser.add_argument("--format", choices=["svg", "png"], default="svg")
    arguments = parser.parse_args()
    reports = []
    for path in arguments.reports:
        try:
            reports.append(json.loads(path.read_bytes()))
            Runs(reports).ratios("baseline")
        except OSError as error:
            sys.exit(f"chart.py: {path}: {error.strerror}")
        except (ValueError, LookupError, TypeError) as error:
            sys.exit(f"chart.py: {path} is not a report of hugeslab-bench: {error!r}")
    runs = Runs(reports)
    print_tables(runs)
    if arguments.charts is not None:
        draw_charts(runs, arguments.charts, arguments.format)


if __name__ == "__main__":
    main()
