"""From a plant's file to rows, the columns that only it has, and folds that suit it."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.data.conforming import Mask, conform, locate, spellings
from assay_core.data.drafting import draft
from assay_core.data.manifest import MAX_COLUMNS, Column, Manifest, Rows
from assay_core.data.names import label_key, words
from assay_core.data.table import Table
from assay_core.features.arrays import usable
from assay_requester.adapt import folds
from assay_requester.adapt.folds import FOLDS, Folds, Places

FEWEST_ROWS = 20
_UNITS = {"unit", "machine", "engine", "asset", "device", "series", "run", "batch", "lot"}
"""Names of columns whose rows belong together."""


@dataclass(frozen=True, eq=False)
class OwnRows:
    """A plant's rows that have a target, in time order where they have one."""

    rows: Rows
    own_columns: tuple[Column, ...]
    folds: Folds
    notes: tuple[str, ...]


def own_rows(
    table: Table,
    columns: Sequence[Column],
    exclude: Collection[str] = (),
    unit: str | None = None,
    manifest: Manifest | None = None,
) -> OwnRows:
    """`columns` are a model's target and then its features. Any fault of the file is an error."""
    unit = unit or (manifest and manifest.privacy_unit) or None
    target, rows = columns[0], conform(table, with_marks(table, columns, manifest))
    named, excluded = _named_and_excluded(table, columns, exclude)
    kept = _present(rows[target.name]) & np.any([_present(rows[c.name]) for c in columns[1:]], 0)
    count, notes = int(kept.sum()), require_rows(table, kept, target.name)
    table, rows = table.take(np.flatnonzero(kept)), {k: v[kept] for k, v in rows.items()}

    drafted = _as_declared(_drafted(table, named, excluded), manifest)
    ordering = [manifest.time_column] if manifest and manifest.time_column else []
    timed = [c for c in (*locate(table, columns[1:]), *drafted) if "time" in (c.role, c.type)]
    times = (column.name for column in (*ordering, *timed) if column.name in table.columns)
    time = next((name for name in times if len(spellings(table.columns[name])[0]) > 1), None)
    order = np.arange(count) if time is None else _time_order(table, time)
    unit = _name_in(table, unit) if unit else _guessed_unit(table, drafted, order if time else None)
    own, extra = _further(table, drafted, {unit, *excluded, *rows}, MAX_COLUMNS - len(columns))
    rows = {name: values[order] for name, values in (rows | extra).items()}

    units = None if unit is None else _units(table, unit)[order]
    if time is not None:
        division = folds.forward(count, units)
        notes.append(f"Each fold was answered from rows that are earlier by {time!r}.")
    else:
        labels = None if target.type == "number" else _codes([rows[target.name]])
        features = [values for name, values in rows.items() if name != target.name]
        division = folds.grouped(_copies(features) if units is None else units, labels)
    if unit is not None:
        notes.append(f"Rows of one {unit!r} stayed in one fold.")
    require_folds(table, division, unit)
    return OwnRows(rows, own, division, tuple(notes))


def with_marks(table: Table, columns: Sequence[Column], manifest: Manifest | None) -> list[Column]:
    """The columns, with the further marks for a missing value that the manifest declares."""
    sources = _as_declared(locate(table, columns), manifest)
    marks = (dict.fromkeys((*c.missing, *s.missing)) for c, s in zip(columns, sources, strict=True))
    return [c.model_copy(update={"missing": (*m,)}) for c, m in zip(columns, marks, strict=True)]


def further_columns(
    table: Table,
    columns: Sequence[Column],
    exclude: Collection[str],
    unit: str | None,
    manifest: Manifest | None,
) -> tuple[tuple[Column, ...], Rows]:
    """The measurements that the file holds beside a model's `columns`, and their values."""
    named, excluded = _named_and_excluded(table, columns, exclude)
    taken = {unit, *excluded, *(column.name for column in columns)}
    drafted = _as_declared(_drafted(table, named, excluded), manifest)
    return _further(table, drafted, taken, MAX_COLUMNS // 5)


def require_rows(table: Table, kept: Mask, target: str) -> list[str]:
    """Returns a note, if any rows are left out."""
    if (count := int(kept.sum())) < FEWEST_ROWS:
        raise InputError(
            "too_few_rows",
            f"{table.source} has {count} rows with a feature and a value for {target!r}. "
            f"Adapting needs at least {FEWEST_ROWS}.",
        )
    note = f"Rows left out for lack of a target or of any feature: {len(kept) - count:,}."
    return [note] * (count < len(kept))


def require_folds(table: Table, division: Folds, unit: str | None) -> None:
    if len(division.folds) < 3:
        raise InputError(
            "too_few_units",
            f"{table.source} has too few different {'rows' if unit is None else repr(unit)} to "
            f"cross-validate. Adapting works best with {FOLDS + 2} or more.",
        )


def among(rows: Rows, others: Rows) -> Mask:
    """Which rows equal one of the `others` in all of their columns."""
    codes = _codes([np.concatenate([rows[name], values]) for name, values in others.items()])
    count = len(next(iter(rows.values())))
    return np.isin(codes[:count], codes[count:])


def _as_declared(columns: Sequence[Column], manifest: Manifest | None) -> list[Column]:
    declared = {column.name: column for column in (manifest.columns if manifest else ())}
    return [declared.get(column.name, column) for column in columns]


def _named_and_excluded(
    table: Table, columns: Sequence[Column], exclude: Collection[str]
) -> tuple[set[str], set[str]]:
    named = {column.name for column in locate(table, columns)}
    excluded = {_name_in(table, name) for name in exclude}
    if used := (excluded & named):
        raise InputError(
            "shared_column",
            f"{min(used)!r} cannot be left out, because the shared model uses it. Ask for a model "
            "without it.",
        )
    return named, excluded


def _further(
    table: Table, drafted: Sequence[Column], taken: Collection[str | None], most: int
) -> tuple[tuple[Column, ...], Rows]:
    candidates = [
        column
        for column in drafted
        if column.role == "feature"
        and column.name not in taken
        and (column.type != "array" or usable(column.shape))
    ]
    extra = conform(table, candidates[:most])
    own = tuple(c for c in candidates if c.name in extra and _varies(extra[c.name]))
    return own, {column.name: extra[column.name] for column in own}


def _name_in(table: Table, name: str) -> str:
    return locate(table, [Column(name=name, type="category")])[0].name


def _drafted(table: Table, named: Collection[str], excluded: Collection[str]) -> list[Column]:
    """The columns that the model does not use. The target takes part, to show those that leak."""
    try:
        columns = draft(replace(table, guessed_header=False), "own").columns
    except InputError:
        if not excluded:
            raise
        rest = {name: cells for name, cells in table.columns.items() if name not in excluded}
        return _drafted(replace(table, columns=rest), named, ())
    return [column for column in columns if column.name not in named]


def _present(values: NDArray[Any]) -> Mask:
    found = values.astype(bool) if values.dtype == object else np.isfinite(values)
    return np.asarray(found.any(axis=tuple(range(1, values.ndim))))


def _varies(values: NDArray[Any]) -> bool:
    return bool(_present(values).any() and _codes([values]).max() > 0)


def _codes(columns: Sequence[NDArray[Any]]) -> Places:
    """A number for each row, which equal rows share."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        if values.ndim > 1:
            values = np.array([row.astype(np.float32).tobytes() for row in values], object)
        elif values.dtype == object:
            codes, found = pd.factorize(values)
            values = np.array([*map(label_key, found), ""], object)[codes]
        hashes = hashes * np.uint64(1_000_003) + pd.factorize(values)[0].astype(np.uint64)
        hashes = pd.util.hash_array(hashes)
    return np.asarray(pd.factorize(hashes)[0], np.intp)


def _copies(features: Sequence[NDArray[Any]]) -> Places:
    """Copies of a row are one unit. Where most rows repeat, new rows will too: none is a copy."""
    codes = _codes(features)
    return codes if codes.max() >= 0.4 * len(codes) else np.arange(len(codes))


def _units(table: Table, name: str) -> Places:
    """A row that names no unit is a unit of its own."""
    texts, codes = spellings(table.columns[name])
    keys = np.array([*map(label_key, texts), ""], object)[codes]
    return np.where(keys == "", len(keys) + np.arange(len(keys)), pd.factorize(keys)[0])


def _guessed_unit(table: Table, columns: Sequence[Column], order: Places | None) -> str | None:
    """The coarsest id or machine that repeats. In time order, it must not span the whole file."""
    found = {}
    for column in columns:
        if column.shape or not (column.role == "id" or words(column.name)[-1] in _UNITS):
            continue
        units = _units(table, column.name)
        if not FOLDS <= (count := len(np.unique(units))) <= 0.9 * len(units):
            continue
        if order is not None:
            spans = pd.Series(np.arange(len(units))).groupby(units[order]).agg(["min", "max"])
            if (spans["max"] - spans["min"]).median() > len(units) / FOLDS:
                continue
        found[column.name] = count
    return min(found, key=found.__getitem__, default=None)


def _time_order(table: Table, name: str) -> Places:
    """A row whose time cannot be read stays behind the row above it."""
    texts, codes = spellings(table.columns[name])
    cells = pd.Series([*texts, None], dtype=object)
    with warnings.catch_warnings(action="ignore"):
        readings = [
            pd.to_numeric(cells, errors="coerce"),
            *(
                pd.to_datetime(cells, errors="coerce", utc=True, dayfirst=first)
                for first in (False, True)
            ),
        ]
    ranks = [reading.rank().iloc[codes].ffill().fillna(0).to_numpy() for reading in readings]
    # 01/02 can be read two ways. The right one reads every row, and jumps back least often.
    merit = [(r.count(), (np.diff(k) >= 0).sum()) for r, k in zip(readings, ranks, strict=True)]
    return np.argsort(ranks[merit.index(max(merit))], kind="stable")
