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

_ROOM_FOR_FAR = 0.3
"""The part of the rate that is kept free where many rows are far out."""
_MISFIT = 0.1
"""How far a tail may depart from an exponential one: this times the squared log of the ratio."""
_TRIALS = (0.02, 0.03, 0.04, 0.05, 0.08, 0.54)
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
    # Each is a threshold and the share of the rows above it, and that share's noise.
    known = [(guess.median, 0.5, 0.5), (max(guess.high, 1.05 * guess.median), 0.15, 0.025)]
    for number, share in enumerate(_TRIALS):
        cost = whole.share(share)
        # A small share is lost in the noise, so a larger one is counted, and the tail is extended.
        visible = (4 if number == len(_TRIALS) - 1 else 9) * noise / cost.mu / rows
        level = min(max(rate, level / 6, visible), max(level, rate))
        found = yield from _count(scores, guess.plants, _next(known, level), rows, cost)
        # The far rows may be normal too, so some room is left for them.
        far = max(found.far.value - 2 * found.far.error, 0.0)
        above = found.near.value + max(far - MOST_ANOMALIES, min(far, _ROOM_FOR_FAR * rate))
        error = max(found.near.error, 0.5 / rows)
        known.append((found.threshold, min(max(above, error), 1.0), error))
    return (yield from _count(scores, guess.plants, _next(known, rate), rows, left()))


def _next(known: list[tuple[float, float, float]], share: float) -> float:
    """The threshold for this share, from an exponential tail that is fitted to the counts.

    A count weighs less if it is noisy, and if its share is far from the one that is sought.
    """
    thresholds, shares, errors = np.array(known).T
    excess = logarithm((shares / share).tolist())
    misfit = _MISFIT * excess * excess
    weights = 1 / (errors * errors / (shares * shares) + misfit * misfit + 1e-4)
    weights /= total(weights)
    centre, level = total(weights * thresholds), total(weights * excess)
    offsets = thresholds - centre
    falling = -total(weights * offsets * (excess - level))
    run = total(weights * offsets * offsets) / falling if falling > 1e-12 else centre / 5
    fitted = float(min(max(centre + level * run, centre / 2), 3 * centre))
    # Where the tail has steps, the fit can leave what the counts have clearly ruled out.
    low = float(thresholds[shares > 1.2 * share + 2.5 * errors].max(initial=0.0))
    high = float(thresholds[shares < 0.8 * share - 2.5 * errors].min(initial=math.inf))
    if 0 < low < high < math.inf:
        ratio = math.sqrt(math.sqrt(high / low))
        return min(max(fitted, low * ratio), high / ratio)
    return max(fitted, 1.03 * low) if low < high else fitted


def _count(
    scores: Scores, plants: Collection[int], threshold: float, rows: float, cost: Cost
) -> Asking[Calibration]:
    def measure(examples: Examples) -> list[Outer]:
        found = scores(examples) * (examples.place in plants)
        return [indicators([np.searchsorted([threshold, FAR * threshold], found) - 1], [2])]

    pooled = yield Sum("alarms", measure, 2, 1.0, cost)
    near, far = (Noisy(float(n), pooled.sigma * pooled.sigma) * (1 / rows) for n in pooled.total)
    return Calibration(threshold, near, far)
