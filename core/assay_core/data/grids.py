"""CSV files and worksheets: grids in which the header and the rows must first be found."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.data.arrow import as_arrow, as_mask, as_numpy
from assay_core.data.headers import MAX_ROW_BYTES, NO_SEPARATOR, TOP, Header, find_header, top_rows
from assay_core.data.names import fold
from assay_core.data.numbers import is_number, parse
from assay_core.data.spaces import with_single_spaces
from assay_core.data.table import Cells, Table, check_width, clean_names, spell

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计"}


def read_delimited(source: str, content: bytes, names: Sequence[str] = ()) -> Table:
    """`content` is UTF-8."""
    separator, top, lines = top_rows(content)
    if separator == NO_SEPARATOR and (spaced := with_single_spaces(content)):
        separator, top, lines = top_rows(content := spaced, " ")
    header = find_header(source, top, names)
    widths = Counter(len(row) for row in top[header.end :] if len(row) >= len(header.cells))
    width = max(widths, key=widths.__getitem__, default=len(header.cells))
    check_width(source, width - 1)
    above = [0, *lines][header.end]
    ends = (found.end() for found in islice(re.finditer(rb"\r\n?|\n|\Z", content), above))
    columns, starts, uneven = _parse_body(source, content, max(ends, default=0), separator, width)
    shifted = [n + above for n, text in uneven.items() if text.strip(f'{separator} \t"')]
    table = _assemble(source, header, columns, starts + above, shifted)
    end = table.lines[-1] if len(table) else 0
    blank = sorted({*table.blank, *(n + above for n in uneven if n + above < end)} - {*shifted})
    if blank and width > 1:  # A line with no separator holds no cells, so it is no row.
        texts = content.splitlines()
        blank = [line for line in blank if separator.encode() in texts[line - 1]]
    return replace(table, separator=separator, blank=tuple(blank))


def read_sheet(
    source: str, rows: Sequence[Sequence[object]], above: int, names: Sequence[str] = ()
) -> Table:
    check_width(source, len(rows[0]))
    header = find_header(source, [[spell(cell) or "" for cell in row] for row in rows[:TOP]], names)
    body = rows[header.end :]
    columns = [
        pa.chunked_array([pa.array([spell(row[at]) for row in body], pa.large_string())])
        for at in range(len(rows[0]))
    ]
    starts = np.arange(header.end, len(rows)) + above + 1
    return replace(_assemble(source, header, columns, starts, []), place="row")


def _parse_body(
    source: str, content: bytes, skipped: int, separator: str, width: int
) -> tuple[list[Cells], NDArray[np.int64], dict[int, str]]:
    """The cells, the line on which each row starts, and the lines with another number of cells."""
    if skipped >= len(content):
        return [pa.chunked_array([], pa.string())] * width, np.zeros(0, np.int64), {}
    quoted = b'"' in content
    columns, uneven = _cut_body(source, pa.py_buffer(content)[skipped:], separator, width, quoted)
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
    return columns, starts[even], {int(starts[at]): text for at, text in uneven}


def _cut_body(
    source: str, body: Any, separator: str, width: int, quoted: bool
) -> tuple[list[Cells], list[tuple[int, str]]]:
    """The columns, and the index and text of each row that does not have `width` cells."""
    uneven: list[tuple[int, str]] = []

    def skip(row: Any) -> str:
        uneven.append((row.number - 1, row.text))
        return "skip"

    names = [str(at) for at in range(width)]
    # Threads are quicker, but only a single one knows the number of a row that it skips.
    for handler in (None, skip):
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    use_threads=not handler and len(body) > MAX_ROW_BYTES,
                    block_size=MAX_ROW_BYTES,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            ).columns, uneven
    raise InputError(
        "unreadable_file",
        f"{source} has a row of more than {MAX_ROW_BYTES // 2**20} MiB. Look for a quotation mark "
        "that is never closed.",
    )


def _assemble(
    source: str, header: Header, columns: list[Cells], starts: NDArray[Any], shifted: list[int]
) -> Table:
    """Name the columns, and leave out what is no row: blanks, the header again, a total."""
    titles = header.cells + [""] * (len(columns) - len(header.cells))
    empty = _rows_like(columns, [""] * len(columns))
    keep = ~empty & ~_rows_like(columns, titles)
    named, overflowing = {}, np.zeros(len(starts), bool)
    for at, cells in enumerate(columns):
        used = None if titles[at] else ~_rows_like([cells], [""]) & keep
        if used is None or (at < len(header.cells) and 2 * used.sum() > keep.sum()):
            named[at] = cells
        else:
            overflowing |= used
    shifted = sorted(shifted + starts[overflowing].tolist())
    keep &= ~overflowing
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
        blank=tuple(starts[empty & (starts < starts[keep].max(initial=0))].tolist()),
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
    numbers = all(parse(text) is not None or is_number(text) for text in others)
    if fold(first).rstrip(":") not in _TOTALS or not numbers:
        return False
    return bool(as_mask(pc.starts_with(columns[0], first)).sum() == 1)


def _per_cell(counts: Any) -> NDArray[np.int64]:
    return as_numpy(counts.cast(pa.int64()), np.int64, 0)
