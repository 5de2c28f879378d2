"""CSV in which users' text stays text when a spreadsheet opens it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# Where lists are separated by semicolons, a spreadsheet starts a new cell inside ours.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@＝＋－＠])""")


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def csv_of_columns(header: Iterable[str], columns: Iterable[Sequence[Any]]) -> str:
    """The same from columns, each all numbers or all text. It is quicker for many rows."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(zip(*map(_column, columns), strict=True))
    return text.getvalue()


def _column(values: Sequence[Any]) -> Iterable[object]:
    if not isinstance(next(filter(None, values), None), str):
        return values
    whole = "\n".join(filter(None, values))
    return map(_cell, values) if _CONTROL.search(whole) or _FORMULA.search(whole) else values


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    return _FORMULA.sub(r"\1'", _CONTROL.sub("\N{REPLACEMENT CHARACTER}", value))
