"""From a plant's series to examples, and folds that go forward in time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from assay_core.data.conforming import conform
from assay_core.data.manifest import Column, Manifest
from assay_core.data.series import DAY, WEEK, Lag, Timeline, Times
from assay_core.data.table import Table
from assay_core.features.encoding import Encoding
from assay_core.features.windows import History, is_known
from assay_core.models.examples import series_column, series_examples, timeline_of
from assay_core.models.model import Model
from assay_requester.adapt import describing, folds
from assay_requester.adapt.folds import FOLDS, Places
from assay_requester.adapt.own_rows import (
    OwnRows,
    further_columns,
    require_folds,
    require_rows,
    with_marks,
)

_MOST_OTHERS = 8


def own_series(
    table: Table, shared: Model, exclude: Collection[str], manifest: Manifest | None
) -> tuple[OwnRows, History, Places]:
    """The examples, the history that makes them, and the table's row for each.

    The plant's own rows cost nothing, so this history reads further columns and lags.
    """
    history, target = shared.header.history, shared.target
    assert history
    timeline, named = timeline_of(history.series, table), series_column(history.series, table)
    read = [history.target, *history.inputs.features]
    history = _with_columns(history, with_marks(table, read, manifest))
    truth = conform(table, [history.target])[target.name]
    columns, own = further_columns(table, shared.columns, exclude, named, manifest)
    history = _widened(history, describing.encoding_of(columns, own, history.inputs), timeline)
    if history.anchored and (
        declared := history.target.range
    ):  # The plant's own values may lie beyond it.
        values = np.append(truth, declared)
        ends = float(np.nanmin(values)), float(np.nanmax(values))
        history = _with_columns(history, [history.target.model_copy(update={"range": ends})])
    found = series_examples(history, table)
    examples = {target.name: truth} | found.rows
    kept = found.answered & is_known(examples[target.name])
    notes = require_rows(table, kept, target.name)

    order, machines = np.flatnonzero(kept), len(np.unique(timeline.series[kept]))
    by_time = machines < FOLDS + 2 or bool(history.horizon and history.series.second)
    if by_time and (machines == 1 or history.series.time):
        order = order[np.argsort(timeline.times[order], kind="stable")]
    if by_time:
        division = folds.forward(len(order), gap=_gap(history, timeline.times[order], machines))
        notes.append("Each fold was answered from earlier rows.")
    else:
        division = folds.grouped(timeline.series[order])
        notes.append(f"Rows of one {named!r} stayed in one fold.")
    require_folds(table, division, None)
    theirs = {column.name for column in shared.features}
    added = tuple(f.column for f in history.features if f.column.name not in theirs)
    ordered = {name: values[order] for name, values in examples.items()}
    return OwnRows(ordered, added, division, tuple(notes)), history, order


def _widened(history: History, own: Encoding, timeline: Timeline) -> History:
    inputs = Encoding(
        features=(*history.inputs.features, *own.features),
        scales=history.inputs.scales | own.scales,
        categories=history.inputs.categories | own.categories,
        cycles=history.inputs.cycles,
    )
    others = {history.lag_name(lag): lag for lag in history.lags}
    for lag in _further_lags(history, timeline) if history.horizon else ():
        others.setdefault(history.lag_name(lag), lag)
    added = [lag for lag in others.values() if lag not in history.lags]
    changes = {"inputs": inputs, "others": (*history.others, *added)[:_MOST_OTHERS]}
    return History(**(_fields(history) | changes))


def _fields(history: History) -> dict[str, Any]:
    return {name: getattr(history, name) for name in History.model_fields}


def _with_columns(history: History, columns: Sequence[Column]) -> History:
    """These in place of its inputs of the same names."""
    given = {column.name: column for column in columns}
    features = tuple(given.get(column.name, column) for column in history.inputs.features)
    inputs = history.inputs.model_copy(update={"features": features})
    target = given.get(history.target.name, history.target)
    return History(**(_fields(history) | {"target": target, "inputs": inputs}))


def _further_lags(history: History, timeline: Timeline) -> list[Lag]:
    """The rows just before the last one, and the seasons that the file is long enough for."""
    first, times = history.recent[0], timeline.times[timeline.order()]
    gaps = np.diff(times)
    if not (gaps > 0).any():
        return []
    step = float(f"{np.median(gaps[gaps > 0]):.3g}")
    lags = [
        Lag(rows=back + 1, time=first.time + back * step)
        if first.time
        else Lag(rows=first.rows + back)
        for back in (1, 2, 4)
    ]
    if second := history.series.second:
        for length in (DAY * second, WEEK * second):
            if max(first.time, first.rows * step, 2 * step) < length < np.ptp(times) / 4:
                lags.append(Lag(rows=first.rows, time=length, oldest=length + step))
    return lags


def _gap(history: History, times: Times, machines: int) -> int:
    """The rows within one horizon: their targets are not yet known when a fold begins."""
    first = history.recent[0]
    within = np.arange(len(times)) - np.searchsorted(np.sort(times), np.sort(times) - first.time)
    return max(first.rows * machines, int(np.median(within)))
