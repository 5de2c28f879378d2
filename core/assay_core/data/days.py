"""The day that a date names, and whether a column writes the day or the month first."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.data.manifest import DateOrder

_MONTH_NAMES = """
    january february march april may june july august september october november december
    januar februar marz april mai juni juli august september oktober november dezember
    janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
"""
_MONTHS = {
    name[:length]: at % 12 + 1
    for at, name in enumerate(_MONTH_NAMES.split())
    for length in (3, 4, len(name))
    if name[:length] != "jui"
} | {"mrz": 3}
_FILLER = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|at|de)\b|[年月日]"
)
_FIRST_DAY = date(1970, 1, 1).toordinal()
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_SETTLE = (
    'Write the dates as 2024-12-31, pass --date-order, or put date_order = "dmy", "mdy" or "ymd" '
    "under the column in the manifest."
)


@lru_cache(maxsize=2**14)
def readings(text: str) -> tuple[float, float, float]:
    """Days since 1970, if the day, the month or the year comes first. NaN where that cannot be.

    A date that shows its own order, such as `5 Jan 2024`, is the same day in all three.
    """
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text[:60].casefold()))
    parts = re.findall(r"\d+|[^\W\d_]+", _FILLER.sub(" ", plain.strip()))
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    named = [part in _MONTHS for part in parts]
    if len(parts) == 2 and [len(part) == 4 and part.isdigit() for part in parts].count(True) == 1:
        year, month = parts if len(parts[0]) == 4 and not named[0] else parts[::-1]
        return (_day([year, month, "1"], "ymd"),) * 3
    if len(parts) != 3:
        return (math.nan,) * 3
    if len(parts[0]) == 4 and not named[0]:
        return (_day(parts, "ymd"),) * 3
    if any(named):
        return (_day(parts, "mdy" if named[0] else "dmy"),) * 3
    return _day(parts, "dmy"), _day(parts, "mdy"), _day(parts, "ymd")


def _day(parts: Sequence[str], order: str) -> float:
    fields = dict(zip(order, parts, strict=True))
    spelt = f"{fields['y']} {_MONTHS.get(fields['m'], fields['m'])} {fields['d']}"
    try:
        parsed = datetime.strptime(spelt, "%y %m %d" if len(fields["y"]) == 2 else "%Y %m %d")
    except ValueError:
        return math.nan
    return parsed.toordinal() - _FIRST_DAY


def read_days(where: str, texts: Sequence[str], declared: DateOrder | None) -> NDArray[np.float64]:
    """Days since 1970 for a column's different dates, which are in the order of the file."""
    days = np.array([readings(text) for text in texts]).reshape(-1, 3)
    known = ~np.isnan(days)
    counts = known.sum(axis=0)
    fitting = [at for at in range(3) if counts[at] == counts.max()]
    if declared:
        fitting = [_ORDERS.index(declared)]
    elif len(fitting) > 1:
        fitting = _likely(texts, days, fitting)
    chosen = fitting[0]
    # A few impossible dates are typing errors. More of them show a second order.
    contrary = ~known[:, chosen] & known[:, :2].any(axis=1)
    if contrary.sum() > (0 if declared else len(texts) // 50):
        raise InputError(
            "mixed_dates",
            f"{where}: {texts[contrary.argmax()].strip()!r} does not have the order "
            f"{_ORDERS[chosen]}, which {'was declared' if declared else 'other rows have'}. "
            "Write all dates in one order, best as 2024-12-31.",
        )
    for other in fitting[1:]:
        if (differs := known[:, chosen] & (days[:, chosen] != days[:, other])).any():
            at = int(differs.argmax())
            one, two = (_spelt(day) for day in days[at, [chosen, other]])
            raise InputError(
                "ambiguous_date",
                f"{where}: {texts[at].strip()!r} may be {one} or {two}, and no other row shows "
                f"which of the day and the month comes first. {_SETTLE}",
            )
    return days[:, chosen]


def _likely(texts: Sequence[str], days: NDArray[np.float64], fitting: list[int]) -> list[int]:
    """Of the orders that fit every date, those that people would use."""
    doubtful = [texts[at] for at in np.flatnonzero(days[:, 0] != days[:, 1])[:50]]
    marks = set(re.findall(r"\d([-/.])\d", " ".join(doubtful or texts[:50])))
    if 2 in fitting and len(whole := days[:, fitting][~np.isnan(days[:, fitting]).any(axis=1)]):
        # Read in the wrong order, a two-digit year changes from one date to the next.
        steps = np.abs(np.diff(whole, axis=0))
        *year_last, year_first = np.median(steps, axis=0) if len(steps) else [1, 1]
        if 60 * year_first < min(year_last):
            return [2]
        if 4 * min(year_last) < year_first or (marks != {"-"} and min(year_last) <= 4 * year_first):
            fitting = fitting[:-1]
    # Dates with points have the day first.
    return [at for at in fitting if at != 1] if marks == {"."} and 0 in fitting else fitting


def _spelt(day: float) -> str:
    if math.isnan(day):
        return "no date"
    found = date.fromordinal(int(day) + _FIRST_DAY)
    return f"{found.day} {found:%B %Y}"
