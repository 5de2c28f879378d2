"""How a plant's rows are divided for cross-validation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.intp]

FOLDS = 5
FEWEST_EVENTS = 5
"""With fewer rows outside the commonest label, two models cannot be told apart."""
_STRETCHES = 20
"""Rows that are close in time err alike, so an interval counts this many stretches as its units."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows to answer, and the rows that may be learned from in order to answer them."""

    training: Places
    test: Places
    scored: bool = True
    """The first fold in time only serves to choose the next one's weights."""


@dataclass(frozen=True, eq=False)
class Folds:
    """A division of the rows. No row is in the test rows of two folds."""

    folds: tuple[Fold, ...]
    units: Places
    """Each row's unit. The errors of different units are taken to be independent."""
    method: str
    """As the report names it."""


def events(labels: Places) -> int:
    """How many rows do not hold the commonest label."""
    return int(len(labels) - np.bincount(labels).max())


def grouped(units: Places, strata: NDArray[np.intp] | None = None) -> Folds:
    """Deal whole units to the folds at random, with each stratum spread evenly."""
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    order = np.random.default_rng(0).permutation(len(first))
    if strata is not None:
        order = order[np.argsort(strata[first][order], kind="stable")]
    dealt = (np.argsort(order) % FOLDS)[units]
    folds = (
        Fold(np.flatnonzero(dealt != at), np.flatnonzero(dealt == at)) for at in np.unique(dealt)
    )
    return Folds(tuple(folds), units, "random")


def forward(rows: int, units: Places | None = None, gap: int = 0) -> Folds:
    """For rows in time order: each fold is answered from earlier rows, `gap` rows or more before.

    A unit goes whole into the fold in which it begins.
    """
    if units is None:
        ranks, units = np.arange(rows), np.arange(rows) * _STRETCHES // rows
    else:
        _, first, units = np.unique(units, return_index=True, return_inverse=True)
        ranks = np.argsort(np.argsort(first))[units]
    count = int(ranks.max()) + 1
    periods = ranks * min(FOLDS + 2, count) // count
    folds: list[Fold] = []
    for period in np.unique(periods)[1:]:
        earlier, test = np.flatnonzero(periods < period), np.flatnonzero(periods == period)
        if len(earlier) > gap:
            folds.append(Fold(earlier[: len(earlier) - gap], test, scored=bool(folds)))
    return Folds(tuple(folds), units, "forward")
