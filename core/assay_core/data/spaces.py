"""Files whose columns are set apart by spaces, as instruments and simulations write them."""

from __future__ import annotations

import re
from collections import Counter

from assay_core.data.headers import MAX_ROW_BYTES, TOP
from assay_core.data.numbers import is_number
from assay_core.data.times import is_clock, is_stamp

_CELL = re.compile(r'"[^"]*"|\S+')
_BEFORE_CLOCK = re.compile(rb"(?<=\d) (?=\d\d?:\d\d)")
_BEFORE_UNIT = re.compile(rb"(?<=[^\W\d]) (?=[\[(])")


def with_single_spaces(content: bytes) -> bytes | None:
    """`content` with one space between its cells. None unless it is columns of mostly numbers."""
    if len(rows := _rows(content)) < 2:
        return None
    width = Counter(map(len, rows[1:])).most_common(1)[0][0]
    full = [row for row in rows if len(row) == width]
    cells = [cell for row in full[1:20] or full for cell in row]
    figures = sum(is_number(cell) or is_stamp(cell) or is_clock(cell) for cell in cells)
    # One name above `1 234,5` or `2024-01-05 08:15` heads one column.
    if width < 2 or len(rows[0]) == 1 or 2 * len(full) < len(rows) or 2 * figures <= len(cells):
        return None
    if all(is_stamp(" ".join(row)) for row in full[1:20]):
        return None
    content = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", content))
    first, newline, rest = content.partition(b"\n")
    first = _BEFORE_UNIT.sub(b"", first)
    if len(_rows(first + b"\n" + rest[:1])[0]) < width:
        rest = _BEFORE_CLOCK.sub(b"T", rest)  # One name stands for a date and its time of day.
    return first + newline + rest


def _rows(content: bytes) -> list[list[str]]:
    lines = content[:MAX_ROW_BYTES].decode(errors="ignore").splitlines()[:TOP]
    return [_CELL.findall(line) for line in lines if line.strip() and line[0] != "#"]
