"""CSV in which users' text stays text when a spreadsheet opens it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# Where lists are separated by semicolons, a spreadsheet starts a new cell inside ours.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@＝＋－＠])""")


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    return _csv(header, (map(_cell, row) for row in rows))


def csv_of_columns(header: Iterable[str], columns: Iterable[Sequence[Any]]) -> str:
    """The same from columns, each all numbers or all text. It is quicker for many rows."""
    return _csv(header, zip(*map(_column, columns), strict=True))


def _csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(chain([map(_cell, header)], rows))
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
