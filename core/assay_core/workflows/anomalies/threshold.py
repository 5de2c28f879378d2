"""The score above which a chosen share of the normal rows lies, and how well that share is known.

A histogram gives a first guess. A few counts of the rows above a trial threshold then close in,
and a last one measures the final threshold. It had no part in choosing it, so its interval holds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from assay_core.aggregation.plain import Scoring
from assay_core.base.exact import Floats, logarithm, total
from assay_core.features.histograms import bin_at, indicators
from assay_core.models.anomalies.normal import FAR, MOST_ANOMALIES
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Asking, Noisy
from assay_core.privacy.steps import Examples, Outer, Sum

Scores = Callable[[Examples], Floats]

_TRIALS = (0.04, 0.08, 0.14, 0.4)
"""The share of what is left that each count takes. The last count has the rest."""
_EDGES = np.cumprod([0.25, *[math.sqrt(math.sqrt(2))] * 15])
"""As multiples of the usual score of independent normal sensors."""


@dataclass(frozen=True)
class Guess:
    """Two quantiles of the scores, and the plants whose rows lie near an operating point."""

    median: float
    high: float
    """About 15% of the rows score higher."""
    plants: tuple[int, ...]
    unchecked: tuple[int, ...]
    """Those of the plants that are too small for it to show if they lay far off."""


@dataclass(frozen=True)
class Calibration:
    """A threshold, and the shares of the plants' rows above it."""

    threshold: float
    near: Noisy
    far: Noisy
    """Those that lie more than `FAR` times as high, and are not among `near`."""


def first_guess(
    scores: Scores, sensors: int, rows: Mapping[int, float], cost: Cost
) -> Scoring[Guess]:
    edges = _EDGES * math.sqrt(math.sqrt(6 * sensors))

    def measure(examples: Examples) -> list[Outer]:
        return [indicators([np.searchsorted(edges, scores(examples))], [len(edges) + 1])]

    released = yield Sum("anomaly scores", measure, len(edges) + 1, 1.0, cost)
    counts = {p: released.of(p) for p in released.participants if p in rows}
    plants = [p for p, own in counts.items() if own[-1] < max(rows[p] / 2, 3.5 * released.sigma)]
    unchecked = [p for p in plants if rows[p] < 6 * released.sigma]
    pooled = total(np.array([counts[p] for p in plants]).reshape(-1, len(edges) + 1))[:-1]
    kept = np.where(pooled > 2 * released.sigma * math.sqrt(len(plants)), pooled, 0.0) + 1e-9

    def quantile(share: float) -> float:
        running, at = np.cumsum(kept), bin_at(kept, share)
        return float(edges[at] * (1 - 0.16 * (running[at] - share * running[-1]) / kept[at]))

    return Guess(quantile(0.5), quantile(0.85), tuple(plants), tuple(unchecked))


def calibrate(
    scores: Scores, guess: Guess, rows: float, noise: float, rate: float, left: Callable[[], Cost]
) -> Asking[Calibration]:
    """`noise` is that of a pooled sum, as a multiple of one plant's."""
    whole, level = left(), 0.3
    # Each is a threshold and the share of the rows above it.
    known = [(guess.median, 0.5), (max(guess.high, 1.05 * guess.median), 0.15)]
    for number, share in enumerate(_TRIALS):
        cost = whole.share(share)
        # A small share is lost in the noise, so a larger one is counted, and the tail is extended.
        visible = (4 if number == len(_TRIALS) - 1 else 6) * noise / cost.mu / rows
        level = min(max(rate, level / 6, visible), max(level, rate))
        found = yield from _count(scores, guess.plants, _next(known, level), rows, cost)
        above = found.near.value + max(found.far.value - MOST_ANOMALIES - 2 * found.far.error, 0)
        known.append((found.threshold, min(max(above, found.near.error, 0.5 / rows), 1.0)))
    return (yield from _count(scores, guess.plants, _next(known, rate), rows, left()))


def _next(known: list[tuple[float, float]], share: float) -> float:
    """The threshold for this share, if the tail is exponential from the last count on."""
    last, above = known[-1]
    # A count of a clearly other share gives the slope. The nearer it is to the aim, the better.
    others = [
        (threshold, other)
        for threshold, other in known[:-1]
        if max(other / above, above / other) > 2 and (threshold - last) * (other - above) < 0
    ]
    threshold, other = min(
        others,
        key=lambda pair: max(pair[1] / share, share / pair[1]),
        default=(last / 1.3, 4 * above),
    )
    wanted, seen = logarithm([above / share, other / above]).tolist()
    return min(max(last + (last - threshold) * wanted / seen, last / 2), 3 * last)


def _count(
    scores: Scores, plants: Collection[int], threshold: float, rows: float, cost: Cost
) -> Asking[Calibration]:
    def measure(examples: Examples) -> list[Outer]:
        found = scores(examples) * (examples.place in plants)
        return [indicators([np.searchsorted([threshold, FAR * threshold], found) - 1], [2])]

    pooled = yield Sum("alarms", measure, 2, 1.0, cost)
    near, far = (Noisy(float(n), pooled.sigma * pooled.sigma) * (1 / rows) for n in pooled.total)
    return Calibration(threshold, near, far)
