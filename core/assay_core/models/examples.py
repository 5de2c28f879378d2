"""From a table to what a model reads: its rows, or for a series the examples made of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from assay_core.base.exact import Floats
from assay_core.data.conforming import Mask, conform, spellings
from assay_core.data.manifest import Column, Rows
from assay_core.data.matching import Index
from assay_core.data.series import Indices, Lag, Series, Timeline
from assay_core.data.table import Table
from assay_core.data.warnings import RowWarning, warning, warning_on
from assay_core.features.windows import ANCHOR, History, is_known
from assay_core.models.header import Header
from assay_core.models.screening import screen


@dataclass(frozen=True, eq=False)
class TableExamples:
    """One example for each row of a table."""

    rows: Rows
    answered: Mask
    """Which of them can be answered."""
    warnings: list[RowWarning]


def examples_of(header: Header, table: Table) -> TableExamples:
    if header.history is None:
        rows = conform(table, header.encoding.features)
        return TableExamples(rows, *screen(header.encoding, table, rows))
    return series_examples(header.history, table)


def in_real_units(header: Header, outputs: Floats, examples: Rows) -> Floats:
    """Where a model gives the change from the last value, that value is added."""
    if header.history is None or not header.history.anchored:
        return outputs
    values = outputs + np.nan_to_num(examples[ANCHOR])
    declared = header.history.target.range
    return np.asarray(values.clip(*declared) if declared else values)


def series_examples(history: History, table: Table) -> TableExamples:
    rows, timeline = conform(table, history.inputs.features), timeline_of(history.series, table)
    usable = _usable(history, rows)
    earlier = timeline.earlier(history.lags, usable if history.horizon else None)
    examples = history.examples(rows, timeline.times, np.vstack([np.arange(len(table)), earlier]))
    timed, reached = np.isfinite(timeline.times), earlier[0] >= 0
    doubts = [("no_time", ~timed, "there is no time, so there is no prediction.")]
    if history.horizon:
        read = np.flatnonzero(usable)
        _, warnings = screen(
            history.inputs, table.take(read), {k: v[read] for k, v in rows.items()}
        )
        answered, name, first = reached, history.target.name, history.recent[0]
        doubts += [
            (
                "no_history",
                timed & ~reached,
                f"no row at least {history.lag_name(first)} earlier has {name!r}, so there is no "
                "prediction. Put earlier rows in front.",
            ),
            (
                "stale_history",
                reached & _stale(timeline, first, earlier[0], usable),
                f"the last value of {name!r} is older than the model expects, so the prediction "
                "may be wrong.",
            ),
        ]
    else:
        answered, warnings = screen(history.inputs, table, rows)
        answered &= reached
    if len(history.lags) > 1:
        short = answered & (earlier[[len(history.recent) - 1, -1]] < 0).any(axis=0)
        detail = "some of the earlier rows that the model reads are missing, so it is less sure."
        doubts.append(("short_history", short, detail))
    own = [
        warning_on(table.lines[concerned], table.place, code, detail)
        for code, concerned, detail in doubts
        if concerned.any()
    ]
    return TableExamples(
        examples, answered, [*_unnamed(history.series, table, timeline), *own, *warnings]
    )


def timeline_of(series: Series, table: Table) -> Timeline:
    times = conform(table, [series.time])[series.time.name] if series.time else None
    if (name := series_column(series, table)) is None:
        return Timeline.of(len(table), times)
    return Timeline.of(len(table), times, *spellings(table.columns[name]))


def series_column(series: Series, table: Table) -> str | None:
    """The table's name for the column that tells its series apart, if it has one."""
    index = Index(Column(name=name, type="category") for name in table.names)
    found = next(filter(None, map(index.find, series.names)), None)
    return found.name if found else table.runs


def rows_to_keep(history: History, table: Table) -> Indices:
    """The table's rows that the predictions for later rows can depend on."""
    timeline, lags = timeline_of(history.series, table), history.lags
    usable = _usable(history, conform(table, history.inputs.features)) if history.horizon else None
    farthest = Lag(rows=max(lag.rows for lag in lags), time=max(lag.time for lag in lags))
    order, (reached,) = timeline.order(), timeline.earlier([farthest], usable)
    places = np.full(len(table) + 1, -1)
    places[order] = np.arange(len(order))
    ends = np.flatnonzero(np.diff(timeline.series[order], append=-1))
    firsts = np.repeat(places[reached[order[ends]]], np.diff(ends, prepend=-1))
    return np.sort(order[np.arange(len(order)) >= firsts])


def _usable(history: History, rows: Rows) -> Mask:
    """A forecast reads only rows that have the target."""
    return is_known(
        rows[history.target.name if history.horizon else history.inputs.features[0].name]
    )


def _stale(timeline: Timeline, lag: Lag, found: Indices, usable: Mask) -> Mask:
    """Where the row at the horizon has no value, or lies more than twice as far back."""
    expected = found if usable.all() else timeline.earlier([lag])[0]
    far = timeline.times - timeline.times[found] > 2 * lag.time if lag.time else False
    return np.asarray((expected != found) | far)


def _unnamed(series: Series, table: Table, timeline: Timeline) -> list[RowWarning]:
    if not series.names or series_column(series, table):
        return []
    if series.time and not (np.diff(timeline.times[timeline.order()]) == 0).any():
        return []
    detail = (
        f"There is no column {series.names[0]!r}, so all rows count as one series. Add it if they "
        "come from several machines or runs."
    )
    return [warning("no_series_column", detail, series.names[0])]
