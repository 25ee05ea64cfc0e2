# SPDX-License-Identifier: BSD-3-Clause
"""The reference has every public name, and the manual has no name that the headers lack.

The install suite checks that the libraries export what the headers declare.
"""

import re
import unittest

import tap
from manual import FENCE, PAGES, SOURCE

HEADERS = {path.name: path.read_text() for path in (SOURCE / "include/hugeslab").glob("*.h")}
NAME = re.compile(r"\b(?:hsl|HSL)_\w*[^\W_]\b")
PLUMBING = ["api.h", "inline.h"]
ADAPTERS = ["dpdk.h", "thread.h", "uring.h"]


def interface(header):
    """Its declarations, without comments and up to the bodies of the inline functions."""
    text = re.split(r"/\* -+ (?:The bodies|Inline wrappers)", HEADERS[header])[0]
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def functions(text):
    return set(re.findall(r"^HSL_(?:API|INLINE|SIZED)\b[^;(]*?(\w+)\(", text, re.MULTILINE))


def fields(text):
    bodies = "".join(re.findall(r"^struct \w+ \{(.*?)^\};", text, re.MULTILINE | re.DOTALL))
    return set(re.findall(r"(\w+)(?:\[\w+\]|\)\(.*\))?;", bodies))


def words_in_code(*pages):
    text = "".join(FENCE.sub("", (SOURCE / "docs" / page).read_text()) for page in pages)
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", text))))


class Names(unittest.TestCase):
    def test_every_function_is_in_the_reference(self):
        documented = words_in_code("api.md", "pools.md")
        for header in HEADERS.keys() - PLUMBING:
            with self.subTest(header):
                self.assertNotEqual(functions(interface(header)), set())
                self.assertEqual(functions(interface(header)) - documented, set())

    def test_every_type_constant_and_field_of_the_core_is_in_the_reference(self):
        core = "".join(interface(header) for header in HEADERS.keys() - PLUMBING - {*ADAPTERS})
        names = {*NAME.findall(core), *fields(core)} - {*NAME.findall(HEADERS["api.h"])}
        self.assertLess({"hsl_config", "HSL_PAGES_1G", "on_destroy", "message"}, names)
        self.assertEqual(names - words_in_code("api.md", "pools.md", "sizing.md"), set())

    def test_the_manual_names_nothing_that_is_gone(self):
        sources = [*SOURCE.glob("include/**/*.h*"), *SOURCE.glob("src/**/*.[ch]")]
        known = {name for path in sources for name in NAME.findall(path.read_text())}
        for page in [*PAGES, *SOURCE.glob("man/*")]:
            with self.subTest(page.name):
                names = NAME.findall(re.sub(r"_layout\d+|\\f.", " ", page.read_text()))
                self.assertEqual(set(names) - known, set())


if __name__ == "__main__":
    tap.main()
