# SPDX-License-Identifier: BSD-3-Clause
"""The manual's pages."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")])
# Groups: the indentation, the language and the code.
FENCE = re.compile(r"^( *)```(\S*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
