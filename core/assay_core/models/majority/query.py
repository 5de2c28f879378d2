"""What a check is given and what it returns. Rows are NumPy arrays or tensors of an ONNX graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.features.arrays import Tensors, in_graph
from assay_core.features.encoding import Encoding
from assay_core.models.header import Header
from assay_core.privacy.steps import Examples

PREFIX = "majority."


@dataclass(frozen=True, eq=False)
class Opinion:
    """What one check makes of some rows."""

    risk: Any
    scores: Any
    """The corrected scores. They are valid wherever the risk passes the threshold."""
    elsewhere: Any = None
    """Which rows lie at the operating point of a plant that differs, if there is such a plant."""


@dataclass(frozen=True, eq=False)
class Query:
    """Some rows, and the scores that the model's family gives them."""

    header: Header
    tensors: Tensors
    """The family's own."""
    examples: Examples
    scores: Any

    @classmethod
    def of(cls, header: Header, tensors: Tensors, examples: Examples) -> Query:
        own = {name: tensor for name, tensor in tensors.items() if not name.startswith(PREFIX)}
        return cls(header, own, examples, family_scores(header, own, examples))

    @property
    def rows(self) -> dict[str, Any]:
        return self.examples.rows

    @property
    def encoding(self) -> Encoding:
        return self.header.encoding

    @property
    def is_numeric(self) -> bool:
        return self.header.target.scale is not None

    def scores_for(self, rows: dict[str, Any]) -> Any:
        return family_scores(self.header, self.tensors, Examples(rows))

    def rescored(self, chosen: Any, changes: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
        """The scores once the chosen rows have new values in some columns. Others cost nothing."""
        if graph := in_graph(chosen):
            chosen = chosen | (chosen.places() <= 0)  # Not every operator takes an empty batch.
        elif not chosen.any():
            return self.scores
        rows = {column.name: self.rows[column.name][chosen] for column in self.encoding.features}
        found = self.scores_for(rows | changes(rows))
        ones = chosen.astype(np.int64)
        places = (ones.op("CumSum", 0) if graph else np.cumsum(ones)) - 1
        return np.where(chosen[:, None], found[places], self.scores)


def centred(scores: Any) -> Any:
    return scores - np.mean(scores, axis=1)[:, None]


def of_answers(values: Any, scores: Any) -> Any:
    """Each row's entry of `values` for the label that leads in `scores`."""
    return np.take_along_axis(values, np.argmax(scores, axis=1)[:, None], axis=1).reshape(-1)


def family_scores(header: Header, tensors: Tensors, examples: Examples) -> Any:
    """The scores without any check, in NumPy or in an ONNX graph."""
    family, graph = header.predicting, in_graph(next(iter(examples.rows.values())))
    return (family.export if graph else family.scores)(header, tensors, examples)
