"""Dates and times as people save them, read into seconds since 1970 in UTC."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.data.arrow import as_arrow, as_numpy, distinct
from assay_core.data.days import read_days, readings
from assay_core.data.manifest import Column
from assay_core.data.names import fold, role_by_name, words
from assay_core.data.numbers import NO_NUMBER, is_number, read_numbers, sample
from assay_core.data.table import Table
from assay_core.data.zones import DAY, Seconds, from_clock

_HEAD = r"(?s)^(?:(?P<day>.*?)(?:[\s,_@-]+|[Tt]))??(?P<hour>\d\d?)$"
_TAIL = (
    r"(?s)^(?P<minute>[0-5]\d)(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?[\s\p{Z}]*"
    r"(?:(?P<half>[AaPp])\.?\s?[Mm]\.?)?(?P<rest>.*)$"
)
_COMPACT = r"^(\d{4}-?\d\d-?\d\d)[T _-]?(\d\d)[.-]?(\d\d)[.-]?(\d\d)?(Z|[+-]\d{4})?$"
_DOTTED_CLOCK = r"(\d[ T]\d\d?)\.(\d\d)(?:\.(\d\d))?$"
_HOUR_ALONE = r"(?i)(\s\d\d?)\s?([ap]m)$"
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?")
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(\d\d?):?(\d\d)?(?: ?[\[(].*[\])])?")
_ZONE_NAMES = (
    {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
    | {"eet": 2, "eest": 3, "jst": 9, "kst": 9}
    | {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
)
"""In hours. CST, IST and BST each name several zones."""
_SERIAL_OF_1970 = 25_569
_DAYS_TO_2200 = 84_006
_CLOCK_NAMES = {"time", "zeit", "uhrzeit", "heure", "hora", "时间"}

Mask = NDArray[np.bool_]


def read_times(table: Table, column: Column) -> tuple[Seconds, Mask]:
    """A column's times, NaN where there is none, and which cells hold something else."""
    cells, where = table.columns[column.name], f"{table.source}, column {column.name!r}"
    some = [] if isinstance(cells, np.ndarray) else sample(cells, 100)
    some = [text for text in some if fold(text) not in NO_NUMBER]
    if isinstance(cells, np.ndarray) or 2 * sum(map(is_number, some)) > len(some):
        numbers, bad = read_numbers(table, column.name)
        shown, offsets = _of_numbers(where, numbers)
        empty = np.isnan(numbers) & ~bad
    else:
        shown, offsets = _iso(cells) or _spelt(where, cells, table.date_order or column.date_order)
        empty = _empty(cells, np.isnan(shown))
    if (clock := clock_beside(table, column.name)) and not (shown % DAY > 0).any():
        shown = shown + _spelt(where, table.columns[clock], None)[0]
    zoned, local = ~np.isnan(offsets + shown), np.isnan(offsets) & ~np.isnan(shown)
    if zoned.any() and local.any() and column.timezone is None:
        row = int((local if local.sum() <= zoned.sum() else zoned).argmax())
        raise InputError(
            "mixed_dates",
            f"{table.where(row)}: only some times in {column.name!r} state their zone, unlike "
            f"{table.cell(column.name, row)}. State it in all, or give the column a timezone in "
            "the manifest.",
        )
    times = shown - offsets
    times[local] = from_clock(shown[local], column.timezone)
    whole = np.floor(times)
    return whole + (times - whole).round(6), np.isnan(times) & ~empty


def is_stamp(text: str) -> bool:
    """Whether `text` has the form of a date, with or without a time of day, from 1900 to 2200."""
    clock = r"(?i)(?:(?<=\d)T)?(?<!\d)\d\d?(?::\d\d[\d:.,]*|(?= ?[ap]m$))(?: ?[ap]\.?m\.?)?"
    day, *after = re.split(clock, text[:80], maxsplit=1)
    if after:
        day += " " + _zone_and_date(after[0])[1]
    day = re.sub(r"(?i)(?<=\d)[ T](?:\d\d?\.\d\d(?:\.\d\d)?|\d{6}z?)$", "", day)
    if is_number(text) or not re.search(r"\d{4}|\d\D+\d.*\d\d|\d.*[a-zA-Z]{3}.*\d|[a-z] \d", day):
        return False
    return any(-_SERIAL_OF_1970 <= found < _DAYS_TO_2200 for found in readings(day))


def is_clock(text: str) -> bool:
    """Whether `text` is a time of day alone."""
    return _CLOCK.fullmatch(fold(text[:40])) is not None


def clock_beside(table: Table, name: str) -> str | None:
    """The column of times of day that belongs to a column of dates, as `Time` does to `Date`."""
    at = table.names.index(name)
    for other in (*table.names[at + 1 : at + 2], *table.names[max(at - 1, 0) : at]):
        cells, parts = table.columns[other], words(other)
        if isinstance(cells, np.ndarray) or parts[-1] not in _CLOCK_NAMES:
            continue
        alike = parts[:-1] == words(name)[:-1] and role_by_name(name) == "time"
        if alike and 2 * sum(map(is_clock, some := sample(cells, 50))) > len(some):
            return other
    return None


def as_text(times: Seconds) -> list[str | None]:
    """In the form of ISO 8601, to the second or else the microsecond."""
    unit: Any = "us" if (times % 1 > 0).any() else "s"
    stamps = (np.nan_to_num(times) * 1e6).round().astype("datetime64[us]")
    spelt: list[str | None] = np.where(
        np.isnan(times), np.array(None), np.datetime_as_string(stamps, unit)
    ).tolist()
    return spelt


def numeric_form(numbers: Seconds) -> str | None:
    """`serial`, `digits` (20241231) or `unix`, if numbers of this size are usual for times."""
    if not len(known := numbers[~np.isnan(numbers)]):
        return "unix"
    middle = float(np.sort(known)[len(known) // 2])
    digits = f"{middle:.0f}"
    if len(digits) in (8, 12, 14) and re.match(r"19[5-9]|20", digits) and is_stamp(_dashed(digits)):
        return "digits"
    if 18_000 < middle < 73_000:
        return "serial"
    return "unix" if any(1e8 < middle / 1000**power < 4.2e9 for power in range(4)) else None


def _dashed(digits: str) -> str:
    return f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}"


def _of_numbers(where: str, numbers: Seconds) -> tuple[Seconds, Seconds]:
    """The times as shown, and their offsets from UTC, which are NaN where none is stated."""
    form, unstated = numeric_form(numbers), np.full(len(numbers), np.nan)
    if form is None:
        raise InputError(
            "bad_value",
            f"{where} holds numbers such as {np.nanmedian(numbers):g}, which are neither Unix "
            "times nor a spreadsheet's dates. Write dates as 2024-12-31 08:15. If it counts "
            "cycles or seconds, give it the type number.",
        )
    if form == "digits":
        texts = [None if math.isnan(number) else f"{number:.0f}" for number in numbers.tolist()]
        return _spelt(where, pa.chunked_array([pa.array(texts, pa.string())]), None)
    if form == "serial":
        seconds = (
            np.where((numbers > 60) & (numbers < 1e5), numbers, np.nan) - _SERIAL_OF_1970
        ) * DAY
        # Spreadsheets show five or six decimals, which is about a second.
        rough = np.array_equal(numbers.round(6), numbers, equal_nan=True)
        near = np.abs(seconds - seconds.round()) < (0.44 if rough else 0.005)
        return np.where(near, seconds.round(), seconds.round(3)), unstated
    known = numbers[numbers > 0]
    seconds = numbers / 1000.0 ** (math.log10(np.median(known) / 1e8) // 3 if len(known) else 0)
    return np.where((seconds > 1e6) & (seconds < 1e10), seconds, np.nan), np.zeros(len(numbers))


def _iso(cells: Any) -> tuple[Seconds, Seconds] | None:
    """Arrow reads a column that is all ISO 8601 many times faster."""
    for zone, offset in ((None, np.nan), ("UTC", 0.0)):
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(kind := pa.timestamp("us", zone))
            stamps = cells.cast(kind).cast(pa.int64()).cast(pa.float64(), safe=False)
            return as_numpy(stamps, np.float64, np.nan) / 1e6, np.full(len(cells), offset)
    return None


def _spelt(where: str, cells: Any, order: Any) -> tuple[Seconds, Seconds]:
    """Each stamp is cut at its first colon. Both halves repeat, so each is parsed only once."""
    cells = pc.utf8_trim_whitespace(cells.cast(pa.large_string())).combine_chunks()
    cells = _with_colons(cells)
    halves = pc.split_pattern(cells, ":", max_splits=1)
    timed = as_numpy(pc.list_value_length(halves).cast(pa.int64()), np.int64, 0) == 2
    heads = pc.list_element(halves, 0).dictionary_encode()
    tails = pc.list_element(halves.take(as_arrow(np.flatnonzero(timed))), 1).dictionary_encode()
    head, tail = (
        pc.extract_regex(heads.dictionary, _HEAD),
        pc.extract_regex(tails.dictionary, _TAIL),
    )
    at_head, at_tail = (as_numpy(each.indices, np.int32, -1) for each in (heads, tails))

    def field(found: Any, name: str, read: Callable[[str], float]) -> Seconds:
        texts, codes = distinct(pc.struct_field(found, name))
        values: Seconds = np.array([*map(read, texts), np.nan])[codes]
        rows: NDArray[np.int32] = at_head[timed] if found is head else at_tail
        return values[rows]

    hours, half = field(head, "hour", _number), field(tail, "half", _half_day)
    hours = np.where(half < 0, hours, np.where(hours <= 12, hours % 12 + half, np.nan))
    clock, offsets = np.zeros(len(cells)), np.full(len(cells), np.nan)
    clock[timed] = 3600 * hours + 60 * field(tail, "minute", _number)
    clock[timed] += field(tail, "second", _number)
    # What follows the clock is a zone, or else the rest of the date: `Fri Jan 5 08:15:00 2024`.
    rests, rest_codes = distinct(pc.struct_field(tail, "rest"))
    zones = [*map(_zone_and_date, rests), (math.nan, "")]
    at_rest = np.full(len(cells), len(rests))
    at_rest[timed] = np.where(rest_codes < 0, len(rests), rest_codes)[at_tail]
    offsets = np.array([offset for offset, _ in zones])[at_rest]
    dates, at_date = distinct(pc.struct_field(head, "day"))
    at_date = np.where(at_date < 0, len(dates), at_date)
    at_day = np.append(at_date, len(dates))[at_head]
    dates.append("?")
    if len(untimed := np.flatnonzero(~timed)):
        whole, codes = distinct(cells.take(as_arrow(untimed)))
        at_day[untimed] = np.where(codes < 0, -1, codes) + len(dates)
        dates += whole
    pairs, firsts, at_pair = np.unique(
        at_day * len(zones) + at_rest, return_index=True, return_inverse=True
    )
    texts = [f"{dates[p // len(zones)]} {zones[p % len(zones)][1]}".strip() for p in pairs.tolist()]
    days = _days(where, texts, np.argsort(firsts), order)[at_pair]
    return np.where(clock <= DAY, days * DAY + clock, np.nan), offsets


def _days(where: str, texts: Sequence[str], in_file: NDArray[np.intp], order: Any) -> Seconds:
    """A column of times of day alone counts as 1 January 1970."""
    different = list(dict.fromkeys(texts[at] for at in in_file))
    days = dict(zip(different, read_days(where, different, order).tolist(), strict=True))
    if all(map(math.isnan, days.values())):
        days[""] = 0.0
    return np.array([days[text] for text in texts], np.float64)


def _with_colons(cells: Any) -> Any:
    """`20241231T0815`, `31.12.2024 08.15` and `31DEC2024:08:15` get the usual clock."""
    some = sample(cells, 100)
    for pattern, form in (
        (_COMPACT, r"\1 \2:\3:\4\5"),
        (_DOTTED_CLOCK, r"\1:\2:\3"),
        (r"([A-Za-z]/?\d{4}):(\d\d:)", r"\1 \2"),
        (_HOUR_ALONE, r"\1:00 \2"),
    ):
        if any(re.search(pattern, text) for text in some):
            cells = pc.replace_substring_regex(cells, pattern, form)
            cells = pc.replace_substring_regex(cells, r":($|[Z+-])", r"\1")
    return cells


def _number(text: str) -> float:
    return float(text.replace(",", ".") or 0)


def _half_day(letter: str) -> float:
    return {"a": 0, "p": 12}.get(letter.lower(), -1)


def _zone_and_date(rest: str) -> tuple[float, str]:
    """The offset from UTC that follows a clock, or NaN, and any other text there."""
    text = fold(rest).removeprefix("uhr").strip(" ,")
    zone, _, year = text.rpartition(" ") if re.search(r" \d{4}$", text) else (text, "", "")
    if found := _OFFSET.fullmatch(zone):
        minutes = 60 * int(found[2]) + int(found[3] or 0)
        return 60.0 * (minutes if found[1] == "+" else -minutes), year
    return (3600.0 * _ZONE_NAMES[zone], year) if zone in _ZONE_NAMES else (math.nan, text)


def _empty(cells: Any, unread: Mask) -> Mask:
    empty, rows = np.zeros(len(unread), bool), np.flatnonzero(unread)
    texts, codes = distinct(cells.take(as_arrow(rows)))
    empty[rows] = np.array([fold(text) in NO_NUMBER for text in texts] + [True])[codes]
    return empty
