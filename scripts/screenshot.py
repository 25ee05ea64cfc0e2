#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Draws its input as a terminal, in SVG.

hugeslab top --once | scripts/screenshot.py >docs/charts/top.svg
"""

import sys
from html import escape

COLUMN, ROW, MARGIN = 8.4, 18, 14


def main() -> None:
    lines = sys.stdin.read().splitlines()
    width = round(max(map(len, lines)) * COLUMN) + 2 * MARGIN
    height = len(lines) * ROW + 2 * MARGIN
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="DejaVu Sans Mono, Menlo, monospace" font-size="14" fill="#e6edf3">'
    )
    print('<rect width="100%" height="100%" rx="6" fill="#161b22"/>')
    for row, line in enumerate(lines, 1):
        text = escape(line).replace(" ", "&#160;")
        y = MARGIN + row * ROW - 4
        print(f'<text xml:space="preserve" x="{MARGIN}" y="{y}">{text}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
