"""A model and some rows, with what the model says when their columns are changed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats
from assay_core.data.manifest import Rows
from assay_core.models.model import Model
from assay_core.models.thresholds import default_flagged


@dataclass(frozen=True, eq=False)
class Probe:
    """It uses only a model's outputs, so it serves every family."""

    model: Model
    rows: Rows
    """In a random order."""

    def __len__(self) -> int:
        return len(next(iter(self.rows.values())))

    def among(self, chosen: NDArray[np.intp] | slice) -> Probe:
        return Probe(self.model, {name: values[chosen] for name, values in self.rows.items()})

    def outputs(self, changes: Rows) -> Floats:
        """(rows, outputs), with some columns replaced."""
        parts = list(self.model.outputs_in_parts(self.rows | changes))
        return np.concatenate(parts).reshape(len(self), -1)

    @cached_property
    def unchanged(self) -> Floats:
        return self.outputs({})

    @cached_property
    def correlations(self) -> dict[str, dict[str, float]]:
        """For each number, the size of its rank correlation (Spearman's) with each other one."""
        from scipy.stats import rankdata

        names = [column.name for column in self.model.header.encoding.of("number")]
        ranks = np.zeros((len(names), len(self)))
        for own, name in zip(ranks, names, strict=True):
            known = np.isfinite(values := self.rows[name])
            own[known] = rankdata(values[known]) - (known.sum() + 1) / 2
            own /= np.linalg.norm(own) or 1
        return {
            name: {other: size for other, size in zip(names, sizes, strict=True) if other != name}
            for name, sizes in zip(names, np.abs(ranks @ ranks.T).clip(0, 1).tolist(), strict=True)
        }

    def size(self, deviations: Floats) -> float:
        """Their root mean square. A probability that moves between two labels counts once."""
        squares = float((deviations * deviations).sum(axis=1).mean())
        return float(np.sqrt(squares / (2 if self.model.labels else 1)))

    def importance_of(self, changes: Rows) -> float:
        """For values taken from other rows, this is Jansen's estimate of the total effect."""
        return self.size(self.outputs(changes) - self.unchanged) / 2**0.5

    def permuted(self, names: Iterable[str]) -> float:
        """The importance of some columns together, when each row takes them from another."""
        return self.importance_of({name: np.roll(self.rows[name], 1, axis=0) for name in names})

    def shown(self, strengths: Floats, most: int) -> dict[str, int]:
        """The outputs to show, by name: the number, the one of two labels, or the strongest."""
        labels = self.model.labels
        if not labels:
            return {self.model.target.name: 0}
        if len(labels) == 2:
            return {labels[at]: at for at in default_flagged(self.model.header.target)}
        return {labels[at]: at for at in np.argsort(-strengths, kind="stable")[:most].tolist()}
