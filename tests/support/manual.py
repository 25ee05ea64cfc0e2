# SPDX-License-Identifier: BSD-3-Clause
"""The manual's pages and examples."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")])
# Groups: the indentation, the language and the code.
FENCE = re.compile(r"^( *)```(\S*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
EAL = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "--iova-mode=va", "-m", "512"]
SIGNS = {
    "hugeslab": r"",
    "hugeslab-dpdk": r"hugeslab/dpdk\.h|rte_",
    "hugeslab-thread": r"hugeslab/thread\.h",
    "hugeslab-uring": r"hugeslab/uring\.h|liburing\.h",
}


def examples():
    """Each C or C++ block: a name of its page and line, its language and its code."""
    for page in PAGES:
        text = page.read_text()
        for block in FENCE.finditer(text):
            language = {"c++": "cpp"}.get(block[2].lower(), block[2].lower())
            line = text.count("\n", 0, block.start(3)) + 1
            if language in ["c", "cpp"]:
                yield f"{page.stem}_line_{line}", language, f'#line {line} "{page.name}"\n{block[3]}'


def packages_of(code):
    """The pkg-config names that an example needs."""
    return [name for name, sign in SIGNS.items() if re.search(f"<({sign})", code)]


def arguments_of(code):
    return EAL if "hugeslab-dpdk" in packages_of(code) else []
