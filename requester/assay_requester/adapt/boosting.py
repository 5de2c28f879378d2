"""scikit-learn's boosted trees, cross-validated and then turned into plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import kurtosis
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from assay_core.base.exact import Floats
from assay_core.features.arrays import Float32Array
from assay_core.models.trees.ensemble import Ensemble
from assay_requester.adapt.folds import Folds
from assay_requester.adapt.members import Member

_TRUST = 0.1
_UNSEEN = -8.0
"""The score of a label that the training rows do not hold."""
_HEAVY_TAILS = 6.0
"""Above this excess kurtosis of the target, the trees minimise the absolute error."""


@dataclass(frozen=True, eq=False)
class _Fit:
    """Fitted trees, and the outputs that their scores belong to."""

    booster: Any
    """None where the rows hold a single label."""
    places: NDArray[np.intp]
    outputs: int

    def scores(self, columns: Float32Array) -> Floats:
        found = np.full((len(columns), self.outputs), _UNSEEN)
        found[:, self.places] = 0
        if self.booster is not None:
            answer = getattr(self.booster, "decision_function", self.booster.predict)
            raw = answer(columns).reshape(len(columns), -1)
            found[:, self.places[-raw.shape[1] :]] = raw
        return found

    def ensemble(self) -> Ensemble:
        """Without the constant. scikit-learn has no public way to read these trees."""
        trees = []
        for stage in self.booster._predictors:
            grown = dict(zip(self.places[-len(stage) :].tolist(), stage, strict=True))
            trees += [
                _tree(grown[at].nodes) if at in grown else _NONE for at in range(self.outputs)
            ]
        return Ensemble.joined(trees)


def boosted(
    columns: Float32Array,
    truth: NDArray[Any],
    outputs: int,
    folds: Folds,
    uses_shared: bool,
    offset: Floats | None = None,
) -> Member:
    """`truth` holds labels' indices, or numbers. With an `offset`, its residuals are fitted."""
    scores = np.zeros((len(truth), outputs))
    wanted = truth if offset is None else truth - offset[:, 0]
    # The trees split halfway between the points of a fine grid. No threshold then equals a value
    # that rows hold, where the last bit of a sum would decide, and ONNX could differ from NumPy.
    steps = np.maximum(columns.std(axis=0) / 1_024, 1e-5)
    points = np.round(columns / steps)
    for fold in folds.folds:
        fit = _fitted(points[fold.training], wanted[fold.training], outputs)
        scores[fold.test] = fit.scores(points[fold.test])
    fit = _fitted(points, wanted, outputs)
    trees = fit.ensemble()
    tensors = {"bias": (fit.scores(points[:1]) - trees.scores(points[:1], outputs))[0]}
    trees = replace(trees, thresholds=trees.thresholds * steps[trees.columns])
    if offset is not None:
        scores, tensors["weights.scores"] = scores + offset, np.eye(1)
    return Member(uses_shared, scores, tensors, trees, _TRUST)


def _fitted(columns: Float32Array, truth: NDArray[Any], outputs: int) -> _Fit:
    rows = len(truth)
    settings = {
        "max_iter": 60 if rows < 2_000 else 100,
        "max_leaf_nodes": int(np.clip(rows // 25, 6, 31)),
        "min_samples_leaf": int(np.clip(rows // 40, 3, 10)),
        "max_depth": 10,
        "max_features": 1.0 if outputs == 1 else 0.5,
        "l2_regularization": 1.0,
        "early_stopping": False,
        "random_state": 0,
    }
    if outputs == 1:
        heavy = np.ptp(truth) > 1e-6 and kurtosis(truth) > _HEAVY_TAILS
        loss = "absolute_error" if heavy else "squared_error"
        booster = HistGradientBoostingRegressor(loss=loss, **settings)
        return _Fit(booster.fit(columns, truth), np.zeros(1, np.intp), 1)
    if len(places := np.unique(truth)) == 1:
        return _Fit(None, places, outputs)
    return _Fit(HistGradientBoostingClassifier(**settings).fit(columns, truth), places, outputs)


def _tree(nodes: NDArray[Any]) -> Ensemble:
    leaves, own = nodes["is_leaf"].astype(bool), np.arange(len(nodes))
    children = np.where(leaves, own, [nodes["left"], nodes["right"]]).T
    return Ensemble(
        np.zeros(1, np.int32),
        nodes["feature_idx"].astype(np.int32),
        np.where(leaves, 0, np.floor(nodes["num_threshold"]) + 0.5).astype(np.float32),
        children.astype(np.int32),
        nodes["value"].astype(np.float32)[:, None],
    )


_NONE = Ensemble(
    np.zeros(1, np.int32),
    np.zeros(1, np.int32),
    np.zeros(1, np.float32),
    np.zeros((1, 2), np.int32),
    np.zeros((1, 1), np.float32),
)
"""A single leaf of zero, for an output that has no trees."""
