"""Rows in time: how far back a model looks, and which row lies that far back."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from assay_core.base.errors import InputError
from assay_core.base.frozen import Frozen
from assay_core.data.manifest import Column, Manifest, Name
from assay_core.data.matching import rescaling, unit_of
from assay_core.data.names import label_key
from assay_core.data.zones import DAY as DAY

HOUR, WEEK, YEAR = 3_600, 7 * DAY, 31_556_952
MOST_ROWS = 1_000_000
_LONGEST = 10_000 * DAY
_MILLISECONDS = {"d": 1_000 * DAY, "h": 1_000 * HOUR, "min": 60_000, "s": 1_000, "ms": 1}
_SPELLINGS = {
    "ms": "ms|milliseconds?",
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
    "w": "w|weeks?",
}
_CHUNK = 16_384
"""Rows are searched in parts that fit the processor's cache."""
ROUNDING = 2.0**-50
"""Two times that differ by less than this share of their size are the same time."""

Indices = NDArray[np.intp]
Times = NDArray[np.float64]


def _milliseconds(unit: str) -> int | None:
    names = (name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, unit.lower()))
    return {**_MILLISECONDS, "w": 1_000 * WEEK}.get(next(names, ""))


def spelt(seconds: float) -> str:
    """A duration in the largest unit of which it is a whole number."""
    whole = max(round(seconds * 1_000), 1)
    return next(
        f"{whole // size}{name}" for name, size in _MILLISECONDS.items() if not whole % size
    )


def _span(given: object) -> str:
    """One spelling for each length, so that `60min` and `1h` are the same task."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([A-Za-z]*)", str(given).strip())
    if found and not found[2] and float(found[1]).is_integer():
        if 1 <= (rows := int(float(found[1]))) <= MOST_ROWS:
            return str(rows)
    elif found:
        seconds = float(found[1]) * (_milliseconds(found[2]) or 0) / 1_000
        if 0.001 <= seconds <= _LONGEST:
            return spelt(seconds)
    raise ValueError(
        f"give a number of rows from 1 to {MOST_ROWS:,}, or a duration such as 500ms, 30s, 10min, "
        "1h or 7d"
    )


Span = Annotated[str, BeforeValidator(_span, json_schema_input_type=str | int)]
"""A duration such as `10min`, or a number of rows."""


class Lag(Frozen):
    """The latest row that is at least `rows` rows and at least `time` earlier than another."""

    rows: int = Field(0, ge=0, le=2 * MOST_ROWS + 1)
    time: float = Field(0.0, ge=0)
    """In the unit of the time column, which for dates is the second."""
    oldest: float | None = Field(None, ge=0)
    """A row that is more than this much earlier does not count."""


class Series(Frozen):
    """What the manifests say about the order of a task's rows."""

    time: Column | None = None
    """A date or a count. Without one, rows follow each other as they are stored."""
    names: tuple[Name, ...] = Field((), max_length=64)
    """What the plants call the column that names each row's machine or run."""
    in_units: bool = False
    """Whether every plant names a unit of privacy. Such a unit holds whole windows."""

    @property
    def is_dated(self) -> bool:
        return self.time is not None and self.time.type == "time"

    @property
    def second(self) -> float | None:
        """One second in the unit of the time column. None if that counts something else."""
        if self.time is None or self.is_dated:
            return 1.0 if self.time else None
        size = _milliseconds(unit_of(self.time) or "")
        return 1_000 / size if size else None

    def time_in(self, manifest: Manifest) -> Column | None:
        """A data set's own column for `time`. An InputError says why it has none."""
        if self.time is None:
            return None
        own = manifest.time_column
        if own is None or own.type != self.time.type:
            kind = "dates" if self.is_dated else "a count"
            raise InputError(
                "no_time_column", f"Its rows are not ordered by {kind}, as the others' rows are."
            )
        rescaling(own, self.time)
        return own

    def lag(self, span: str) -> Lag:
        if span.isdecimal():
            return Lag(rows=int(span))
        if (second := self.second) is None:
            cause = f"{self.time.name!r} is a count" if self.time else "the data has no time column"
            raise InputError(
                "no_time_column",
                f"{span} is a duration, but {cause}. Give a number of rows, such as 10.",
            )
        number = span.rstrip("dhimns")
        return Lag(time=int(number) * _MILLISECONDS[span.removeprefix(number)] / 1_000 * second)


@dataclass(frozen=True)
class Timeline:
    """Each row's time, NaN if it has none, and the number of its series."""

    times: Times
    series: NDArray[np.int64]

    @classmethod
    def of(
        cls, rows: int, times: Times | None, names: Sequence[str] = (), codes: Any = None
    ) -> Timeline:
        """`codes` gives each row's index in `names`, or -1 for no name.

        A series' number is a hash of its name. So their order looks random, and no row changes it.
        """
        keys = (label_key(name).encode(errors="replace") for name in (*names, ""))
        hashes = [hashlib.sha256(key).digest() for key in keys]
        numbers = np.array([int.from_bytes(digest[:6]) for digest in hashes], np.int64)
        series = np.zeros(rows, np.int64) if codes is None else numbers[codes]
        return cls(np.arange(rows, dtype=np.float64) if times is None else times, series)

    def order(self) -> Indices:
        """The rows with a time, by series and then by time. Equal stamps keep their order."""
        rows = np.flatnonzero(np.isfinite(self.times))
        rows = rows[np.argsort(self.series[rows], kind="stable")]
        series, times = self.series[rows], self.times[rows]
        if ((times[1:] >= times[:-1]) | (series[1:] != series[:-1])).all():
            return rows
        return rows[np.lexsort((times, series))]

    def earlier(self, lags: Sequence[Lag], usable: NDArray[np.bool_] | None = None) -> Indices:
        """(lags, rows): the row of the same series that each lag names, or -1.

        A row that is not `usable` gives way to the last usable one before it.
        """
        order = self.order()
        line = SortedTimes(self.series[order], self.times[order])
        found = np.full((len(lags), len(self.times)), -1, np.int32)  # Half the memory.
        places = np.arange(len(order))
        if usable is not None and not usable.all():
            last_usable = np.maximum.accumulate(np.where(usable[order], places, -1))
        else:
            last_usable = None
        in_order = np.array_equal(order, np.arange(len(self.times)))
        for start in range(0, len(order), _CHUNK):
            part = slice(start, min(start + _CHUNK, len(order)))
            times, starts = line.times[part], line.starts[part]
            rounding = np.abs(times) * ROUNDING
            for lag, own in zip(lags, found, strict=True):
                at = places[part] - lag.rows
                if lag.time:
                    at = np.minimum(at, line.last_until(times - lag.time + rounding, start))
                if last_usable is not None:
                    at = np.where(at < 0, -1, last_usable.take(at, mode="clip"))
                valid, then = at >= starts, line.times.take(at, mode="clip")
                if lag.time:  # However coarse the stamps are, a row is never its own past.
                    valid &= then < times
                if lag.oldest is not None:
                    valid &= times - then <= lag.oldest + rounding
                if in_order:
                    np.copyto(own[part], at, where=valid)
                else:
                    own[order[part]] = np.where(valid, order.take(at, mode="clip"), -1)
        return cast(Indices, found)


class SortedTimes:
    """Times that are sorted within each series, where the series follow each other."""

    def __init__(self, series: NDArray[np.int64], times: Times) -> None:
        self.times, self._places = times, np.arange(len(times))
        begins = np.diff(series, prepend=-1) != 0
        self.starts: Indices = np.maximum.accumulate(np.where(begins, self._places, 0))
        """The place at which each one's series begins."""
        self._keys = series + 1j * times  # NumPy sorts complex numbers by their real part first.

    def last_until(self, limits: Times, first: int = 0) -> Indices:
        """For each place from `first` on, the last one in its series with a time up to its limit,
        which must be below its own time. Where there is none, the result is below `starts`."""
        places = self._places[first : first + len(limits)]
        if not len(limits):
            return places
        # In regular data the answer lies the same distance back nearly everywhere.
        some = slice(None, None, max(len(limits) // 16, 1))
        distances = np.sort(places[some] - self._search(places[some], limits[some]))
        at: Indices = places - distances[len(distances) // 2]
        before, after = self.times.take(at, mode="clip"), self.times.take(at + 1, mode="clip")
        starts = self.starts[first : first + len(limits)]
        right = (at >= starts) & (at < places) & (before <= limits) & (after > limits)
        if len(wrong := np.flatnonzero(~right)):
            at[wrong] = self._search(places[wrong], limits[wrong])
        return at

    def _search(self, places: Indices, limits: Times) -> Indices:
        wanted = self._keys[places]
        wanted.imag = limits
        # Only the keys between the lowest and the highest answer are searched.
        low, high = np.searchsorted(self._keys, [wanted.min(), wanted.max()], side="right")
        return np.asarray(low - 1 + np.searchsorted(self._keys[low:high], wanted, side="right"))
