"""A model's answers to a stream: one for each row, as `assay predict` gives them for a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from assay_core.base.errors import AssayError
from assay_core.data.manifest import Column
from assay_core.data.names import role_by_name
from assay_core.data.records import Fields, Record, salvaged
from assay_core.data.table import Table, spell
from assay_core.models.model import Model
from assay_core.models.prediction import Answers, answers_of, history_for_next
from assay_requester.streaming.arrivals import Arrival
from assay_requester.streaming.drift import FALSE_ALARMS, DriftDetector

_QUIET_ROWS = 10_000
"""A warning is not repeated until this many more rows have come."""


@dataclass(frozen=True)
class Scored:
    """Rows that were answered together, or one row that could not be read."""

    lines: list[int]
    carried: dict[str, list[str | None]]
    """Their ids and times."""
    drifted: list[tuple[str, ...]]
    """For each row, the inputs that count as drifted."""
    answers: Answers
    """Its last entries are these rows'. Before them stands the history that they needed."""
    error: str | None = None

    def sheet(self) -> tuple[list[str], list[list[Any]]]:
        """The CSV form. Its names are the same throughout a stream."""
        names, columns = self.answers.sheet()
        start = len(names) - 1 - names[::-1].index(self.answers.header.target.column.name)
        drifted = [" ".join(each) for each in self.drifted]
        return (
            [names[0], *self.carried, *names[start:], "drifted"],
            [self.lines, *self.carried.values(), *map(self._own, columns[start:]), drifted],
        )

    def objects(self) -> Iterator[dict[str, Any]]:
        """The JSON form: each list of `predict --json` gives one entry, under its singular."""
        lists: dict[str, list[Any]] = {"line": self.lines}
        for name, values in self.answers.prediction(for_json=True).fields().items():
            if isinstance(values, list) and name not in ("lines", "warnings"):
                key = name if name in ("probabilities", "sensors") else name.removesuffix("s")
                lists[key] = self._own(values)
        if self.carried:
            lists["row"] = list(_by_row(self.carried))
        return _by_row(lists | {"drifted": self.drifted, "error": [self.error] * len(self.lines)})

    def _own(self, values: list[Any]) -> list[Any]:
        return [None] if self.error else values[len(values) - len(self.lines) :]


class StreamScorer:
    """Answers rows as they come. It keeps only the history that the model needs."""

    def __init__(
        self,
        model: Model,
        tell: Callable[[str], None],
        false_alarms: float = FALSE_ALARMS,
        threshold: float | None = None,
        label: str | None = None,
    ) -> None:
        """`tell` is given a sentence for each warning, bad row and drift."""
        self._model, self._tell, self._threshold = model, tell, (threshold, label)
        self.drift = DriftDetector(model.header.encoding, false_alarms)
        self._fields, self._carried = Fields(model.inputs), list[str]()
        self._history: list[tuple[int, Record]] = []
        self._drifted: dict[str, None] = {}
        self._memo: dict[str, Any] = {}
        self._rows, self._has_begun = 0, False
        self._warned: dict[tuple[str, str | None], int] = {}
        self._nothing = self._answers(self._table([], None))

    def score(self, arrivals: Sequence[Arrival], separator: str | None = None) -> Iterator[Scored]:
        """A row that cannot be read gets an empty answer, and the others are not affected."""
        first = next((row for _, row in arrivals if isinstance(row, dict)), None)
        if first is not None and not self._has_begun:
            self._has_begun = True
            self._begin(first)
        for is_row, group in groupby(arrivals, lambda each: isinstance(each[1], dict)):
            if not is_row:
                yield from (self._failed(line, {}, str(cause)) for line, cause in group)
                continue
            rows = [(line, row) for line, row in group if isinstance(row, dict)]
            for some, found in salvaged(rows, partial(self._with_history, separator)):
                if isinstance(found, AssayError):
                    yield self._failed(*some[0], found.message)
                else:
                    yield self._scored(some, found)

    def _begin(self, first: Record) -> None:
        """The first row says which ids and times the answers repeat."""
        inputs, own = self._model.inputs, self._fields.of(tuple(first))
        named = {own.get(column.name) for column in inputs if column.type == "time"}
        if history := self._model.header.history:
            wanted = Fields(Column(name=name, type="category") for name in history.series.names)
            series = next(iter(wanted.of(tuple(first)).values()), None)
            if series and series not in own.values():
                self._fields = Fields([*inputs, Column(name=series, type="category")])
            named |= {series, own.get(time.name) if (time := history.series.time) else None}
        if not self._rows:  # Or the CSV form's header has been written.
            self._carried = [k for k in first if k in named or role_by_name(k) in ("id", "time")]

    def _table(self, rows: Sequence[tuple[int, Record]], separator: str | None) -> Table:
        table = self._fields.table("The stream", [row for _, row in rows], [at for at, _ in rows])
        return replace(table, place="line", separator=separator, memo=dict(self._memo))

    def _answers(self, table: Table) -> Answers:
        return answers_of(self._model, table).at_threshold(*self._threshold)

    def _with_history(self, separator: str | None, new: Sequence[tuple[int, Record]]) -> Answers:
        rows = [*self._history, *new]
        answers = self._answers(table := self._table(rows, separator))
        self._history = [rows[at] for at in history_for_next(self._model, table).tolist()]
        if mark := table.memo.get("decimal"):  # One row alone may not show its decimal mark.
            self._memo["decimal"] = mark
        return answers

    def _scored(self, rows: Sequence[tuple[int, Record]], answers: Answers) -> Scored:
        lines, drifted = [line for line, _ in rows], list[tuple[str, ...]]()
        self._warn(answers, lines)
        own = {name: values[-len(rows) :] for name, values in answers.rows.items()}
        for change in self.drift.watch(own):
            drifted += [tuple(self._drifted)] * (change.row - len(drifted))
            if change.drifted:
                self._drifted[change.column] = None
            else:
                del self._drifted[change.column]
            self._tell(f"Line {lines[change.row]}: {change.detail}")
        drifted += [tuple(self._drifted)] * (len(rows) - len(drifted))
        carried = {name: [spell(row.get(name)) for _, row in rows] for name in self._carried}
        return Scored(lines, carried, drifted, answers)

    def _failed(self, line: int, row: Record, cause: str) -> Scored:
        self._rows += 1
        self._tell(f"Line {line} has no answer. {cause}")
        carried = {name: [spell(row.get(name))] for name in self._carried}
        return Scored([line], carried, [tuple(self._drifted)], self._nothing, cause)

    def _warn(self, answers: Answers, lines: list[int]) -> None:
        self._rows += len(lines)
        for found in answers.warnings:
            code, detail = found["code"], found["detail"]
            if code == "empty_column":  # That says little of a few rows.
                code, detail = "missing_input", f"Line {lines[0]}: {found['column']!r} is missing."
            if self._rows >= self._warned.get(kind := (code, found["column"]), 0):
                self._warned[kind] = self._rows + _QUIET_ROWS
                self._tell(f"Warning: {detail}")


def _by_row(lists: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
