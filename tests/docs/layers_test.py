# SPDX-License-Identifier: BSD-3-Clause
"""Includes point one way through the layers, and only its adapters see DPDK or liburing."""

import os
import re
import unittest
from pathlib import Path

import tap
from manual import SOURCE

# The core's public headers come first, as every layer implements a part of them.
CORE = ["public", "base", "os", "arena", "slab", "node", "lcore", "debug", "pool", "heap"]
# What each may include besides the core and itself.
ADAPTERS = {
    "thread": [],
    "malloc": ["thread"],
    "mempool": ["DPDK"],
    "dpdk": ["DPDK", "mempool", "thread"],
    "uring": ["liburing"],
}


def layer_of(path):
    if path.parts[0] == "include":
        return path.stem if path.stem in ADAPTERS else "public"
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def layer_included(path, name):
    """None for the C library and the core's own dependencies."""
    for folder in path.parent, Path("src"), Path("include"):
        if (SOURCE / folder / name).is_file():
            return layer_of(Path(os.path.normpath(folder / name)))
    return "DPDK" if "rte_" in name else "liburing" if "uring" in name else None


def wrong_includes(path, text):
    layer = layer_of(path)
    assert layer in CORE or layer in ADAPTERS, f"{path}: give {layer} its place among the layers"
    allowed = CORE[: CORE.index(layer)] if layer in CORE else CORE + ADAPTERS[layer]
    names = re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', text, re.MULTILINE)
    return [name for name in names if layer_included(path, name) not in [None, layer, *allowed]]


class Layers(unittest.TestCase):
    def test_includes_point_one_way(self):
        paths = [*SOURCE.glob("src/**/*.[ch]*"), *SOURCE.glob("include/**/*.h*")]
        self.assertGreater(len(paths), len(CORE))
        wrong = [
            (str(path.relative_to(SOURCE)), name)
            for path in paths
            for name in wrong_includes(path.relative_to(SOURCE), path.read_text())
        ]
        self.assertEqual(wrong, [])

    def test_wrong_includes_are_noticed(self):
        wrong = ["lcore/lcore.h", "../slab/span.h", "hugeslab/dpdk.h", "rte_eal.h", "liburing.h"]
        text = "".join(f'#include "{name}"\n' for name in [*wrong, "base/util.h", "stdio.h"])
        self.assertEqual(wrong_includes(Path("src/arena/run.c"), text), wrong)


if __name__ == "__main__":
    tap.main()
