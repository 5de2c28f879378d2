"""A request's own rows: checked before anything is spent, and used once the model is here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from assay_core.data.manifest import Column, Manifest
from assay_core.data.matching import Index
from assay_core.data.reading import read_table
from assay_core.data.table import Table
from assay_core.models.model import Model
from assay_core.protocol.requests import Preview
from assay_requester.adapt import Adaptation, OwnOperatingPoint, adapt
from assay_requester.adapt.anomalies import own_readings
from assay_requester.adapt.own_rows import own_rows


@dataclass(frozen=True)
class Own:
    """A requester's own rows, with the options of `adapt`."""

    table: Table
    columns: tuple[str, ...]
    """Those that a model may use, since any queries have them too."""
    wanted: tuple[str, ...]
    """Those of them that the request's `features` and `exclude` allow."""
    unit: str | None
    manifest: Manifest | None
    seen: Any
    """It may be a function of the model."""

    @classmethod
    def taken_from(cls, options: dict[str, Any], queries: Table | None) -> Self:
        """Remove from a request's options those that stay on this machine."""
        table = read_table(options.pop("own"))
        columns = table.names if queries is None else _among(table.names, queries.names)
        named = _among(columns, options["features"]) if options.get("features") else columns
        excluded = _among(columns, options.get("exclude", ()))
        wanted = tuple(name for name in named if name not in excluded)
        rest = (options.pop(name, None) for name in ("unit", "manifest", "seen"))
        return cls(table, columns, wanted, *rest)

    def check(self, preview: Preview) -> None:
        columns = [c for c in preview.columns if c.name in (preview.target, *preview.features)]
        if columns and len(columns) == len(preview.features):  # Anomalies have no target.
            own_readings(self.table, columns)
        elif columns:
            own_rows(self.table, columns, self._left_out(columns), self.unit, self.manifest)

    def adapt(self, model: Model, took_part: bool) -> Adaptation | OwnOperatingPoint:
        """If it is not known which rows the job has seen, a provider's all count as seen."""
        seen = self.seen(model) if callable(self.seen) else self.seen
        return adapt(
            model,
            self.table,
            exclude=self._left_out(model.columns),
            unit=self.unit,
            seen=took_part if seen is None else seen,
            manifest=self.manifest,
        )

    def _left_out(self, columns: Sequence[Column]) -> list[str]:
        used = Index(columns)
        return [n for n in self.table.names if n not in self.wanted and not used.find(n)]


def _among(names: Sequence[str], others: Collection[str]) -> tuple[str, ...]:
    index = Index(Column(name=name, type="number") for name in others)
    return tuple(name for name in names if index.find(name))
