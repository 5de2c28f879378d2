"""The own rows of a request: checked before anything is spent, and used once the model is here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from assay_core.data.manifest import Column
from assay_core.data.matching import Index
from assay_core.data.table import Table
from assay_core.models.model import Model
from assay_requester.adapt import Adaptation, adapt
from assay_requester.adapt.own_rows import own_rows


@dataclass(frozen=True)
class Own:
    """A requester's own rows, with the request's queries and the columns that it leaves out."""

    table: Table
    queries: Table | None
    exclude: Collection[str]
    unit: str | None

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a model may use: the queries must have them too."""
        asked = _index((self.table if self.queries is None else self.queries).names)
        return tuple(name for name in self.table.names if asked.find(name))

    def check(self, columns: Sequence[Column]) -> None:
        own_rows(self.table, columns, self._left_out(columns), self.unit)

    def adapt(self, model: Model, seen: Any, took_part: bool) -> Adaptation:
        """`seen` may be a function of the model. If it is not known, `took_part` stands for it."""
        seen = seen(model) if callable(seen) else seen
        exclude = self._left_out([model.target, *model.features])
        return adapt(
            model,
            self.table,
            exclude=exclude,
            unit=self.unit,
            seen=took_part if seen is None else seen,
        )

    def _left_out(self, columns: Sequence[Column]) -> list[str]:
        used, excluded, usable = Index(columns), _index(self.exclude), set(self.columns)
        unused = (name for name in self.table.names if not used.find(name))
        return [name for name in unused if excluded.find(name) or name not in usable]


def _index(names: Collection[str]) -> Index:
    return Index(Column(name=name, type="number") for name in names)
