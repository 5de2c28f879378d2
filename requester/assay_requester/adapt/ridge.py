"""Ridge regression on a plant's blocks, alone and with the shared model as its prior mean.

Ridge regression is linear in its targets. So one solution serves both: with R the fit, the model
alone is R(y), and the model with the prior p is p + R(y) − R(p).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import Ridge

from assay_core.base.exact import Floats
from assay_core.features.arrays import Tensors
from assay_core.models.adapted import inputs
from assay_core.models.adapted.inputs import Blocks
from assay_requester.adapt.folds import Folds, Places
from assay_requester.adapt.members import Member

_CONSTANT = 2.0
"""The value of the feature that carries the bias."""
_MOST_DUAL_ROWS = 5_000
_JITTER = 1e-4


class Design:
    """Some blocks side by side, each with a factor, and a constant."""

    def __init__(self, blocks: Blocks, factors: Mapping[str, float], tensors: Tensors) -> None:
        self.factors = {name: factor for name, factor in factors.items() if name in blocks}
        self._parts = {name: blocks[name] * np.float32(f) for name, f in self.factors.items()}
        if "kernel" in self._parts:  # Nyström's features, whose products approximate the kernel.
            marks = tensors["landmarks"].astype(np.float64)
            among = inputs.kernel(marks, marks) + _JITTER * np.eye(len(marks))
            root = linalg.cholesky(among, check_finite=False)
            self._whitening = linalg.lapack.dtrtri(root)[0]
            self._parts["kernel"] = self._parts["kernel"] @ self._whitening.astype(np.float32)
        self.rows = next(iter(blocks.values())).shape[0]
        parts = [*self._parts.values(), np.full((self.rows, 1), _CONSTANT, np.float32)]
        self._ends = np.cumsum([part.shape[1] for part in parts])
        self.matrix: Any = (
            sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")
            if "terms" in self._parts
            else np.hstack(parts)
        )

    def solved(self, rows: Places, targets: Floats, penalties: Sequence[float]) -> Iterator[Floats]:
        """For each penalty, the (features, targets) weights that fit these rows."""
        own, wanted = self.matrix[rows], targets[rows].astype(np.float32)
        if self.rows < self.matrix.shape[1] and self.rows <= _MOST_DUAL_ROWS:
            gram = self._between_rows[np.ix_(rows, rows)]
            yield from (own.T @ _solved(gram, wanted, penalty) for penalty in penalties)
        elif sparse.issparse(own):
            for penalty in penalties:
                ridge = Ridge(penalty, fit_intercept=False, solver="sparse_cg", tol=1e-2)
                yield ridge.fit(own, wanted).coef_.T
        else:
            gram = self._between_features - _gram(np.delete(self.matrix, rows, axis=0))
            moments = own.T.astype(np.float64) @ wanted
            yield from (_solved(gram, moments, penalty) for penalty in penalties)

    def tensors(self, weights: Floats) -> dict[str, Floats]:
        """The same weights, for the blocks as the model computes them."""
        parts = dict(zip(self.factors, np.split(weights, self._ends[:-1]), strict=False))
        if "kernel" in parts:
            parts["kernel"] = self._whitening @ parts["kernel"]
        found = {f"weights.{name}": part * self.factors[name] for name, part in parts.items()}
        return found | {"bias": weights[-1] * _CONSTANT}

    @cached_property
    def _between_rows(self) -> Floats:
        products = (part @ part.T for part in self._parts.values())
        dense = (each.toarray() if sparse.issparse(each) else each for each in products)
        return np.asarray(sum(dense), np.float64) + _CONSTANT**2

    @cached_property
    def _between_features(self) -> Floats:
        return _gram(self.matrix)


def ridge_members(
    design: Design,
    penalties: Sequence[float],
    targets: Floats,
    prior: tuple[str, Floats],
    folds: Folds,
) -> Iterator[Member]:
    """Two members for each penalty. `prior` is a block of the shared model, with its name."""
    block, expected = prior
    both, outputs = np.hstack([targets, targets - expected]), targets.shape[1]
    scores = np.zeros((len(penalties), *both.shape))
    for fold in folds.folds:
        test = design.matrix[fold.test]
        for at, weights in enumerate(design.solved(fold.training, both, penalties)):
            scores[at, fold.test] = test @ weights
    for at, weights in enumerate(design.solved(np.arange(design.rows), both, penalties)):
        yield Member(False, scores[at, :, :outputs], design.tensors(weights[:, :outputs]))
        tensors = design.tensors(weights[:, outputs:]) | {f"weights.{block}": np.eye(outputs)}
        yield Member(True, scores[at, :, outputs:] + expected, tensors)


def _gram(matrix: Any) -> Floats:
    total = np.zeros((matrix.shape[1],) * 2)
    for start in range(0, len(matrix), 4_096):
        part = matrix[start : start + 4_096].astype(np.float64)
        total += part.T @ part
    return total


def _solved(gram: Floats, right: Any, penalty: float) -> Floats:
    system = gram.copy()
    system.flat[:: len(system) + 1] += penalty
    factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, right, check_finite=False))
