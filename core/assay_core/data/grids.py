"""CSV files and worksheets: grids in which the header and the rows must first be found."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from assay_core.data.arrow import as_arrow, as_mask, as_numpy
from assay_core.data.names import fold, is_common_unit, split_unit
from assay_core.data.numbers import is_number, parse
from assay_core.data.table import Cells, Table, check_width, clean_names, spell
from assay_core.errors import InputError

MAX_ROW_BYTES = 4 * 2**20
DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?(?:[t ].{4,30})?|\d\d?([-/.])\d\d?\2\d{2,4}(?:,? .{4,30})?"
    r"|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
    r"|(?:\d\d?\.?[ -])?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[ -]"
    r"(?:\d\d?,? )?\d{2,4}(?:,? .{4,30})?"
)
_TOP = 200
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计"}


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    end: int
    """The index of the first row below it."""


def read_delimited(source: str, content: bytes) -> Table:
    """`content` is UTF-8."""
    separator, top, lines = _top_rows(content)
    header = _find_header(source, top)
    widths = Counter(len(row) for row in top[header.end :] if len(row) >= len(header.cells))
    width = max(widths, key=widths.__getitem__, default=len(header.cells))
    check_width(source, width - 1)
    above = lines[header.end - 1]
    *_, last = islice(re.finditer(rb"\r\n?|\n|\Z", content), above)
    columns, starts, uneven = _parse_body(source, content, last.end(), separator, width)
    table = _assemble(source, header, columns, starts + above, [n + above for n in uneven])
    return replace(table, separator=separator)


def read_sheet(source: str, rows: Sequence[Sequence[object]], above: int) -> Table:
    check_width(source, len(rows[0]))
    header = _find_header(source, [[spell(cell) or "" for cell in row] for row in rows[:_TOP]])
    body = rows[header.end :]
    columns = [
        pa.chunked_array([pa.array([spell(row[at]) for row in body], pa.large_string())])
        for at in range(len(rows[0]))
    ]
    starts = np.arange(header.end, len(rows)) + above + 1
    return replace(_assemble(source, header, columns, starts, []), place="row")


def _top_rows(content: bytes) -> tuple[str, list[list[str]], list[int]]:
    """The separator that cuts the most rows alike, those rows, and the line each ends on."""
    text = content[:MAX_ROW_BYTES].decode(errors="ignore")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))

    def cut(separator: str) -> tuple[str, list[list[str]], list[int]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        read = [(row, reader.line_num) for row in islice(reader, _TOP)]
        return separator, [row for row, _ in read], [line for _, line in read]

    # Decimal commas cut rows alike too, so the comma comes last and loses a tie.
    cuts = [cut(separator) for separator in "\t;|," if separator in text]
    best = max(cuts, key=lambda each: _evenness(each[1]), default=None)
    # In a file of one column, commas belong to the values.
    return best if best and _evenness(best[1]) else cut("\x1f")


def _evenness(top: list[list[str]]) -> float:
    """How much these rows look like a table of several columns, from 0 to 1."""
    rows = [row for row in top if any(map(str.strip, row))]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda each: (widths[each], each), default=1)
    if width == 1:
        return 0.0
    share = widths[width] / len(rows)
    figures = [_has_values(row) for row in rows[:30] if len(row) > 1]
    below = [len(row) for row in dropwhile(lambda row: len(row) == 1, rows)]
    prose = not any(figures) and widths[width] < 0.9 * len(below)
    # One name above cut-up numbers or ragged sentences is a header, and not a title.
    if len(rows[0]) == 1 and (all(figures) or prose):
        return 0.0
    return share / 2 if all(figures) else share


def _has_values(row: Sequence[str]) -> bool:
    return any(is_number(cell) or DATE.fullmatch(fold(cell[:80])) for cell in row)


def _find_header(source: str, top: list[list[str]]) -> _Header:
    """The first row that is as full as the rows below it. It holds no number and no date."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in top]
    counts = Counter(filter(None, filled))
    if not counts:
        raise InputError("empty_file", f"{source} is empty.")
    usual = max(counts, key=lambda count: (counts[count], count))
    check_width(source, usual)

    def is_full(at: int) -> bool:
        # pandas leaves the name of its index blank.
        blank_index = filled[at] > 0 and not top[at][0].strip() and not _has_values(top[at])
        return filled[at] + blank_index >= usual and not top[at][0].startswith(("# ", "sep="))

    full = [at for at in range(len(top)) if is_full(at)] or [filled.index(usual)]
    start = full[0]
    # A block of notes can be as wide as a narrow table. An empty row then sets it apart.
    for at, below in pairwise(full[1:9]):
        apart = not filled[at - 1] and not _has_values(top[at]) and top[at] != top[start]
        if apart and all(_has_values(top[row]) for row in full if row >= below):
            start = at
            break
    if _has_values(top[start]):
        raise InputError(
            "no_header",
            f"{source} has no header: its first full row holds numbers or dates. Add a row of "
            "column names above it, each with a letter in it.",
        )
    cells = [cell.strip().strip('"') for cell in top[start]]
    while not cells[-1]:
        cells.pop()
    return _with_units(source, _Header(cells, start + 1), top)


def _with_units(source: str, header: _Header, top: list[list[str]]) -> _Header:
    """Take in a row of units below the names."""
    second, *rest = top[header.end : header.end + 20] or [[]]
    over_numbers = [
        at
        for at, cell in enumerate(second[: len(header.cells)])
        if parse(cell) is None
        and 2 * sum(is_number(row[at]) for row in rest if at < len(row)) > len(rest)
    ]
    if not over_numbers or _has_values(second) or fold(second[0]) == fold(header.cells[0]):
        return header
    units = {at: second[at].strip().strip("[]()") for at in over_numbers}
    if not any(is_common_unit(unit) or unit != second[at].strip() for at, unit in units.items()):
        if len(over_numbers) == 1:
            return header
        raise InputError(
            "two_headers",
            f"{source} has two rows of names, and the second does not hold units. Keep one.",
        )
    cells = [
        f"{cell} [{units[at]}]" if units.get(at) and not split_unit(cell)[1] else cell
        for at, cell in enumerate(header.cells)
    ]
    return _Header(cells, header.end + 1)


def _parse_body(
    source: str, content: bytes, skipped: int, separator: str, width: int
) -> tuple[list[Cells], NDArray[np.int64], list[int]]:
    """The cells, the line on which each row starts, and the lines with another number of cells."""
    if skipped >= len(content):
        return [pa.chunked_array([], pa.string())] * width, np.zeros(0, np.int64), []
    uneven: list[tuple[int, str]] = []

    def set_aside(row: Any) -> str:
        uneven.append((row.number - 1, row.text))
        return "skip"

    names = [str(at) for at in range(width)]
    quoted = b'"' in content
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[skipped:]),
            # Only a single thread knows the number of a row that it sets aside.
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=MAX_ROW_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        ).columns
    except pa.ArrowInvalid:
        raise InputError(
            "unreadable_file",
            f"{source} has a row of more than {MAX_ROW_BYTES // 2**20} MiB. Look for a quotation "
            "mark that is never closed.",
        ) from None
    even = np.ones(len(columns[0]) + len(uneven), bool)
    even[[at for at, _ in uneven]] = False
    heights = np.ones(len(even), np.int64)
    heights[~even] += np.array([text.count("\n") for _, text in uneven], np.int64)
    if quoted and content.count(b"\n", skipped, -1) >= len(even):
        for cells in columns:
            heights[even] += _per_cell(pc.count_substring(cells, "\n"))
    starts = np.cumsum(heights) - heights + 1
    if quoted and heights[-1] > 1 and content.count(b'"', skipped) % 2:
        raise InputError(
            "unreadable_file",
            f"{source}: a quotation mark in row {len(even):,} below the header is never closed. "
            "Close it or remove it.",
        )
    shifted = [int(starts[at]) for at, text in uneven if text.strip(f'{separator} \t"')]
    return columns, starts[even], shifted


def _assemble(
    source: str, header: _Header, columns: list[Cells], starts: NDArray[Any], shifted: list[int]
) -> Table:
    """Name the columns, and leave out what is no row: blanks, the header again, a total."""
    titles = header.cells + [""] * (len(columns) - len(header.cells))
    keep = ~_rows_like(columns, [""] * len(columns)) & ~_rows_like(columns, titles)
    named, strays = {}, np.zeros(len(starts), bool)
    for at, cells in enumerate(columns):
        used = None if titles[at] else ~_rows_like([cells], [""]) & keep
        if used is None or (at < len(header.cells) and 2 * used.sum() > keep.sum()):
            named[at] = cells
        else:
            strays |= used
    shifted = sorted(shifted + starts[strays].tolist())
    keep &= ~strays
    if len(shifted) > max(keep.sum(), 1):
        raise InputError(
            "shifted_rows",
            f"{source}: most rows, from line {shifted[0]}, do not line up with the "
            f"{len(named)} names in the header. Name every column, and put quotation marks "
            "around values that hold the separator.",
        )
    notes = []
    if keep.sum() > 2 and _is_total(columns, last := int(np.flatnonzero(keep)[-1])):
        keep[last] = False
        notes.append(f"Line {starts[last]} is a total, and was left out.")
    if not keep.all():
        rows = as_arrow(np.flatnonzero(keep))
        named = {at: cells.take(rows) for at, cells in named.items()}
    names = clean_names(source, [titles[at] for at in named])
    return Table(
        source,
        dict(zip(names, named.values(), strict=True)),
        starts[keep],
        shifted=tuple(shifted),
        guessed_header=True,
        notes=tuple(notes),
    )


def _rows_like(columns: list[Cells], texts: list[str]) -> NDArray[np.bool_]:
    """The rows that hold just these texts, spaces aside. Most fail on the first column."""
    like = np.ones(len(columns[0]), bool)
    for cells, text in zip(columns, texts, strict=True):
        rows = np.flatnonzero(like)
        if not len(rows):
            break
        part = pc.ascii_trim_whitespace(cells if like.all() else cells.take(as_arrow(rows)))
        same = _per_cell(pc.binary_length(part)) == len(text.encode())
        like[rows] = same & as_mask(pc.starts_with(part, text)) if text else same
    return like


def _is_total(columns: list[Cells], row: int) -> bool:
    """A last row of numbers under a word such as "Total" that no other row starts with."""
    first, *others = (cells[row].as_py() or "" for cells in columns)
    if fold(first).rstrip(":") not in _TOTALS or any(
        parse(t) is None and not is_number(t) for t in others
    ):
        return False
    return bool(as_mask(pc.starts_with(columns[0], first)).sum() == 1)


def _per_cell(counts: Any) -> NDArray[np.int64]:
    parts = [as_numpy(chunk, np.int64, 0) for chunk in counts.cast(pa.int64()).chunks]
    return np.concatenate([np.zeros(0, np.int64), *parts])
