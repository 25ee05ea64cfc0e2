# SPDX-License-Identifier: BSD-3-Clause
"""The manual's relative links lead to a file, and to a heading in it."""

import re
import unittest
from urllib.parse import unquote, urlsplit

import tap
from manual import FENCE, PAGES, SOURCE

LINK = re.compile(r'(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)', re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ +(.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken(page, text):
    for link in LINK.findall(re.sub(r"`[^`]*`", "", FENCE.sub("", text))):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if not parts.scheme and (
            not target.exists()
            or (parts.fragment and target.suffix == ".md" and parts.fragment not in anchors(target))
        ):
            yield link


class Links(unittest.TestCase):
    def test_every_link_resolves(self):
        self.assertNotEqual(PAGES, [])
        found = [(page.name, link) for page in PAGES for link in broken(page, page.read_text())]
        self.assertEqual(found, [])

    def test_broken_links_are_noticed(self):
        text = "[a](#options) [`b`](gone.md) ![c](benchmark.md#gone) [d](../LICENSE) `e[0](f)`"
        found = list(broken(SOURCE / "docs/benchmark.md", text))
        self.assertEqual(found, ["gone.md", "benchmark.md#gone"])


if __name__ == "__main__":
    tap.main()
